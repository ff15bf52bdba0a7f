"""Random functions and random columns, for the synthetic share of the tasks.

``shape`` draws what defines a task and ``noise`` draws its rows, so that a task can be met again
with fresh rows.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.stats import rankdata

Function = Callable[[Generator, np.ndarray, int], np.ndarray]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """A number between the bounds whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def standardised(x: np.ndarray) -> np.ndarray:
    """Columns at mean 0 and variance 1; constant ones become 0."""
    return (x - x.mean(0)) / (x.std(0) + 1e-9)


def _weights(shape: Generator, inputs: int, outputs: int) -> np.ndarray:
    """A random matrix under which some inputs matter much more than others."""
    importance = np.exp(shape.uniform(0, 1.2) * shape.standard_normal((inputs, 1)))
    return shape.standard_normal((inputs, outputs)) * importance / np.linalg.norm(importance)


def _bend(shape: Generator, x: np.ndarray) -> np.ndarray:
    bends = (np.tanh, np.sin, np.abs, np.tanh, lambda v: np.maximum(v, 0), lambda v: np.exp(-v * v))
    gain = log_uniform(shape, 0.5, 2.5)
    return bends[shape.integers(len(bends))](gain * x + 0.7 * shape.standard_normal(x.shape[1]))


def _linear(shape: Generator, x: np.ndarray, outputs: int) -> np.ndarray:
    if shape.random() < 0.4:  # contrasts between correlated columns
        values, vectors = np.linalg.eigh(x.T @ x / len(x))
        x = x @ (vectors / np.sqrt(values + 0.03) @ vectors.T)
    return x @ _weights(shape, x.shape[1], outputs)


def _additive(shape: Generator, x: np.ndarray, outputs: int) -> np.ndarray:
    terms = np.hstack([x, _bend(shape, x), _bend(shape, x), x > shape.normal(0, 0.7, x.shape[1])])
    return standardised(terms) @ _weights(shape, terms.shape[1], outputs)


def _network(shape: Generator, x: np.ndarray, outputs: int) -> np.ndarray:
    for _ in range(shape.integers(1, 4)):
        hidden = int(log_uniform(shape, 3, 32))
        x = standardised(_bend(shape, x @ _weights(shape, x.shape[1], hidden)))
    return x @ _weights(shape, x.shape[1], outputs)


def _trees(shape: Generator, x: np.ndarray, outputs: int) -> np.ndarray:
    total = np.zeros((len(x), outputs))
    rows = np.arange(len(x))
    for _ in range(int(log_uniform(shape, 1, 8))):
        depth, decay = shape.integers(1, 6), shape.uniform(0.7, 1.4)
        nodes = 2 ** (depth + 1)
        column, cut = shape.integers(x.shape[1], size=nodes), shape.normal(0, 0.6, nodes)
        value = shape.standard_normal((nodes, outputs))
        node = np.ones(len(x), int)
        for level in range(depth):
            node = 2 * node + (x[rows, column[node]] > cut[node])
            total += value[node] * decay ** (level - depth / 2)
    return total


def _prototypes(shape: Generator, x: np.ndarray, outputs: int) -> np.ndarray:
    count = int(log_uniform(shape, outputs + 2, 60))
    centres = x[(shape.random(count) * len(x)).astype(int)]
    closeness = x @ centres.T - (centres * centres).sum(1) / 2
    closeness = (closeness - closeness.max(1, keepdims=True)) / (closeness.std() + 1e-9)
    weight = np.exp(log_uniform(shape, 2, 20) * closeness)
    return weight / weight.sum(1, keepdims=True) @ shape.standard_normal((count, outputs))


def _products(shape: Generator, x: np.ndarray, outputs: int) -> np.ndarray:
    count = int(log_uniform(shape, 1, 10))
    factors = x[:, shape.integers(x.shape[1], size=(count, shape.integers(2, 4)))]
    terms = (np.tanh(factors / 2) + shape.normal(0, 0.5, factors.shape[1:])).prod(-1)
    return standardised(terms) @ _weights(shape, count, outputs)


