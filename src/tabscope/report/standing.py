"""How a monitor stands: the window that matters now, and what to do about it.

The page, the notices, the dashboard's figures and the overview all follow this one rule.
"""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from tabscope.core.errors import counted, quoted
from tabscope.core.results import Record
from tabscope.report.deciding import deciding_metric, limits_of
from tabscope.report.monitoring import segment_name
from tabscope.report.steps import Step, check_predictions, check_stretches

RECENT, RECENT_LABELLED = 12, 6  # so many of the latest windows, and of those with labels, count
# A window's labels outdate an earlier one's only if they cover at least this much as large a share.
_LEAST_COVER = 0.25
_MOST_NAMED = 3


class Headline(NamedTuple):
    """What a page leads with, and the window that it is about."""

    words: str
    tone: str  # "performance", or else that window's verdict
    window: Record


def name_of(window: Record, size: int | str) -> str:
    """A window by its dates if the calendar cut it, or else by its number."""
    if isinstance(size, int):
        return str(window["index"])
    start = date.fromisoformat(window["start"])
    if size == "quarter":
        return f"{start.year} Q{(start.month + 2) // 3}"
    return f"{start:%b %Y}" if size == "month" else f"{start.day} {start:%b %Y}"


def in_a_sentence(window: Record, size: int | str) -> str:
    """The same, with whatever must come before it."""
    prefix = "window " if isinstance(size, int) else "the week from " if size == "week" else ""
    return prefix + name_of(window, size)


def in_order(windows: list[Record], size: int | str) -> list[Record]:
    """With their names. A period that came late goes back to its place."""
    key = "index" if isinstance(size, int) else "start"
    ordered = sorted(windows, key=lambda window: window[key])
    return [window | {"name": name_of(window, size)} for window in ordered]


def latest(windows: list[Record]) -> Record:
    """The last window that says anything. A few rows, perhaps of a mistyped year, hide no other."""
    telling = [w for w in windows if w["verdict"] != "cannot_assess" or w["kind"] == "performance"]
    return (telling or windows)[-1]


def latest_labelled(windows: list[Record]) -> Record | None:
    """The last window with labels. The first few of a later one do not hide all of an earlier one's."""
    labelled = [window for window in windows if window["observed"]][-RECENT_LABELLED:]
    if not labelled:
        return None
    shares = [window["observed"]["rows"] / window["rows"] for window in labelled]
    return latest(
        [
            window
            for window, share in zip(labelled, shares, strict=True)
            if share >= _LEAST_COVER * max(shares) or window["kind"] == "performance"
        ]
    )


def headline(windows: list[Record]) -> Headline:
    """Labels come late, so the last window that has any may know more than the latest.

    If both alarm, the latest is given with the failing segments of both.
    """
    last = latest(windows)
    labelled = latest_labelled(windows) or last
    if last["kind"] == "performance":
        failing = last["failing_segments"]
        failing = failing + [own for own in labelled["failing_segments"] if own not in failing]
        both = last | {"failing_segments": failing}
        return Headline("Performance alarm in the latest window", "performance", both)
    repaired = (last["adaptation"] or {}).get("judged") and not labelled["adaptation"]
    if labelled["kind"] == "performance" and not repaired:
        return Headline("Performance alarm in the latest labelled window", "performance", labelled)
    said = {
        "reliable": "No sign of harm in the latest window",
        "uncertain": "Uncertain in the latest window",
        "degraded": "A fault in the latest window, but its labels show no harm",
        "unreliable": "The model has not been shown to learn its target",
    }
    verdict = last["verdict"]
    return Headline(said.get(verdict, "Too few rows in the latest window"), verdict, last)


def leading_metric(windows: list[Record], requirements: Sequence[str]) -> str:
    """The metric that decides the headline's window or, if all is well there, any of the others."""
    lead = headline(windows).window
    limits = limits_of(lead, requirements)
    if all(limit["state"] != "broken" for limit in limits):
        limits += [limit for window in windows for limit in limits_of(window, requirements)]
    return deciding_metric(lead | {"limits": limits})


