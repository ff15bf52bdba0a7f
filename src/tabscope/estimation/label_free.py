"""The query's error without any of its labels, and the interval around it."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tabscope.core.sample import Sample
from tabscope.drift.permutation import query_clusters
from tabscope.estimation.blend import Blend, blend
from tabscope.estimation.calibration import SIGNS, Widths
from tabscope.estimation.comparison import Comparison
from tabscope.estimation.posterior import Prior

LEVEL = 0.9
Z = float(special.ndtri((1 + LEVEL) / 2))


def design_effect(values: np.ndarray, clusters: np.ndarray) -> float:
    """How many times the variance of a mean grows because rows come in clusters; at least 1."""
    centred, count = values - values.mean(), clusters.max() + 1
    if count in (1, len(values)) or not centred.any():
        return 1.0
    between = np.square(np.bincount(clusters, centred)).sum() * count / (count - 1)
    return max(1.0, float(between / np.square(centred).sum()))


def sampling_error(sample: Sample, values: np.ndarray) -> float:
    """At most, the standard error that modelling only a sample leaves in the mean of these values."""
    weights = sample.row_weights
    deviations = sample.row_importance * (values - sample.mean(values))
    variance = (weights * (weights - 1)).clip(0) @ np.square(deviations)
    return float(np.sqrt(variance) / sample.row_masses.sum())


def _cluster_size(clusters: np.ndarray) -> float:
    """The mean size of the cluster that a row is in."""
    return float(np.square(np.bincount(clusters)).sum() / len(clusters))


def bounds(
    value: np.ndarray, noise: np.ndarray, signs: np.ndarray, widths: Widths, top: float
) -> tuple[np.ndarray, np.ndarray]:
    """Join the standard error of sampling to the doubt that the signs (..., signs) raise."""
    below, above = (np.hypot(Z * noise, signs @ side) for side in (widths.below, widths.above))
    return (value - below).clip(0, top), (value + above).clip(0, top)


@dataclass(frozen=True)
class LabelFreeEstimate:
    """Errors are in the target's own units, and the signs are scaled to match."""

    comparison: Comparison
    blend: Blend
    widths: Widths
    signs: np.ndarray
    context_noise: float  # standard errors, from having only so many rows on each side
    query_noise: float
    moved: float = 0.0  # by the labels of earlier queries: see ``earlier.carried``
    earlier_labels: int = 0

    @classmethod
    def of(cls, comparison: Comparison, widths: Widths) -> "LabelFreeEstimate":
        """Blend the beliefs, and size the doubt."""
        fitted, blended = comparison.fitted, blend(comparison)
        reference = fitted.reference
        held_clusters = reference.sample.structure.clusters(len(reference.rows))
        own_clusters = query_clusters(comparison.query, fitted.context)
        effect = design_effect(reference.errors, held_clusters)
        # The query's rows are taken to be as alike within a cluster as the reference's are.
        growth = (_cluster_size(own_clusters) - 1) / max(_cluster_size(held_clusters) - 1, 1)
        held_rows = reference.effective_rows / effect
        query_rows = comparison.query.table_rows * comparison.query.evenness()
        query_rows /= 1 + (effect - 1) * growth

        # A few imagined errors keep an error rate of zero from looking certain.
        imagined = 1 / held_rows + 1 / query_rows if fitted.context.classes else 0
        spread = reference.spread_at((blended.error + imagined) / (1 + 2 * imagined))
        risks = blended.belief.query.expected_errors(of=comparison.prediction)
        signs = np.zeros(len(SIGNS))
        if comparison.differs:
            # Most of the doubt comes with the first clear sign of either, hence the roots.
            rise = abs(blended.error - fitted.anchor) / fitted.unit
            signs = np.sqrt([1.0, comparison.separation.beyond_chance, rise])
        return cls(
            comparison=comparison,
            blend=blended,
            widths=widths,
            signs=fitted.unit * signs,
            context_noise=spread / held_rows**0.5,
            query_noise=np.hypot(spread / query_rows**0.5, sampling_error(comparison.query, risks)),
        )

    @property
    def value(self) -> float:
        """The error rate, or the mean absolute error."""
        if not self.moved:
            return self.blend.error
        top = 1 if self.comparison.query.classes else np.inf
        return float(np.clip(self.blend.error + self.moved, 0.1 * self.blend.error, top))

    @property
    def risks(self) -> np.ndarray:
        """The expected error of each row."""
        return self.blend.belief.query.expected_errors(of=self.comparison.prediction)

    def share_of(self, rows: np.ndarray) -> float:
        """The expected error of these rows of the sample, over that of all of them."""
        query, risks = self.comparison.query, self.risks
        own = np.average(risks[rows], weights=query.row_masses[rows])
        return float(own / (query.mean(risks) or 1.0))

    @property
    def noise(self) -> float:
        """The standard error of sampling both sides."""
        return float(np.hypot(self.context_noise, self.query_noise))

    @property
    def interval(self) -> tuple[float, float]:
        """At ``LEVEL``."""
        return self.of_part(1.0, self.comparison.query.table_rows)[1:]

    def of_part(self, share: float, rows: float) -> tuple[float, float, float]:
        """The value and the interval for some rows whose expected error is this share of all rows'.

        ``rows`` counts them, in rows whose weights are as even as the whole query's.
        """
        top = 1 if self.comparison.query.classes else np.inf
        value, fewer = min(top, share * self.value), self.comparison.query.table_rows / rows
        if self.comparison.query.classes:
            rates = (np.array([value, self.value]) * rows + 1) / (rows + 2)
            spread = float(np.sqrt(rates[0] * (1 - rates[0]) / (rates[1] * (1 - rates[1]))))
        else:
            spread = share
        noise = spread * np.hypot(self.context_noise, self.query_noise * np.sqrt(fewer))
        low, high = bounds(np.array(value), noise, self.signs * max(1.0, spread), self.widths, top)
        return value, float(low), float(high)

    def prior(self, with_context_noise: bool) -> Prior:
        """The same doubt, about the error that the query's rows should have on average."""
        noise = self.context_noise * with_context_noise
        below, above = (
            np.hypot(noise, self.signs @ side / Z)
            for side in (self.widths.below, self.widths.above)
        )
        return Prior(
            self.value,
            float(below),
            float(above),
            self.comparison.query.classes,
            self.comparison.fitted.unit,
        )
