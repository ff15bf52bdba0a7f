"""The zigzag barcode, in one sweep over the layers. docs/algorithm.md explains why it is right."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tabscope.core.errors import whole_number
from tabscope.topology import chains, cliques, forests, graphs, triangles
from tabscope.topology.barcode import Barcode
from tabscope.topology.chains import Chains
from tabscope.topology.cliques import Departures, Simplices


class Ended(NamedTuple):
    """Bars that end at one position."""

    births: np.ndarray
    death: int
    # Given indices into ``births``, a cycle for each, in the ranks of layer (death + 1) // 2.
    cycles: Callable[[np.ndarray], Chains] | None = None


class _Cycles(NamedTuple):
    """The cycles of one layer, in one dimension. Simplices go by rank."""

    closes: np.ndarray  # whether each simplex is the pivot of some cycle
    topped_by: Callable[[np.ndarray], Chains]  # such a cycle for each of the given simplices


def zigzag(
    states: graphs.States,
    k: int = 4,
    max_dim: int = 1,
    *,
    metric: str = "euclidean",
    graph: str = "union",
    approximate: bool = False,
    threads: int | None = None,
) -> Barcode:
    """The barcode of the k-nearest-neighbour clique complexes of some points, layer by layer.

    Args:
        states: An array (layers, points, width), or a list of layers that may differ in width.
            They may be torch tensors, of any precision and device, and with a batch axis of one.
        k: Neighbours per point.
        max_dim: The highest dimension of homology.
        metric: ``"euclidean"`` or ``"cosine"``.
        graph: An edge needs either end to choose it (``"union"``), both (``"mutual"``), or to be
            among the layer's k * points / 2 shortest pairs (``"rips"``).
        approximate: Whether to search for neighbours inexactly, which is for over 100,000 points.
        threads: For that search. By default as many as BLAS is allowed.

    Example:
        >>> import numpy as np
        >>> from tabscope import topology
        >>> angles = np.linspace(0, 2 * np.pi, 30, endpoint=False)
        >>> ring = np.column_stack([np.cos(angles), np.sin(angles)])
        >>> topology.betti_curve(topology.zigzag([ring, 2 * ring, ring[:, :1]]), 1).tolist()
        [1, 1, 0]
    """
    max_dim = whole_number("max_dim", max_dim, 0)
    found = graphs.layer_graphs(states, k, metric, graph, approximate, threads)
    return replace(barcode_of(found.points, found.edges, max_dim), recall=found.recall)


def zigzag_from_graphs(n: int, edges_per_layer: Iterable[object], max_dim: int = 1) -> Barcode:
    """The barcode over Z/2 of the clique complexes of graphs on the vertices 0 to n - 1.

    Args:
        n: The number of vertices.
        edges_per_layer: For each layer a list of pairs. Their order and direction, repeats and
            loops make no difference.
        max_dim: The highest dimension of homology.

    Example:
        >>> from tabscope import topology
        >>> square = [(0, 1), (1, 2), (2, 3), (3, 0)]
        >>> topology.zigzag_from_graphs(4, [square, square, [*square, (0, 2)]]).rows().tolist()
        [[0, 0, 4], [1, 0, 3]]
    """
    max_dim = whole_number("max_dim", max_dim, 0)
    edges = graphs.checked_graphs(n, edges_per_layer)
    return barcode_of(int(n), edges, max_dim)


def barcode_of(n: int, edges: list[np.ndarray], max_dim: int) -> Barcode:
    """The barcode of graphs that are already in canonical form."""
    positions = 2 * len(edges) - 1
    keys = [
        (dim * positions + births) * positions + death
        for dim, deaths in enumerate(Sweep(n, edges).dimensions(max_dim))
        for births, death, _ in deaths
    ]
    rest, death = np.divmod(np.sort(np.concatenate(keys)), positions)
    return Barcode(*np.divmod(rest, positions), death, len(edges), max_dim)


class Sweep:
    """Graphs in canonical form, with their edges ranked by when they leave."""

    def __init__(self, n: int, edges: list[np.ndarray]) -> None:
        self._n, self._simplices = n, [cliques.edge_simplices(n, layer) for layer in edges]
        self._successors = _successors(self._simplices, [np.arange(n)] * len(edges))
        self._ranked = cliques.departures(self._successors)
        self.edges = [
            layer.take(by.order, 0) for layer, by in zip(edges, self._ranked, strict=True)
        ]

    def _forests(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Per layer, which edges span it, and its union-find with one extra vertex."""
        parents = [np.arange(self._n + 1) for _ in self.edges]
        return [forests.unite(*layer) for layer in zip(parents, self.edges, strict=True)], parents

    def live_pairs(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Per layer, the pair of vertices and the birth of each bar of dimension 0, youngest first."""
        for pairs, births, _ in _components(self.edges, self._ranked, *self._forests()):
            yield pairs, births

    def dimensions(self, max_dim: int) -> Iterator[Iterator[Ended]]:
        """The bars of each dimension from 0 up, until ``max_dim`` or until there are no simplices."""
        simplices, successors, ranked = self._simplices, self._successors, self._ranked
        trees, parents = self._forests()
        yield (ended for _, _, ended in _components(self.edges, ranked, trees, parents))

        cycles = [
            _Cycles(~tree, partial(forests.tree_cycles, self._n, layer, np.flatnonzero(tree)))
            for layer, tree in zip(self.edges, trees, strict=True)
        ]
        if max_dim == 0:
            return
        # Only higher dimensions need every triangle. Listing them now makes a refusal quick.
        above = cliques.cofaces(simplices) if max_dim > 1 else []
        yield _holes(ranked, cycles, map(partial(triangles.needed_triangles, self._n), self.edges))

        for _ in range(2, max_dim + 1):
            if not any(len(layer.last) for layer in above):
                return
            simplices, above = above, cliques.cofaces(above)
            successors = _successors(simplices, successors)
            below, ranked = ranked, cliques.departures(successors)
            cycles = []
            for layer, by, faces in zip(simplices, ranked, below, strict=True):
                boundaries = faces.rank[layer.facets[by.order]]
                basis, closes = chains.cycle_basis(boundaries, len(faces.rank))
                cycles.append(_Cycles(closes, partial(chains.selected, basis)))
            yield _holes(ranked, cycles, map(_boundaries, ranked, above))


def _boundaries(by: Departures, fillers: Simplices) -> np.ndarray:
    """The ranks of each simplex's facets, in order of the largest."""
    boundaries = by.rank[fillers.facets]
    return boundaries.take(np.maximum.reduce(list(boundaries.T)).argsort(), 0)


def _successors(simplices: list[Simplices], prefixes: list[np.ndarray]) -> list[np.ndarray]:
    pairs = zip(pairwise(simplices), prefixes, strict=False)
    found = [cliques.successors(here, following, known) for (here, following), known in pairs]
    return [*found, np.full(len(simplices[-1].last), -1)]


def _components(
    edges: list[np.ndarray],
    ranked: list[Departures],
    trees: list[np.ndarray],
    parents: list[np.ndarray],
) -> Iterator[tuple[np.ndarray, np.ndarray, Ended]]:
    """Dimension 0. A live bar is a pair of vertices that are apart, and it dies when they meet.

    The bars of the first layer pair a component with an extra vertex that no edge reaches. Gives
    each layer's live pairs, their births, and the bars that end before the next layer.
    """
    ground = len(parents[0]) - 1
    roots = np.flatnonzero(parents[0][:ground] == np.arange(ground))
    pairs, births = np.column_stack([roots, np.full_like(roots, ground)]), np.zeros_like(roots)
    for layer in range(len(edges) - 1):
        live, staying = (pairs, births), len(ranked[layer].onward)
        cut = edges[layer][staying:].compress(trees[layer][staying:], 0)
        pairs = np.concatenate([cut, pairs])
        births = np.concatenate([np.full(len(cut), 2 * layer + 1), births])
        apart = forests.unite(parents[layer + 1], pairs)
        yield *live, Ended(births[~apart], 2 * layer + 1)
        pairs, births = pairs.compress(apart, 0), births[apart]
    yield pairs, births, Ended(births, 2 * len(edges) - 2)


def _among(source: Chains, members: np.ndarray, which: np.ndarray) -> Chains:
    return chains.selected(source, members[which])


def _holes(
    ranked: list[Departures], cycles: list[_Cycles], fillers: Iterable[np.ndarray]
) -> Iterator[Ended]:
    """Dimension 1 or higher. A live bar is a cycle, and it dies when filled or when its pivot goes.

    ``live`` is kept in the order in which one bar's cycle may be added to another's: those born in
    intersections from the youngest, then those born in layers from the oldest. ``fillers`` gives
    each layer's boundaries, as rows of ranks in order of their pivots.
    """
    live, births = chains.from_rows(np.empty((0, 1), np.int64)), np.empty(0, np.int64)
    for layer, (by, own, boundaries) in enumerate(zip(ranked, cycles, fillers, strict=True)):
        size, staying, filled = len(by.rank), len(by.onward), len(boundaries)
        basis, pivots = chains.reduced(chains.joined(chains.from_rows(boundaries), live), size)
        closed, broken = (
            np.flatnonzero(f) for f in (pivots[filled:] < 0, pivots[filled:] >= staying)
        )
        yield Ended(births[closed], 2 * layer - 1, partial(_among, live, closed))
        yield Ended(births[broken], 2 * layer, partial(_among, basis, broken + filled))

        # Cycles that nothing accounts for are born here. Only those that stay are written out.
        unclaimed = own.closes.copy()
        unclaimed[pivots[pivots >= 0]] = False
        yield Ended(np.full(np.count_nonzero(unclaimed[staying:]), 2 * layer), 2 * layer)
        fresh = np.flatnonzero(unclaimed[:staying])

        # A boundary that stays while its filling leaves is born in the intersection.
        carried = np.flatnonzero((pivots >= 0) & (pivots < staying))
        carried = carried[carried >= bisect_left(boundaries, staying, key=max)]
        opened = np.concatenate([np.full(filled, 2 * layer + 1), births])[carried]
        births = np.concatenate([opened, np.full(len(fresh), 2 * layer)])
        live = chains.joined(chains.selected(basis, carried), own.topped_by(fresh))
        live = Chains(live.start, by.onward[live.entries])
