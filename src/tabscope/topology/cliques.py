"""Clique complexes, one dimension at a time, and the order in which their simplices leave."""

from typing import NamedTuple

import numpy as np

from tabscope.topology import limits
from tabscope.topology.compiled import kernel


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
def _extend(below: Simplices, most: int, above: Simplices) -> int:
    """Count the extensions until there are over ``most``, and store as many as ``above`` holds."""
    facets, last, start = below
    found, width = 0, facets.shape[1]
    row = np.empty(width + 1, np.int64)
    for simplex in range(len(facets)):
        if found > most:
            break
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


def cofaces(layers: list[Simplices]) -> list[Simplices]:
    """The next dimension of every layer. It is counted first, and refused if it would not fit."""
    dim = layers[0].facets.shape[1]
    counts: list[int] = []
    for below in layers:
        counts.append(_extend(below, limits.most_simplices(dim) - sum(counts), _room(below, 0)))
        limits.check_simplices(sum(counts), dim)
    result = []
    for below, count in zip(layers, counts, strict=True):
        _extend(below, count, above := _room(below, count))
        result.append(above)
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
