"""One test of a whole query, with one false-alarm rate over everything that it looks at.

Each row gives many marks: where its values fall among the pooled ones, its gaps, its probes'
errors, and a model's confidence and answer. The statistic is the largest standardised gap between
the query's mean of a mark and the pool's. Its null distribution comes from dealing the pooled rows
again, whole groups or stretches at a time, so the marks may be as many, as skewed and as correlated
as they like. scipy's ``permutation_test`` cannot keep rows together, and one matrix product here does
the work of 250 of its calls.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample, Structure
from tabscope.drift.marginals import common_levels, mid_ranks, present
from tabscope.drift.probes import Probes

MODEL = -1  # the owner of the marks that come from predictions, not from a feature

_LEVELS, _MOST_MARKS = 8, 3000  # rarer levels, and more marks, cost time and add no power
_DEALS = 250  # in a round
_CUTS = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass(frozen=True)
class Test:
    """The p-value of a query, and the features that pass the same bar, the strongest first."""

    p_value: float
    features: list[int]


def _number_marks(column: np.ndarray, cuts: bool) -> list[np.ndarray]:
    ranks = np.nan_to_num(mid_ranks(present(column), column), nan=0.5)
    return [np.isnan(column), ranks, np.abs(ranks - 0.5), *(ranks <= cut for cut in _CUTS if cuts)]


def _category_marks(column: np.ndarray, context_share: float) -> list[np.ndarray]:
    levels = common_levels(column, context_share)
    return [~np.isin(column, levels), *(column == level for level in levels[:_LEVELS])]


def _prediction_marks(prediction: Prediction) -> list[np.ndarray]:
    point = 1.0 * prediction.point
    answers = _category_marks(point, 1) if prediction.mean is None else _number_marks(point, False)
    return [*answers, *_number_marks(prediction.expected_errors(), cuts=False)]


def query_clusters(query: Sample, context: Sample) -> np.ndarray:
    """Like the context's. Without its own groups or times, a query is taken to be in their order."""
    size = len(context.y) / (context.structure.clusters(len(context.y)).max() + 1)
    rows, own = len(query.y), query.structure
    if context.structure.group is not None and own.group is not None:
        return own.clusters(rows)
    by_time = own.time is not None and context.structure.group is None
    return Structure(own.time if by_time else np.arange(rows)).clusters(rows, round(size))


class Pool:
    """The rows of a query, then those of its context."""

    def __init__(self, query: Sample, context: Sample, context_share: float | None = None) -> None:
        """``context_share`` is the whole context's rows over the pool's."""
        self._x, self._categorical = np.vstack([query.x, context.x]), context.categorical
        self._share = min(1.0, context_share or len(context.y) / len(self._x))
        own = query_clusters(query, context)
        self._query_clusters = own.max() + 1
        theirs = context.structure.clusters(len(context.y))
        self.clusters = np.concatenate([own, self._query_clusters + theirs])
        self.in_query = (self.clusters < self._query_clusters).astype(np.float32)

    def can_reach(self, rate: float) -> bool:
        """Whether there are clearly enough ways to deal the rows for a p-value this small."""
        return bool(special.comb(self.clusters.max() + 1, self._query_clusters) * rate >= 5)

    def deals(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Other queries (count, rows) that chance might have drawn from the pool, as 1 and 0."""
        lots, last = rng.random((count, self.clusters.max() + 1)), self._query_clusters - 1
        chosen = lots <= np.partition(lots, last)[:, last, None]
        return chosen.take(self.clusters, 1).astype(np.float32)

    def _marks(
        self, probes: Probes, predictions: Sequence[Prediction]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Standardised marks (rows, marks), and the feature that owns each."""
        x = self._x
        cuts = x.shape[1] * 8 <= _MOST_MARKS
        owned = [
            (
                feature,
                _category_marks(column, self._share)
                if categorical
                else _number_marks(column, cuts),
            )
            for feature, (column, categorical) in enumerate(
                zip(x.T, self._categorical, strict=True)
            )
        ]
        errors = probes.squared_errors(probes.design(x))
        owned += [
            (f, [np.sqrt(e)]) for f, e in zip(np.unique(probes.feature), errors.T, strict=True)
        ]
        owned += [(MODEL, _prediction_marks(prediction)) for prediction in predictions]
        marks = np.array([mark for _, group in owned for mark in group], np.float32).T
        owners = np.array([owner for owner, group in owned for _ in group])
        varies = np.ptp(marks, axis=0) > 0
        marks = marks[:, varies] - marks[:, varies].mean(0)
        rows = np.arange(len(marks))
        sums = sparse.csr_array((np.ones(len(rows), np.float32), (self.clusters, rows))) @ marks
        return marks / sums.std(0).clip(1e-6), owners[varies]

    def test(
        self,
        probes: Probes,
        predictions: Sequence[Prediction],
        rate: float,
        rng: np.random.Generator,
    ) -> Test:
        """Test the query at this false-alarm rate. ``predictions`` are of the pool's rows."""
        marks, owners = self._marks(probes, predictions)
        gaps, rounds = np.abs(self.in_query @ marks), max(4, round(0.08 / rate))
        reached, dealt = np.ones(len(gaps)), 1  # the query is itself a deal
        for first in range(0, rounds * _DEALS, _DEALS):
            null = np.abs(self.deals(_DEALS, rng) @ marks).max(1, initial=0)[not first :]
            reached += (null[:, None] >= gaps * (1 - 1e-5)).sum(0)
            dealt += len(null)
            if (reached / (rounds * _DEALS) > rate).all():  # no further deal can make a mark pass
                break
        p_values = reached / dealt
        passing = [int(owners[m]) for m in np.argsort(-gaps, kind="stable") if p_values[m] <= rate]
        return Test(float(p_values.min(initial=1.0)), list(dict.fromkeys(passing)))
