"""The audited model's own confidence or, where it gives only a value, its held-out residuals."""

import numpy as np

from tabscope.core.prediction import LEVELS, Prediction
from tabscope.estimation.comparison import Belief, Comparison, Way
from tabscope.estimation.tuning import Tuning


def _weight(comparison: Comparison, tuning: Tuning) -> float:
    """It counts where it has proved truer than the judge, the more so the larger its lead.

    A judge's doubt says little of a model that knows much more. But the model knows nothing of faults.
    """
    fitted = comparison.fitted
    y = fitted.reference.sample.y
    own = float(fitted.reference.prediction.losses(y).mean())
    judge = float(fitted.judge.reference.prediction.losses(y).mean())
    is_calibrated = (
        comparison.prediction.probabilistic or fitted.audited.model.scores_are_calibrated
    )
    only_scores = fitted.context.classes and not is_calibrated
    misled = comparison.drift.faults or comparison.prediction_change
    if only_scores or own >= judge or misled or fitted.exposed:
        return 0.0
    return tuning.own_weight * (judge / max(own, 1e-4 * judge)) ** 2


def _believe(comparison: Comparison) -> Belief:
    reference = comparison.fitted.reference
    if comparison.prediction.probabilistic or comparison.query.classes:
        return Belief(reference.prediction, comparison.prediction)
    residuals = np.quantile(reference.sample.y - reference.prediction.point, LEVELS)
    points = reference.prediction.point, comparison.prediction.point
    return Belief(*(Prediction(point[:, None] + residuals, point) for point in points))


CONFIDENCE = Way("confidence", "the model's own confidence", _weight, _believe)
