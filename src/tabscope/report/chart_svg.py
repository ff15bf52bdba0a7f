"""A chart as inline SVG. Lengths are in points, and text is 9 of them high."""

import math

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike
from rich.cells import cell_len

from tabscope.report import words
from tabscope.report.charts import GREY, Chart, Scale
from tabscope.report.templating import render

_POINTS_PER_INCH = 72
_LEFT, _RIGHT, _BOTTOM, _TOP = 52, 12, 34, 8  # the least margins
_ROW = 15  # the height of a row of keys, or of a named row of the chart
_KEY = 28  # the width of a key, less its label
_LETTER, _WIDER = 5.4, 1.6  # about the width of a letter, and what a capital or an m or w adds
_NAMES_SHARE = 0.3  # the most of the width that the rows' names take
_RADII = (1.5, 2.3)  # of marks, where they are crowded and where they have room


def _width(text: str) -> float:
    """About how wide a text is. The font is the reader's, so it cannot be measured."""
    wider = sum(letter.isupper() + (letter in "mwMW") for letter in text)
    return _LETTER * cell_len(text) + _WIDER * wider


def _shortened(text: str, room: float) -> str:
    """The text, less its middle if it is too wide: long names often differ only at one end."""
    text = shown = words.printable(text)
    kept = min(len(text), int(room / _LETTER)) // 2
    while kept and _width(shown) > room:
        shown = f"{text[:kept]}…{text[-kept:]}"
        kept -= 1
    return shown


def ticks(scale: Scale, most: int, letters: int = 7) -> dict[float, str]:
    """Up to ``most`` round values on a scale, with labels. Those over ``letters`` get exponents."""
    low, high = sorted([scale.first, scale.last])
    least = max((high - low) / (most - 1), 1.0 if scale.kind == "whole" else 1e-300)
    steps = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
    step = steps[steps >= least * (1 - 1e-9)][0]
    values = step * np.arange(np.ceil(low / step - 1e-9), np.floor(high / step + 1e-9) + 1) + 0.0
    factor, unit = (100, "%") if scale.kind == "share" else (1, "")
    decimals = max(0, -int(np.floor(np.log10(factor * step) + 1e-9)))
    labels = [f"{factor * value:,.{decimals}f}{unit}" for value in values]
    if any(len(label) > letters for label in labels):
        labels = [f"{factor * value:.4g}{unit}" for value in values]
    return dict(zip(values.tolist(), labels, strict=True))


def _x_ticks(scale: Scale, room: float) -> dict[float, str]:
    """Round values, or as many of the names as fit side by side, evenly spaced."""
    if not scale.names:
        return ticks(scale, 9 if scale.kind == "whole" else 6)
    widest, spacing = max(map(_width, scale.names)), room / len(scale.names)
    overhang = max(
        0, widest / 2 - _RIGHT - spacing / 2
    )  # of the last name, past the picture's edge
    last = len(scale.names) - 1 - math.ceil(overhang / spacing)
    every = math.ceil((widest + 2 * _LETTER) / spacing)
    return {place: scale.names[place] for place in range(last % every, last + 1, every)}


def _placed(values: ArrayLike, scale: Scale, first: float, last: float) -> list[float]:
    share = (np.asarray(values, float) - scale.first) / ((scale.last - scale.first) or 1)
    return (first + share * (last - first)).round(1).tolist()


def _runs(x: list[float], y: list[float]) -> list[list[tuple[float, float]]]:
    """The points, cut into runs at each one that is missing."""
    runs: list[list[tuple[float, float]]] = [[]]
    for point in zip(x, y, strict=True):
        if np.isfinite(point).all():
            runs[-1].append(point)
        else:
            runs.append([])
    return [run for run in runs if run]


def _key_rows(chart: Chart, room: float) -> list[list[tuple[float, str, str, str]]]:
    """The keys, in rows that fit the room: each one's offset, colour, label and style."""
    keys = [(colour, label, "box") for colour, label in chart.keys]
    for series in chart.series:
        if series.label and np.isfinite(np.asarray(series.y, float)).any():
            keys.append((series.colour, series.label, series.style))
    rows: list[list[tuple[float, str, str, str]]] = []
    offset = 0.0
    for colour, label, style in keys:
        label = _shortened(label, room - _KEY)
        if not rows or offset + _KEY + _width(label) > room:
            rows.append([])
            offset = 0.0
        rows[-1].append((round(offset, 1), colour, label, style))
        offset += _KEY + _width(label)
    return rows


def svg(chart: Chart, width: float = 4.2, height: float = 2.6) -> Markup:
    """Draw a chart of this size in inches. One whose rows have names is as high as they need."""
    width, height = round(_POINTS_PER_INCH * width), round(_POINTS_PER_INCH * height)
    names = [_shortened(name, _NAMES_SHARE * width) for name in chart.y.names]
    y_ticks = dict(enumerate(names)) or ticks(
        chart.y, max(3, int(height - _BOTTOM - _TOP) // 20), letters=11
    )
    y_margin = max(map(_width, y_ticks.values()), default=0) + (24 if chart.y.label else 10)
    left, right = max(_LEFT, round(y_margin)), width - _RIGHT
    key_rows = _key_rows(chart, width - left + _RIGHT)
    top = _TOP + _ROW * len(key_rows)
    bottom = top + _ROW * len(names) if names else height - _BOTTOM

    def across(values: ArrayLike) -> list[float]:
        return _placed(values, chart.x, left, right)

    def down(values: ArrayLike) -> list[float]:
        return _placed(values, chart.y, bottom, top)

    x_ticks = _x_ticks(chart.x, right - left)
    spacing = (right - left) / max(1, len(chart.x.names))
    markup = render(
        "chart.svg",
        chart=chart,
        size=(width, bottom + _BOTTOM),
        frame=(left, right, top, bottom),
        grey=GREY,
        radius=np.clip(0.45 * spacing, *_RADII).round(1),
        x_ticks=zip(across(list(x_ticks)), x_ticks.values(), strict=True),
        y_ticks=zip(down(list(y_ticks)), y_ticks.values(), strict=True),
        boxes=[(across([b.left, b.right]), down([b.low, b.high]), b.colour) for b in chart.boxes],
        series=[(s.colour, s.style, _runs(across(s.x), down(s.y))) for s in chart.series],
        key_rows=key_rows,
        row_height=_ROW,
    )
    return Markup(markup)
