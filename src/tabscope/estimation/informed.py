"""A belief that has also asked the judge, after showing it the query's labels."""

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.estimation.blend import anchored, mixture
from tabscope.estimation.comparison import Belief
from tabscope.estimation.label_free import LabelFreeEstimate
from tabscope.estimation.tilts import tilts_of

# The judge learns where the model is wrong, which no tilt can. It needs a few labels for that, and
# gives way to many, since nothing is left on which to check it. At 30 it has under half of the weight.
_MOST_WEIGHT, _FEW, _MANY = 0.7, 5, 70
_TOO_MANY = 1000  # its weight would be under a twentieth, which is not worth the time


def informed(label_free: LabelFreeEstimate, belief: Prediction, labels: np.ndarray) -> Prediction:
    """``belief`` is the blend, tilted to fit the labels."""
    comparison, known = label_free.comparison, ~np.isnan(labels)
    fitted, classes = comparison.fitted, comparison.query.classes
    count = int(known.sum())
    # The judge has no place for a new class, and knows less than a model that has been adapted.
    has_new_class = classes and (labels < 0).any()
    if count in (0, len(labels)) or count > _TOO_MANY or has_new_class or comparison.knows_best:
        return belief
    x, y = comparison.mended.x[known], labels[known]
    adapted = fitted.judge.model.adapt(comparison.damaged, x, y, fitted.seed)
    opinion = adapted.predict(comparison.mended)
    error = anchored(comparison, Belief(fitted.judge.reference.prediction, opinion))
    only_the_error = np.r_[max(error, 1e-6 * fitted.unit), np.zeros(1 + max(2, classes))]
    tilts = tilts_of(opinion, comparison.prediction.point, weights=comparison.query.masses)
    opinion = tilts.belief(only_the_error)
    weight = _MOST_WEIGHT * count / (count + _FEW) * _MANY / (count + _MANY)
    return mixture([belief, opinion], np.array([1 - weight, weight]))
