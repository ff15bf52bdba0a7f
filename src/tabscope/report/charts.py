"""What a chart shows, apart from how it is drawn.

A page draws it as SVG by itself, since loading matplotlib and drawing with it took a fifth of an
audit's time. ``on_axes`` draws the same chart for a researcher who wants to build on it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PALETTE = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9",
    "#d55e00", "#7a5195", "#8c8c00", "#7f4f24", "#444444",
)  # fmt: skip
RAMP = ("#440154", "#3b528b", "#21918c", "#5ec962", "#d9c400")
GREY = "#7b8794"


class Scale(NamedTuple):
    """An axis, from its left or bottom end to the other."""

    label: str
    first: float
    last: float
    kind: Literal["whole", "share", "plain"] = "whole"


class Line(NamedTuple):
    """A solid one has a dot at each point."""

    x: ArrayLike
    y: ArrayLike
    colour: str
    label: str | None = None
    dashed: bool = False


class Box(NamedTuple):
    left: float
    right: float
    low: float
    high: float
    colour: str


@dataclass(frozen=True)
class Chart:
    """``keys`` name the colours of the boxes."""

    x: Scale
    y: Scale
    lines: Sequence[Line] = ()
    boxes: Sequence[Box] = ()
    keys: Sequence[tuple[str, str]] = ()


def on_axes(axes: "Axes", chart: Chart) -> None:
    """Draw with matplotlib, beside whatever the axes already hold."""
    from matplotlib.collections import PolyCollection
    from matplotlib.patches import Patch
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    if chart.boxes or not chart.lines:
        corners = [np.array([(a, c), (b, c), (b, d), (a, d)]) for a, b, c, d, _ in chart.boxes]
        colours = [box.colour for box in chart.boxes]
        axes.add_collection(PolyCollection(corners, color=colours, linewidth=0.3))
    for x, y, colour, label, dashed in chart.lines:
        axes.plot(x, y, "--" if dashed else "o-", color=colour, ms=3, label=label, clip_on=False)
    axes.set(xlabel=chart.x.label, xlim=chart.x[1:3], ylabel=chart.y.label, ylim=chart.y[1:3])
    for axis, scale in ((axes.xaxis, chart.x), (axes.yaxis, chart.y)):
        axis.set_major_locator(MaxNLocator(7, integer=scale.kind == "whole", min_n_ticks=1))
        if scale.kind == "share":
            axis.set_major_formatter(PercentFormatter(1))
    keys = [Patch(color=colour, label=label) for colour, label in chart.keys]
    if handles := [*axes.get_legend_handles_labels()[0], *keys]:
        legend = axes.legend(
            handles=handles, loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False,
            borderpad=0, borderaxespad=0.3, columnspacing=1, handlelength=1.2,
        )  # fmt: skip
        for text in legend.get_texts():
            text.set_parse_math(False)
