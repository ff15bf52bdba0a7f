"""A predictive distribution per row, and the errors that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

QUANTILES = 100
LEVELS = (np.arange(QUANTILES) + 0.5) / QUANTILES

_ROUNDING = 0.015  # how far from 1 a row may sum, times the root of the classes: two decimals pass
_NOISE = 1e-6  # by which floats may miss 0 or 1


@dataclass(frozen=True)
class Prediction:
    """Class probabilities, or for regression the quantiles at ``LEVELS`` and the mean.

    A model that is not ``probabilistic`` has scores that only rank, or a value with no spread.
    """

    distribution: np.ndarray  # (rows, classes) or (rows, QUANTILES)
    mean: np.ndarray | None = None
    decided: np.ndarray | None = None  # classes, from a model that does not just take the likeliest
    probabilistic: bool = True

    @classmethod
    def of_values(cls, values: np.ndarray) -> "Prediction":
        """A regression's predictions, with no spread."""
        return cls(values[:, None], values, probabilistic=False)

    def __len__(self) -> int:
        return len(self.distribution)

    def __getitem__(self, rows: np.ndarray | slice) -> "Prediction":
        mean, decided = (None if a is None else a[rows] for a in (self.mean, self.decided))
        return Prediction(self.distribution[rows], mean, decided, self.probabilistic)

    @classmethod
    def joined(cls, parts: Sequence["Prediction"]) -> "Prediction":
        """The rows of each part in turn."""
        first, points = parts[0], np.concatenate([part.point for part in parts])
        mean, decided = (None if a is None else points for a in (first.mean, first.decided))
        distribution = np.concatenate([part.distribution for part in parts])
        return cls(distribution, mean, decided, first.probabilistic)

    @property
    def point(self) -> np.ndarray:
        """The class, by default the likeliest, or the mean."""
        if self.mean is not None:
            return self.mean
        if self.decided is not None:
            return self.decided
        if self.distribution.shape[1] == 2:  # argmax is slow along so short an axis
            return (self.distribution[:, 1] > self.distribution[:, 0]).astype(int)
        return self.distribution.argmax(1)

    def missing_rows(self) -> np.ndarray:
        """Which rows have no prediction."""
        return ~np.isfinite(self._sums)

    @property
    def _sums(self) -> np.ndarray:
        """Of each row. numpy's own sum is slow along so short an axis."""
        return self.distribution @ np.ones(self.distribution.shape[1])

    def impossible_rows(self) -> np.ndarray:
        """Which rows of a classification are no probabilities, even allowing for rounding."""
        if self.mean is not None:
            return np.zeros(len(self), bool)
        slack = _ROUNDING * np.sqrt(self.distribution.shape[1])
        outside = (self.distribution < -_NOISE) | (self.distribution > 1 + _NOISE)
        off = np.abs(self._sums - 1) > slack
        return off | outside.any(1) if outside.any() else off

    def clipped(self) -> "Prediction":
        """Scores that are no probabilities, made into some as a threshold would take them."""
        inside = self.distribution.clip(1e-12, 1)
        return replace(self, distribution=inside / inside.sum(1, keepdims=True))

    def errors(self, y: np.ndarray) -> np.ndarray:
        """Per row, 1 for a wrong class and 0 for the right one, or the absolute error."""
        return (self.point != y).astype(float) if self.mean is None else np.abs(self.mean - y)

    def expected_errors(self, of: "Prediction | None" = None) -> np.ndarray:
        """The error per row of the predictions ``of`` (by default these), if these are right."""
        point = (self if of is None else of).point
        if self.mean is None:
            return 1 - self.distribution[np.arange(len(self)), point]
        return np.abs(self.distribution - point[:, None]).mean(1)

    def losses(self, y: np.ndarray) -> np.ndarray:
        """Per row, the log loss or the absolute error."""
        if self.mean is not None:
            return self.errors(y)
        return -np.log(self.distribution[np.arange(len(self)), y.astype(int)].clip(1e-6))

    def drawn(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Labels (count, rows) that follow the distribution."""
        rows, width = self.distribution.shape
        if self.mean is not None:
            return self.distribution[np.arange(rows), rng.integers(width, size=(count, rows))]
        return (rng.random((count, rows, 1)) > self.distribution.cumsum(1)[:, :-1]).sum(-1)

    def quantiles(self, levels: Sequence[float] | np.ndarray) -> np.ndarray:
        """Quantiles (rows, levels) of a regression, held level beyond the outermost known."""
        position = np.interp(levels, LEVELS, np.arange(QUANTILES))
        low = np.minimum(position.astype(int), QUANTILES - 2)
        below, above = self.distribution[:, low], self.distribution[:, low + 1]
        return below + (position - low) * (above - below)
