"""The points behind a long bar of dimension 0."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tabscope.core.errors import whole_number
from tabscope.topology import chains
from tabscope.topology.graphs import checked_graphs
from tabscope.topology.sweep import Sweep


@dataclass(frozen=True)
class Piece:
    """A bar of dimension 0, from ``birth`` to ``death``, and a piece of the last layer it covers.

    Such a bar says that pieces are apart, and belongs to no one of them. ``points`` are those of
    the smallest, and ``apart_from`` those of the others, which is empty for a piece that was never
    joined to any. If the bar ends, they have all met by the next layer. The choice is one of many:
    bars with the same ends can swap pieces, and points may come and go while a bar lasts.
    """

    birth: int
    death: int
    points: np.ndarray
    apart_from: np.ndarray


def longest_pieces(n: int, edges_per_layer: Iterable[object], count: int = 3) -> list[Piece]:
    """Up to ``count`` of the longest bars of dimension 0, among those that cover two layers.

    One bar always covers every layer, even if nothing is ever apart. It is left out.

    Args:
        n, edges_per_layer: As for ``zigzag_from_graphs``.
        count: The most pieces to give.

    Example:
        >>> from tabscope import topology
        >>> apart = [(0, 1), (2, 3), (3, 4)]
        >>> piece = topology.longest_pieces(5, [apart, apart, [*apart, (1, 2)]])[0]
        >>> piece.birth, piece.death, piece.points.tolist(), piece.apart_from.tolist()
        (0, 3, [0, 1], [2, 3, 4])
    """
    edges, count = checked_graphs(n, edges_per_layer), whole_number("count", count, 0)
    n, pieces = int(n), []
    for layer, (pairs, births) in enumerate(Sweep(n, edges).live_pairs()):
        if layer:
            pieces += _ending(n, edges[layer : layer + 2], layer, pairs, births, count)
    return sorted(pieces, key=lambda piece: (piece.birth + 1) // 2 - piece.death // 2)[:count]


def _components(n: int, edges: np.ndarray) -> np.ndarray:
    """Each vertex's component, numbered from 1 for the largest. The extra vertex n is in 0."""
    graph = sparse.coo_array((np.ones(len(edges), bool), tuple(edges.T)), (n, n))
    found = connected_components(graph, directed=False)[1]
    rank = np.argsort(-np.bincount(found), kind="stable").argsort()
    return np.append(1 + rank[found], 0)


def _ending(
    n: int, edges: list[np.ndarray], layer: int, pairs: np.ndarray, births: np.ndarray, count: int
) -> list[Piece]:
    """The oldest bars whose last layer this is. ``edges`` are its own, and the next layer's if any.

    A live pair is written as its two pieces and, ranked above those, its two pieces in the union of
    both layers. Once younger bars have been added to it, a bar that ends has none of the latter
    left, and its pivot is its smallest piece.
    """
    here, goes_on = _components(n, edges[0]), len(edges) > 1
    written, floor = here[pairs], n + 1
    if goes_on:
        written = np.column_stack([written, floor + _components(n, np.concatenate(edges))[pairs]])
    kept = np.ones(written.shape, bool)
    kept[:, 2:] = written[:, [-1]] != written[:, [-2]]  # equal entries cancel
    live = chains.Chains(np.append(0, kept.sum(1).cumsum()), written[kept])
    (start, entries), pivots = chains.reduced(live, 2 * floor)
    ended = np.flatnonzero((pivots > 1) & (pivots < floor) & ((births + 1) // 2 < layer))
    pieces = []
    for bar in ended[np.lexsort((pivots[ended], births[ended]))][:count]:
        members = np.isin(here[:n], entries[start[bar] : start[bar + 1]])
        own = here[:n] == pivots[bar]
        points, others = np.flatnonzero(own), np.flatnonzero(members & ~own)
        pieces.append(Piece(int(births[bar]), 2 * layer + goes_on, points, others))
    return pieces
