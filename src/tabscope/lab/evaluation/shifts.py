"""Ways in which a query comes to differ from its context."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator
from scipy.stats import rankdata
from sklearn import ensemble

from tabscope.core.sample import Sample
from tabscope.models.scaling import Scaling

_UNITS = (0.001, 0.01, 0.1, 1 / 2.54, 2.2, 3.28, 10, 100, 1000)


@dataclass(frozen=True)
class Query:
    """Shifted rows, their labels, and the features that were tampered with."""

    x: np.ndarray
    y: np.ndarray
    touched: list[int] = field(default_factory=list)


class Pool:
    """Labelled rows outside the context, from which queries are drawn.

    Which columns matter is judged by extra-trees, not by the model under test.
    """

    def __init__(self, context: Sample, x: np.ndarray, y: np.ndarray, size: int, seed: int) -> None:
        self.context, self.x, self.y, self.size = context, x, y, min(size, len(y))
        kind = ensemble.ExtraTreesClassifier if context.classes else ensemble.ExtraTreesRegressor
        numbers = np.nan_to_num(Scaling.fit(context.x).apply(context.x))
        forest = kind(30, min_samples_leaf=3, max_features=0.3, random_state=seed).fit(
            numbers, context.y
        )
        self.importance = forest.feature_importances_ + 1e-9
        levels = np.array([len(np.unique(column[~np.isnan(column)])) for column in context.x.T])
        self.measured = ~context.categorical & (levels > 2)

    def plain(self, rng: Generator) -> Query:
        """Rows like the context's."""
        rows = rng.permutation(len(self.y))[: self.size]
        return Query(self.x[rows], self.y[rows])

    def biased(self, rng: Generator, log_odds: np.ndarray) -> Query:
        """Rows drawn with these odds, and few enough of the pool for the odds to tell."""
        size = min(self.size, len(self.y) * 2 // 5)
        rows = rng.permutation(np.argsort(-log_odds - rng.gumbel(size=len(self.y)))[:size])
        return Query(self.x[rows], self.y[rows])

    def columns(self, rng: Generator, among: np.ndarray | None = None) -> list[int]:
        """One to three columns, the important ones likelier; or a tenth to a half, at random."""
        choices = np.arange(self.x.shape[1]) if among is None else np.flatnonzero(among)
        if rng.random() < 0.3:
            return rng.permutation(choices)[
                : 1 + int(len(choices) * rng.uniform(0.1, 0.5))
            ].tolist()
        odds, count = self.importance[choices] ** 1.5, min(int(rng.integers(1, 4)), len(choices))
        return rng.choice(choices, count, replace=False, p=odds / odds.sum()).tolist()


def _normal_scores(x: np.ndarray) -> np.ndarray:
    ranks = rankdata(np.nan_to_num(x, nan=-np.inf), axis=0)
    return (ranks - ranks.mean(0)) / (ranks.std(0) + 1e-9)


def _covariate(pool: Pool, rng: Generator) -> Query:
    columns = pool.columns(rng)
    score = _normal_scores(_normal_scores(pool.x[:, columns]) @ rng.standard_normal(len(columns)))
    return pool.biased(rng, rng.uniform(0.7, 3) * score)


def _prior(pool: Pool, rng: Generator) -> Query:
    if not pool.context.classes:
        return pool.biased(rng, rng.choice([-1, 1]) * rng.uniform(0.5, 2) * _normal_scores(pool.y))
    _, label, counts = np.unique(pool.y, return_inverse=True, return_counts=True)
    shares = rng.dirichlet(np.ones(len(counts))) + 0.02
    return pool.biased(rng, np.log(shares / counts)[label])


def _tampered(
    change: Callable[[Pool, Generator, np.ndarray, int, float], np.ndarray],
    choose: Callable[[Pool, Generator], list[int]] = Pool.columns,
) -> Callable[[Pool, Generator], Query | None]:
    def shift(pool: Pool, rng: Generator) -> Query | None:
        query, columns, severity = pool.plain(rng), choose(pool, rng), rng.random()
        for column in columns:
            query.x[:, column] = change(pool, rng, query.x[:, column], column, severity)
        return Query(query.x, query.y, columns) if columns else None

    return shift


def _noise(
    pool: Pool, rng: Generator, values: np.ndarray, column: int, severity: float
) -> np.ndarray:
    if not pool.measured[column]:
        return np.where(
            rng.random(len(values)) < 0.1 + 0.5 * severity, rng.permutation(values), values
        )
    size = (0.2 + 1.3 * severity) * np.nanstd(pool.context.x[:, column])
    return values + size * rng.standard_normal(len(values))


def _some_or_all(pool: Pool, rng: Generator) -> list[int]:
    return pool.columns(rng) if rng.random() < 0.5 else list(range(pool.x.shape[1]))


def _measured(pool: Pool, rng: Generator) -> list[int]:
    return pool.columns(rng, pool.measured) if pool.measured.any() else []


def _most_important(pool: Pool, rng: Generator) -> list[int]:
    top = int(pool.importance.argmax())
    return [top] if pool.measured[top] else []


def _rescale(pool: Pool, rng: Generator, values: np.ndarray, *_: float) -> np.ndarray:
    return values * rng.choice(_UNITS)


def _gaps(
    pool: Pool, rng: Generator, values: np.ndarray, column: int, severity: float
) -> np.ndarray:
    return np.where(rng.random(len(values)) < 0.15 + severity, np.nan, values)


def noisy_labels(y: np.ndarray, classes: int, severity: float, rng: Generator) -> np.ndarray:
    """Labels of which 5% to 30% are another row's, or values with noise added."""
    if classes:
        return np.where(rng.random(len(y)) < 0.05 + 0.25 * severity, rng.permutation(y), y)
    return y + (0.1 + 0.5 * severity) * y.std() * rng.standard_normal(len(y))


def _query_label_noise(pool: Pool, rng: Generator) -> Query:
    query = pool.plain(rng)
    return Query(query.x, noisy_labels(query.y, pool.context.classes, rng.random(), rng))


def _selection(pool: Pool, rng: Generator) -> Query | None:
    """The highest or the lowest quarter by the most important column."""
    values = rng.choice([-1, 1]) * pool.x[:, pool.importance.argmax()]
    rows = rng.permutation(np.flatnonzero(values >= np.nanquantile(values, 0.75)))[: pool.size]
    return Query(pool.x[rows], pool.y[rows]) if 20 <= len(rows) < len(values) else None


def _two_at_once(pool: Pool, rng: Generator) -> Query | None:
    """A fault in a population that has shifted, or two faults."""
    first = rng.choice(["prior", "covariate", "gaps", "shuffled"])
    second = rng.choice(["rescaled", "zeroed"])
    query = SHIFTS[first](pool, rng)
    if query is None:
        return None
    shifted = copy.copy(pool)
    shifted.x, shifted.y = query.x, query.y
    again = SHIFTS[second](shifted, rng)
    return again and Query(again.x, again.y, [*query.touched, *again.touched])


SHIFTS: dict[str, Callable[[Pool, Generator], Query | None]] = {
    "none": Pool.plain,
    "covariate": _covariate,
    "prior": _prior,
    "feature_noise": _tampered(_noise, _some_or_all),
    "rescaled": _tampered(_rescale, _measured),
    "zeroed": _tampered(lambda pool, rng, values, *_: np.zeros_like(values)),
    "shuffled": _tampered(lambda pool, rng, values, *_: rng.permutation(values)),
    "gaps": _tampered(_gaps, _some_or_all),
    "rescaled_top": _tampered(_rescale, _most_important),
    "query_label_noise": _query_label_noise,
    "selection": _selection,
    "two_at_once": _two_at_once,
}
FAULTS = ("feature_noise", "rescaled", "zeroed", "shuffled", "gaps")
# The kinds that the simulated figures average, in equal parts. Label noise is in context and query.
POOLED = (
    "none",
    "covariate",
    "prior",
    "feature_noise",
    "label_noise",
    "rescaled",
    "zeroed",
    "shuffled",
    "gaps",
)
