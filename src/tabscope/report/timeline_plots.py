"""The charts of a monitor's timeline. Windows stand one apart, and each has its ``name``."""

from dataclasses import replace
from itertools import product
from typing import Any, Literal

import numpy as np

from tabscope.core.results import Record, amount, title
from tabscope.report import standing
from tabscope.report.charts import GREY, PALETTE, Box, Chart, Scale, Series, Style, shade
from tabscope.report.deciding import limits_of

_MOST_COLUMNS, _MOST_METRICS, _MOST_SEGMENTS = 12, 4, 24
_RED, _WASH, _INTERVAL, _ORANGE, _BLACK = "#b3261e", "#f8d9d6", "#a9d0e8", "#ff7a45", "#000000"
_LONGEST_LABEL = 24  # letters that fit along a chart's side
_PALEST = 0.03  # the shade of a column that has not drifted at all
_ALARM_MARKS: tuple[tuple[str, str, Style], ...] = (
    ("input alarm", GREY, "triangle"),
    ("segment alarm", _RED, "triangle"),
    ("another metric's alarm", _RED, "cross"),
)
# A segment's state, with its colour and its words.
_SEGMENT_KEYS = {
    "met": ("#cfe8d9", "met"),
    "in_doubt": ("#f3e3b5", "in doubt"),
    "broken": (_RED, "broken"),
    None: ("#e4e8ec", "too few rows"),
}


def _time(monitor: Record) -> Scale:
    names = [window["name"] for window in monitor["windows"]]
    label = "window" if isinstance(monitor["window"], int) else ""
    return Scale(label, -0.5, len(names) - 0.5, names=names)


def _broken(window: Record, monitor: Record) -> list[str]:
    """The metrics whose limits the whole window breaks."""
    limits = limits_of(window, monitor["requirements"])
    return [limit["metric"] for limit in limits if limit["state"] == "broken"]


def drawn_metrics(monitor: Record) -> list[str]:
    """The metric that decides, any others that have raised an alarm, and the error."""
    windows, error = monitor["windows"], monitor["reference"]["metric"]
    first = standing.leading_metric(windows, monitor["requirements"])
    others = [
        name for window in windows[::-1] for name in _broken(window, monitor) if name != error
    ]
    names = list(dict.fromkeys([first, *others]))[:_MOST_METRICS]
    return list(dict.fromkeys([*names, error]))


def charts(monitor: Record) -> dict[str, Chart]:
    """The charts that have something to show, by name. A metric's is ``metric-N``, or ``error``."""
    windows, time, found = monitor["windows"], _time(monitor), {}
    metrics = drawn_metrics(monitor)
    for place, name in enumerate(metrics):
        if name == monitor["reference"]["metric"]:
            found["error"] = _with_alarms(error(monitor, time), monitor, name, metrics)
        else:
            found[f"metric-{place}"] = _with_alarms(
                metric(monitor, time, name), monitor, name, metrics
            )
    found["drift"] = drift(windows, time)
    if np.isfinite(_figures(windows, "adaptation", "after")).any():
        found["adaptation"] = adaptation(monitor, time)
    if any(window["topology"] for window in windows):
        found["topology"] = topology(windows, time)
    return found


def _with_alarms(chart: Chart, monitor: Record, name: str, metrics: list[str]) -> Chart:
    """A band goes over each metric that raised an alarm. The first of the ``metrics`` has all else."""
    bands = []
    marks: dict[str, list[int]] = {label: [] for label, _, _ in _ALARM_MARKS}
    for place, window in enumerate(monitor["windows"]):
        causes = [own for own in _broken(window, monitor) if own in metrics]
        if window["kind"] == "performance":
            if name in causes or (
                name == metrics[0] and not causes and not standing.is_of_a_segment(window)
            ):
                bands.append(Box(place - 0.5, place + 0.5, chart.y.first, chart.y.last, _WASH))
            elif name == metrics[0]:
                marks["another metric's alarm" if causes else "segment alarm"].append(place)
        elif window["kind"] == "input" and name == metrics[0]:
            marks["input alarm"].append(place)
    places = np.arange(len(monitor["windows"]))
    foot = chart.y.first + 0.025 * (chart.y.last - chart.y.first)
    series = [
        Series(places, np.where(np.isin(places, marks[label]), foot, np.nan), colour, label, style)
        for label, colour, style in _ALARM_MARKS
    ]
    return replace(chart, series=[*chart.series, *series], boxes=[*bands, *chart.boxes])


