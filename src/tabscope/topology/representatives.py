"""The points on a long bar of dimension 1."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tabscope.core.errors import whole_number
from tabscope.topology.graphs import checked_graphs
from tabscope.topology.sweep import Sweep


@dataclass(frozen=True)
class Loop:
    """A bar of dimension 1, and a cycle that represents it at its last position.

    The cycle is one of many: adding the boundary of any triangles gives another, and so does
    adding the cycle of some other bars, such as one with the same ends.
    """

    birth: int
    death: int
    edges: np.ndarray

    @property
    def points(self) -> np.ndarray:
        """The vertices of the cycle."""
        return np.unique(self.edges)


def longest_loops(n: int, edges_per_layer: Iterable[object], count: int = 3) -> list[Loop]:
    """Up to ``count`` of the longest bars of dimension 1, among those that cover two layers.

    Args:
        n, edges_per_layer: As for ``zigzag_from_graphs``.
        count: The most loops to give.

    Example:
        >>> from tabscope import topology
        >>> square = [(0, 1), (1, 2), (2, 3), (3, 0)]
        >>> topology.longest_loops(5, [square, square])[0].points.tolist()
        [0, 1, 2, 3]
    """
    edges, count = checked_graphs(n, edges_per_layer), whole_number("count", count, 0)
    sweep = Sweep(int(n), edges)
    loops = []
    for births, death, cycles in list(sweep.dimensions(1))[1]:
        lasting = np.flatnonzero(death // 2 > (births + 1) // 2)
        chosen = lasting[births[lasting].argsort(kind="stable")[:count]]
        if cycles and chosen.size:
            start, entries = cycles(chosen)
            for birth, ranks in zip(births[chosen], np.split(entries, start[1:-1]), strict=True):
                loops.append(Loop(int(birth), death, sweep.edges[(death + 1) // 2][np.sort(ranks)]))
    return sorted(loops, key=lambda loop: (loop.birth + 1) // 2 - loop.death // 2)[:count]
