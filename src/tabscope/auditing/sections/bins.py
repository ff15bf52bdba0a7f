"""Count a column's context and query rows in the same few bins, none of which singles out a row.

A value is named, and a range stands alone, only if ``FEWEST`` rows of one table lie in it. Ranges
end on round numbers, and the outermost are open.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from tabscope.core.audit_schema import Bin
from tabscope.core.errors import counted

FEWEST = 5

_MOST_LEVELS, _MOST_STEPS, _MOST_RANGES = 8, 10, 12
_SPIKE, _MOSTLY, _TAIL, _SKEWED = 0.25, 0.8, 0.02, 6
_PERIODS = {"h": (1, 6), "D": (1, 2, 7, 14), "M": (1, 3, 6), "Y": (1, 2, 5, 10, 20, 50, 100, 1000)}


class _Bulk(NamedTuple):
    """Where values lie, less their tails."""

    low: float
    middle: float
    high: float


class Scale(NamedTuple):
    """How values are written, and which are round enough for a range to end on."""

    name: Callable[[float], str]
    edges: Callable[[_Bulk], dict[float, str]]
    below: str
    above: str


def _number(value: float, largest: float = 0, digits: int = 15) -> str:
    """With commas only beside numbers too large to be years."""
    return format(value + 0.0, f"{',' * (max(abs(value), largest) >= 10_000)}.{digits}g")


def _exact(value: float) -> str:
    return _number(value, digits=12 if abs(value) >= 1000 else 6)


def _round_numbers(low: float, high: float) -> list[float]:
    powers = range(int(np.floor(np.log10(low))), int(np.floor(np.log10(high))) + 2)
    return [float(f"{digit}e{power}") for power in powers for digit in (1, 2, 5)]


def _number_edges(bulk: _Bulk) -> dict[float, str]:
    low, middle, high = bulk
    if low >= 0 and high > _SKEWED * middle > 0:
        low = max(low, middle / 10)
        edges = _round_numbers(low, high)
    elif (least := high / _MOST_STEPS - low / _MOST_STEPS) > 0:
        step = min(size for size in _round_numbers(least, least) if size >= least)
        edges = [float(f"{(low // step + n) * step:.15g}") for n in range(_MOST_STEPS + 2)]
    else:
        edges = []
    return {edge: _number(edge, max(-low, high)) for edge in edges if low < edge <= high}


def _date(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s")).removesuffix("T00:00:00").replace("T", " ")


def _date_edges(bulk: _Bulk) -> dict[float, str]:
    ends = np.array([bulk.low, bulk.high]).astype("datetime64[s]")
    for unit, steps in _PERIODS.items():
        kind, origin = f"datetime64[{unit}]", 1970 * (unit == "Y")
        for step in steps:
            first, last = (ends.astype(kind).astype(int) + origin) // step
            if last - first < _MOST_STEPS:
                starts = (np.arange(first + 1, last + 1) * step - origin).astype(kind)
                seconds = starts.astype("datetime64[s]").astype(float).tolist()
                names = [str(s).replace("T", " ") + (":00" if unit == "h" else "") for s in starts]
                return dict(zip(seconds, names, strict=True))
    return {}


NUMBERS = Scale(_exact, _number_edges, "under {}", "{} or more")
DATES = Scale(_date, _date_edges, "before {}", "{} or later")


def side_by_side(context: pd.Series, query: pd.Series) -> pd.DataFrame:
    """The rows of each value (index) that occurs, on each side (columns), from each side's own."""
    counts = pd.DataFrame({"context": context, "query": query}).fillna(0).astype(int)
    return counts[counts.any(axis=1)].sort_index()


def _shares(counts: pd.DataFrame) -> pd.DataFrame:
    return counts / counts.sum().clip(lower=1)


def _bin(label: str, kind: str, rows: pd.Series | np.ndarray) -> Bin:
    context, query = map(int, rows)
    return Bin.model_validate({"label": label, "kind": kind, "context": context, "query": query})