def entry_of(window: Record, metric: str) -> Record:
    """A metric's figures in a window. Release 0.1.0 stored those of the error alone."""
    if metric in window["metrics"]:
        return dict.fromkeys(("limit", "state")) | window["metrics"][metric]
    entry = dict.fromkeys(("reference", "value", "low", "high", "observed", "limit", "state"))
    if metric == window["estimate"]["metric"]:
        estimate = window["with_labels"] or window["estimate"]
        entry |= {end: estimate[end] for end in ("value", "low", "high")}
        entry["reference"] = window["baselines"]["cross_validation"]
        entry["observed"] = (window["observed"] or {}).get("value")
    return entry


def is_of_a_segment(window: Record) -> bool:
    """Whether a window's performance alarm is a segment's, and not the whole's."""
    pairs = zip(window["reasons"], window["reason_codes"], strict=False)
    return any(
        said == window["reason"] and own["code"].startswith("segment_") for said, own in pairs
    )


def columns_that_matter(window: Record) -> list[str]:
    """Of the columns that changed in a whole window, those that move the predictions most."""
    changed = [column for column in window["drift"] if column["changed"] and column["score"] > 0]
    changed.sort(key=lambda column: -column["score"])
    return [column["name"] for column in changed[:_MOST_NAMED]]


def alarm_reason(window: Record) -> str:
    """Why a window alarms. Where that is a limit of the whole, the columns to look at follow."""
    is_broken = any(limit["state"] == "broken" for limit in window["limits"])
    has_fault = any(reason["code"].startswith("broken_") for reason in window["reason_codes"])
    columns = columns_that_matter(window)
    if not (is_broken and columns) or has_fault:
        return str(window["reason"])
    return f"{window['reason']} The changes that matter most are in {quoted(columns)}."


def failing_segments(window: Record, most: int = _MOST_NAMED) -> list[str]:
    """The names of the worst, and then a count of any others."""
    names = [segment_name(own["column"], own["segment"]) for own in window["failing_segments"]]
    return names if len(names) <= most else [*names[:most], f"{len(names) - most} more"]


def steps(window: Record, target: str) -> list[Step]:
    """What to do about a window. There is at least one step if it has a performance alarm."""
    mendable = [column for column in window["drift"] if column.get("gain") is not None]
    found = [Step(f"Mend {own['name']!r} in the stream: {own['fix']}.", "") for own in mendable]
    if window["kind"] == "performance":
        broken = [
            r["figures"]["column"] for r in window["reason_codes"] if r["code"] == "broken_column"
        ]
        others = [name for name in broken if name not in [own["name"] for own in mendable]]
        if others:
            action = f"Check {quoted(others, _MOST_NAMED)} in the stream."
            found.append(Step(action, "The fault lies in what delivers the rows."))
    found += check_predictions(window["reason_codes"]) + check_stretches(window["reason_codes"])
    # Where many segments fail along with the whole, none of them is the place to look.
    listed = sum(len(own["estimates"]) for own in window["segments"])
    are_few = 0 < len(window["failing_segments"]) <= min(_MOST_NAMED, listed / 2)
    if not found and (is_of_a_segment(window) or are_few):
        action = f"Find what has changed in {', '.join(failing_segments(window))}."
        detail = "Until then, do not act on the predictions there. If it will last, retrain."
        return [Step(action, detail)]
    if found or (window["kind"] != "performance" and not window["to_label"]):
        return found
    if window["to_label"]:
        detail = f"That should settle it. Write the sheet, fill in {target!r}, and hand it back:"
        commands = (
            "tabscope monitor ... --to-label sheet.csv",
            "tabscope monitor ... --labels sheet.csv",
        )
        return [Step(f"Label {counted(len(window['to_label']), 'row')}.", detail, commands)]
    if (window["adaptation"] or {}).get("judged"):
        return [
            Step("Find the cause, or retrain.", "The labels so far have not repaired the model.")
        ]
    action = "Adapt the model" if window["observed"] else "Label some rows, and adapt the model"
    detail = (
        "The labelled rows then join the context, and the history carries on. A model of your own "
        "needs retraining instead, and this shows what that may gain:"
    )
    return [Step(f"{action}.", detail, ("tabscope monitor ... --adapt",))]
