"""Which tilts of a query's belief are plausible, given any of its labels.

Labels enter through their likelihood given each row. So it does not matter who chose the rows, or
why, as long as they did not see the labels first.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tabscope.core.randomness import stream
from tabscope.core.sample import effective_rows
from tabscope.drift.permutation import query_clusters
from tabscope.estimation.label_free import design_effect
from tabscope.estimation.laplace import (
    DRAWS,
    Normal,
    Observed,
    Plausible,
    root_of,
    updated_mixture,
)
from tabscope.estimation.prior import Prior

_MOST_CELLS = 200_000  # labelled rows times classes, to fit to


@dataclass(frozen=True)
class Posterior:
    """``labels`` has an entry for each query row: NaN where unknown, and -1 for a new class."""

    prior: Prior
    labels: np.ndarray

    def rng(self, use: int) -> np.random.Generator:
        """A new one for each use, so that no estimate depends on which others were asked for."""
        return stream(self.prior.label_free.comparison.fitted.seed, "outcomes", use)

    @cached_property
    def known(self) -> np.ndarray:
        """Which rows have a label."""
        return ~np.isnan(self.labels)

    @cached_property
    def clusters(self) -> np.ndarray:
        """Numbers the rows that are related."""
        comparison = self.prior.label_free.comparison
        return query_clusters(comparison.query, comparison.fitted.context)

    def _observed(self, marks: np.ndarray, around: np.ndarray) -> Observed:
        """Related rows, and rows of uneven weight, count as fewer."""
        comparison = self.prior.label_free.comparison
        most = _MOST_CELLS // max(2, comparison.query.classes)
        rows = np.sort(self.rng(0).permutation(np.flatnonzero(marks))[:most])
        tilts, y = self.prior.tilts.take(rows), self.labels[rows]
        weights = comparison.query.row_masses[rows]
        if len(rows):
            surprises = comparison.prediction[rows].errors(y) - tilts.errors(around[None])[0]
            clusters = np.unique(self.clusters[rows], return_inverse=True)[1]
            count = effective_rows(weights) / design_effect(surprises, clusters)
            weights = weights * count / weights.sum()
        return Observed(tilts, y, weights)

    @cached_property
    def whole(self) -> Plausible:
        """Of the whole query. Its labels also say how large the shift is."""
        prior = self.prior
        if not self.known.any():
            return Plausible(prior.centre, prior.draws(self.rng(1)))
        shifts = prior.label_free.tuning.shifts
        return updated_mixture(
            priors=[prior.normal(shift.times, shift.unseen) for shift in shifts],
            chances=[shift.chance for shift in shifts],
            observed=self._observed(self.known, prior.centre),
            rng=self.rng(1),
        )

    def of_segment(self, marks: np.ndarray, deviation: Normal) -> Plausible:
        """The whole's, with the ``deviation`` that the reference showed, and a shift of its own."""
        prior, whole, tuning = self.prior, self.whole, self.prior.label_free.tuning
        deviation = deviation._replace(mean=prior.label_free.trust * deviation.mean)
        centre = whole.centre + deviation.mean
        if not self.known.any():
            return Plausible(centre, whole.draws + deviation.draws(DRAWS, self.rng(2)))
        covariance = np.cov(whole.draws.T) + deviation.root @ deviation.root.T
        others = np.sqrt(np.average(~marks, weights=prior.label_free.comparison.query.row_masses))
        roots = (
            others * prior.shift(tuning.segment_shift * shift.times, shift.unseen)
            for shift in tuning.shifts
        )
        return updated_mixture(
            priors=[Normal(centre, root_of(covariance + root @ root.T)) for root in roots],
            chances=[shift.chance for shift in tuning.shifts],
            observed=self._observed(marks & self.known, centre),
            rng=self.rng(2),
        )
