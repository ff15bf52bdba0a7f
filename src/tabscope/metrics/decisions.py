"""Metrics of the classes that a model decides on."""

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.metrics.base import DecisionRule, Metric, Outcomes, over_classes, ratio


def _wrong(prediction: Prediction, outcomes: Outcomes) -> np.ndarray:
    return prediction.point[:, None] != np.arange(outcomes.weights.shape[-1])


def _error_rate(prediction: Prediction, outcomes: Outcomes, _: DecisionRule) -> np.ndarray:
    return outcomes.mean(_wrong(prediction, outcomes))


def _balanced_error(prediction: Prediction, outcomes: Outcomes, _: DecisionRule) -> np.ndarray:
    by_class = ratio(outcomes.sums(_wrong(prediction, outcomes)), outcomes.by_outcome)
    return ratio(np.nansum(by_class, -1), (~np.isnan(by_class)).sum(-1))


def _precision(p: Prediction, outcomes: Outcomes, c: int, d: DecisionRule) -> np.ndarray:
    chosen = 1.0 * d.chosen(p, c)
    return ratio(outcomes.weights[..., c] @ chosen, outcomes.by_row @ chosen)


def _recall(p: Prediction, outcomes: Outcomes, c: int, d: DecisionRule) -> np.ndarray:
    return ratio(outcomes.weights[..., c] @ (1.0 * d.chosen(p, c)), outcomes.by_outcome[..., c])


def _f1(p: Prediction, outcomes: Outcomes, c: int, d: DecisionRule) -> np.ndarray:
    chosen = 1.0 * d.chosen(p, c)
    found = outcomes.weights[..., c] @ chosen
    return ratio(2 * found, outcomes.by_row @ chosen + outcomes.by_outcome[..., c])


def _cost(prediction: Prediction, outcomes: Outcomes, decision: DecisionRule) -> np.ndarray:
    """Of the decisions at the threshold or, without one, of those that should cost least."""
    costs, positive = decision.costs, decision.positive
    assert costs is not None
    expected = prediction.distribution @ costs
    if not prediction.probabilistic:  # mere scores do not say which decision should cost least
        expected = 1.0 - np.eye(len(costs))[prediction.point]
    if positive is not None and decision.threshold is not None:
        expected[:, positive] = np.where(decision.chosen(prediction, positive), -np.inf, np.inf)
    return outcomes.mean(np.vstack([costs, costs.max(0)]).T[expected.argmin(1)])


ERROR_RATE = Metric("error_rate", "classification", _error_rate, False, counted_by="confusion")
BALANCED_ERROR = Metric(
    "balanced_error", "classification", _balanced_error, False, counted_by="confusion"
)
PRECISION = Metric(
    "precision", "classification", over_classes(_precision), True, counted_by="confusion"
)
RECALL = Metric("recall", "classification", over_classes(_recall), True, counted_by="confusion")
F1 = Metric("f1", "classification", over_classes(_f1), True, counted_by="confusion")
COST = Metric(
    "cost", "classification", _cost, False, highest=np.inf, applies=lambda _, d: d.costs is not None
)
