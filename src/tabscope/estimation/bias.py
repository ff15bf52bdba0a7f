"""What a belief's score is off by on rows whose labels are known, and how sure that is."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from tabscope.core.prediction import Prediction
from tabscope.estimation.draws import Scorer, spread
from tabscope.metrics import Metric, Outcomes

_RESAMPLES = 120  # these find a standard deviation to about 6%
_BAND_RESAMPLES = 40


def with_exact(
    metrics: list[Metric], scores: np.ndarray, exact: dict[str, float | None] | None
) -> np.ndarray:
    """The metrics' ``scores``, with any that ``exact`` has in their place."""
    pairs = zip(metrics, scores, strict=True)
    return np.array([(exact or {}).get(metric.name, score) for metric, score in pairs], float)


@dataclass(frozen=True)
class Labelled:
    """Rows that have labels. Each method gives a number for each metric, which is 0 if undefined."""

    scorer: Scorer
    y: np.ndarray
    believe: Callable[[], Prediction]  # not asked where no label is missing
    counts: np.ndarray  # how many rows each stands for
    importance: np.ndarray  # the user's weights
    clusters: np.ndarray  # the rows that are resampled together

    @cached_property
    def _belief(self) -> Prediction:
        return self.believe()

    @property
    def rows(self) -> float:
        """Their number, less what the user's uneven weights cost."""
        masses = self.counts * self.importance
        return float(
            len(masses) * masses.sum() ** 2 / (masses @ self.importance) / self.counts.sum()
        )

    @property
    def _labels(self) -> Outcomes:
        return Outcomes.of_labels(self.y, self.scorer.classes)

    @property
    def _coarse_belief(self) -> Outcomes:
        """Ten quantiles are enough to resample a regression's."""
        belief = self._belief
        if belief.mean is not None:
            belief = Prediction(belief.distribution[:, 5::10], belief.mean)
        return Outcomes.of_belief(belief)

    def bias(self, exact: dict[str, float | None] | None) -> np.ndarray:
        """The score on the labels less that on the belief.

        If the rows are a sample, ``exact`` has the scores that are known on all that they stand for.
        """
        masses = self.counts * self.importance
        on_labels = with_exact(
            self.scorer.metrics, self.scorer.on(self._labels.weighted(masses)), exact
        )
        on_belief = self.scorer.on(Outcomes.of_belief(self._belief).weighted(masses))
        return np.nan_to_num(on_labels - on_belief)

    def spreads(self, rng: np.random.Generator, of_bias: bool = False) -> np.ndarray:
        """The standard error of the score, or of its bias, times the root of the ``rows``.

        This is a Bayesian bootstrap, in which no rare class can vanish. A row that the sample favoured
        stands for less than one, and so varies the more.
        """
        clusters = np.unique(self.clusters, return_inverse=True)[1]
        shapes = np.bincount(clusters, self.counts / self.counts.mean()) / np.bincount(clusters)
        shapes = shapes.astype(np.float32)
        draws = rng.standard_gamma(shapes, (_RESAMPLES, len(shapes)), np.float32) / shapes
        resamples = draws[:, clusters] * (self.counts * self.importance).astype(np.float32)
        scores = self.scorer.on_resampled(self._labels, resamples)
        if of_bias:
            scores -= self.scorer.on_resampled(self._coarse_belief, resamples)
        return np.array([spread(own) for own in scores]) * np.sqrt(self.rows)

    def belief_spreads(self, bands: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The same of the score on the belief, in samples that have each band's exact share."""
        masses = self.counts * self.importance
        members = sparse.csr_array((np.ones(len(bands)), (bands, np.arange(len(bands)))))
        resamples = rng.standard_exponential((_BAND_RESAMPLES, len(bands))) * masses
        scales = (members @ masses)[:, None] / (members @ resamples.T).clip(1e-300)
        scores = self.scorer.on_resampled(self._coarse_belief, resamples * scales.T[:, bands])
        return np.array([spread(own) for own in scores]) * np.sqrt(self.rows)