def _figures(windows: list[Record], *path: str) -> np.ndarray:
    """Each window's figure at a path of keys, or NaN where it has none."""
    found: list[Any] = windows
    for key in path:
        found = [entry.get(key) if entry else None for entry in found]
    return np.array(found, float)


def _error_scale(reference: Record, *figures: np.ndarray) -> Scale:
    """From 0 to a little above the figures and the limit."""
    top = np.nanmax(np.r_[*figures, reference["error"], reference["limit"]])
    metric = reference["metric"]
    return Scale(title(metric), 0, 1.05 * top or 1, "share" if metric == "error_rate" else "plain")


def _levels(reference: Record, time: Scale) -> list[Series]:
    """The reference's error and its limit, across all the windows."""
    ends = [time.first, time.last]
    return [
        Series(ends, [reference["error"]] * 2, GREY, "reference", "dashed"),
        Series(ends, [reference["limit"]] * 2, _RED, "limit", "dotted"),
    ]


def _intervals(entries: list[Record | None], thickness: float, colour: str) -> list[Box]:
    """A bar for each window that has an interval. ``thickness`` is a share of the usual one."""
    half = thickness * min(0.2, 0.01 * len(entries))  # about as wide on the page, until they crowd
    return [
        Box(place - half, place + half, entry["low"], entry["high"], colour)
        for place, entry in enumerate(entries)
        if entry and entry["low"] is not None
    ]


def error(monitor: Record, time: Scale) -> Chart:
    """Each window's estimate before its labels and after them."""
    windows, reference = monitor["windows"], monitor["reference"]
    places = np.arange(len(windows))
    before, after = (_figures(windows, name, "value") for name in ("estimate", "with_labels"))
    after = np.where(np.isnan(after), _figures(windows, "observed", "value"), after)
    bars = _intervals([window["estimate"] for window in windows], 1, _INTERVAL)
    bars += _intervals([window["with_labels"] for window in windows], 0.1, _BLACK)
    scale = _error_scale(reference, after, np.array([bar.high for bar in bars]))
    marks = [
        Series(places, before, PALETTE[0], "before labels", "dot"),
        Series(places, after, _BLACK, "after labels", "diamond"),
    ]
    return Chart(time, scale, series=marks + _levels(reference, time), boxes=bars)


def metric(monitor: Record, time: Scale, name: str) -> Chart:
    """Any other metric, on all the labels that have come. Some window must have a limit on it."""
    windows = monitor["windows"]
    entries = [standing.entry_of(window, name) for window in windows]
    values, places = _figures(entries, "value"), np.arange(len(windows))
    has_labels = np.array([bool(window["observed"]) for window in windows])
    pairs = list(zip(entries, has_labels, strict=True))
    bars = _intervals([None if labelled else own for own, labelled in pairs], 1, _INTERVAL)
    bars += _intervals([own if labelled else None for own, labelled in pairs], 0.1, _BLACK)
    series = [
        Series(places, np.where(has_labels, np.nan, values), PALETTE[0], "no labels yet", "dot"),
        Series(places, np.where(has_labels, values, np.nan), _BLACK, "with labels", "diamond"),
    ]
    ends = [time.first, time.last]
    references = [entry["reference"] for entry in entries if entry["reference"] is not None]
    series += [Series(ends, [own] * 2, GREY, "reference", "dashed") for own in references[-1:]]
    by_window = [
        [
            own["limit"]
            for own in limits_of(window, monitor["requirements"])
            if own["metric"] == name
        ]
        for window in windows
    ]
    for place, limit in enumerate(next(filter(None, by_window[::-1]))):
        series.append(Series(ends, [limit] * 2, _RED, None if place else "limit", "dotted"))
    shown = np.concatenate([*(own.y for own in series), *([bar.low, bar.high] for bar in bars)])
    low, high = np.nanmin(shown), np.nanmax(shown)
    margin = 0.08 * (high - low) or 0.05
    low = max(low - margin, 0) if low >= 0 else low - margin
    kind: Literal["share", "plain"] = "share" if amount(0, name).endswith("%") else "plain"
    label = title(name) if len(title(name)) <= _LONGEST_LABEL else ""
    return Chart(time, Scale(label, low, high + margin, kind), series=series, boxes=bars)


