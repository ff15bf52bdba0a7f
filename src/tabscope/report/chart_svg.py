"""A chart as inline SVG. Lengths are in points, and text is 9 of them high."""

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from tabscope.report.charts import GREY, Chart, Scale
from tabscope.report.templating import render

_LEFT, _RIGHT, _BOTTOM, _TOP, _KEYS = 52, 12, 34, 8, 16  # margins
_LETTER = 5.3  # about the width of one


def ticks(scale: Scale, most: int) -> dict[float, str]:
    """Up to ``most`` round values on a scale, each with its label."""
    low, high = sorted(scale[1:3])
    least = max((high - low) / (most - 1), 1.0 if scale.kind == "whole" else 1e-300)
    steps = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
    step = steps[steps >= least * (1 - 1e-9)][0]
    values = step * np.arange(np.ceil(low / step - 1e-9), np.floor(high / step + 1e-9) + 1) + 0.0
    shown, step = (100 * values, 100 * step) if scale.kind == "share" else (values, step)
    decimals = max(0, -int(np.floor(np.log10(step) + 1e-9)))
    labels = [f"{value:,.{decimals}f}" + "%" * (scale.kind == "share") for value in shown]
    if max(map(len, labels), default=0) > 7:
        labels = [f"{value:.4g}" for value in shown]
    return dict(zip(values.tolist(), labels, strict=True))


def _placed(values: ArrayLike, scale: Scale, first: float, last: float) -> list[float]:
    share = (np.asarray(values, float) - scale.first) / ((scale.last - scale.first) or 1)
    return (first + share * (last - first)).round(1).tolist()


def svg(chart: Chart, width: float = 4.2, height: float = 2.6) -> Markup:
    """The size is in inches."""
    keys = [(line.colour, line.label, line.dashed) for line in chart.lines if line.label]
    keys += [(colour, label, False) for colour, label in chart.keys]
    right, bottom, top = 72 * width - _RIGHT, 72 * height - _BOTTOM, _TOP + _KEYS * bool(keys)

    def across(values: ArrayLike) -> list[float]:
        return _placed(values, chart.x, _LEFT, right)

    def down(values: ArrayLike) -> list[float]:
        return _placed(values, chart.y, bottom, top)

    x_ticks = ticks(chart.x, 9 if chart.x.kind == "whole" else 6)
    y_ticks = ticks(chart.y, max(3, int(bottom - top) // 20))
    starts = _LEFT + np.cumsum([0, *(22 + _LETTER * len(label) for _, label, _ in keys)])
    boxes = [(*across(box[:2]), *down(box[2:4]), box.colour) for box in chart.boxes]
    markup = render(
        "chart.svg",
        chart=chart,
        size=(round(72 * width, 1), round(72 * height, 1)),
        frame=(_LEFT, round(right, 1), top, round(bottom, 1)),
        grey=GREY,
        x_ticks=zip(across(list(x_ticks)), x_ticks.values(), strict=True),
        y_ticks=zip(down(list(y_ticks)), y_ticks.values(), strict=True),
        boxes=boxes,
        lines=[
            (line, list(zip(across(line.x), down(line.y), strict=True))) for line in chart.lines
        ],
        keys=zip(starts.round(1).tolist(), keys, strict=False),
    )
    return Markup(markup)
