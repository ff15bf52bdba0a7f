"""Bring columns near zero in float64, so that float32 keeps the differences between their cells."""

from dataclasses import dataclass

import numpy as np

_LIMIT = 1e9


def _medians(x: np.ndarray) -> np.ndarray:
    """``nanmedian`` of each column, in one sort."""
    ordered, counts = np.sort(x.T), (~np.isnan(x)).sum(0)
    low, high = (ordered[np.arange(len(ordered)), at] for at in ((counts - 1) // 2, counts // 2))
    return low / 2 + high / 2


@dataclass(frozen=True)
class Scaling:
    """A centre and a scale per column, neither of which a few wild cells can move."""

    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray) -> "Scaling":
        """The median, and the median distance from it of the cells that differ from it."""
        centre = np.nan_to_num(_medians(x))
        distance = np.abs(x - centre)
        distance[distance == 0] = np.nan
        return cls(centre, np.nan_to_num(_medians(distance), nan=1.0))

    def apply(self, x: np.ndarray) -> np.ndarray:
        """Scaled float32 values."""
        with np.errstate(over="ignore"):
            return ((x - self.centre) / self.scale).clip(-_LIMIT, _LIMIT).astype(np.float32)
