"""A test of whether the error has stayed past its limit, which may run for ever.

It bets on each labelled row, or on each group or stretch of rows, that the error is above a level
(Waudby-Smith and Ramdas, 2024). While it is not, no bet gains on average, whatever the errors'
distribution. So by Ville's inequality a unit of wealth ever grows k-fold with a chance of at most 1/k.

The first purse bets against the most that the reference's error can be. It is one unit, shared out
over all the windows at which a rise might start, and it alone bounds the false alarms. The second
bets against the limit, and is refilled whenever it loses: it tells a rise that matters from any rise.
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
_HALF_SPENT = 10  # after this many labelled windows, half of the first purse is in play
_SLACK = 3.0  # the log of the most that a purse holds past its bar, so that it empties on recovery

_Logs = Annotated[list[float], Field(min_length=len(_STAKES), max_length=len(_STAKES))]


class Bets(Schema):
    """Per stake, the log of what one window's labels multiplied each purse by."""

    against_reference: _Logs
    against_limit: _Logs


class Standing(Schema):
    """The logs of both purses after a window."""

    labelled: Count = 0
    against_reference: _Logs = [-1e3] * len(_STAKES)
    against_limit: _Logs = [0.0] * len(_STAKES)
    since: Count | None = None  # the window from which the second purse has gained


def most_error(reference: Reference, chance: float) -> float:
    """The true error on rows like the reference's is above this with about this chance."""
    errors, z = reference.errors, -special.ndtri(chance)
    rows = len(errors) / design_effect(errors, reference.sample.structure.clusters(len(errors)))
    typical = (
        (errors @ errors / errors.sum()) if errors.any() else 1.0 * bool(reference.sample.classes)
    )
    return float(reference.error + z * errors.std() / np.sqrt(rows) + z**2 * typical / (2 * rows))


@dataclass(frozen=True)
class SequentialTest:
    """``ceiling`` may be too low with half of ``rate``, and the first purse has the other half."""

    ceiling: float
    limit: float
    rate: float

    @classmethod
    def of(cls, reference: Reference, limit: float, rate: float) -> "SequentialTest":
        """``rate`` is the chance that a stream like the reference ever alarms."""
        return cls(most_error(reference, rate / 2), limit, rate)

    def bets(self, errors: np.ndarray, clusters: np.ndarray, harder: float = 1.0) -> Bets:
        """``harder`` is how many times the window's mean error these rows were expected to have."""
        numbers, sizes = np.unique(clusters, return_inverse=True, return_counts=True)[1:]
        means = np.bincount(numbers, errors) / sizes / max(1.0, harder)
        stakes = np.minimum(_MOST_STAKED, _STAKES[:, None] * sizes)
        first, second = (
            np.log1p(stakes * (means / max(level, 1e-12) - 1)).sum(1).tolist()
            for level in (self.ceiling, self.limit)
        )
        return Bets(against_reference=first, against_limit=second)

    @property
    def _bars(self) -> np.ndarray:
        """For the log of the sum over the stakes."""
        return np.log(len(_STAKES) / self.rate * np.array([2, 1]))

    def after(self, before: Standing, bets: Bets | None, index: int) -> Standing:
        """The standing after the window ``index``. One without labels leaves it as it was."""
        if bets is None:
            return before
        unspent = _HALF_SPENT / (_HALF_SPENT + before.labelled + np.arange(2))
        first = np.logaddexp(before.against_reference, np.log(unspent[0] - unspent[1]))
        second = np.add(before.against_limit, bets.against_limit).clip(0, self._bars[1] + _SLACK)
        since = index if before.since is None else before.since
        return Standing(
            labelled=before.labelled + 1,
            against_reference=np.minimum(
                first + bets.against_reference, self._bars[0] + _SLACK
            ).tolist(),
            against_limit=second.tolist(),
            since=since if second.any() else None,
        )

    def alarms(self, standing: Standing) -> bool:
        """Whether both purses are past their bars."""
        purses = special.logsumexp([standing.against_reference, standing.against_limit], axis=1)
        return bool((purses >= self._bars).all())
