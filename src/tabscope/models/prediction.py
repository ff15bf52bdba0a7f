"""A predictive distribution per row, and the errors that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

QUANTILES = 100
LEVELS = (np.arange(QUANTILES) + 0.5) / QUANTILES


@dataclass(frozen=True)
class Prediction:
    """Class probabilities, or for regression the quantiles at ``LEVELS`` and the mean."""

    distribution: np.ndarray  # (rows, classes) or (rows, QUANTILES)
    mean: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.distribution)

    def __getitem__(self, rows: np.ndarray | slice) -> "Prediction":
        return Prediction(self.distribution[rows], None if self.mean is None else self.mean[rows])

    @classmethod
    def joined(cls, parts: Sequence["Prediction"]) -> "Prediction":
        """The rows of each part in turn."""
        means = [part.mean for part in parts if part.mean is not None]
        distribution = np.concatenate([part.distribution for part in parts])
        return cls(distribution, np.concatenate(means) if means else None)

    @property
    def point(self) -> np.ndarray:
        """The likeliest class, or the mean."""
        return self.distribution.argmax(1) if self.mean is None else self.mean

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

    def quantiles(self, levels: Sequence[float] | np.ndarray) -> np.ndarray:
        """Quantiles (rows, levels) of a regression, held level beyond the outermost known."""
        position = np.interp(levels, LEVELS, np.arange(QUANTILES))
        low = np.minimum(position.astype(int), QUANTILES - 2)
        below, above = self.distribution[:, low], self.distribution[:, low + 1]
        return below + (position - low) * (above - below)
