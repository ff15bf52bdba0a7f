"""Whether a segment's labelled rows score worse than the reference's by more than chance explains.

It is a permutation test, so it holds for any metric, however few rows of a rare class there are.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from tabscope.auditing.limits import Limit
from tabscope.core.prediction import Prediction
from tabscope.core.sampling import level_of
from tabscope.metrics import DecisionRule, Outcomes
from tabscope.monitor import served
from tabscope.monitor.rows import Rows

MOST_ROWS = 2000  # of each side: enough to see a rise of the usual tolerance
# Neither side has more than this many times the other's rows. More would add little power, and would
# let one or two odd rows lie many standard deviations out.
_MOST_UNEVEN = 5
_AT_ONCE, _MOST_PERMUTATIONS = 100, 10_000
_BEYOND_DOUBT = 6.0  # standard deviations of the permuted scores, past which no more are drawn
_BANDS = 10


def first_by_lot(rows: Rows, count: int) -> Rows:
    """So many random rows, by their column ``lot``. The rows of a group share one."""
    if len(rows) <= count:
        return rows
    return rows.take(np.sort(rows.floats("lot").argsort(kind="stable")[:count]))


@dataclass(frozen=True)
class Pool:
    """The labelled rows of a window's segment, and then those of the reference's."""

    prediction: Prediction
    outcomes: Outcomes
    weights: np.ndarray
    units: np.ndarray  # for each row, the number of what is permuted with it
    in_window: np.ndarray  # for each unit
    bands: np.ndarray  # for each unit; they are permuted only within one

    @classmethod
    def of(cls, window: Rows, reference: Rows, like: Prediction, is_selected: bool) -> "Pool":
        """Each side has ``prediction``, ``y`` and ``lot``, and any ``weight``, ``time`` and ``group``.

        If the window's labelled rows may be a selection, such as the hardest or the approved ones,
        they are only exchanged with rows of about the same prediction.
        """
        window = first_by_lot(window, _MOST_UNEVEN * len(reference))
        reference = first_by_lot(reference, _MOST_UNEVEN * len(window))
        both = Rows.joined([window, reference])
        prediction = served.unpacked(both.matrix("prediction"), like)
        units = _units(window, reference)
        in_window = np.zeros(units.max() + 1, bool)
        in_window[units[: len(window)]] = True
        bands = np.zeros(len(in_window), int)
        if is_selected:
            levels = np.bincount(units, level_of(prediction)) / np.bincount(units)
            edges = np.unique(np.quantile(levels[in_window], np.linspace(0, 1, _BANDS + 1)))
            bands = edges.searchsorted(levels) + (levels == edges[0])
        classes = prediction.distribution.shape[1] if prediction.mean is None else 0
        return cls(
            prediction=prediction,
            outcomes=Outcomes.of_labels(both.floats("y"), classes),
            weights=np.nan_to_num(both.floats("weight"), nan=1.0),
            units=units,
            in_window=in_window,
            bands=bands,
        )

    def is_worse(
        self,
        limit: Limit,
        decision: DecisionRule,
        level: float,
        rng: np.random.Generator,
        roughly: bool = False,
    ) -> bool:
        """Whether the window's side lies towards the limit with a p-value of at most ``level``.

        To tell it ``roughly`` is to take the permuted scores for normal, which needs few of them.
        """

        def badness(in_window: np.ndarray) -> np.ndarray:
            outcomes = self.outcomes.weighted(in_window[:, self.units] * self.weights)
            scores = limit.metric.score(self.prediction, outcomes, decision)
            return -scores if limit.at_least else scores

        (own,) = badness(self.in_window[None])
        normal_bar = -special.ndtri(level)
        permutations = min(_MOST_PERMUTATIONS, _AT_ONCE * math.ceil(2 / level / _AT_ONCE))
        permuted = np.empty(0)
        for _ in range(permutations // _AT_ONCE):
            scores = badness(self._permuted(rng))
            permuted = np.r_[permuted, scores[np.isfinite(scores)]]
            if not np.isfinite(own) or not len(permuted):
                return False
            as_bad = np.count_nonzero((permuted > own) | np.isclose(permuted, own, 1e-9, 0))
            distance = (own - permuted.mean()) / (permuted.std() or np.inf)
            if as_bad > max(0, level * permutations - 1 + 1e-9):
                return False
            if roughly or (not as_bad and distance >= _BEYOND_DOUBT):
                return bool(distance >= normal_bar)
        if level * permutations < 1:  # too small a level for the permutations alone to show
            return bool(distance >= normal_bar)
        return bool((1 + as_bad) / (1 + len(permuted)) <= level)

    def _permuted(self, rng: np.random.Generator) -> np.ndarray:
        """Marks (draws, units) for the window's side."""
        drawn = np.empty((_AT_ONCE, len(self.bands)), bool)
        for band in np.unique(self.bands):
            own = np.flatnonzero(self.bands == band)
            drawn[:, own] = rng.permuted(np.tile(self.in_window[own], (_AT_ONCE, 1)), axis=1)
        return drawn


def _units(window: Rows, reference: Rows) -> np.ndarray:
    """Whole groups, or stretches of time that are equally long on both sides, or else single rows.

    A side that lacks the other's groups or times is cut into stretches in the order of its rows.
    """
    sides = (window, reference)
    length = 1
    if reference.has("group").all():
        length = round(len(reference) / len(np.unique(reference.floats("group"))))
    elif reference.has("time").all():
        length = round(min(map(len, sides)) ** 0.5 / 2)
    numbers, first = [], 0
    for rows in sides:
        if reference.has("group").all() and rows.has("group").all():
            own = pd.factorize(rows.floats("group"))[0]
        else:
            own = rows.floats("time").argsort(kind="stable").argsort() // max(1, length)
        numbers.append(first + own)
        first += own.max() + 1
    return np.concatenate(numbers)
