"""Clique complexes, one dimension at a time, and the order in which their simplices leave."""

from typing import NamedTuple

import numpy as np

from tabscope.core.errors import InputError
from tabscope.topology.compiled import kernel

MAX_SIMPLICES = 100_000_000  # in one dimension, over all layers
_BYTES_PER_FACET = 32
_PROBES = 512


class Simplices(NamedTuple):
    """The simplices of one dimension in one layer, in lexicographic order.

    A simplex is its prefix, which is a simplex of the dimension below, and one higher vertex.
    """

    facets: np.ndarray  # (simplices, dim + 1) indices in the dimension below, the prefix first
    last: np.ndarray  # the highest vertex
    start: np.ndarray  # the simplices with prefix p are start[p] to start[p + 1]


class Departures(NamedTuple):
    """A layer's simplices ranked from the longest staying to the first to leave.

    Any two simplices keep their order for as long as both stay.
    """

    order: np.ndarray  # the simplex of each rank
    rank: np.ndarray  # the rank of each simplex
    onward: np.ndarray  # for the ranks that stay, which come first, the rank in the next layer


def edge_simplices(count: int, edges: np.ndarray) -> Simplices:
    """Dimension 1, from sorted rows (u, v) with u < v."""
    start = np.concatenate([[0], np.bincount(edges[:, 0], minlength=count).cumsum()])
    return Simplices(edges, edges[:, 1].copy(), start)


@kernel
def _find(last: np.ndarray, start: np.ndarray, prefix: int, vertex: int) -> int:
    """The simplex made of this prefix and vertex, or -1."""
    low, high = start[prefix], start[prefix + 1]
    while low < high:
        middle = (low + high) >> 1
        if last[middle] < vertex:
            low = middle + 1
        else:
            high = middle
    return low if low < start[prefix + 1] and last[low] == vertex else -1


@kernel
def _extend(below: Simplices, step: int, above: Simplices) -> int:
    """Count the extensions of every ``step``-th simplex, and store as many as ``above`` holds."""
    facets, last, start = below
    found, width = 0, facets.shape[1]
    row = np.empty(width + 1, np.int64)
    for simplex in range(0, len(facets), step):
        # A vertex extends a simplex if it extends each facet. Try the facet with the fewest.
        low, high = simplex + 1, start[facets[simplex, 0] + 1]
        for side in range(1, width):
            facet = facets[simplex, side]
            if start[facet + 1] - start[facet] < high - low:
                low, high = start[facet], start[facet + 1]
        row[0] = simplex
        for candidate in range(low, high):
            complete = last[candidate] > last[simplex]
            for side in range(width):
                if complete:
                    row[side + 1] = _find(last, start, facets[simplex, side], last[candidate])
                    complete = row[side + 1] >= 0
            if complete and found < len(above.last):
                above.last[found] = last[candidate]
                for side in range(width + 1):
                    above.facets[found, side] = row[side]
            found += complete
        above.start[simplex + 1] = found
    return found


def _room(below: Simplices, size: int) -> Simplices:
    facets = np.empty((size, below.facets.shape[1] + 1), np.int64)
    return Simplices(facets, np.empty(size, np.int64), np.zeros(len(below.last) + 1, np.int64))


def _estimate(below: Simplices) -> int:
    step = max(1, len(below.last) // _PROBES)
    return _extend(below, step, _room(below, 0)) * step


def cofaces(layers: list[Simplices]) -> list[Simplices]:
    """The next dimension of every layer. A sample first shows whether it would fit in memory."""
    estimates = [_estimate(below) for below in layers]
    if (total := sum(estimates)) > MAX_SIMPLICES:
        dim = layers[0].facets.shape[1]
        raise InputError(
            f"The graphs have about {total:,} simplices of dimension {dim}, which would take about "
            f"{total * (dim + 1) * _BYTES_PER_FACET / 2**30:,.0f} GB; the limit is "
            f"{MAX_SIMPLICES:,}. Lower k or max_dim, or use fewer points."
        )
    result = []
    for below, estimate in zip(layers, estimates, strict=True):
        above = _room(below, estimate * 5 // 4)
        if (found := _extend(below, 1, above)) > len(above.last):
            _extend(below, 1, above := _room(below, found))
        result.append(Simplices(above.facets[:found], above.last[:found], above.start))
    return result


@kernel
def successors(here: Simplices, following: Simplices, prefixes: np.ndarray) -> np.ndarray:
    """Each simplex's index in the following layer, or -1, given the same for its prefixes."""
    result = np.empty(len(here.last), np.int64)
    for simplex in range(len(result)):
        prefix, vertex = prefixes[here.facets[simplex, 0]], here.last[simplex]
        result[simplex] = (
            _find(following.last, following.start, prefix, vertex) if prefix >= 0 else -1
        )
    return result


def departures(successor: list[np.ndarray]) -> list[Departures]:
    """Rank every layer, from the last back: those that stay as in the next layer, then the rest."""
    ranked: list[Departures] = []
    later = np.empty(0, np.int64)
    for following in reversed(successor):
        staying = np.flatnonzero(following >= 0)
        by_later_rank = np.full(len(later), -1)
        by_later_rank[later[following[staying]]] = staying
        onward = np.flatnonzero(by_later_rank >= 0)
        order = np.concatenate([by_later_rank[onward], np.flatnonzero(following < 0)])
        later = np.empty_like(order)
        later[order] = np.arange(len(order))
        ranked.append(Departures(order, later, onward))
    return ranked[::-1]
