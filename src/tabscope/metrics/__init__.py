"""Metrics, each of which scores predictions against labels or against a belief about them."""

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.metrics import calibration, decisions, probabilities, regression
from tabscope.metrics.base import DecisionRule, Metric, Outcomes
from tabscope.metrics.tally import Tally

__all__ = [
    "METRICS",
    "DecisionRule",
    "Metric",
    "Outcomes",
    "Tally",
    "metrics_of",
    "scores_of",
    "scores_on_labels",
]

# The first of a task is its error: the one that ``estimate`` and the tolerance speak of.
METRICS = {
    metric.name: metric
    for metric in (
        decisions.ERROR_RATE,
        decisions.BALANCED_ERROR,
        probabilities.AUC,
        probabilities.GINI,
        probabilities.KS,
        probabilities.AVERAGE_PRECISION,
        probabilities.LOG_LOSS,
        probabilities.BRIER,
        decisions.PRECISION,
        decisions.RECALL,
        decisions.F1,
        decisions.COST,
        regression.MAE,
        regression.RMSE,
        regression.MEDIAN_ERROR,
        regression.MAPE,
        regression.R2,
        regression.BIAS,
        regression.INTERVAL_COVERAGE,
        calibration.CALIBRATION_RATIO,
    )
}


def metrics_of(prediction: Prediction, decision: DecisionRule) -> list[Metric]:
    """Those that can be taken of such predictions, the error first."""
    task = "classification" if prediction.mean is None else "regression"
    return [
        m for m in METRICS.values() if m.task in (task, None) and m.applies(prediction, decision)
    ]


def scores_of(
    metrics: list[Metric], prediction: Prediction, outcomes: Outcomes, decision: DecisionRule
) -> dict[str, float | None]:
    """Each metric's score, or None where it is undefined."""
    found: dict[str, float | None] = {}
    for metric in metrics:
        score = float(metric.score(prediction, outcomes, decision)) if len(prediction) else np.nan
        found[metric.name] = score if np.isfinite(score) else None
    return found


def scores_on_labels(
    metrics: list[Metric],
    prediction: Prediction,
    y: np.ndarray,
    decision: DecisionRule,
    weights: np.ndarray | None = None,
) -> dict[str, float | None]:
    """The same on the rows that have a label. ``y`` is NaN for the others."""
    known = ~np.isnan(y)
    classes = prediction.distribution.shape[1] if prediction.mean is None else 0
    outcomes = Outcomes.of_labels(y[known], classes)
    if weights is not None:
        outcomes = outcomes.weighted(weights[known])
    return scores_of(metrics, prediction[known], outcomes, decision)
