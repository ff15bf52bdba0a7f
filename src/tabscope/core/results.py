"""The words and plain records that results are made of."""

import math
from typing import Any, Literal, NotRequired, TypedDict, get_args

AUDIT_FORMAT = 3  # unlike 2, it may leave out its predictions, and have a list of segments
AUDIT_FORMAT_WITH_ROWS = 2

Kind = Literal["number", "category", "date", "text"]
TaskName = Literal["classification", "regression"]
TASKS: tuple[TaskName, TaskName] = ("classification", "regression")
Verdict = Literal[
    "reliable", "uncertain", "degraded", "unreliable", "cannot_assess"
]  # from best to worst
VERDICTS: tuple[str, ...] = get_args(Verdict)

State = Literal["met", "in_doubt", "broken"]  # of a limit, from best to worst
STATES: tuple[str, ...] = get_args(State)

Record = dict[str, Any]  # anything that JSON can hold


class ColumnRecord(TypedDict):
    """What was done to one input column."""

    name: str
    kind: Kind
    used: bool
    note: str


class Flag(TypedDict):
    """Something about the data that a reader should know. Rows count from 0, below the header."""

    code: str
    columns: list[str]
    rows: list[int]
    # Where ``rows`` lists only the first: how many there are, and how many with this code in all.
    count: NotRequired[int]
    count_of_code: NotRequired[int]


def at_least(verdict: str, threshold: str) -> bool:
    """Whether a verdict is as bad as ``threshold``, or worse."""
    return VERDICTS.index(verdict) >= VERDICTS.index(threshold)


_TITLES = {
    "error_rate": "error rate",
    "balanced_error": "balanced error",
    "auc": "AUC",
    "gini": "Gini",
    "ks": "KS statistic",
    "average_precision": "average precision",
    "log_loss": "log loss",
    "calibration_ratio": "ratio of actual to expected",
    "median_error": "median absolute error",
    "mape": "mean absolute percentage error",
    "brier": "Brier score",
    "f1": "F1",
    "cost": "cost per row",
    "mae": "mean absolute error",
    "rmse": "root mean squared error",
    "r2": "R²",
    "interval_coverage": "coverage of the 90% prediction interval",
}
_PERCENTAGES = ("error_rate", "balanced_error", "precision", "recall", "interval_coverage", "mape")


def title(metric: str) -> str:
    """A metric's name in a sentence. A user's own stays as they wrote it."""
    return _TITLES.get(metric, metric)


def above(value: float, limit: float) -> float:
    """How far, or 0 if they differ only by rounding: 0.18 + 0.05 is a little less than 0.23.

    A limit is stored to six figures.
    """
    return 0.0 if math.isclose(value, limit, rel_tol=5e-6) else value - limit


def amount(value: float | None, metric: str) -> str:
    """A score as people read it: a percentage, a number of three or so figures, or a dash."""
    if value is None:
        return "–"
    if metric in _PERCENTAGES:
        return f"{value:.1%}"
    if metric == "calibration_ratio" and value < 10:
        return f"{value:.3f}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"
