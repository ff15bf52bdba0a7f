"""The rows of the tables of metrics: overall, by segment, and for a monitor's window."""

import math
from typing import NamedTuple

from tabscope.core.results import Record, amount, title
from tabscope.report.deciding import deciding_metric, limits_of
from tabscope.report.words import sentence_case

_UNKNOWN = dict.fromkeys(("reference", "value", "low", "high", "observed"))
_STATES = {"met": "", "in_doubt": "in doubt", "broken": "not met"}


class Limit(NamedTuple):
    """A limit that the verdict watched, with a word on its state unless it is met."""

    metric: str
    value: float
    at_least: bool
    state: str = ""

    def __str__(self) -> str:
        text = f"at {'least' if self.at_least else 'most'} {amount(self.value, self.metric)}"
        return f"{text}: {self.state}" if self.state else text


class Score(NamedTuple):
    """``entry`` has the keys of an audit's ``metrics``."""

    metric: str
    entry: Record
    limits: list[Limit]


class Deciding(NamedTuple):
    """The metric that decides. Its ``title`` names the class that it is about."""

    metric: str
    title: str
    entry: Record
    limits: list[Limit]
    lower_is_worse: bool  # by the limit that stands worst


class SegmentScore(NamedTuple):
    """One metric in one segment."""

    segment: str
    rows: int
    entry: Record


def _limits(result: Record, requirements: list[str], metric: str) -> list[Limit]:
    """An earlier release stored no states, so none is shown for its results."""
    return [
        Limit(
            metric=metric,
            value=limit["limit"],
            at_least=limit["at_least"],
            state=_STATES[limit["state"]] if result["limits"] else "",
        )
        for limit in limits_of(result, requirements)
        if limit["metric"] == metric
    ]


def _interval(estimate: Record) -> Record:
    return _UNKNOWN | {end: estimate[end] for end in ("value", "low", "high")}


def _first_format(audit: Record) -> dict[str, Record]:
    """The few metrics that an audit of format 1 holds."""
    observed = audit["observed"] or {}
    known = {"reference": audit["baselines"]["cross_validation"], "observed": observed.get("value")}
    entries = {audit["estimate"]["metric"]: _interval(audit["estimate"]) | known}
    if performance := audit["performance"]:
        for name in ("auc", "precision", "recall"):
            entries[name] = _UNKNOWN | {"value": performance[name], "observed": observed.get(name)}
    return entries


def _rows(result: Record, entries: dict[str, Record], requirements: list[str]) -> list[Score]:
    first = deciding_metric(result, requirements)
    names = sorted(entries, key=lambda name: name != first)
    return [Score(name, entries[name], _limits(result, requirements, name)) for name in names]


def of_audit(audit: Record) -> list[Score]:
    """Every metric with its limits, the deciding one first."""
    return _rows(audit, audit["metrics"] or _first_format(audit), audit["requirements"])


def of_window(window: Record, requirements: list[str]) -> list[Score]:
    """The same for a window. One of format 1 has none."""
    return _rows(window, window["metrics"], requirements)


def deciding(audit: Record) -> Deciding:
    """What an audit leads with."""
    metric, entry, limits = of_audit(audit)[0]
    name, positive = title(metric), (audit["performance"] or {}).get("positive")
    if positive is not None and metric in ("precision", "recall", "f1"):
        name += f" of {positive!r}"
    worst = max(limits, key=lambda limit: list(_STATES.values()).index(limit.state), default=None)
    return Deciding(
        metric=metric,
        title=sentence_case(name),
        entry=entry,
        limits=limits,
        lower_is_worse=bool(worst and worst.at_least),
    )


def by_segment(audit: Record, of_column: Record) -> dict[str, list[SegmentScore]]:
    """Per metric, the deciding one first, a column's segments in one order: the worst by that first."""
    error, first = audit["estimate"]["metric"], deciding(audit)
    parts = [(part, part["metrics"] or {error: _interval(part)}) for part in of_column["estimates"]]

    def place(entries: dict[str, Record]) -> float:
        value = entries.get(first.metric, _UNKNOWN)["value"]
        if value is None:
            return math.inf
        return float(value if first.lower_is_worse else -value)

    found: dict[str, list[SegmentScore]] = {}
    for part, entries in sorted(parts, key=lambda pair: place(pair[1])):
        for metric in sorted(entries, key=lambda name: name != first.metric):
            score = SegmentScore(part["segment"], part["rows"], entries[metric])
            found.setdefault(metric, []).append(score)
    return found


def segment_columns(result: Record) -> list[Record]:
    """The ``segments`` of an audit or a window, as a list with an entry for each column."""
    segments = result["segments"] or []
    return segments if isinstance(segments, list) else [segments]
