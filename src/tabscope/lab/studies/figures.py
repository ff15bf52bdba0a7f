"""The studies' figures, drawn by matplotlib in one style, as inline SVG."""

import io
from collections.abc import Callable, Mapping
from typing import Any

import matplotlib
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tabscope.report.charts import GREY, PALETTE

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "tabscope",
    "text.parse_math": False,  # a $ in a user's column name is a dollar sign
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.prop_cycle": f"cycler(color={list(PALETTE)})",
    "legend.frameon": False,
    "legend.fontsize": 7,
    "lines.markersize": 3,
    "figure.facecolor": "none",
    "axes.facecolor": "none",
}


def svg(
    draw: Callable[..., object],
    *arguments: Any,
    width: float = 4.2,
    height: float = 2.6,
    **settings: Any,
) -> Markup:
    """Call ``draw(axes, *arguments)`` on a new figure. ``settings`` are those of ``Axes.set``."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(width, height))
        figure.subplots_adjust(0.72 / width, 0.5 / height, 1 - 0.12 / width, 1 - 0.12 / height)
        axes = figure.subplots()
        draw(axes, *arguments)
        axes.set(**settings)
        for axis in (axes.xaxis, axes.yaxis):
            if axis.get_scale() == "log":
                axis.set_major_formatter("{x:,g}")
                axis.set_minor_formatter("")
        labels = axes.get_legend_handles_labels()[1]
        if labels:
            axes.legend(ncols=1 if len(labels) <= 3 else 2)
    return as_svg(figure)


def as_svg(figure: Figure) -> Markup:
    """A figure as SVG, which stands in a page or in a file of its own."""
    out, blank = io.StringIO(), dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with matplotlib.rc_context(_STYLE):
        figure.savefig(out, format="svg", metadata=blank)
    markup = out.getvalue()
    return Markup(markup[markup.index("<svg") :])


def curves(axes: Axes, lines: pd.DataFrame, level: float | None = None) -> None:
    """Each column against the index, with a dashed line at ``level``."""
    for name, line in lines.items():
        # The space keeps a name that starts with an underscore in the legend.
        axes.plot(line.dropna().sort_index(), "o-", label=f" {name}")
    if level is not None:
        axes.axhline(level, color=GREY, linestyle="--", lw=1)


def scatter(axes: Axes, points: pd.DataFrame, colours: Mapping[Any, str] | None = None) -> None:
    """Points whose three columns are x, y and a group. Each group has a colour."""
    x, y, group = points.columns
    for name, rows in points.groupby(group, sort=False):
        colour = colours.get(name, GREY) if colours else None
        axes.plot(rows[x], rows[y], "o", color=colour, alpha=0.7, label=f" {name}")