def of_levels(counts: pd.DataFrame, name: Callable[[str], str]) -> list[Bin]:
    """The levels that moved most and the commonest, then all the others together."""
    shares = _shares(counts)[counts.max(axis=1) >= FEWEST]
    moved = (shares["query"] - shares["context"]).abs().nlargest(_MOST_LEVELS // 2).index
    by_size = shares.sort_values(["context", "query"], ascending=False, kind="stable").index
    common = by_size[~by_size.isin(moved)][: _MOST_LEVELS - len(moved)]
    shown = by_size[by_size.isin(moved) | by_size.isin(common)]
    bins = [
        _bin(name(key), "value" if rows["context"] else "new", rows)
        for key, rows in counts.loc[shown].iterrows()
    ]
    rest = counts.drop(shown)
    known = rest["context"] > 0
    for part, noun in ((rest[known], "other value"), (rest[~known], "new value")):
        if len(part):
            bins.append(_bin(counted(len(part), noun), "pooled", part.sum()))
    return bins


def of_values(counts: pd.DataFrame, scale: Scale, grid: np.ndarray | None = None) -> list[Bin]:
    """Finite values in order: each alone if they are few or it is very common, and else in ranges.

    If they were counted on a ``grid``, any value that is not on it stands for all between two points.
    """
    shares, alone = _shares(counts), counts.max(axis=1) >= FEWEST
    if grid is not None:
        alone &= counts.index.isin(grid)
    few = alone.sum() <= _MOST_RANGES and (shares[~alone].sum() <= 1 - _MOSTLY).all()
    if not few:
        alone &= (shares.max(axis=1) >= _SPIKE) | _far_off(counts.index.to_numpy())
    placed = [
        (value, _bin(("" if few else "exactly ") + scale.name(value), "value", rows))
        for value, rows in counts[alone].iterrows()
    ]
    ranges = [] if few else _ranges(counts[~alone], scale, grid)
    if not ranges and not alone.all():
        label = "other values" if placed else "any value"
        ranges = [(np.inf, _bin(label, "pooled", counts[~alone].sum()))]
    return [found for _, found in sorted(placed + ranges, key=lambda pair: pair[0])]


def _far_off(values: np.ndarray) -> np.ndarray:
    """Mark the first or last of some ordered values if it lies apart, as a code like -999 does."""
    marked = np.zeros(len(values), bool)
    if len(values) > 3:
        halves = values / 2  # whose differences cannot overflow
        marked[[0, -1]] = np.diff(halves)[[0, -1]] > halves[-2] - halves[1]
    return marked


def _ranges(values: pd.DataFrame, scale: Scale, grid: np.ndarray | None) -> list[tuple[float, Bin]]:
    """Each range with its place in the order; none if the values cannot be cut in two."""
    bulk = _bulk(values)
    names = scale.edges(bulk) if bulk else {}
    edges = sorted(edge for edge in names if grid is None or edge in grid)
    counts = np.zeros((len(edges) + 1, 2), int)
    np.add.at(counts, np.searchsorted(edges, values.index, "right"), values.to_numpy())
    while edges and (at := _edge_to_drop(counts)) is not None:
        counts[at] += counts[at + 1]
        counts = np.delete(counts, at + 1, 0)
        del edges[at]
    if not edges:
        return []
    labels = [
        scale.below.format(names[edges[0]]),
        *(f"{names[low]} to {names[high]}" for low, high in pairwise(edges)),
        scale.above.format(names[edges[-1]]),
    ]
    places_in_order = [np.nextafter(edges[0], -np.inf), *edges]
    return [
        (place, _bin(label, "range", rows))
        for place, label, rows in zip(places_in_order, labels, counts, strict=True)
    ]


def _bulk(values: pd.DataFrame) -> _Bulk | None:
    """Of both sides, if either has enough values."""
    marks = []
    for counts in values.to_numpy().T:
        rows = counts.sum()
        if rows >= 2 * FEWEST:
            tail = max(FEWEST - 1, int(_TAIL * rows))
            places = counts.cumsum().searchsorted([tail, rows // 2, rows - 1 - tail], "right")
            marks.append(values.index[places].tolist())
    if not marks:
        return None
    lows, middles, highs = zip(*marks, strict=True)
    return _Bulk(min(lows), min(middles), max(highs))


def _edge_to_drop(counts: np.ndarray) -> int | None:
    """Join a range of few rows to its fuller neighbour; then empty ranges; then the smallest."""
    most = counts.max(1)
    if (sparse := np.flatnonzero((most > 0) & (most < FEWEST))).size:
        at, padded = int(sparse[most[sparse].argmin()]), np.pad(most, 1, constant_values=-1)
        return at - int(padded[at] >= padded[at + 2])
    shares = (counts / counts.sum(0).clip(1)).max(1)
    joined = shares[:-1] + shares[1:]
    if joined.min() == 0:
        return int(joined.argmin())
    # An empty range shows that the sides lie apart, so it is the last to go.
    joined += (most[:-1] == 0) | (most[1:] == 0)
    return int(joined.argmin()) if len(counts) > _MOST_RANGES else None
