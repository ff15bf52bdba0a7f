"""The query's error without any of its labels, and the interval around it."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tabscope.drift.permutation import query_clusters
from tabscope.estimation import doubt
from tabscope.estimation.blend import Blend, blend, trust
from tabscope.estimation.calibration import Widths
from tabscope.estimation.comparison import Comparison
from tabscope.estimation.tuning import TUNED, Tuning

LEVEL = 0.9
Z = float(special.ndtri((1 + LEVEL) / 2))


def design_effect(values: np.ndarray, clusters: np.ndarray) -> float:
    """How many times the variance of a mean grows because rows come in clusters; at least 1."""
    centred, count = values - values.mean(), clusters.max() + 1
    if count in (1, len(values)) or not centred.any():
        return 1.0
    between = np.square(np.bincount(clusters, centred)).sum() * count / (count - 1)
    return max(1.0, float(between / np.square(centred).sum()))


def sampling_error(
    values: np.ndarray, counts: np.ndarray, importance: np.ndarray, bands: np.ndarray
) -> float:
    """The standard error that modelling only a sample leaves in the mean of these values.

    Each row stands for so many ``counts``. Each of the ``bands`` has its exact share, so only the
    spread within them matters.
    """
    masses = counts * importance
    deviations = importance * (values - np.average(values, weights=masses))
    means = np.bincount(bands, counts * deviations) / np.bincount(bands, counts).clip(1e-300)
    variance = (counts * (counts - 1)).clip(0) @ np.square(deviations - means[bands])
    return float(np.sqrt(variance) / masses.sum())


def _cluster_size(clusters: np.ndarray) -> float:
    """The mean size of the cluster that a row is in."""
    return float(np.square(np.bincount(clusters)).sum() / len(clusters))


@dataclass(frozen=True)
class LabelFreeEstimate:
    """Errors are in the target's own units."""

    comparison: Comparison
    blend: Blend
    widths: Widths
    tuning: Tuning
    signs: np.ndarray
    context_noise: float  # standard errors, from having only so many rows on each side
    query_noise: float
    reference_rows: float  # as many unrelated rows of equal weight would be as sure
    error: float  # before anything that labels show
    moved: float = 0.0  # by the labels of earlier queries: see ``earlier.carried``
    earlier_labels: int = 0

    @classmethod
    def of(
        cls, comparison: Comparison, widths: Widths, tuning: Tuning = TUNED
    ) -> "LabelFreeEstimate":
        """Blend the beliefs, and size the doubt."""
        fitted, blended = comparison.fitted, blend(comparison, tuning)
        reference = fitted.reference
        held_clusters = reference.sample.structure.clusters(len(reference.rows))
        own_clusters = query_clusters(comparison.query, fitted.context)
        effect = design_effect(reference.errors, held_clusters)
        # The query's rows are taken to be as alike within a cluster as the reference's are.
        growth = (_cluster_size(own_clusters) - 1) / max(_cluster_size(held_clusters) - 1, 1)
        held_rows = fitted.anchor_rows * reference.sample.evenness() / effect
        query_rows = comparison.query.table_rows * comparison.query.evenness()
        query_rows /= 1 + (effect - 1) * growth

        # A few imagined errors keep an error rate of zero from looking certain.
        imagined = 1 / held_rows + 1 / query_rows if fitted.context.classes else 0
        spread = reference.spread_at((blended.error + imagined) / (1 + 2 * imagined))
        held_risks = blended.belief.held.expected_errors(of=reference.prediction)
        risks = blended.belief.query.expected_errors(of=comparison.prediction)
        counts = reference.counts * fitted.anchor_rows / len(reference.rows)
        of_held = sampling_error(
            held_risks, counts, reference.sample.row_importance, fitted.held_bands
        )
        query = comparison.query
        of_query = sampling_error(risks, query.row_weights, query.row_importance, comparison.bands)
        context_noise = float(np.hypot(spread / held_rows**0.5, of_held))
        query_noise = float(np.hypot(spread / query_rows**0.5, of_query))
        signs = doubt.signs_of(
            comparison, blended.error, float(np.hypot(context_noise, query_noise))
        )
        return cls(
            comparison=comparison,
            blend=blended,
            widths=widths,
            tuning=tuning,
            signs=signs,
            context_noise=context_noise,
            query_noise=query_noise,
            reference_rows=held_rows,
            error=float(doubt.corrected(np.array(blended.error), signs, widths)),
        )

    @property
    def value(self) -> float:
        """The error rate, or the mean absolute error."""
        if not self.moved:
            return self.error
        top = 1 if self.comparison.query.classes else np.inf
        return float(np.clip(self.error + self.moved, 0.1 * self.error, top))

    @property
    def risks(self) -> np.ndarray:
        """The expected error of each row."""
        return self.blend.belief.query.expected_errors(of=self.comparison.prediction)

    @property
    def noise(self) -> float:
        """The standard error of sampling both sides."""
        return float(np.hypot(self.context_noise, self.query_noise))

    @property
    def trust(self) -> float:
        """From 0 to 1, how far what the reference's labels taught holds for the query."""
        return trust(self.comparison, self.tuning)

    @property
    def reaches(self) -> np.ndarray:
        """How far the shift may carry the error below and above its value, at ``LEVEL``."""
        classify = bool(self.comparison.query.classes)
        return doubt.reaches(np.array(self.value), self._sides, classify)

    @property
    def _sides(self) -> np.ndarray:
        return doubt.sides(self.signs, self.reference_rows, self.widths)

    @property
    def doubt(self) -> float:
        """The standard deviation of that on the doubt's own scale, which is free of units."""
        return float(self._sides.mean() / Z)
