"""Scores on many draws of labels or of row weights. A few are taken at a time, to bound the memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.metrics import DecisionRule, Metric, Outcomes

_CELLS_AT_ONCE = (
    300_000  # draws times rows times classes: a score takes several arrays of that size
)
_FEWEST_AT_ONCE = 20  # with fewer, the loop over many classes would cost more than the arithmetic
_OWN_STEP = 3  # a user's function may be slow, so it scores only one draw in so many


def spread(scores: np.ndarray) -> float:
    """The standard deviation of those scores that are defined."""
    scores = scores[np.isfinite(scores)]
    return float(scores.std()) if len(scores) > 1 else 0.0


def in_lots(draws: np.ndarray, cells_per_draw: int) -> list[np.ndarray]:
    """Split draws along their first axis."""
    size = max(_FEWEST_AT_ONCE, _CELLS_AT_ONCE // max(1, cells_per_draw))
    return [draws[start : start + size] for start in range(0, len(draws), size)]


@dataclass(frozen=True)
class Scorer:
    """Scores one prediction by several metrics. Each method gives an array (metrics, draws)."""

    metrics: list[Metric]
    prediction: Prediction
    decision: DecisionRule

    @property
    def classes(self) -> int:
        """0 for a regression."""
        return self.prediction.distribution.shape[1] if self.prediction.mean is None else 0

    def on(self, outcomes: Outcomes) -> np.ndarray:
        """Score against outcomes that are already in memory."""
        return np.array([m.score(self.prediction, outcomes, self.decision) for m in self.metrics])

    def on_labels(self, y: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Score against each draw of labels in ``y`` (draws, rows)."""

        def outcomes(lot: np.ndarray) -> Outcomes:
            labels = Outcomes.of_labels(lot, self.classes)
            return labels if weights is None else labels.weighted(weights)

        return self._on_each(y, outcomes)

    def on_resampled(self, outcomes: Outcomes, weights: np.ndarray) -> np.ndarray:
        """Score against the same outcomes under each draw of row ``weights`` (draws, rows)."""
        return self._on_each(weights, outcomes.weighted)

    def _on_each(self, draws: np.ndarray, outcomes: Callable[[np.ndarray], Outcomes]) -> np.ndarray:
        """The score of a draw that is passed over is NaN."""
        scores = np.full((len(self.metrics), len(draws)), np.nan)
        is_own = np.array([metric.counted_by == "rows" for metric in self.metrics])
        for marks, step in ((~is_own, 1), (is_own, _OWN_STEP)):
            if marks.any():
                scorer = replace(self, metrics=list(compress(self.metrics, marks)))
                lots = in_lots(draws[::step], draws.shape[1] * (self.classes + 1))
                scores[marks, ::step] = np.concatenate(
                    [scorer.on(outcomes(lot)) for lot in lots], 1
                )
        return scores
