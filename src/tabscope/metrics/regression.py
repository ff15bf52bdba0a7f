"""Metrics of a predicted value, and of the interval around it."""

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.metrics.base import LEAST_WEIGHT, DecisionRule, Metric, Outcomes, Quotient, ratio

INTERVAL = (0.05, 0.95)  # the columns q05 and q95 of the predictions


def _values(outcomes: Outcomes) -> np.ndarray:
    assert outcomes.values is not None
    return outcomes.values


def _errors(prediction: Prediction, outcomes: Outcomes) -> np.ndarray:
    """The absolute error of each row, under each outcome."""
    return outcomes.once(
        prediction, "errors", lambda: np.abs(_values(outcomes) - prediction.point[:, None])
    )


def _mae(prediction: Prediction, outcomes: Outcomes, _: DecisionRule) -> np.ndarray:
    return outcomes.mean(_errors(prediction, outcomes))


def _rmse(prediction: Prediction, outcomes: Outcomes, _: DecisionRule) -> np.ndarray:
    return np.sqrt(outcomes.mean(np.square(_errors(prediction, outcomes))))


def _bias(prediction: Prediction, outcomes: Outcomes, _: DecisionRule) -> np.ndarray:
    return outcomes.mean(prediction.point[:, None] - _values(outcomes))


def _relative_errors(
    prediction: Prediction, outcomes: Outcomes, _: DecisionRule
) -> tuple[np.ndarray, np.ndarray]:
    """Their sum, and the weight of their rows. A true value of zero has none, and is left out."""
    sizes = np.abs(_values(outcomes))
    relative = _errors(prediction, outcomes) / np.where(sizes > 0, sizes, np.inf)
    return outcomes.sums(relative).sum(-1), outcomes.sums(sizes > 0).sum(-1)


def weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Along the last axis. Where a half of the weight lies on each side, it is midway between."""
    shape = np.broadcast_shapes(values.shape, weights.shape)
    if weights.min() == weights.max():
        ordered, count = np.sort(values), shape[-1]
        middle = (ordered[..., (count - 1) // 2] + ordered[..., count // 2]) / 2
        return np.broadcast_to(middle, shape[:-1])
    order = values.argsort()
    if order.ndim == 1:
        passed = np.take(weights, order, -1).cumsum(-1)
    else:
        passed = np.take_along_axis(np.broadcast_to(weights, shape), order, -1).cumsum(-1)
    half, rounding = passed[..., -1:] / 2, 1e-12 * passed[..., -1:]
    ends = np.stack(
        [(passed >= half - rounding).argmax(-1), (passed > half + rounding).argmax(-1)], -1
    )
    places = np.take_along_axis(np.broadcast_to(order, shape), ends, -1)
    return np.take_along_axis(np.broadcast_to(values, shape), places, -1).mean(-1)


def _median_error(prediction: Prediction, outcomes: Outcomes, _: DecisionRule) -> np.ndarray:
    errors, weights = (
        cells.mT.reshape(*cells.shape[:-2], -1)
        for cells in (_errors(prediction, outcomes), outcomes.weights)
    )
    return np.where(outcomes.total > LEAST_WEIGHT, weighted_median(errors, weights), np.nan)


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
BIAS = Metric("bias", "regression", _bias, None, lowest=-np.inf, highest=np.inf)
MAPE = Metric(
    name="mape",
    task="regression",
    score=Quotient(_relative_errors),
    higher_is_better=False,
    highest=np.inf,
    applies=lambda _, decision: decision.of_amounts,
    counted_by="sums",
)
MEDIAN_ERROR = Metric(
    "median_error", "regression", _median_error, False, highest=np.inf, counted_by="median"
)
INTERVAL_COVERAGE = Metric(
    "interval_coverage", "regression", _coverage, True, applies=lambda p, _: p.probabilistic
)
