"""The families of Hu and Ghelichi (arXiv 2607.17962), and a pair of rings that really is linked."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from tabscope.core.arrays import as_array
from tabscope.core.errors import InputError, quoted, whole_number

LEVELS = range(9)
MOST_COORDINATES = 3  # the oracle integrates over them on a grid

# One score for each point, or a function of the observed points and of the context's among them.
Score = np.ndarray | Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Family:
    """A shape on which ``make`` draws tasks, with a stretch, noise and nuisance columns by level.

    Args:
        name: What results call it. It also seeds the draws.
        shape: ``shape(u, level)`` is given hidden coordinates ``u``, an array (coordinates, count)
            that is uniform between 0 and 1. It returns the clean points (count, axes) and a score
            for each, and draws nothing at random. Class 1 has the probability
            ``logistic(4 * score)``. To score the noisy points, return in place of the scores a
            function of those points and of the context's among them.
        coordinates: How many hidden coordinates there are: 1 for a curve, 2 for a surface, or 3.

    Example:
        >>> import numpy as np
        >>> from tabscope import synthetic
        >>> def parabola(u, level):
        ...     t = 2 * u[0] - 1
        ...     return np.column_stack([t, t**2]), t
        >>> synthetic.make(synthetic.Family("parabola", parabola), level=2).x_query.shape
        (300, 6)
    """

    name: str
    shape: Callable[[np.ndarray, int], tuple[Any, Any]]
    coordinates: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise InputError(f"A family's name must be some text, not {self.name!r}.")
        if not callable(self.shape):
            raise InputError("shape must be a function of the hidden coordinates and the level.")
        if whole_number("coordinates", self.coordinates, 1) > MOST_COORDINATES:
            raise InputError(f"A family has at most {MOST_COORDINATES} hidden coordinates.")

    def hidden(self, rng: Generator, count: int) -> np.ndarray:
        """Draw the hidden coordinates (coordinates, count)."""
        return rng.random((self.coordinates, count))

    def at(self, hidden: np.ndarray, level: int, warp: float) -> tuple[np.ndarray, Score]:
        """The points at these hidden coordinates, with their first axis stretched, and their score."""
        count, returned = hidden.shape[1], self.shape(hidden.copy(), level)
        if not isinstance(returned, tuple) or len(returned) != 2:
            raise InputError(f"The shape of {self.name} must return a pair: points and scores.")
        points = as_array(f"The points of {self.name}", returned[0]).astype(float)
        if points.ndim != 2 or len(points) != count or not points.size:
            raise InputError(
                f"The points of {self.name} must have the shape ({count}, axes), not {points.shape}."
            )
        if not np.isfinite(points).all():
            raise InputError(f"A point of {self.name} is NaN or infinite.")
        points[:, 0] *= warp
        return points, returned[1]

    def probabilities(self, scores: object, count: int) -> np.ndarray:
        """The probability of class 1 for each of ``count`` scores."""
        given = as_array(f"The scores of {self.name}", scores).astype(float)
        if given.shape not in ((count,), (count, 1)):
            raise InputError(
                f"The scores of {self.name} must have the shape ({count},), not {given.shape}."
            )
        if np.isnan(given).any():
            raise InputError(f"A score of {self.name} is NaN.")
        return (1 + np.tanh(2 * given.ravel())) / 2  # logistic(4 g), without overflow


class _TwoCurves(Family):
    """The second hidden coordinate chooses the curve, and each gets half of the points."""

    def hidden(self, rng: Generator, count: int) -> np.ndarray:
        along = rng.random(count)
        return np.array([along, rng.permutation(count) >= count // 2])


def _halves(which: np.ndarray, first: list[np.ndarray], second: list[np.ndarray]) -> np.ndarray:
    return np.where(which < 0.5, first, second).T


def _circle(u: np.ndarray, level: int) -> tuple[np.ndarray, Score]:
    theta = 2 * np.pi * u[0]
    radius = 1 + (0, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1, 1.2)[level] * np.sin(3 * theta)
    return np.column_stack([radius * np.cos(theta), radius * np.sin(theta)]), np.sin(theta)


def _torus(u: np.ndarray, level: int) -> tuple[np.ndarray, Score]:
    theta, phi = 2 * np.pi * u
    ring = 3 + np.cos(theta)
    return np.column_stack([ring * np.cos(phi), ring * np.sin(phi), np.sin(theta)]), np.sin(phi)


def _sphere(u: np.ndarray, level: int) -> tuple[np.ndarray, Score]:
    t, height = 2 * np.pi * u[0], 2 * u[1] - 1
    radius = np.sqrt(1 - height**2)
    return np.column_stack([radius * np.cos(t), radius * np.sin(t), height]), height


def _hopf(u: np.ndarray, level: int) -> tuple[np.ndarray, Score]:
    """As published: the rings are not linked, and the score cuts space at x = δ/2."""
    t, delta = 2 * np.pi * u[0], (1.5, 1.2, 1, 0.8, 0.5, 0.3, 0.2, 0.1, 0.05)[level]
    points = _halves(u[1], [np.cos(t), np.sin(t), 0 * t], [delta + 0 * t, np.cos(t), np.sin(t)])
    centre = np.array([delta, 0, 0])
    return points, lambda x, _: np.linalg.norm(x - centre, axis=1) - np.linalg.norm(x, axis=1)


def _hopf_linked(u: np.ndarray, level: int) -> tuple[np.ndarray, Score]:
    t, delta = 2 * np.pi * u[0], np.linspace(1, 0.05, len(LEVELS))[level]
    points = _halves(u[1], [np.cos(t), np.sin(t), 0 * t], [delta + np.cos(t), 0 * t, np.sin(t)])
    x, y, z = points.T
    to_first, to_second = np.hypot(np.hypot(x, y) - 1, z), np.hypot(np.hypot(x - delta, z) - 1, y)
    return points, to_first - to_second


def _trefoil(u: np.ndarray, level: int) -> tuple[np.ndarray, Score]:
    t, scale = 2 * np.pi * u[0], (2, 1.8, 1.5, 1.3, 1.15, 1.05, 1.02, 1.01, 1.005)[level]
    knot = [np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -np.sin(3 * t)]

    def score(x: np.ndarray, context: np.ndarray) -> np.ndarray:
        return np.linalg.norm(x, axis=1) - np.median(np.linalg.norm(context, axis=1))

    return _halves(u[1], knot, [scale * axis + 0.2 for axis in knot]), score


def _swiss_roll(u: np.ndarray, level: int) -> tuple[np.ndarray, Score]:
    along, height = u[0], 10 * u[1]
    angle = 2 * np.pi * (1, 1.5, 2, 2.5, 3.5, 5, 7, 10, 15)[level] * along + np.pi
    return np.column_stack([angle * np.cos(angle), height, angle * np.sin(angle)]), along - 0.5


_BUILT_IN = (
    Family("circle", _circle),
    Family("torus", _torus, coordinates=2),
    Family("sphere", _sphere, coordinates=2),
    _TwoCurves("hopf", _hopf, coordinates=2),
    _TwoCurves("trefoil", _trefoil, coordinates=2),
    Family("swiss_roll", _swiss_roll, coordinates=2),
    _TwoCurves("hopf_linked", _hopf_linked, coordinates=2),
)
FAMILIES = tuple(family.name for family in _BUILT_IN)
PUBLISHED_FAMILIES = FAMILIES[:6]


def find_family(family: object) -> Family:
    """A built-in family by its name, or the caller's own."""
    if isinstance(family, Family):
        if family.name in FAMILIES:
            raise InputError(f"{family.name!r} is a built-in family. Give yours another name.")
        return family
    if not isinstance(family, str) or family not in FAMILIES:
        raise InputError(
            f"There is no family {family!r}. Choose from {quoted(FAMILIES)}, or pass a Family."
        )
    return _BUILT_IN[FAMILIES.index(family)]
