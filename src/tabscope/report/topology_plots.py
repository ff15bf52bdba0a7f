"""The charts of one barcode, for the pages and for a barcode's own methods."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from tabscope.core.results import Record
from tabscope.report.charts import GREY, PALETTE, Box, Chart, Scale, Series, shade

_NOUNS = ("pieces", "loops", "cavities")
_BRIEF = "#b8c4cf"
_SEPARATE_BARS = 70


def _noun(dim: int) -> str:
    return _NOUNS[dim] if dim < len(_NOUNS) else f"holes of dimension {dim}"


def _colour(number: int) -> str:
    return PALETTE[number % len(PALETTE)]


def _layers(count: int, label: str = "layer") -> Scale:
    return Scale(label, -0.5, count - 0.5)


def barcode(counted: ArrayLike, layers: int, dims: Sequence[int]) -> Chart:
    """One line per bar, from rows (dim, birth, death, count). Those under two layers are grey.

    If they are too many to tell apart, those with the same ends form a band.
    """
    bars = np.array(counted, int).reshape(-1, 4)
    bars = bars[np.isin(bars[:, 0], dims)]
    total, gap = bars[:, 3].sum(), 0.0
    if total <= _SEPARATE_BARS:
        bars, gap = bars.repeat(bars[:, 3], 0), max(0.2, 0.5 - total / 60)
        bars[:, 3] = 1
    boxes = [
        Box(
            birth / 2 - 0.25,
            death / 2 + 0.25,
            end - count + gap,
            end - gap,
            _colour(dim) if death // 2 > (birth + 1) // 2 else _BRIEF,
        )
        for (dim, birth, death, count), end in zip(bars, bars[:, 3].cumsum(), strict=True)
    ]
    keys = []
    if len(dims) > 1:
        keys = [(_colour(dim), _noun(dim)) for dim in np.unique(bars[:, 0])]
        keys.append((_BRIEF, "under two layers"))
    noun = _noun(dims[0]) if len(dims) == 1 else "bars"
    order = Scale(f"{noun}, in order of birth", max(1, total), 0)
    return Chart(_layers(layers), order, boxes=boxes, keys=keys)


def betti(
    curve: ArrayLike, dim: int, label: str | None = None, beside: Sequence[ArrayLike] = ()
) -> Chart:
    """The count at each layer, on scales that also hold the curves that it stands ``beside``."""
    curves = [np.asarray(own) for own in (curve, *beside)]
    line = Series(np.arange(len(curves[0])), curves[0], _colour(dim + len(beside)), label)
    counts = Scale(_noun(dim), 0, 1.1 * max(1, *map(np.max, curves)))
    return Chart(_layers(max(map(len, curves))), counts, [line])


def betti_of_both(curves: Record, dim: int) -> Chart:
    """The query's curve, over that of equally many context rows."""
    theirs = curves["context"][dim]
    chart = betti(curves["query"][dim], dim, "query rows", beside=[theirs])
    query = chart.series[0]._replace(colour=_colour(dim))
    context = Series(query.x, theirs, GREY, "held-out context rows", "dashed")
    return replace(chart, series=[context, query])


def heat_map(counts: ArrayLike, dim: int, most: float = 0) -> Chart:
    """Bars by birth layer and persistence, on a log scale that reaches at least to ``most``."""
    grid = np.asarray(counts, float)
    most = max(10.0, most, grid.max())

    def colour(count: float) -> str:
        return shade(_colour(dim), np.log(count / 0.5) / np.log(most / 0.5))

    boxes = [
        Box(birth - 0.5, birth + 0.5, covered - 0.5, covered + 0.5, colour(grid[birth, covered]))
        for birth, covered in np.argwhere(grid > 0)
    ]
    *lower, highest = 10 ** np.arange(int(np.log10(most)) + 1)[-4:]
    keys = [(colour(count), f"{count:,}") for count in lower]
    keys.append((colour(highest), f"{highest:,} {_noun(dim)}"))
    scales = _layers(len(grid), "birth layer"), _layers(grid.shape[1], "layers covered")
    return Chart(*scales, boxes=boxes, keys=keys)
