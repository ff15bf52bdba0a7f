"""Random tasks whose rows lie on loops, links, knots and folds.

As in ``generators``, ``shape`` draws what defines a task and ``noise`` draws its rows. Each figure
takes places t in [0, 1) and gives points in space and a score that varies along the figure.
"""

from typing import Literal, get_args

import numpy as np
from numpy.random import Generator

from tabscope.lab.pretrain.generators import log_uniform, standardised

Kind = Literal["loop", "link", "knot", "fold"]
KINDS: tuple[Kind, ...] = get_args(Kind)
Figure = tuple[np.ndarray, np.ndarray]

_WINDINGS = ((2, 3), (3, 2), (2, 5), (3, 4), (3, 5))  # coprime, so each is one knotted curve


def _wave(shape: Generator, t: np.ndarray) -> np.ndarray:
    """A smooth function of period 1, between -1 and 1."""
    orders = np.arange(1, shape.integers(2, 5))
    weights = shape.dirichlet(1 / orders)
    return np.cos(2 * np.pi * (t[:, None] * orders + shape.random(len(orders)))) @ weights


def _around(radius: np.ndarray, turns: np.ndarray, height: np.ndarray) -> np.ndarray:
    angle = 2 * np.pi * turns
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), height])


def loop(shape: Generator, noise: Generator, t: np.ndarray) -> Figure:
    """One closed curve with no knot in it."""
    radius, height = 1 + shape.uniform(0, 0.6) * _wave(shape, t), shape.random() * _wave(shape, t)
    return _around(radius, t, height), _wave(shape, t)


def link(shape: Generator, noise: Generator, t: np.ndarray) -> Figure:
    """A chain of rings, each through the next. The score mostly tells them apart."""
    rings = shape.integers(2, 5)
    ring, t = np.divmod(t * rings, 1)
    points = _around(1 + 0.1 * _wave(shape, t), t, 0.1 * _wave(shape, t))
    points[ring % 2 == 1] = points[ring % 2 == 1][:, [0, 2, 1]]
    points[:, 0] += shape.uniform(1.15, 1.6) * ring
    return points, shape.permutation(rings)[ring.astype(int)] + shape.random() * _wave(shape, t)


def knot(shape: Generator, noise: Generator, t: np.ndarray) -> Figure:
    """A torus knot."""
    around, through = _WINDINGS[shape.integers(len(_WINDINGS))]
    tube, angle = shape.uniform(0.3, 0.7), 2 * np.pi * through * t
    return _around(1 + tube * np.cos(angle), around * t, tube * np.sin(angle)), _wave(shape, t)


def fold(shape: Generator, noise: Generator, t: np.ndarray) -> Figure:
    """A sheet that is rolled or pleated, so that distant parts of it come close."""
    grid = np.linspace(0, 1, 200)
    heading = shape.uniform(0, 16) * grid**0.6 + shape.uniform(0.5, 3) * _wave(shape, 2 * grid)
    path = [np.interp(t, grid, step(heading).cumsum()) for step in (np.cos, np.sin)]
    points = standardised(np.column_stack([*path, noise.random(len(t))]))
    return points, _wave(shape, t / 2)


_FIGURES = {"loop": loop, "link": link, "knot": knot, "fold": fold}


def random_figure(
    shape: Generator, noise: Generator, kind: Kind, rows: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Up to ``width`` columns, which show a blurred figure among noise, and a noisy score."""
    points, score = _FIGURES[kind](shape, noise, noise.random(rows))
    columns = int(log_uniform(shape, min(3, width), width + 1))
    shown = min(columns, 3) if shape.random() < 0.7 else columns
    view = np.linalg.qr(shape.standard_normal((max(shown, 3), 3)))[0][:shown]
    x = standardised(points * np.exp(shape.normal(0, 0.3, 3)) @ view.T)
    x += log_uniform(shape, 0.02, 0.4) * noise.standard_normal(x.shape)
    x = np.hstack([x, noise.standard_normal((rows, columns - shown))])
    return x, standardised(score) + log_uniform(shape, 0.05, 0.8) * noise.standard_normal(rows)
