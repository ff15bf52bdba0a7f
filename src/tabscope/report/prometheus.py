"""A monitor's latest figures as a text file for the node exporter of Prometheus.

No label holds a window's number, so each series carries on from one window to the next.
"""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

from tabscope.core import extras
from tabscope.core.results import STATES, VERDICTS, Record
from tabscope.report import metric_table, standing

_OF_A_METRIC = {
    "reference": "A metric on the reference",
    "value": "A metric's estimate, given any labels",
    "low": "The low end of its 90% interval",
    "high": "The high end of its 90% interval",
    "observed": "A metric on the labelled rows",
    "limit": "The limit on a metric that stands worst",
    "state": "That limit's state: 0 met, 1 in doubt, 2 broken",
}
_VERDICT = ", ".join(f"{number} {verdict}" for number, verdict in enumerate(VERDICTS))

Figure = tuple[str, str, dict[str, str], float | None]  # its name, help, labels and value


def library() -> ModuleType:
    """The client library, which writes the format."""
    return extras.require("prometheus_client", "prometheus")


def _of_window(window: Record, prefix: str, which: str) -> Iterator[Figure]:
    labels = (window["observed"] or {}).get("rows", 0)
    yield f"{prefix}window", f"The index of {which}", {}, window["index"]
    yield f"{prefix}rows", f"The rows of {which}", {}, window["rows"]
    yield f"{prefix}labels", f"The labels of {which}", {}, labels
    yield (
        f"{prefix}verdict",
        f"The verdict of {which}: {_VERDICT}",
        {},
        VERDICTS.index(window["verdict"]),
    )
    for row in metric_table.rows_of_window(window):
        names = {name: row[name] or "" for name in metric_table.LABELS}
        row["state"] = row["state"] and STATES.index(row["state"])
        for figure, meaning in _OF_A_METRIC.items():
            yield prefix + figure, f"{meaning}, in {which}", names, row[figure]


def _figures(status: Record) -> Iterator[Figure]:
    windows = standing.in_order(status["windows"], status["window"])
    headline = standing.headline(windows) if windows else None
    alarms = bool(headline and headline.tone == "performance")
    yield "performance_alarm", "1 while a performance alarm stands", {}, alarms
    yield "last_batch_timestamp_seconds", "When new rows last came", {}, status["last_batch"]
    yield "unsent_notices", "Notices that are still to be sent", {}, status["unsent_notices"]
    if headline is None:
        return
    latest, labelled = standing.latest(windows), standing.latest_labelled(windows)
    failing = len(headline.window["failing_segments"])
    yield "failing_segments", "Segments that raise the alarm that stands", {}, failing
    differs = latest["kind"] == "input"
    yield "input_alarm", "1 if the latest window differs, with no sign of harm", {}, differs
    yield from _of_window(latest, "", "the latest window")
    if labelled:
        yield from _of_window(labelled, "labelled_", "the latest labelled window")


class _Collector:
    def __init__(self, status: Record) -> None:
        self._status = status

    def collect(self) -> list[Any]:
        families = {}
        common = {"monitor": self._status["name"]} if self._status["name"] else {}
        for short_name, meaning, labels, value in _figures(self._status):
            if value is None:
                continue
            name = f"tabscope_{short_name}"
            if name not in families:
                families[name] = library().Metric(name, f"{meaning}.", "gauge")
            # The format has no escape for a carriage return, and some readers end a line there.
            labels = {key: text.replace("\r", r"\r") for key, text in (common | labels).items()}
            families[name].add_sample(name, labels, float(value))
        return list(families.values())


def text_of(status: Record) -> str:
    """``status`` is what ``monitor.status`` gives. A figure that is not known is left out."""
    return str(library().generate_latest(_Collector(status)).decode())
