"""Which columns have changed within one segment, where the whole window may show nothing."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from tabscope.core.sample import Sample
from tabscope.core.sampling import level_of
from tabscope.models.reference import Reference

_OF_A_NUMBER, _OF_A_CATEGORY = 10, 60  # bins, at most
_WIDTH = _OF_A_CATEGORY + 1  # the last is of the gaps
_MOST_ROWS = 20_000  # that are counted of any part of the reference
_CHANCE = 0.01  # that any column of a segment that has not changed is named
# A change may be a fault if this share of the rows has moved, and chance is out of the question.
_GROSS_SHARE, _GROSS_CHANCE = 0.3, 1e-6


class Counts(NamedTuple):
    """Rows by (features, bins), and the share of them that are independent of each other."""

    sizes: np.ndarray
    independent: float


class Change(NamedTuple):
    """One feature that differs between a segment and its rows of the reference."""

    feature: int
    effect: float  # how far the predictions should move with it
    is_gross: bool


@dataclass(frozen=True)
class FeatureBins:
    """The reference's quantiles of each feature, other than those that move with the calendar."""

    edges: dict[int, np.ndarray]
    pull: np.ndarray  # (features, bins): how far the mean prediction there is from the whole's

    @classmethod
    def of(cls, reference: Reference) -> "FeatureBins":
        """From the rows whose predictions are known."""
        sample, rows = reference.sample, _evenly(np.arange(len(reference.rows)))
        x, level, edges = sample.x[rows], level_of(reference.prediction)[rows], {}
        for feature in sorted(set(range(x.shape[1])) - {*sample.dated, *sample.clocks}):
            known = x[~np.isnan(x[:, feature]), feature]
            count = _OF_A_CATEGORY if sample.categorical[feature] else _OF_A_NUMBER
            levels = np.arange(1, count) / count
            edges[feature] = np.quantile(known, levels, method="lower") if len(known) else known
        found = cls(edges, pull=np.empty(0))
        return cls(edges, found._sums(x, level - level.mean()) / found._sums(x).clip(1))

    def _sums(self, x: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        sums = np.zeros((len(self.edges), _WIDTH))
        for place, (feature, edges) in enumerate(self.edges.items()):
            bins = np.where(np.isnan(x[:, feature]), _WIDTH - 1, edges.searchsorted(x[:, feature]))
            sums[place] = np.bincount(bins, weights, _WIDTH)
        return sums

    def counts(self, sample: Sample, marks: np.ndarray) -> Counts:
        """Of the rows that are marked. Those of one group count as one."""
        rows, group = _evenly(np.flatnonzero(marks)), sample.structure.group
        independent = 1.0 if group is None else len(np.unique(group[rows])) / max(1, len(rows))
        return Counts(self._sums(sample.x[rows]), independent)

    def changes(self, before: Counts, after: Counts) -> list[Change]:
        """The features that differ by Pearson's test, the one with the largest effect first."""
        sizes = np.array([own.sizes * own.independent for own in (before, after)])
        totals, pooled = sizes.sum(2, keepdims=True), sizes.sum(0)
        if not totals.all():
            return []
        expected = totals * pooled / totals.sum(0)
        statistics = (np.square(sizes - expected) / np.where(expected, expected, 1)).sum((0, 2))
        p_values = special.chdtrc(np.maximum(1, (pooled > 0).sum(1) - 1), statistics)
        moves = sizes[1] / totals[1] - sizes[0] / totals[0]
        is_gross = (p_values < _GROSS_CHANCE) & (np.abs(moves).sum(1) / 2 >= _GROSS_SHARE)
        effects = np.abs(moves * self.pull).sum(1)
        found = [
            Change(feature, float(effects[place]), bool(is_gross[place]))
            for place, feature in enumerate(self.edges)
            if p_values[place] < _CHANCE / len(self.edges)
        ]
        return sorted(found, key=lambda change: -change.effect)


def _evenly(rows: np.ndarray) -> np.ndarray:
    return rows[:: 1 + len(rows) // _MOST_ROWS]
