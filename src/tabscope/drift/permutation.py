"""One test of a whole query, with one false-alarm rate over everything that it looks at.

Each row gives many scores: where its values fall among the pooled ones, its gaps, its probes' errors,
and a model's confidence and answer. The test statistic is the largest standardised gap between the
query's mean of a score and the pool's. Its null distribution comes from permuting the pooled rows,
whole groups or stretches at a time, so the scores may be as many, as skewed and as correlated as they
like. scipy's ``permutation_test`` cannot keep rows together, and one matrix product here does the work
of 250 of its calls.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, special

from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample, Structure
from tabscope.drift.marginals import common_levels, mid_ranks, present
from tabscope.drift.probes import Probes

MODEL = -1  # the owner of the scores that come from predictions, not from a feature

_LEVELS, _MOST_SCORES = 8, 3000  # rarer levels, and more scores, cost time and add no power
_PERMUTATIONS = 250  # in a round
_CUTS = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass(frozen=True)
class Test:
    """The p-value of a query, and the features that pass the same bar, the strongest first."""

    p_value: float
    features: list[int]


def _number_scores(column: np.ndarray, cuts: bool) -> list[np.ndarray]:
    ranks = np.nan_to_num(mid_ranks(present(column), column), nan=0.5)
    return [np.isnan(column), ranks, np.abs(ranks - 0.5), *(ranks <= cut for cut in _CUTS if cuts)]


def _category_scores(column: np.ndarray, context_share: float) -> list[np.ndarray]:
    levels = common_levels(column, context_share)
    return [~np.isin(column, levels), *(column == level for level in levels[:_LEVELS])]


def _prediction_scores(prediction: Prediction) -> list[np.ndarray]:
    point = 1.0 * prediction.point
    answers = (
        _category_scores(point, 1) if prediction.mean is None else _number_scores(point, False)
    )
    return [*answers, *_number_scores(prediction.expected_errors(), cuts=False)]


def query_clusters(query: Sample, context: Sample) -> np.ndarray:
    """Like the context's. Without its own groups or times, a query is taken to be in their order."""
    size = len(context.y) / (context.structure.clusters(len(context.y)).max() + 1)
    rows, own = len(query.y), query.structure
    if context.structure.group is not None and own.group is not None:
        return own.clusters(rows)
    by_time = own.time is not None and context.structure.group is None
    return Structure(own.time if by_time else np.arange(rows)).clusters(rows, round(size))


def made_alike(sides: list[Sample]) -> list[Sample]:
    """A query and a context of equal length, with as many clusters of as many rows.

    Sampling thins groups and stretches, each table's by its own factor, so they can no longer be
    exchanged. But a permutation test holds its rate for unlike sides too, if they are of one shape.
    """
    count = len(sides[0].x)
    if sides[1].structure.group is None:
        keys, size = [side.structure.time for side in sides], round(count**0.5)
    else:
        keys = [side.structure.group for side in sides]
        size = max(-(-count // len(np.unique(own))) for own in keys if own is not None)
    clusters = (
        Structure(np.arange(count) if own is None else own).clusters(count, size) for own in keys
    )
    return [
        replace(side, structure=replace(side.structure, group=own))
        for side, own in zip(sides, clusters, strict=True)
    ]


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
        """Whether there are clearly enough permutations for a p-value this small."""
        return bool(special.comb(self.clusters.max() + 1, self._query_clusters) * rate >= 5)

    def permutations(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Other queries (count, rows) that chance might have drawn from the pool, as 1 and 0."""
        lots, last = rng.random((count, self.clusters.max() + 1)), self._query_clusters - 1
        chosen = lots <= np.partition(lots, last)[:, last, None]
        return chosen.take(self.clusters, 1).astype(np.float32)

    def _scores(
        self, probes: Probes, predictions: Sequence[Prediction]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Standardised scores (rows, scores), and the feature that owns each."""
        x = self._x
        cuts = x.shape[1] * 8 <= _MOST_SCORES
        owned = []
        for feature, column in enumerate(x.T):
            if self._categorical[feature]:
                owned.append((feature, _category_scores(column, self._share)))
            else:
                owned.append((feature, _number_scores(column, cuts)))
        errors = probes.squared_errors(probes.design(x))
        owned += [
            (f, [np.sqrt(e)]) for f, e in zip(np.unique(probes.feature), errors.T, strict=True)
        ]
        owned += [(MODEL, _prediction_scores(prediction)) for prediction in predictions]
        scores = np.array([score for _, group in owned for score in group], np.float32).T
        owners = np.array([owner for owner, group in owned for _ in group])
        varies = np.ptp(scores, axis=0) > 0
        scores = scores[:, varies] - scores[:, varies].mean(0)
        rows = np.arange(len(scores))
        sums = sparse.csr_array((np.ones(len(rows), np.float32), (self.clusters, rows))) @ scores
        return scores / sums.std(0).clip(1e-6), owners[varies]

    def test(
        self,
        probes: Probes,
        predictions: Sequence[Prediction],
        rate: float,
        rng: np.random.Generator,
    ) -> Test:
        """Test the query at this false-alarm rate. ``predictions`` are of the pool's rows."""
        scores, owners = self._scores(probes, predictions)
        gaps, rounds = np.abs(self.in_query @ scores), max(4, round(0.08 / rate))
        reached, permuted = np.ones(len(gaps)), 1  # the query is itself a permutation
        for first in range(0, rounds * _PERMUTATIONS, _PERMUTATIONS):
            null = np.abs(self.permutations(_PERMUTATIONS, rng) @ scores).max(1, initial=0)
            if not first:
                null = null[1:]  # the query takes the place of one
            reached += (null[:, None] >= gaps * (1 - 1e-5)).sum(0)
            permuted += len(null)
            if (
                reached / (rounds * _PERMUTATIONS) > rate
            ).all():  # no further one can make a score pass
                break
        p_values = reached / permuted
        passing = [int(owners[m]) for m in np.argsort(-gaps, kind="stable") if p_values[m] <= rate]
        return Test(float(p_values.min(initial=1.0)), list(dict.fromkeys(passing)))
