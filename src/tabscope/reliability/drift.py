"""How the query's columns differ from the context's, and the same change made to other rows."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tabscope.core.sample import Sample
from tabscope.reliability.marginals import Marginal, at_ranks, compare_column, mid_ranks, present
from tabscope.reliability.probes import Findings, Probes

MANY_GAPS = 0.3  # the share of its values that a column must lose to be broken
_FALSE_FINDINGS = 0.01  # the chance that an unchanged query has a shifted feature


class Profile:
    """The context's side of every comparison."""

    def __init__(self, context: Sample, seed: int) -> None:
        self.rows, self.categorical = len(context.y), context.categorical
        self.ordered = [present(column) for column in context.x.T]
        self.probes = Probes(context, seed)

    def compare(self, x: np.ndarray) -> "Drift":
        """Measure a query against the context."""
        columns = zip(self.ordered, x.T, self.categorical, strict=True)
        changes = [compare_column(ours, self.rows, theirs, kind) for ours, theirs, kind in columns]
        return Drift(self, x, Marginal(*np.array(changes).T), self.probes.examine(x))


@dataclass(frozen=True)
class Drift:
    """A query beside the context. Arrays have one entry per feature."""

    profile: Profile
    x: np.ndarray
    marginal: Marginal
    findings: Findings

    @property
    def shifted(self) -> np.ndarray:
        """Features whose values are distributed otherwise."""
        return self.marginal.p_value < _FALSE_FINDINGS / self.x.shape[1]

    @property
    def changed(self) -> np.ndarray:
        """Features that shifted, or that came loose from the others."""
        return self.shifted | (self.findings.growth > 1)

    def fault(self, feature: int) -> str | None:
        """What is wrong with a feature, if it looks broken and not merely resampled."""
        _, _, new_gaps, outside, novel, spread, _, fewer_gaps = (f[feature] for f in self.marginal)
        if self.shifted[feature]:
            if new_gaps >= MANY_GAPS:
                return "is empty" if new_gaps == 1 else f"has lost {new_gaps:.0%} of its values"
            if fewer_gaps >= MANY_GAPS:
                return (
                    f"has values in {fewer_gaps:.0%} more of its rows, where the context has gaps"
                )
            if (
                len(np.unique(present(self.x[:, feature]))) == 1
                and self.marginal.distance[feature] > 0.2
            ):
                return "has one value in every row"
            if outside >= 0.1:
                return f"has {outside:.0%} of its values outside the context's range"
            if novel >= 0.4:
                return "has values of a kind that the context never has"
            if not self.profile.categorical[feature] and self._rescaled(feature):
                return f"varies {spread:.2g} times as much as in the context"
        if self.findings.kept[feature] < 0.4:
            return "no longer agrees with the other columns"
        return None

    def _rescaled(self, feature: int) -> bool:
        """Whether the spread changed much, or changed while the other columns did not follow."""
        change = abs(np.log(self.marginal.spread[feature].clip(1e-9)))
        alone = self.changed.sum() == 1 and self.x.shape[1] > 1
        return bool(self.marginal.distance[feature] > 0.2 and change > np.log(1.8 if alone else 6))

    def _faithfulness(self, feature: int) -> float:
        """The correlation to keep between a feature's old and new values."""
        kept, spread = self.findings.kept[feature], self.marginal.spread[feature]
        noisy = spread > 1 and abs(self.marginal.moved[feature]) < 0.25 * spread
        if noisy and not self.profile.categorical[feature]:  # wider, about the same centre
            return float(np.fmax(kept, 1 / spread))
        return float(np.nan_to_num(kept, nan=1.0))

    def replay(
        self, rows: np.ndarray, features: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Change these features of labelled rows as the query's have changed."""
        rows = rows.copy()
        for feature in features:
            column, theirs = rows[:, feature], present(self.x[:, feature])
            if len(theirs) and len(self.profile.ordered[feature]):
                kept = self._faithfulness(feature)
                if self.profile.categorical[feature]:
                    share = max(1 - kept, self._excess(feature))
                    new = np.where(
                        rng.random(len(column)) < share, rng.choice(theirs, len(column)), column
                    )
                else:
                    score = special.ndtri(_spread_ranks(self.profile.ordered[feature], column, rng))
                    score = kept * score + np.sqrt(1 - kept**2) * rng.standard_normal(len(score))
                    new = at_ranks(theirs, special.ndtr(score))
                column[:] = np.where(np.isnan(column), np.nan, new)
                if self.shifted[feature] and (fewer := self.marginal.fewer_gaps[feature]):
                    share = fewer / (1 - len(self.profile.ordered[feature]) / self.profile.rows)
                    filled = np.isnan(column) & (rng.random(len(column)) < share)
                    column[filled] = rng.choice(theirs, filled.sum())
            column[rng.random(len(column)) < self.marginal.new_gaps[feature]] = np.nan
        return rows

    def _excess(self, feature: int) -> float:
        """The share of a category column to redraw so that its mix moves to the query's."""
        return 1 - min(1.0, float(self.marginal.spread[feature])) if self.shifted[feature] else 0.0

    def repaired(self) -> np.ndarray:
        """The query with each shifted number moved to the context's value of the same rank."""
        x = self.x.copy()
        for feature in np.flatnonzero(self.shifted & ~self.profile.categorical):
            known = ~np.isnan(x[:, feature])
            if len(ours := self.profile.ordered[feature]):
                values = x[known, feature]
                x[known, feature] = at_ranks(ours, mid_ranks(np.sort(values), values))
        return x


def _spread_ranks(ordered: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ranks between 0 and 1, with ties broken at random so that they are uniform."""
    low, high = np.searchsorted(ordered, values), np.searchsorted(ordered, values, "right")
    return ((low + (high - low) * rng.random(len(values))) / len(ordered)).clip(1e-6, 1 - 1e-6)
