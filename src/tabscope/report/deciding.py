"""Which metric decides a verdict, and so leads every summary and page, and judges a repair."""

import re
from collections.abc import Mapping, Sequence

from tabscope.core.audit_schema import Reason
from tabscope.core.results import STATES, Record, above

# What is watched unasked for a rare class, the plainest measure of missing that class first.
_OF_A_RARE_CLASS = ("recall", "balanced_error", "auc")
_ON_A_LIMIT = ("limit_broken", "limit_in_doubt", "limit_met", "metric_undefined")


def deciding_metric(result: Record, requirements: Sequence[str] = ()) -> str:
    """The metric that decides an audit or a monitor's window, by the rule of ``deciding_among``.

    ``result`` needs ``limits``, ``metrics`` and ``estimate``. One of an earlier release has no
    ``limits``, and is judged by its ``verdict`` and the ``requirements`` of its audit or monitor.
    """
    values = {name: entry["value"] for name, entry in result["metrics"].items()}
    return deciding_among(limits_of(result, requirements), values, result["estimate"]["metric"])


def deciding_among(limits: list[Record], estimates: Mapping[str, object], error: str) -> str:
    """The metric whose limit stands worst. If all are met it is the error, unless a class is rare.

    Among equals the order is fixed, so that it does not change from one window to the next: the
    user's own limits as they were given, then recall, balanced error, AUC and the error. A metric
    whose entry in ``estimates`` is None is undefined, and comes after those.
    """
    limits = [limit for limit in limits if limit["metric"] in estimates]
    worst = max((limit["state"] for limit in limits), key=STATES.index, default="met")
    if worst == "met":
        if not _watches_a_rare_class(limits):
            return error
        limits = [limit for limit in limits if limit["metric"] != error]
    unasked = (*_OF_A_RARE_CLASS, error)

    def place(limit: Record) -> tuple[bool, int]:
        name = limit["metric"]
        return estimates[name] is None, unasked.index(name) if limit["tolerance"] else -1

    first = min((limit for limit in limits if limit["state"] == worst), key=place)
    return str(first["metric"])


def _watches_a_rare_class(limits: list[Record]) -> bool:
    """A limit of the user's takes the place of a tolerance, and a threshold brings recall's alone."""
    tolerances = {limit["metric"] for limit in limits if limit["tolerance"]}
    watched = {limit["metric"] for limit in limits}
    return bool(tolerances & {"auc", "balanced_error"}) or {"auc", "recall"} <= watched


def led_by(reasons: list[Reason], metric: str) -> list[Reason]:
    """The reasons, with the first on a limit of this metric moved before those on other limits."""
    on_limits = [at for at, reason in enumerate(reasons) if reason.code in _ON_A_LIMIT]
    own = [at for at in on_limits if reasons[at].figures["metric"] == metric]
    ordered = list(reasons)
    if own:
        ordered.insert(on_limits[0], ordered.pop(own[0]))
    return ordered


def limits_of(result: Record, requirements: Sequence[str] = ()) -> list[Record]:
    """A result's ``limits`` or, if an earlier release stored none, the like from ``requirements``."""
    if result["limits"]:
        return list(result["limits"])
    limits = []
    for text in requirements:
        found = re.fullmatch(r"(.+)([<>])=([\d.e+-]+)", text)
        if not found or found[1] not in result["metrics"]:
            continue
        metric, value, at_least = found[1], float(found[3]), found[2] == ">"
        if value < 0 and metric != "r2":  # no score could break it
            continue
        limits.append(
            {
                "metric": metric,
                "limit": value,
                "at_least": at_least,
                "tolerance": metric in (*_OF_A_RARE_CLASS, result["estimate"]["metric"]),
                "state": _likely_state(result, metric, value, at_least),
            }
        )
    return limits


def _likely_state(result: Record, metric: str, limit: float, at_least: bool) -> str:
    """Where the estimate lies, as far as the verdict bears that out."""
    entry = result["metrics"][metric]

    def is_past(end: str) -> bool:
        return entry[end] is not None and above(entry[end], limit) * (-1 if at_least else 1) > 0

    if result["verdict"] == "degraded" and is_past("value"):
        return "broken"
    if result["verdict"] == "uncertain" and is_past("low" if at_least else "high"):
        return "in_doubt"
    return "met"
