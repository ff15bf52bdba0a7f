"""The audited model's own confidence or, where it gives only a value, its held-out residuals."""

import numpy as np

from tabscope.core.prediction import LEVELS, Prediction
from tabscope.estimation.case import Belief, Case, Way


def _weight(case: Case) -> float:
    """It counts where it has proved truer than the judge, the more so the larger its lead.

    A judge's doubt says little of a model that knows much more. But the model knows nothing of faults.
    """
    basis, y = case.basis, case.basis.reference.sample.y
    own, judge = (
        float(v.reference.prediction.losses(y).mean()) for v in (basis.audited, basis.judge)
    )
    only_scores = basis.context.classes and not case.prediction.probabilistic
    if only_scores or own >= judge or case.drift.faults or basis.exposed:
        return 0.0
    return (judge / max(own, 1e-4 * judge)) ** 2


def _believe(case: Case) -> Belief:
    reference = case.basis.reference
    if case.prediction.probabilistic:
        return Belief(reference.prediction, case.prediction)
    residuals = np.quantile(reference.sample.y - reference.prediction.point, LEVELS)
    points = reference.prediction.point, case.prediction.point
    return Belief(*(Prediction(point[:, None] + residuals, point) for point in points))


CONFIDENCE = Way("confidence", "the model's own confidence", _weight, _believe)
