"""The families of Hu and Ghelichi (arXiv 2607.17962), and a pair of rings that really is linked."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from tabscope.core.errors import InputError, quoted

LEVELS = range(9)

_NOISE = (0.02, 0.05, 0.10, 0.18, 0.28, 0.45, 0.70, 1.0, 1.5)
_OTHER_NOISE = {("sphere", 4): 0.30, ("torus", 4): 0.30, ("torus", 5): 0.50}
_NUISANCE = (0, 0, 4, 10, 20, 30, 50, 100, 200)
_WARP = (1, 1, 1.2, 1.5, 1.8, 2, 2.5, 3, 3.5)

# A shape gives clean points, and their score as a function of the observed ones and the context size.
Score = Callable[[np.ndarray, int], np.ndarray]
Shape = tuple[np.ndarray, Score]


@dataclass(frozen=True)
class Task:
    """A binary task. ``p_context`` and ``p_query`` are the true probabilities of class 1."""

    x_context: np.ndarray
    y_context: np.ndarray
    p_context: np.ndarray
    x_query: np.ndarray
    y_query: np.ndarray
    p_query: np.ndarray


def _angle(rng: Generator, count: int) -> np.ndarray:
    return rng.uniform(0, 2 * np.pi, count)


def _halves(rng: Generator, first: list[np.ndarray], second: list[np.ndarray]) -> np.ndarray:
    count = len(first[0])
    return np.where(rng.permutation(count) < count // 2, first, second).T


def _circle(rng: Generator, count: int, level: int) -> Shape:
    theta = _angle(rng, count)
    radius = 1 + (0, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1, 1.2)[level] * np.sin(3 * theta)
    points = np.column_stack([radius * np.cos(theta), radius * np.sin(theta)])
    return points, lambda *_: np.sin(theta)


def _torus(rng: Generator, count: int, level: int) -> Shape:
    theta, phi = _angle(rng, count), _angle(rng, count)
    ring = 3 + np.cos(theta)
    points = np.column_stack([ring * np.cos(phi), ring * np.sin(phi), np.sin(theta)])
    return points, lambda *_: np.sin(phi)


def _sphere(rng: Generator, count: int, level: int) -> Shape:
    t, height = _angle(rng, count), rng.uniform(-1, 1, count)
    radius = np.sqrt(1 - height**2)
    return np.column_stack([radius * np.cos(t), radius * np.sin(t), height]), lambda *_: height


def _hopf(rng: Generator, count: int, level: int) -> Shape:
    """As published: the rings are not linked, and the score cuts space at x = δ/2."""
    t, delta = _angle(rng, count), (1.5, 1.2, 1, 0.8, 0.5, 0.3, 0.2, 0.1, 0.05)[level]
    points = _halves(rng, [np.cos(t), np.sin(t), 0 * t], [delta + 0 * t, np.cos(t), np.sin(t)])
    centre = np.array([delta, 0, 0])
    return points, lambda x, _: np.linalg.norm(x - centre, axis=1) - np.linalg.norm(x, axis=1)


def _hopf_linked(rng: Generator, count: int, level: int) -> Shape:
    t, delta = _angle(rng, count), np.linspace(1, 0.05, len(LEVELS))[level]
    points = _halves(rng, [np.cos(t), np.sin(t), 0 * t], [delta + np.cos(t), 0 * t, np.sin(t)])
    x, y, z = points.T
    to_first, to_second = np.hypot(np.hypot(x, y) - 1, z), np.hypot(np.hypot(x - delta, z) - 1, y)
    return points, lambda *_: to_first - to_second


def _trefoil(rng: Generator, count: int, level: int) -> Shape:
    t, scale = _angle(rng, count), (2, 1.8, 1.5, 1.3, 1.15, 1.05, 1.02, 1.01, 1.005)[level]
    knot = [np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -np.sin(3 * t)]

    def score(x: np.ndarray, context: int) -> np.ndarray:
        norm = np.linalg.norm(x, axis=1)
        return np.asarray(norm - np.median(norm[:context]))

    return _halves(rng, knot, [scale * axis + 0.2 for axis in knot]), score


def _swiss_roll(rng: Generator, count: int, level: int) -> Shape:
    along, height = rng.uniform(0, 1, count), rng.uniform(0, 10, count)
    angle = 2 * np.pi * (1, 1.5, 2, 2.5, 3.5, 5, 7, 10, 15)[level] * along + np.pi
    points = np.column_stack([angle * np.cos(angle), height, angle * np.sin(angle)])
    return points, lambda *_: along - 0.5


_SHAPES = {
    "circle": _circle,
    "torus": _torus,
    "sphere": _sphere,
    "hopf": _hopf,
    "trefoil": _trefoil,
    "swiss_roll": _swiss_roll,
    "hopf_linked": _hopf_linked,
}
FAMILIES = tuple(_SHAPES)
PUBLISHED_FAMILIES = FAMILIES[:6]


def make(
    family: str,
    level: int = 0,
    seed: int = 0,
    n_context: int = 400,
    n_query: int = 300,
    *,
    noise: float | None = None,
    nuisance: int | None = None,
    warp: float | None = None,
) -> Task:
    """Draw a task. The last three arguments override what the level sets.

    Args:
        family: One of ``FAMILIES``.
        level: The difficulty, from 0 to 8.
        seed: Fixes the draw.
        n_context: The number of labelled rows.
        n_query: The number of rows to predict.
        noise: The standard deviation of what is added to each coordinate.
        nuisance: The number of further columns, of pure noise.
        warp: The factor by which the first coordinate is stretched.

    Example:
        >>> from tabscope import synthetic
        >>> synthetic.make("circle", n_context=50, nuisance=3).x_context.shape
        (50, 5)
    """
    if family not in _SHAPES:
        raise InputError(f"There is no family {family!r}. Choose from {quoted(FAMILIES)}.")
    if level not in LEVELS:
        raise InputError(f"The level must be a whole number from 0 to 8, not {level!r}.")
    if min(n_context, n_query) < 1:
        raise InputError("A task needs at least one context row and one query row.")
    level, count = int(level), n_context + n_query
    rng = np.random.default_rng([seed, FAMILIES.index(family), level])
    points, score = _SHAPES[family](rng, count, level)
    points[:, 0] *= _WARP[level] if warp is None else warp
    noise = _OTHER_NOISE.get((family, level), _NOISE[level]) if noise is None else noise
    points = points + noise * rng.standard_normal(points.shape)
    p = (1 + np.tanh(2 * score(points, n_context))) / 2  # logistic(4 g), without overflow
    y = (rng.random(count) < p).astype(int)
    extra = rng.standard_normal((count, _NUISANCE[level] if nuisance is None else nuisance))
    x, cut = np.hstack([points, extra]), n_context
    return Task(x[:cut], y[:cut], p[:cut], x[cut:], y[cut:], p[cut:])
