"""What a belief's score is off by on rows whose labels are known, and how sure that is."""

from typing import NamedTuple

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.core.sample import resampled
from tabscope.estimation.draws import Scorer, spread
from tabscope.metrics import Metric, Outcomes

NOISE_DRAWS = 120  # these find a standard deviation to about 6%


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


def with_exact(
    metrics: list[Metric], scores: np.ndarray, exact: dict[str, float | None] | None
) -> np.ndarray:
    """The metrics' ``scores``, with any that ``exact`` has in their place."""
    pairs = zip(metrics, scores, strict=True)
    return np.array([(exact or {}).get(metric.name, score) for metric, score in pairs], float)


def biases(
    scorer: Scorer,
    y: np.ndarray,
    belief: Prediction,
    weights: np.ndarray,
    clusters: np.ndarray,
    rng: np.random.Generator,
    exact: dict[str, float | None] | None = None,
) -> list[Bias]:
    """That of each metric, on rows with the labels ``y``. It is 0 where a metric is undefined.

    ``clusters`` numbers the rows that are resampled together. If the rows are a sample, ``exact``
    has the scores that are known on all the rows that they stand for.
    """
    labels = Outcomes.of_labels(y, scorer.classes)
    on_labels = scorer.on(labels.weighted(weights))
    on_labels = with_exact(scorer.metrics, on_labels, exact)
    on_belief = scorer.on(Outcomes.of_belief(belief).weighted(weights))

    resamples = resampled(clusters, NOISE_DRAWS, rng) * weights.astype(np.float32)
    # Ten quantiles are enough to resample a regression's belief.
    coarse = belief if scorer.classes else Prediction(belief.distribution[:, 5::10], belief.mean)
    labels_again = scorer.on_resampled(labels, resamples)
    belief_again = scorer.on_resampled(Outcomes.of_belief(coarse), resamples)
    on_drawn = scorer.on_labels(belief.drawn(NOISE_DRAWS, rng), weights)
    return [
        Bias(
            value=float(np.nan_to_num(on_labels[at] - on_belief[at])),
            error=spread(labels_again[at] - belief_again[at]),
            score_error=spread(labels_again[at]),
            drawn_error=spread(on_drawn[at]),
        )
        for at in range(len(scorer.metrics))
    ]
