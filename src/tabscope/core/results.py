"""The words and plain records that results are made of."""

from typing import Any, Literal, TypedDict, get_args

AUDIT_FORMAT = 1

Kind = Literal["number", "category", "date", "text"]
TaskName = Literal["classification", "regression"]
TASKS: tuple[TaskName, TaskName] = ("classification", "regression")
Verdict = Literal["reliable", "degraded", "unreliable", "cannot_assess"]  # from best to worst
VERDICTS: tuple[str, ...] = get_args(Verdict)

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


def at_least(verdict: str, threshold: str) -> bool:
    """Whether a verdict is as bad as ``threshold``, or worse."""
    return VERDICTS.index(verdict) >= VERDICTS.index(threshold)


def amount(value: float, metric: str) -> str:
    """An error as people read it: a percentage, or a number of three or so figures."""
    if metric == "error_rate":
        return f"{value:.1%}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"
