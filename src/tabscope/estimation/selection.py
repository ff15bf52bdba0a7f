"""Labels that come from one end of the scores only, as a lender's are of the cases it approved."""

from typing import NamedTuple

import numpy as np
from scipy import special

from tabscope.core.prediction import Prediction
from tabscope.core.sampling import level_of

_FEWEST_LABELS = 100  # fewer are more likely somebody's choice than all that can be had
_FEWEST_MISSING = 20  # labels that the other end would have had, were it labelled as often
# Some declined cases are approved by hand, so that end may have a few: up to this share of all the
# labels, and this share of the rate at which the rest is labelled.
_MOST_OF_THE_LABELS, _MOST_OF_THE_RATE = 0.05, 0.25


class Selection(NamedTuple):
    """The rows on one side of a ``cut`` in the scores have next to no labels."""

    cut: float
    is_above: bool  # whether they are those from the cut up
    rows: int
    # Whether their labels cannot be had. They can if only a few cases that the model flagged were
    # looked into, since any other could be.
    is_withheld: bool

    def marks(self, prediction: Prediction) -> np.ndarray:
        """Which rows are on that side."""
        return (level_of(prediction) >= self.cut) == self.is_above


def _log_likelihood(labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    rate = (labels / rows).clip(0, 1)
    return special.xlogy(labels, rate) + special.xlogy((rows - labels).clip(0), 1 - rate)


def selection_of(
    prediction: Prediction, known: np.ndarray, counts: np.ndarray, positive: int | None
) -> Selection | None:
    """Find the cut that best parts the ``known`` rows from the rest, and say if it does so plainly.

    Each row stands for so many ``counts``.
    """
    levels, level = np.unique(level_of(prediction), return_inverse=True)
    if counts @ known < _FEWEST_LABELS or known.all() or len(levels) == 1:
        return None
    # Each is (below and above, cuts).
    rows, labels = (
        np.array([own.cumsum()[:-1], own[::-1].cumsum()[-2::-1]])
        for own in (np.bincount(level, counts), np.bincount(level, counts * known))
    )
    best = _log_likelihood(labels, rows).sum(0).argmax()
    rows, labels = rows[:, best], labels[:, best]
    rates = labels / rows
    poor, rich = rates.argsort()
    if (
        labels[poor] > _MOST_OF_THE_LABELS * labels.sum()
        or rates[poor] > _MOST_OF_THE_RATE * rates[rich]
        or rates[rich] * rows[poor] < _FEWEST_MISSING
    ):
        return None
    # Of two classes, a score is the chance of the second.
    is_flagged = positive is not None and poor == positive
    return Selection(
        # It lies against the labelled side, since a long query has scores between its sample's.
        cut=float(np.nextafter(levels[best], np.inf) if poor else levels[best + 1]),
        is_above=bool(poor),
        rows=round(rows[poor]),
        is_withheld=bool(is_flagged or rows[poor] < rows[rich]),
    )
