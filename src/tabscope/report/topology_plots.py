"""The pictures of one barcode, for the pages and for a barcode's own methods."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from tabscope.core.results import Record
from tabscope.report.figures import GREY, PALETTE

_NOUNS, _SHADES = ("pieces", "loops", "cavities"), ("Blues", "Oranges", "Greens", "RdPu")
_BRIEF = "#b8c4cf"
_SEPARATE_BARS = 70


def _noun(dim: int) -> str:
    return _NOUNS[dim] if dim < len(_NOUNS) else f"holes of dimension {dim}"


def _whole_ticks(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))


def barcode(axes: Axes, counted: ArrayLike, layers: int, dims: Sequence[int]) -> None:
    """One line per bar, from rows (dim, birth, death, count). Those under two layers are grey.

    If they are too many to tell apart, those with the same ends form a band.
    """
    bars = np.array(counted, int).reshape(-1, 4)
    bars = bars[np.isin(bars[:, 0], dims)]
    total, gap = bars[:, 3].sum(), 0.0
    if total <= _SEPARATE_BARS:
        bars, gap = bars.repeat(bars[:, 3], 0), max(0.2, 0.5 - total / 60)
        bars[:, 3] = 1
    dim, birth, death, count = bars.T
    left, right = birth / 2 - 0.25, death / 2 + 0.25
    upper, lower = count.cumsum() - count + gap, count.cumsum() - gap
    corners = np.array([(left, upper), (right, upper), (right, lower), (left, lower)]).transpose(
        2, 0, 1
    )
    own = np.take(PALETTE, dim, mode="wrap")
    colours = np.where(death // 2 > (birth + 1) // 2, own, _BRIEF).tolist()
    axes.add_collection(PolyCollection(list(corners), color=colours, linewidth=0.3))
    axes.set(xlim=(-0.5, layers - 0.5), ylim=(max(1, total), 0), xlabel="layer")
    axes.set_ylabel(f"{_noun(dims[0]) if len(dims) == 1 else 'bars'}, in order of birth")
    if len(dims) > 1:
        for last in count.cumsum()[np.flatnonzero(np.diff(dim))]:
            axes.axhline(last, color=GREY, lw=0.6)
        keys = [Patch(color=PALETTE[d % len(PALETTE)], label=_noun(d)) for d in np.unique(dim)]
        axes.legend(
            handles=[*keys, Patch(color=_BRIEF, label="under two layers")], loc="lower left"
        )
    _whole_ticks(axes)


def betti(axes: Axes, curve: ArrayLike, dim: int, label: str | None = None) -> None:
    """The count at each layer. A further curve on the same axes takes the next colour."""
    earlier = sum(str(line.get_color()) in PALETTE for line in axes.lines)
    colour = PALETTE[(dim + earlier) % len(PALETTE)]
    axes.plot(curve, "o-", color=colour, markersize=3, label=label, clip_on=False)
    highest = max(1, *(np.max(np.asarray(line.get_ydata())) for line in axes.lines))
    axes.set(xlabel="layer", ylabel=_noun(dim), ylim=(0, 1.35 * highest))
    if label is not None:
        for text in axes.legend(loc="upper center", ncols=2, columnspacing=1).get_texts():
            text.set_parse_math(False)
    _whole_ticks(axes)


def betti_of_both(axes: Axes, curves: Record, dim: int) -> None:
    """The query's curve, over that of equally many context rows."""
    axes.plot(curves["context"][dim], "--", color=GREY, label="held-out context rows")
    betti(axes, curves["query"][dim], dim, "query rows")


def heat_map(axes: Axes, counts: list[list[float]], dim: int, most: float = 0) -> None:
    """Bars by birth layer and persistence, on a log scale that reaches at least to ``most``."""
    grid = np.ma.masked_less_equal(np.array(counts, float).T, 0)
    ends = np.arange(grid.shape[0] + 1) - 0.5
    norm = LogNorm(0.7, max(10.0, most, float(np.max(counts))))
    mesh = axes.pcolormesh(ends[:-1], ends, grid, norm=norm, cmap=_SHADES[dim % len(_SHADES)])
    axes.set(xlabel="birth layer", ylabel="layers covered")
    bar = axes.figure.colorbar(mesh, ax=axes, format="%g", pad=0.03)
    bar.minorticks_off()
    bar.ax.set_ylabel(_noun(dim), labelpad=1)
    _whole_ticks(axes)
