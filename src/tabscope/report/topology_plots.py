"""The pictures of one barcode."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm
from matplotlib.ticker import MaxNLocator

from tabscope.core.results import Record
from tabscope.report.figures import GREY, PALETTE

NOUNS = ("pieces", "loops")
_SEPARATE_BARS = 70


def _whole_ticks(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))


def barcode(axes: Axes, topology: Record, dim: int) -> None:
    """One line per bar. If they are too many to tell apart, those with the same ends form a band."""
    bars = np.array([bar[1:] for bar in topology["bars"] if bar[0] == dim], int).reshape(-1, 3)
    total, gap = bars[:, 2].sum(), 0.0
    if total <= _SEPARATE_BARS:
        bars, gap = bars.repeat(bars[:, 2], 0), max(0.2, 0.5 - total / 60)
        bars[:, 2] = 1
    birth, death, count = bars.T
    left, right = birth / 2 - 0.25, death / 2 + 0.25
    upper, lower = count.cumsum() - count + gap, count.cumsum() - gap
    corners = np.array([(left, upper), (right, upper), (right, lower), (left, lower)]).transpose(
        2, 0, 1
    )
    colours = np.where(death // 2 > (birth + 1) // 2, PALETTE[dim], "#b8c4cf").tolist()
    axes.add_collection(PolyCollection(list(corners), color=colours, linewidth=0.3))
    axes.set(xlim=(-0.5, topology["layers"] - 0.5), ylim=(max(1, count.sum()), 0))
    axes.set(xlabel="layer", ylabel=f"{NOUNS[dim]}, in order of birth")
    _whole_ticks(axes)


def betti(axes: Axes, topology: Record, dim: int) -> None:
    """The count at each layer, for equally many rows of each side."""
    curves = topology["reference"]["betti"]
    axes.plot(curves["context"][dim], "--", color=GREY, label="held-out context rows")
    axes.plot(curves["query"][dim], "o-", color=PALETTE[dim], markersize=3, label="query rows")
    axes.set(
        xlabel="layer",
        ylabel=NOUNS[dim],
        ylim=(0, 1.35 * max(1, np.max([c[dim] for c in curves.values()]))),
    )
    axes.legend(loc="upper center", ncols=2, columnspacing=1)
    _whole_ticks(axes)


def heat_map(axes: Axes, counts: list[list[float]], dim: int) -> None:
    """Bars by birth layer and persistence, on a log scale."""
    grid = np.ma.masked_less_equal(np.array(counts, float).T, 0)
    layers = np.arange(grid.shape[0])
    norm = LogNorm(0.7, max(10.0, float(np.max(counts))))
    mesh = axes.pcolormesh(layers[:-1], layers, grid, norm=norm, cmap=("Blues", "Oranges")[dim])
    axes.set(xlabel="birth layer", ylabel="layers covered")
    bar = axes.figure.colorbar(mesh, ax=axes, format="%g", pad=0.03)
    bar.minorticks_off()
    bar.ax.set_ylabel(NOUNS[dim], labelpad=1)
    _whole_ticks(axes)
