"""Actual over expected: of the positive class's rows, or of a regression's amounts."""

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.metrics.base import DecisionRule, Metric, Outcomes, Quotient


def _actual_and_expected(
    prediction: Prediction, outcomes: Outcomes, decision: DecisionRule
) -> tuple[np.ndarray, np.ndarray]:
    if outcomes.values is not None:
        return outcomes.sums(outcomes.values).sum(-1), outcomes.by_row @ prediction.point
    expected = outcomes.by_row @ prediction.distribution[:, decision.positive]
    return outcomes.by_outcome[..., decision.positive], expected


def _applies(prediction: Prediction, decision: DecisionRule) -> bool:
    if prediction.mean is not None:
        return decision.of_amounts
    return prediction.probabilistic and decision.positive is not None


CALIBRATION_RATIO = Metric(
    name="calibration_ratio",
    task=None,
    score=Quotient(_actual_and_expected),
    higher_is_better=None,
    highest=np.inf,
    applies=_applies,
    counted_by="sums",
)
