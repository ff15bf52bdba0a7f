"""Enough of a graph's triangles to fill the same loops as all of them, without listing the rest.

An edge's link is the vertices that earlier edges join to both of its ends, and each makes a triangle
whose pivot it is. If an earlier edge joins two of them, their triangles are faces of a tetrahedron
whose other two have earlier pivots. So one triangle for each connected part of the link is enough.
"""

from typing import NamedTuple

import numpy as np

from tabscope.topology import limits
from tabscope.topology.compiled import kernel

_PATIENCE = 8  # how far a link vertex's edges are read, in lengths of the shorter end's list


class _Stars(NamedTuple):
    """The edges at vertex v, earliest first, are at ``start[v]`` to ``start[v + 1]``."""

    start: np.ndarray
    other: np.ndarray  # the other end
    rank: np.ndarray


@kernel
def _fill(edges: np.ndarray, stars: _Stars, free: np.ndarray) -> None:
    for edge in range(len(edges)):
        for side in range(2):
            slot = free[edges[edge, side]]
            stars.other[slot], stars.rank[slot] = edges[edge, 1 - side], edge
            free[edges[edge, side]] += 1


@kernel
def _choose(stars: _Stars, scratch: np.ndarray, out: np.ndarray) -> int:
    """Count the triangles that are needed, and store as many as ``out`` holds.

    ``scratch`` is four rows of zeros, each longer than the number of vertices.
    """
    start, other, rank = stars
    from_u = scratch[0]  # per vertex, 1 + the rank of its edge to u if that is earlier than (u, v)
    link = scratch[1]  # the link of (u, v), as slots in the star of v
    waiting = scratch[2]  # per vertex, whether it is in the link and not yet reached
    queue = scratch[3]  # the link's vertices, as a breadth-first search reaches them
    found = 0
    for u in range(len(start) - 1):
        degree = start[u + 1] - start[u]
        for at in range(start[u], start[u + 1]):
            v, edge = other[at], rank[at]
            length = start[v + 1] - start[v]
            if length < degree or (length == degree and v < u):  # only the shorter list is read
                slot, size = start[v], 0
                while rank[slot] < edge:
                    link[size] = slot
                    waiting[other[slot]] = from_u[other[slot]] > 0
                    size += from_u[other[slot]] > 0
                    slot += 1
                head = tail = 0
                for index in range(size):
                    seed = other[link[index]]
                    if not waiting[seed]:
                        continue
                    if found < len(out):
                        out[found, 0], out[found, 1] = edge, from_u[seed] - 1
                        out[found, 2] = rank[link[index]]
                    found += 1
                    waiting[seed], queue[tail] = 0, seed
                    tail += 1
                    while head < tail < size:
                        # Giving up early at a hub only keeps a triangle too many.
                        slot, end = start[queue[head]], start[queue[head] + 1]
                        end = min(end, slot + _PATIENCE * length)
                        head += 1
                        while slot < end and rank[slot] < edge and tail < size:
                            queue[tail] = other[slot]
                            tail += waiting[other[slot]]
                            waiting[other[slot]] = 0
                            slot += 1
            from_u[v] = edge + 1
        for at in range(start[u], start[u + 1]):
            from_u[other[at]] = 0
    return found


def needed_triangles(count: int, edges: np.ndarray) -> np.ndarray:
    """Rows of three indices into ``edges``, the largest first, in order of that pivot.

    In every prefix of ``edges``, their boundaries span those of all its triangles.
    """
    start = np.concatenate([[0], np.bincount(edges.ravel(), minlength=count).cumsum()])
    stars = _Stars(start, np.empty(edges.size, np.int64), np.empty(edges.size, np.int64))
    _fill(edges, stars, start.copy())
    scratch, out = np.zeros((4, count + 1), np.int64), np.empty((2 * len(edges), 3), np.int64)
    if (found := _choose(stars, scratch, out)) > len(out):
        limits.check_simplices(found, 2)
        _choose(stars, scratch, out := np.empty((found, 3), np.int64))
    # Sorting keys that end in the row is stable, and faster than a stable sort.
    return out.take(np.sort(out[:found, 0] * found + np.arange(found)) % found, 0)
