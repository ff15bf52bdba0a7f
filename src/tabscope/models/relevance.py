"""Which features to keep for a model that cannot read them all."""

import numpy as np
import torch
from scipy.stats import rankdata

from tabscope.core.sample import Sample
from tabscope.models.builtin.cells import MAX_COLUMNS, CellEncoder
from tabscope.models.cutting import Cut
from tabscope.models.scaling import Scaling

_MOST_ROWS = 4096


def most_relevant(context: Sample, count: int, seed: int) -> np.ndarray:
    """The features that each explain most of the target, as builtin ranks them, in their order."""
    context = context.take(Cut.of(context, _MOST_ROWS, seed).rows)
    if context.classes:
        target = context.y[:, None] == np.arange(context.classes)
    else:
        target = rankdata(context.y)[:, None] / len(context.y)
    x = torch.from_numpy(Scaling.fit(context.x).apply(context.x))[None]
    labels = torch.tensor(target, dtype=torch.float32)[None]
    categorical = torch.tensor(context.categorical)[None]
    parts = zip(x.split(MAX_COLUMNS, -1), categorical.split(MAX_COLUMNS, -1), strict=True)
    relevance = torch.cat([CellEncoder(*part, labels).relevance[0] for part in parts])
    return np.sort(relevance.argsort(descending=True, stable=True)[:count].numpy())
