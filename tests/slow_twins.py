"""Slow, obvious versions of the fast routines."""

import re
from itertools import combinations

import numpy as np


def neighbours(points, k):
    points = np.asarray(points, float)
    distances = ((points[:, None] - points[None]) ** 2).sum(-1)
    np.fill_diagonal(distances, np.inf)
    return np.argsort(distances, axis=1, kind="stable")[:, :k]


def edges(points, k, mutual=False):
    chosen = {(u, int(v)) for u, near in enumerate(neighbours(points, k)) for v in near}
    kept = {(u, v) for u, v in chosen if not mutual or (v, u) in chosen}
    return sorted({(min(pair), max(pair)) for pair in kept})


def shortest_pairs(points, k):
    pairs = list(combinations(range(len(points)), 2))
    pairs.sort(key=lambda pair: np.square(points[pair[0]] - points[pair[1]]).sum())
    return sorted(pairs[: k * len(points) // 2])


def _basis(vectors):
    """Bit sets with distinct top bits that span the same space over Z/2."""
    basis = {}
    for vector in vectors:
        while vector and vector.bit_length() in basis:
            vector ^= basis[vector.bit_length()]
        if vector:
            basis[vector.bit_length()] = vector
    return list(basis.values())


def _meet(first, second, width):
    """The intersection of two subspaces, by Zassenhaus's algorithm."""
    stacked = _basis([v << width | v for v in first] + [v << width for v in second])
    return [v for v in stacked if not v >> width]


def _cliques(n, graph, size):
    return [s for s in combinations(range(n), size) if set(combinations(s, 2)) <= graph]


def triangles(n, ranked_edges):
    """Every triangle as the ranks of its edges, the largest first, in order of that."""
    rank = {tuple(edge): index for index, edge in enumerate(ranked_edges.tolist())}
    sides = ([rank[side] for side in combinations(s, 2)] for s in _cliques(n, set(rank), 3))
    return sorted(sorted(row, reverse=True) for row in sides)


def filled_by_prefix(rows):
    """The first entry of each row of edges whose boundary the rows before it do not span."""
    basis, firsts = [], []
    for row in rows:
        basis = _basis([*basis, sum(1 << edge for edge in row)])
        firsts += [row[0]] * (len(basis) - len(firsts))
    return firsts


def _cycles_and_boundaries(n, graph, dim, bit):
    def boundary(simplex):
        return sum(bit[face] for face in combinations(simplex, len(simplex) - 1) if face)

    tagged = _basis(boundary(s) << len(bit) | bit[s] for s in _cliques(n, graph, dim + 1))
    cycles = [v for v in tagged if not v >> len(bit)]
    return cycles, _basis(boundary(s) for s in _cliques(n, graph, dim + 2))


def bars(n, edges_per_layer, max_dim):
    """The barcode from the definition: count the bars that span each interval of positions.

    Carried from position b, the cycles that can still be matched form a space, and so do those
    matched with zero. The bars that span the interval number the difference of their dimensions.
    """
    layers = [{tuple(sorted(edge)) for edge in layer} for layer in edges_per_layer]
    graphs = [layers[p // 2] & layers[(p + 1) // 2] for p in range(2 * len(layers) - 1)]
    subsets = [s for size in range(1, max_dim + 2) for s in combinations(range(n), size)]
    bit, found = {s: 1 << i for i, s in enumerate(subsets)}, []
    for dim in range(max_dim + 1):
        spaces = [_cycles_and_boundaries(n, graph, dim, bit) for graph in graphs]
        spanning = np.zeros((len(graphs) + 1, len(graphs) + 1), int)  # index -1 stays 0
        for birth in range(len(graphs)):
            carried, zero = spaces[birth]
            for death in range(birth, len(graphs)):
                cycles, boundaries = spaces[death]
                carried = _basis(_meet(carried, cycles, len(bit)) + boundaries)
                zero = _basis(_meet(zero, cycles, len(bit)) + boundaries)
                spanning[birth, death] = len(carried) - len(zero)
        for b in range(len(graphs)):
            for d in range(b, len(graphs)):
                exactly = spanning[b, d] - spanning[b - 1, d] - spanning[b, d + 1]
                found += [[dim, b, d]] * (exactly + spanning[b - 1, d + 1])
    return found


def is_hole(n, graph, cycle):
    """Whether these edges are a cycle of the graph that its triangles do not fill."""
    bit = {
        s: 1 << i for i, s in enumerate(s for size in (1, 2) for s in combinations(range(n), size))
    }
    cycles, boundaries = _cycles_and_boundaries(n, graph, 1, bit)
    chain = sum(bit[tuple(edge)] for edge in cycle)
    return len(_basis([*cycles, chain])) == len(cycles) and len(_basis([*boundaries, chain])) > len(
        boundaries
    )


def counted_from_labels(found, values):
    """Read each label as a person would, and count the values that it describes."""
    counts, left = {}, values
    for b in sorted(found, key=lambda b: ["value", "range", "pooled"].index(b.kind)):
        ends = [float(n) for n in re.findall(r"-?\d[\d.]*(?:e[+-]\d+)?", b.label.replace(",", ""))]
        if b.kind == "value":
            inside = np.isclose(left, ends[0], rtol=1e-12, atol=0)
        elif b.kind == "range":
            low, high = [-np.inf] * ("under" in b.label) + ends + [np.inf] * ("more" in b.label)
            inside = (low <= left) & (left < high)
        else:
            inside = np.ones(len(left), bool)
        counts[b.label], left = inside.sum(), left[~inside]
    return [counts[b.label] for b in found]
