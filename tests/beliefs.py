"""Small random families of tilted beliefs, and labels that are drawn from them."""

import numpy as np
from scipy import stats

from tabscope.core.prediction import QUANTILES, Prediction
from tabscope.estimation.tilts import tilts_of


def random_tilts(classes, rows, rng):
    """Of a regression if ``classes`` is 0. The model's answers are not always the belief's."""
    features = np.column_stack([np.ones(rows), rng.standard_normal(rows)])
    if classes:
        belief = Prediction(rng.dirichlet(np.ones(classes), rows))
        answers = np.where(rng.random(rows) < 0.8, belief.point, rng.integers(classes, size=rows))
        return tilts_of(belief, answers, features)
    noise = stats.laplace.ppf((np.arange(QUANTILES) + 0.5) / QUANTILES)
    centres = rng.standard_normal(rows)
    values = centres[:, None] + rng.uniform(0.9, 1.1, (rows, 1)) * noise
    answers = centres + 0.5 * rng.standard_normal(rows)
    return tilts_of(Prediction(values, centres), answers, features)


def labels_from(belief, rng):
    """One for each row."""
    rows, width = belief.distribution.shape
    if belief.mean is not None:
        return belief.distribution[np.arange(rows), rng.integers(width, size=rows)]
    return (rng.random((rows, 1)) > belief.distribution.cumsum(1)[:, :-1]).sum(1).astype(float)
