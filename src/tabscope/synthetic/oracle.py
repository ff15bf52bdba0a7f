"""The oracle: P(y = 1 | the observed columns), for one who knows how the task is made.

It is the true probability, averaged over the hidden coordinates with the likelihood of the noisy
point as the weight. Nuisance columns are independent of all else, and drop out.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from tabscope.core.errors import InputError
from tabscope.synthetic.families import Family

_FEWEST_NODES = {1: 512, 2: 64, 3: 24}  # along each coordinate, by the number of coordinates
_MOST_NODES = 2**19  # in all; only a noise far below that of level 0 would gain from more
_STEP = 1.25  # between nodes, in units of the noise: a Gaussian's sum is then off by under 1e-5
_REACH = 6  # in units of the noise: a node beyond it weighs under 1e-7 of the nearest
_PROBES, _LINES = 256, 5  # where the shape's speed is measured: along a coordinate, and across


def _midpoints(counts: list[int]) -> np.ndarray:
    """The centres (coordinates, cells) of a grid on the unit cube."""
    axes = [(np.arange(count) + 0.5) / count for count in counts]
    return np.array(np.meshgrid(*axes, indexing="ij")).reshape(len(counts), -1)


@dataclass(frozen=True)
class Posterior:
    """The oracle of a family whose score follows the hidden coordinates, by the midpoint rule."""

    family: Family
    level: int
    noise: float
    warp: float

    def mean(self, x: np.ndarray) -> np.ndarray:
        """The probability of class 1 for each of the rows ``x``."""
        return np.array([weights @ values for values, weights in self._weighed(x)]).clip(0, 1)

    def median(self, x: np.ndarray) -> np.ndarray:
        """The median of each row's true probability. It has the least MAR, and is overconfident."""
        return np.array(
            [
                np.quantile(values, 0.5, weights=weights, method="inverted_cdf")
                for values, weights in self._weighed(x)
            ]
        )

    def _weighed(self, x: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each row, the true probabilities of the nodes in its reach, and their weights."""
        nodes, scores = self.family.at(_midpoints(self._node_counts()), self.level, self.warp)
        probabilities = self.family.probabilities(scores, len(nodes))
        observed = x[:, : nodes.shape[1]]
        tree = KDTree(nodes, balanced_tree=False)
        nearest = tree.query(observed)[0]
        reaches = np.hypot(nearest, _REACH * self.noise) * (1 + 1e-9)  # rounding keeps the nearest
        for point, reach in zip(observed, reaches, strict=True):
            near = np.array(tree.query_ball_point(point, reach, return_sorted=False))
            squares = np.square(nodes[near] - point).sum(1)
            weights = np.exp((squares.min() - squares) / (2 * self.noise**2))
            yield probabilities[near], weights / weights.sum()

    def _speed(self, coordinate: int) -> float:
        """How fast the point moves with a coordinate, near its fastest. A jump does not count."""
        counts = [_LINES] * self.family.coordinates
        counts[coordinate] = _PROBES
        points = self.family.at(_midpoints(counts), self.level, self.warp)[0]
        if not np.array_equal(points, self.family.at(_midpoints(counts), self.level, self.warp)[0]):
            raise InputError(
                f"The shape of {self.family.name} draws at random, so it has no oracle. Make it a "
                "function of the hidden coordinates alone."
            )
        steps = np.diff(points.reshape(*counts, -1), axis=coordinate)
        return float(np.quantile(np.linalg.norm(steps, axis=-1), 0.98)) * _PROBES

    def _node_counts(self) -> list[int]:
        """Along each coordinate, an even number of nodes that resolves the noise if it can."""
        coordinates = self.family.coordinates
        speeds = np.array([self._speed(coordinate) for coordinate in range(coordinates)])
        counts = (speeds / (_STEP * self.noise)).clip(_FEWEST_NODES[coordinates], _MOST_NODES)
        counts *= min(1, _MOST_NODES / counts.prod()) ** (1 / coordinates)
        return [2 * int(np.ceil(count / 2)) for count in counts]
