"""Spanning forests: all that dimension 0 needs, and the cycles of dimension 1."""

import numpy as np

from tabscope.topology.chains import Chains
from tabscope.topology.compiled import kernel


@kernel
def unite(parent: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Merge each pair's sets in a union-find forest, and say which pairs were apart until then."""
    merged = np.empty(len(pairs), np.bool_)
    for index in range(len(pairs)):
        u, v = pairs[index, 0], pairs[index, 1]
        while parent[u] != u:
            parent[u] = parent[parent[u]]
            u = parent[u]
        while parent[v] != v:
            parent[v] = parent[parent[v]]
            v = parent[v]
        parent[max(u, v)] = min(u, v)
        merged[index] = u != v
    return merged


@kernel
def _root(count: int, edges: np.ndarray, tree: np.ndarray) -> np.ndarray:
    """Per vertex: its parent, the edge to it, and a time that is later for every ancestor.

    Leaves are peeled off one by one. A leaf's last edge is the XOR of all the edges it ever had
    and all those already peeled, so no adjacency lists are needed.
    """
    degree, rooted = np.zeros(count, np.int64), np.zeros((count, 3), np.int64)
    for edge in tree:
        for side in range(2):
            vertex = edges[edge, side]
            degree[vertex] += 1
            rooted[vertex, 0] ^= edges[edge, 1 - side]
            rooted[vertex, 1] ^= edge
            rooted[vertex, 2] = count
    time = 0
    for first in range(count):
        leaf = np.int64(first)
        while degree[leaf] == 1:
            parent = rooted[leaf, 0]
            degree[leaf], rooted[leaf, 2] = 0, time
            time += 1
            degree[parent] -= 1
            rooted[parent, 0] ^= leaf
            rooted[parent, 1] ^= rooted[leaf, 1]
            leaf = parent
    return rooted


@kernel
def _walk(edges: np.ndarray, rooted: np.ndarray, closing: np.ndarray, out: Chains) -> None:
    """Record where each cycle ends, and its edges if ``out`` has room for any."""
    end, store = 0, len(out.entries) > 0
    for index in range(len(closing)):
        edge = closing[index]
        u, v = edges[edge, 0], edges[edge, 1]
        while True:
            if store:
                out.entries[end] = edge
            end += 1
            if u == v:
                break
            if rooted[u, 2] > rooted[v, 2]:
                u, v = v, u
            u, edge = rooted[u, 0], rooted[u, 1]
        out.start[index + 1] = end


def tree_cycles(count: int, edges: np.ndarray, tree: np.ndarray, closing: np.ndarray) -> Chains:
    """The cycle that each of the edges ``closing`` makes with the forest of the edges ``tree``."""
    cycles = Chains(np.zeros(len(closing) + 1, np.int64), np.empty(0, np.int64))
    if len(closing):
        rooted = _root(count, edges, tree)
        _walk(edges, rooted, closing, cycles)
        cycles = Chains(cycles.start, np.empty(cycles.start[-1], np.int64))
        _walk(edges, rooted, closing, cycles)
    return cycles
