"""What a belief's score is off by on rows whose labels are known, and how sure that is."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.core.sample import resampled
from tabscope.metrics import DecisionRule, Metric, Outcomes

NOISE_DRAWS = 120  # these find a standard deviation to about 6%


def spread(scores: np.ndarray) -> float:
    """The standard deviation of those that are defined."""
    scores = scores[np.isfinite(scores)]
    return float(scores.std()) if len(scores) > 1 else 0.0


class Bias(NamedTuple):
    """The score on the labels less that on the belief, and three standard errors."""

    value: float
    error: float  # of that difference, by resampling the rows
    score_error: float  # of the score on the labels alone, in the same way
    drawn_error: float  # of the score on labels drawn from the belief

    @property
    def scale(self) -> float:
        """How much more real labels vary than drawn ones, as related rows make them do.

        Rows with hardly any mistakes cannot show that, so it is never much under a half.
        """
        if not self.drawn_error:
            return 1.0
        return float(min(3, np.sqrt((self.error**2 / self.drawn_error**2 + 0.25) / 1.25)))


@dataclass(frozen=True)
class LabelledRows:
    """Rows with labels, beside the belief about them."""

    prediction: Prediction
    outcomes: tuple[
        Outcomes, ...
    ]  # the labels, the belief, each of those resampled, and drawn labels

    @classmethod
    def of(
        cls,
        prediction: Prediction,
        y: np.ndarray,
        belief: Prediction,
        weights: np.ndarray,
        clusters: np.ndarray,
        rng: np.random.Generator,
    ) -> "LabelledRows":
        """``clusters`` numbers the rows that are resampled together."""
        classes = belief.distribution.shape[1] if belief.mean is None else 0
        labels = Outcomes.of_labels(y, classes)
        again = resampled(clusters, NOISE_DRAWS, rng) * weights.astype(np.float32)
        # Ten quantiles are enough to resample a regression's belief.
        coarse = belief if classes else Prediction(belief.distribution[:, 5::10], belief.mean)
        outcomes = (
            labels.weighted(weights),
            Outcomes.of_belief(belief).weighted(weights),
            labels.weighted(again),
            Outcomes.of_belief(coarse).weighted(again),
            Outcomes.of_labels(belief.drawn(NOISE_DRAWS, rng), classes).weighted(weights),
        )
        return cls(prediction, outcomes)

    def bias(self, metric: Metric, decision: DecisionRule) -> Bias:
        """Of one metric; 0 if it is undefined on these rows."""
        scores = (metric.score(self.prediction, outcomes, decision) for outcomes in self.outcomes)
        true, believed, trues, believeds, drawn = scores
        value = float(np.nan_to_num(true - believed))
        return Bias(value, spread(trues - believeds), spread(trues), spread(drawn))
