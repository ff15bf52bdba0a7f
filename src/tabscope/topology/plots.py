"""Barcodes on matplotlib axes, for a researcher to build on. The charts are those of the reports."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from tabscope.core.errors import InputError
from tabscope.core.extras import require
from tabscope.report import topology_plots
from tabscope.report.chart_svg import svg
from tabscope.report.charts import Chart
from tabscope.topology import descriptors
from tabscope.topology.barcode import Barcode

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def on_axes(axes: "Axes", chart: Chart) -> None:
    """Draw a chart of boxes or of curves, on whole-number scales, beside what the axes hold."""
    from matplotlib.collections import PolyCollection
    from matplotlib.patches import Patch
    from matplotlib.ticker import MaxNLocator

    if not chart.series:
        corners = [np.array([(a, c), (b, c), (b, d), (a, d)]) for a, b, c, d, _ in chart.boxes]
        colours = [box.colour for box in chart.boxes]
        axes.add_collection(PolyCollection(corners, color=colours, linewidth=0.3))
    for curve in chart.series:
        axes.plot(
            curve.x, curve.y, "o-", color=curve.colour, ms=3, label=curve.label, clip_on=False
        )
    axes.set(xlabel=chart.x.label, xlim=(chart.x.first, chart.x.last))
    axes.set(ylabel=chart.y.label, ylim=(chart.y.first, chart.y.last))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
    handles = axes.get_legend_handles_labels()[0]
    handles += [Patch(color=colour, label=label) for colour, label in chart.keys]
    if handles:
        legend = axes.legend(
            handles=handles, loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False,
            borderpad=0, borderaxespad=0.3, columnspacing=1, handlelength=1.2,
        )  # fmt: skip
        for text in legend.get_texts():
            text.set_parse_math(False)


def _axes(ax: "Axes | None") -> "Axes":
    require("matplotlib", "lab")
    from matplotlib import pyplot
    from matplotlib.axes import Axes

    if ax is None:
        return pyplot.subplots(figsize=(5.6, 3.6), layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise InputError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}.")
    return ax


def _bars(barcode: Barcode, dim: int | None) -> Chart:
    if dim is not None:
        barcode.in_dimension(dim)  # refuses one that was never computed
    dims = range(barcode.max_dim + 1) if dim is None else [int(dim)]
    return topology_plots.barcode(barcode.counted(), barcode.layers, dims)


def bars(barcode: Barcode, dim: int | None, ax: "Axes | None") -> "Axes":
    """See ``Barcode.plot``."""
    chart, axes = _bars(barcode, dim), _axes(ax)
    on_axes(axes, chart)
    return axes


def betti(barcode: Barcode, dim: int, ax: "Axes | None", label: str | None) -> "Axes":
    """See ``Barcode.plot_betti``. A further curve on the same axes takes the next colour."""
    curve, axes = descriptors.betti_curve(barcode, dim), _axes(ax)
    beside = [line.get_ydata() for line in axes.lines]
    on_axes(axes, topology_plots.betti(curve, dim, label, beside))
    return axes


def heat_map(barcode: Barcode, dim: int, ax: "Axes | None", most: float = 0) -> "Axes":
    """See ``Barcode.plot_heat_map``. The colours reach at least to the count ``most``."""
    counts = descriptors.heat_map(barcode, dim)
    axes = _axes(ax)
    on_axes(axes, topology_plots.heat_map(counts, dim, most))
    return axes


def notebook_picture(barcode: Barcode) -> str:
    """The bars as SVG."""
    return str(svg(_bars(barcode, None), 5.6, 3.4))


def plot_side_by_side(barcodes: Mapping[str, Barcode], dim: int = 1) -> np.ndarray:
    """A new figure with a column for each barcode: its bars, Betti curve and heat map.

    Each row has one scale of counts. Returns the axes, in an array (3, barcodes).

    Args:
        barcodes: By the name to put above each. Their layers may differ in number.
        dim: The dimension of the bars.
    """
    require("matplotlib", "lab")
    from matplotlib import pyplot

    given = list(barcodes.values()) if isinstance(barcodes, Mapping) else []
    if not given or not all(isinstance(barcode, Barcode) for barcode in given):
        raise InputError("barcodes must map names to barcodes, as in {'mine': zigzag(states)}.")
    most = max(descriptors.heat_map(b, dim).max() for b in given)
    size = (4.2 * len(given), 8)
    grid = pyplot.subplots(3, len(given), figsize=size, squeeze=False, layout="constrained")[1]
    for (name, barcode), (top, middle, bottom) in zip(barcodes.items(), grid.T, strict=True):
        bars(barcode, dim, top).set_title(str(name), parse_math=False)
        betti(barcode, dim, middle, None)
        heat_map(barcode, dim, bottom, most)
    for row in grid[:2]:
        limits = max((axes.get_ylim() for axes in row), key=max)
        for axes in row:
            axes.set_ylim(limits)
    return grid
