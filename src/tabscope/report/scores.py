"""The rows of the tables of metrics: overall, by segment, and for a monitor's window."""

import re
from typing import NamedTuple

from tabscope.core.results import Record, above, amount

_UNKNOWN = dict.fromkeys(("reference", "value", "low", "high", "observed"))


class Limit(NamedTuple):
    """One that the verdict watched.

    It is ``not met`` if the whole interval is past it, and ``in doubt`` if only the estimate is.
    """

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


def _limits(requirements: list[str], metric: str, entry: Record) -> list[Limit]:
    limits = []
    for requirement in requirements:
        if found := re.fullmatch(
            rf"{re.escape(metric)}([<>])=(-?[\d.]+(?:e[+-]\d+)?)", requirement
        ):
            floor, limit = found[1] == ">", float(found[2])
            if floor and limit < 0 and metric != "r2":  # a tolerated fall to below zero
                continue
            past = [
                value is not None and above(value, limit) * (-1 if floor else 1) > 0
                for value in (entry["value"], entry["low"], entry["high"])
            ]
            state = "not met" if all(past) else "in doubt" if past[0] else ""
            limits.append(
                Limit(f"at {'least' if floor else 'most'} {amount(limit, metric)}", state)
            )
    return limits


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
        Score(metric, entry, _limits(audit["requirements"], metric, entry))
        for metric, entry in (audit["metrics"] or _first_format(audit)).items()
    ]


def of_window(window: Record, requirements: list[str]) -> list[Score]:
    """Every metric, with its limits. A window of format 1 has none."""
    return [
        Score(metric, entry, _limits(requirements, metric, entry))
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
