"""A test of whether the error has stayed past its limit, which may run for ever.

It bets on each labelled row, or on each group or stretch of rows, that the error is above a level
(Waudby-Smith and Ramdas, 2024). While it is not, no bet gains on average, whatever the errors'
distribution. So by Ville's inequality a unit of wealth ever grows k-fold with a chance of at most 1/k.

There are two wealth processes. The first bets against the most that the reference's error can be.
It starts from one unit, shared out over all the windows at which a rise might start, and it alone
bounds the false alarms. The second bets against the limit, and restarts whenever it falls below one
unit, as a CUSUM does: it tells a rise that matters from any rise.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import special

from tabscope.core.schemas import Count, Schema
from tabscope.estimation.label_free import design_effect
from tabscope.models.reference import Reference

_STAKES = np.array([0.02, 0.05, 0.15, 0.4])  # per row: small ones suit a small rise
_MOST_STAKED = 0.9
_HALF_SPENT = 10  # after this many labelled windows, half of the first unit is in play
_SLACK = 3.0  # how far a log wealth may pass its threshold, so that it falls back on recovery

_Logs = Annotated[list[float], Field(min_length=len(_STAKES), max_length=len(_STAKES))]


class Bets(Schema):
    """Per stake, the log e-values of one window's labels: what they multiply each wealth by."""

    against_reference: _Logs
    against_limit: _Logs


class Wealth(Schema):
    """Per stake, the log of each wealth after a window."""

    labelled: Count = 0
    against_reference: _Logs = [-1e3] * len(_STAKES)
    against_limit: _Logs = [0.0] * len(_STAKES)
    since: Count | None = None  # the window from which the second has gained


def most_error(reference: Reference, chance: float) -> float:
    """The true error on rows like the reference's is above this with about this chance."""
    errors, z = reference.errors, -special.ndtri(chance)
    rows = reference.effective_rows / design_effect(
        errors, reference.sample.structure.clusters(len(errors))
    )
    typical = (
        (errors @ errors / errors.sum()) if errors.any() else 1.0 * bool(reference.sample.classes)
    )
    return float(
        reference.error + z * reference.spread / np.sqrt(rows) + z**2 * typical / (2 * rows)
    )


@dataclass(frozen=True)
class SequentialTest:
    """``ceiling`` may be too low with half of ``rate``, and the first wealth has the other half."""

    ceiling: float
    limit: float
    rate: float

    @classmethod
    def of(cls, reference: Reference, limit: float, rate: float) -> "SequentialTest":
        """``rate`` is the chance that a stream like the reference ever alarms."""
        return cls(most_error(reference, rate / 2), limit, rate)

    def bets(
        self,
        errors: np.ndarray,
        clusters: np.ndarray,
        harder: float = 1.0,
        weights: np.ndarray | None = None,
    ) -> Bets:
        """``harder`` is how many times the window's mean error these rows were expected to have.

        With ``weights``, every stake stays in proportion to its weight. To cap only the heavy ones
        would be to bet on another mean than the weighted one.
        """
        numbers = np.unique(clusters, return_inverse=True)[1]
        each = np.ones(len(errors)) if weights is None else weights / weights.mean()
        sizes = np.bincount(numbers, each)
        means = np.bincount(numbers, each * errors) / sizes / max(1.0, harder)
        if weights is None:
            stakes = np.minimum(_MOST_STAKED, _STAKES[:, None] * sizes)
        else:
            stakes = np.minimum(_MOST_STAKED / sizes.max(), _STAKES[:, None]) * sizes
        first, second = (
            np.log1p(stakes * (means / max(level, 1e-12) - 1)).sum(1).tolist()
            for level in (self.ceiling, self.limit)
        )
        return Bets(against_reference=first, against_limit=second)

    @property
    def _thresholds(self) -> np.ndarray:
        """What the log of each wealth, summed over the stakes, must reach."""
        return np.log(len(_STAKES) / self.rate * np.array([2, 1]))

    def after(self, before: Wealth, bets: Bets | None, index: int) -> Wealth:
        """The wealth after the window ``index``. One without labels leaves it as it was."""
        if bets is None:
            return before
        unspent = _HALF_SPENT / (_HALF_SPENT + before.labelled + np.arange(2))
        first = np.logaddexp(before.against_reference, np.log(unspent[0] - unspent[1]))
        second = np.add(before.against_limit, bets.against_limit).clip(
            0, self._thresholds[1] + _SLACK
        )
        since = index if before.since is None else before.since
        return Wealth(
            labelled=before.labelled + 1,
            against_reference=np.minimum(
                first + bets.against_reference, self._thresholds[0] + _SLACK
            ).tolist(),
            against_limit=second.tolist(),
            since=since if second.any() else None,
        )

    def alarms(self, wealth: Wealth) -> bool:
        """Whether both processes are past their thresholds."""
        totals = special.logsumexp([wealth.against_reference, wealth.against_limit], axis=1)
        return bool((totals >= self._thresholds).all())
