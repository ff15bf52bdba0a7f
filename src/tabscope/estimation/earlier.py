"""What the labels of earlier queries in a stream say of this one.

The estimate's miss tends to last, since its cause does. It is followed by a Kalman filter whose
doubt opens up whenever a miss is more than chance explains, so that a break is taken up at once.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tabscope.core.sample import effective_rows
from tabscope.core.schemas import Positive, Schema
from tabscope.drift.permutation import query_clusters
from tabscope.estimation.label_free import LabelFreeEstimate, Z, design_effect


class Miss(Schema):
    """The mean error on a query's labelled rows, less what was expected of those rows."""

    value: float
    variance: float
    labels: Positive

    @classmethod
    def of(cls, label_free: LabelFreeEstimate, labels: np.ndarray) -> "Miss":
        """``labels`` has an entry for each row, NaN where unknown."""
        comparison, known = label_free.comparison, ~np.isnan(labels)
        risks, count = label_free.risks, int(known.sum())
        expected = label_free.value * risks[known] / (comparison.query.mean(risks) or 1.0)
        errors = comparison.prediction[known].errors(labels[known])
        clusters = query_clusters(comparison.query, comparison.fitted.context)[known]
        effect = design_effect(errors - expected, np.unique(clusters, return_inverse=True)[1])
        weights = comparison.query.row_importance[known]
        rows = effective_rows(weights)
        imagined = 2 * max(label_free.value, 0.01 * comparison.fitted.unit)
        level = (rows * np.average(errors, weights=weights) + imagined) / (rows + 2)
        spread = comparison.fitted.reference.spread_at(
            min(level, 0.5) if comparison.query.classes else level
        )
        return cls(
            value=np.average(errors - expected, weights=weights),
            variance=effect * spread**2 / rows,
            labels=count,
        )


def carried(label_free: LabelFreeEstimate, misses: Sequence[Miss], gap: int) -> LabelFreeEstimate:
    """The estimate, moved by ``misses``: the oldest first, and the last from ``gap`` queries ago."""
    if not misses:
        return label_free
    tuning = label_free.tuning
    doubt = np.hypot(label_free.context_noise, label_free.reaches / Z).mean() ** 2 + 1e-18
    value, variance = 0.0, doubt
    for miss in misses:
        step = miss.value - value
        wander = tuning.miss_wander**2 * (doubt + value**2)
        variance = max(min(variance + wander, doubt + value**2), step**2 - 3 * miss.variance)
        gain = variance / (variance + miss.variance)
        value, variance = value + gain * step, (1 - gain) * variance
    left = tuning.miss_lasting + (tuning.miss_next - tuning.miss_lasting) * tuning.miss_fade ** (
        gap - 1
    )
    kept = np.sqrt(1 - left**2 * max(0.0, 1 - variance / doubt))
    added = left**2 * max(0.0, variance - doubt) + (tuning.miss_wander * value) ** 2
    return replace(
        label_free,
        signs=kept * label_free.signs,
        context_noise=float(np.sqrt((kept * label_free.context_noise) ** 2 + added)),
        moved=left * value,
        earlier_labels=sum(miss.labels for miss in misses),
    )
