"""The rows of the tables of metrics: overall, by segment, and for a monitor's window."""

from typing import NamedTuple

from tabscope.core.results import Record, amount
from tabscope.report.deciding import limits_of

_UNKNOWN = dict.fromkeys(("reference", "value", "low", "high", "observed"))
_STATES = {"met": "", "in_doubt": "in doubt", "broken": "not met"}


class Limit(NamedTuple):
    """A limit that the verdict watched, with a word on its state unless it is met."""

    text: str
    state: str = ""

    def __str__(self) -> str:
        return f"{self.text}: {self.state}" if self.state else self.text


class Score(NamedTuple):
    """``entry`` has the keys of an audit's ``metrics``."""

    metric: str
    entry: Record
    limits: list[Limit]


class SegmentScore(NamedTuple):
    """One metric in one segment."""

    segment: str
    rows: int
    entry: Record


def _limits(result: Record, requirements: list[str], metric: str) -> list[Limit]:
    """An earlier release stored no states, so none is shown for its results."""
    return [
        Limit(
            text=f"at {'least' if limit['at_least'] else 'most'} {amount(limit['limit'], metric)}",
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


def of_audit(audit: Record) -> list[Score]:
    """Every metric, with its limits."""
    return [
        Score(metric, entry, _limits(audit, audit["requirements"], metric))
        for metric, entry in (audit["metrics"] or _first_format(audit)).items()
    ]


def of_window(window: Record, requirements: list[str]) -> list[Score]:
    """Every metric, with its limits. A window of format 1 has none."""
    return [
        Score(metric, entry, _limits(window, requirements, metric))
        for metric, entry in window["metrics"].items()
    ]


def by_segment(audit: Record) -> dict[str, list[SegmentScore]]:
    """Per metric, the segments in one order: the highest error first."""
    error = audit["estimate"]["metric"]
    parts = [
        (part, part["metrics"] or {error: _interval(part)})
        for part in (audit["segments"] or {}).get("estimates", [])
    ]
    parts.sort(key=lambda pair: -(pair[1].get(error, _UNKNOWN)["value"] or 0))
    found: dict[str, list[SegmentScore]] = {}
    for part, entries in parts:
        for metric, entry in entries.items():
            found.setdefault(metric, []).append(SegmentScore(part["segment"], part["rows"], entry))
    return found
