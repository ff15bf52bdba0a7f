"""How far the rows of a query and of its context stay apart in the layers' neighbour graphs."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import kneighbors_graph

from tabscope.drift.permutation import Pool

_NEIGHBOURS = 4
_PERMUTATIONS = 200
_FAR = 0.1  # a row is far from the context if only this share of its own rows are further


class Separation(NamedTuple):
    """The share of the edges between the two sides that chance would give and that are missing."""

    by_layer: np.ndarray
    chance: float  # the standard deviation of their mean when the sides do not differ
    novelty: float  # the share of query rows far from every context row, beyond the context's own

    @property
    def beyond_chance(self) -> float:
        """Their mean, less two standard deviations; at least 0."""
        return max(0.0, float(self.by_layer.mean()) - 2 * self.chance)

    @property
    def significant(self) -> bool:
        """Whether chance would part the sides so far less than once in some thousands."""
        return bool(self.by_layer.mean() > 3.5 * self.chance)


def separation(states: np.ndarray, pool: Pool, rng: np.random.Generator) -> Separation:
    """From the states (layers, rows, width) of the pool's rows."""
    sides = np.vstack([pool.in_query, pool.permutations(_PERMUTATIONS, rng)]).T.astype(
        np.uint8, order="C"
    )
    ends = [_neighbour_edges(layer) for layer in states]
    crossing = np.array([(sides[u] ^ sides[v]).sum(0, np.int32) / len(u) for u, v in ends])
    missing = 1 - crossing / crossing[:, 1:].mean(1, keepdims=True).clip(1e-9)
    chance = float(missing[:, 1:].mean(0).std())
    return Separation(missing[:, 0], chance, _novelty(states[-1], pool))


def _neighbour_edges(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends of each edge. So few points need none of topology's kernels, which are slow to load."""
    chosen = kneighbors_graph(points, min(_NEIGHBOURS, len(points) - 1))
    first, second = (chosen + chosen.T).nonzero()
    return first[first < second], second[first < second]


def _novelty(points: np.ndarray, pool: Pool) -> float:
    """A selection parts the sides too, but it has no rows that the context has nothing like."""
    held = pool.in_query == 0
    distances = euclidean_distances(points, points[held])
    distances[pool.clusters[:, None] == pool.clusters[held]] = np.inf
    nearest = distances.min(1)
    far = np.quantile(nearest[held], 1 - _FAR, method="lower")
    return max(0.0, float(np.mean(nearest[~held] > far)) - _FAR)
