"""The charts of a monitor's timeline. Windows stand one apart, and each has its ``name``."""

from itertools import product
from typing import Any

import numpy as np

from tabscope.core.results import Record, title
from tabscope.report.charts import GREY, PALETTE, Box, Chart, Scale, Series, shade

_MOST_COLUMNS = 12
_RED, _WASH, _INTERVAL, _ORANGE, _BLACK = "#b3261e", "#f8d9d6", "#a9d0e8", "#ff7a45", "#000000"
_PALEST = 0.03  # the shade of a column that has not drifted at all


def charts(monitor: Record) -> dict[str, Chart]:
    """The charts that have something to show, by name."""
    windows = monitor["windows"]
    if not windows:
        return {}
    label = "window" if isinstance(monitor["window"], int) else ""
    time = Scale(label, -0.5, len(windows) - 0.5, names=[window["name"] for window in windows])
    found = {"error": error(monitor, time), "drift": drift(windows, time)}
    if np.isfinite(_figures(windows, "adaptation", "after")).any():
        found["adaptation"] = adaptation(monitor, time)
    if any(window["topology"] for window in windows):
        found["topology"] = topology(windows, time)
    return found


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


def _intervals(windows: list[Record], name: str, thickness: float, colour: str) -> list[Box]:
    """A bar for each window that has this estimate. ``thickness`` is a share of the usual one."""
    half = thickness * min(0.2, 0.01 * len(windows))  # about as wide on the page, until they crowd
    return [
        Box(place - half, place + half, window[name]["low"], window[name]["high"], colour)
        for place, window in enumerate(windows)
        if window[name]
    ]


def error(monitor: Record, time: Scale) -> Chart:
    """Each window's estimate before its labels and after them, with the alarms."""
    windows, reference = monitor["windows"], monitor["reference"]
    places, kinds = np.arange(len(windows)), np.array([window["kind"] for window in windows])
    before, after = (_figures(windows, name, "value") for name in ("estimate", "with_labels"))
    after = np.where(np.isnan(after), _figures(windows, "observed", "value"), after)
    bars = _intervals(windows, "estimate", 1, _INTERVAL)
    bars += _intervals(windows, "with_labels", 0.1, _BLACK)
    scale = _error_scale(reference, after, np.array([bar.high for bar in bars]))
    bands = [Box(at - 0.5, at + 0.5, 0, scale.last, _WASH) for at in places[kinds == "performance"]]
    inputs = np.where(kinds == "input", 0.025 * scale.last, np.nan)
    marks = [
        Series(places, before, PALETTE[0], "before labels", "dot"),
        Series(places, after, _BLACK, "after labels", "diamond"),
        Series(places, inputs, GREY, "input alarm", "triangle"),
    ]
    return Chart(time, scale, series=marks + _levels(reference, time), boxes=bands + bars)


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
    """The columns to show. Those found changed come before those that only moved by chance."""
    columns = [column for window in windows for column in window["drift"]]
    columns.sort(key=lambda column: (column["changed"], column["drift"]), reverse=True)
    return list(dict.fromkeys(column["name"] for column in columns))[:_MOST_COLUMNS]


def _drift_colour(drift: float) -> str:
    return shade(PALETTE[0], _PALEST + (1 - _PALEST) * drift)


def drift(windows: list[Record], time: Scale) -> Chart:
    """Columns by windows: the darker, the further from the reference."""
    names = _most_drifted(windows)
    by_name = [{column["name"]: column for column in window["drift"]} for window in windows]
    half = 0.5 - min(0.05, 0.001 * len(windows))  # leaves a hairline between cells
    cells, faults = [], []
    for place, row in product(range(len(windows)), range(len(names))):
        column = by_name[place].get(names[row], {"drift": 0, "fault": None})
        colour = _drift_colour(column["drift"])
        cells.append(Box(place - half, place + half, row - 0.46, row + 0.46, colour))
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
