"""Metrics of a predicted value, and of the interval around it."""

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.metrics.base import DecisionRule, Metric, Outcomes, ratio

INTERVAL = (0.05, 0.95)  # the columns q05 and q95 of the predictions


def _values(outcomes: Outcomes) -> np.ndarray:
    assert outcomes.values is not None
    return outcomes.values


def _mae(prediction: Prediction, outcomes: Outcomes, _: DecisionRule) -> np.ndarray:
    return outcomes.mean(np.abs(_values(outcomes) - prediction.point[:, None]))


def _rmse(prediction: Prediction, outcomes: Outcomes, _: DecisionRule) -> np.ndarray:
    return np.sqrt(outcomes.mean(np.square(_values(outcomes) - prediction.point[:, None])))


def _r2(prediction: Prediction, outcomes: Outcomes, decision: DecisionRule) -> np.ndarray:
    values = _values(outcomes)
    spread = outcomes.mean(np.square(values - outcomes.mean(values)[..., None, None]))
    squared = np.square(_rmse(prediction, outcomes, decision))
    return 1 - ratio(squared / (scale := np.max(spread) or 1.0), spread / scale)


def _coverage(prediction: Prediction, outcomes: Outcomes, _: DecisionRule) -> np.ndarray:
    low, high = prediction.quantiles(INTERVAL).T[..., None]
    return outcomes.mean((low <= _values(outcomes)) & (_values(outcomes) <= high))


MAE = Metric("mae", "regression", _mae, False, highest=np.inf)
RMSE = Metric("rmse", "regression", _rmse, False, highest=np.inf, counted_by="moments")
R2 = Metric("r2", "regression", _r2, True, lowest=-np.inf, counted_by="moments")
INTERVAL_COVERAGE = Metric(
    "interval_coverage", "regression", _coverage, True, applies=lambda p, _: p.probabilistic
)
