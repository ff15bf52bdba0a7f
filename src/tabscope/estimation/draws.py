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

    def on_resampled(self, outcomes: Outcomes, weights: np.ndarray) -> np.ndarray:
        """Score against the same outcomes under each draw of row ``weights`` (draws, rows)."""
        return self.on_each(weights, outcomes.weighted)

    def on_each(self, draws: np.ndarray, outcomes: Callable[[np.ndarray], Outcomes]) -> np.ndarray:
        """Score against the ``outcomes`` of each draw. The score of one that is passed over is NaN."""
        scores = np.full((len(self.metrics), len(draws)), np.nan)
        is_own = np.array([metric.counted_by == "rows" for metric in self.metrics])
        for marks, step in ((~is_own, 1), (is_own, _OWN_STEP)):
            if marks.any():
                scorer = replace(self, metrics=list(compress(self.metrics, marks)))
                lots = in_lots(draws[::step], len(self.prediction) * (self.classes + 1))
                scores[marks, ::step] = np.concatenate(
                    [scorer.on(outcomes(lot)) for lot in lots], 1
                )
        return scores


def outline(risks: np.ndarray, masses: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of at most so many rows that stand for all, and their weights.

    They are evenly spaced by risk. Risky rows are taken more often, or a rare class would have none.
    """
    order = risks.argsort(kind="stable")
    if len(risks) <= size:
        return order, masses[order]
    chances = masses * (1 + risks / (np.average(risks, weights=masses) + 1e-300))
    passed = chances[order].cumsum()
    steps = (np.arange(size) + 0.5) * passed[-1] / size
    places, times = np.unique(passed.searchsorted(steps), return_counts=True)
    rows = order[places]
    return rows, times * passed[-1] / size * masses[rows] / chances[rows]
