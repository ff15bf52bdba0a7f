"""Which features to keep for a model that cannot read them all."""

import numpy as np
from scipy.stats import rankdata

from tabscope.core.sample import Sample
from tabscope.models.builtin.cells import MAX_COLUMNS, CellEncoder, best_first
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
    x, relevance = Scaling.fit(context.x).apply(context.x), []
    for start in range(0, x.shape[1], MAX_COLUMNS):
        part, encoder = slice(start, start + MAX_COLUMNS), CellEncoder()
        encoder.fit(x[None, :, part], context.categorical[None, part], np.float32(target[None]))
        relevance.append(encoder.relevance)
    return np.sort(best_first(np.hstack(relevance), rows=len(x))[0, :count])
