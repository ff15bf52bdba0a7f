"""Metrics, each of which scores predictions against labels or against a belief about them."""

from tabscope.core.prediction import Prediction
from tabscope.metrics import decisions, probabilities, regression
from tabscope.metrics.base import DecisionRule, Metric, Outcomes

__all__ = ["METRICS", "DecisionRule", "Metric", "Outcomes", "metrics_of"]

# The first of a task is its error: the one that ``estimate`` and the tolerance speak of.
METRICS = {
    metric.name: metric
    for metric in (
        decisions.ERROR_RATE,
        decisions.BALANCED_ERROR,
        probabilities.AUC,
        probabilities.AVERAGE_PRECISION,
        probabilities.LOG_LOSS,
        probabilities.BRIER,
        decisions.PRECISION,
        decisions.RECALL,
        decisions.F1,
        decisions.COST,
        regression.MAE,
        regression.RMSE,
        regression.R2,
        regression.INTERVAL_COVERAGE,
    )
}


def metrics_of(prediction: Prediction, decision: DecisionRule) -> list[Metric]:
    """Those that can be taken of such predictions, the error first."""
    task = "classification" if prediction.mean is None else "regression"
    return [m for m in METRICS.values() if m.task == task and m.applies(prediction, decision)]