def adaptation(monitor: Record, time: Scale) -> Chart:
    """The error on each window's labelled rows, without and with adapting."""
    windows, reference = monitor["windows"], monitor["reference"]
    before, after = (_figures(windows, "adaptation", name) for name in ("before", "after"))
    model = [window["adaptation"]["model"] for window in windows if window["adaptation"]][-1]
    label = "adapted" if model == monitor["provenance"]["model"] else f"{model}, adapted"
    curves = [
        Series(range(len(windows)), before, PALETTE[1], "not adapted"),
        Series(range(len(windows)), after, PALETTE[2], label),
    ]
    return Chart(time, _error_scale(reference, before, after), curves + _levels(reference, time))


def _most_drifted(windows: list[Record]) -> list[str]:
    """The columns to show. Those found changed come first, by how far they move the predictions."""
    columns = [column for window in windows for column in window["drift"]]
    columns.sort(
        key=lambda own: (own["changed"], own["changed"] * own["score"], own["drift"]), reverse=True
    )
    return list(dict.fromkeys(column["name"] for column in columns))[:_MOST_COLUMNS]


def _drift_colour(drift: float) -> str:
    return shade(PALETTE[0], _PALEST + (1 - _PALEST) * drift)


def _cell(place: int, row: int, windows: int, colour: str) -> Box:
    half = 0.5 - min(0.05, 0.001 * windows)  # leaves a hairline between cells
    return Box(place - half, place + half, row - 0.46, row + 0.46, colour)


def of_segments(monitor: Record) -> dict[str, Chart]:
    """For each column, its segments by window. Those that were broken most often come first."""
    windows = monitor["windows"]
    by_column: dict[str, dict[str, dict[int, Record]]] = {}
    for place, window in enumerate(windows):
        for own in window["segments"]:
            for part in own["estimates"]:
                by_column.setdefault(own["column"], {}).setdefault(part["segment"], {})[place] = (
                    part
                )
    return {column: _segments(own, _time(monitor)) for column, own in by_column.items()}


def _segments(by_name: dict[str, dict[int, Record]], time: Scale) -> Chart:
    def broken(name: str) -> int:
        return sum(part["state"] == "broken" for part in by_name[name].values())

    def rows(name: str) -> int:
        return sum(part["rows"] for part in by_name[name].values())

    names = sorted(by_name, key=lambda name: (-broken(name), -rows(name), name))
    names = names[: max(_MOST_SEGMENTS, sum(map(bool, map(broken, names))))]
    cells, states = [], set()
    for row, name in enumerate(names):
        for place, part in by_name[name].items():
            cells.append(_cell(place, row, len(time.names), _SEGMENT_KEYS[part["state"]][0]))
            states.add(part["state"])
    keys = [key for state, key in _SEGMENT_KEYS.items() if state in states]
    return Chart(time, Scale("", len(names) - 0.5, -0.5, names=names), boxes=cells, keys=keys)


def drift(windows: list[Record], time: Scale) -> Chart:
    """Columns by windows: the darker, the further from the reference."""
    names = _most_drifted(windows)
    by_name = [{column["name"]: column for column in window["drift"]} for window in windows]
    cells, faults = [], []
    for place, row in product(range(len(windows)), range(len(names))):
        column = by_name[place].get(names[row], {"drift": 0, "fault": None})
        cells.append(_cell(place, row, len(windows), _drift_colour(column["drift"])))
        if column["fault"]:
            faults.append((place, row))
    x, y = np.reshape(faults, (-1, 2)).T
    return Chart(
        time,
        Scale("", len(names) - 0.5, -0.5, names=names),
        series=[Series(x, y, _ORANGE, "broken", "cross")],
        boxes=cells,
        keys=[(_drift_colour(level), f"{level:g}") for level in (0, 0.5, 1)],
    )


def topology(windows: list[Record], time: Scale) -> Chart:
    """Pieces and loops, relative to as many held-out reference rows."""
    series = [Series([time.first, time.last], [1, 1], GREY, style="dashed")]
    for name, noun, colour in (
        ("h0_count", "pieces", PALETTE[0]),
        ("h1_area", "loops", PALETTE[1]),
    ):
        query = _figures(windows, "topology", "descriptors", name, "query")
        context = _figures(windows, "topology", "descriptors", name, "context")
        ratio = (query + 1) / (context + 1)
        series.append(Series(range(len(windows)), ratio, colour, f"{noun} ({name})"))
    ratios = np.concatenate([own.y for own in series])
    scale = Scale("window / reference", 0.95 * np.nanmin(ratios), 1.05 * np.nanmax(ratios), "plain")
    return Chart(time, scale, series)