_FUNCTIONS: tuple[Function, ...] = (
    _linear, _additive, _network, _network, _trees, _trees, _prototypes, _products,
)  # fmt: skip


def random_scores(
    shape: Generator, noise: Generator, x: np.ndarray, categorical: np.ndarray, outputs: int
) -> np.ndarray:
    """A noisy random function (rows, outputs) of some of the columns of x."""
    columns = x.shape[1]
    count = columns if shape.random() < 0.25 else int(log_uniform(shape, 1, columns + 1))
    chosen = shape.permutation(columns)[:count]
    inputs = np.nan_to_num(x[:, chosen]).astype(float)
    for index in np.flatnonzero(categorical[chosen]):
        inputs[:, index] = shape.standard_normal(64)[inputs[:, index].astype(int) % 64]
    if shape.random() < 0.5:
        inputs = rankdata(inputs, axis=0)
    inputs = standardised(inputs).clip(-4, 4)
    scores = np.zeros((len(x), outputs))
    for weight in (1.0, shape.random())[: shape.integers(1, 3)]:
        function = _FUNCTIONS[shape.integers(len(_FUNCTIONS))]
        scores += weight * standardised(function(shape, inputs, outputs))
    level = log_uniform(shape, 0.02, 1.2)
    return standardised(scores) + level * noise.standard_normal(scores.shape)


def random_columns(
    shape: Generator, noise: Generator, rows: int, columns: int
) -> tuple[np.ndarray, np.ndarray]:
    """Independent columns, as in a designed experiment, and which of them are categories."""
    x = noise.standard_normal((rows, columns))
    if shape.random() < 0.5:
        x = noise.uniform(-1.7, 1.7, (rows, columns))
    discrete = shape.random(columns) < shape.choice([0, 0, 0.4, 1])
    levels = shape.integers(2, shape.integers(3, 8), columns)
    x[:, discrete] = (noise.random((rows, columns)) * levels).astype(int)[:, discrete]
    return x, discrete & (shape.random() < 0.7)


def random_clusters(
    shape: Generator, noise: Generator, rows: int, columns: int, classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows whose class is the cause of their features: bent clusters in a few hidden dimensions."""
    hidden = int(log_uniform(shape, 2, 24))
    clusters = classes * int(log_uniform(shape, 1, 5))
    cluster = noise.choice(clusters, rows, p=shape.dirichlet(np.full(clusters, 4.0)))
    centres = shape.standard_normal((clusters, hidden)) * log_uniform(shape, 1, 6) / hidden**0.5
    stretch = np.exp(0.4 * shape.standard_normal((clusters, hidden)))
    latent = centres[cluster] + stretch[cluster] * noise.standard_normal((rows, hidden))
    x = standardised(latent @ _weights(shape, hidden, columns))
    if shape.random() < 0.6:
        x = standardised(x + _bend(shape, x) * shape.uniform(0, 4, columns))
    return x + log_uniform(shape, 0.03, 0.8) * noise.standard_normal(x.shape), cluster % classes


def in_environments(
    shape: Generator, noise: Generator, x: np.ndarray, categorical: np.ndarray, count: int
) -> np.ndarray:
    """Deal the rows among environments. Each but the first disturbs about a third of the columns.

    A column is either intervened on, which cuts it loose from the others, or moved and rescaled.
    The target is computed afterwards, so one mechanism holds in them all.
    """
    x, environment = x.copy(), noise.integers(count, size=len(x))
    spread = np.nan_to_num(x).std(0)
    for rows in (np.flatnonzero(environment == index) for index in range(1, count)):
        disturbed = shape.random(x.shape[1]) < 1 / 3
        loose = disturbed & (categorical | (shape.random(x.shape[1]) < 0.5))
        moved = disturbed & ~loose
        x[np.ix_(rows, loose)] = noise.permuted(x[np.ix_(rows, loose)], axis=0)
        scale, offset = shape.standard_normal((2, x.shape[1])) * moved
        x[rows] = x[rows] * np.exp(0.4 * scale) + offset * spread
    return x
