"""Find the stretches of a long table that are unlike both its context and its other rows.

A table that is merely sorted has such stretches too. But then the whole table is like the context,
and the other rows are not. Where something broke, it is the other way round.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tabscope.counting.blocks import BLOCK_ROWS, MARKS, Blocks

# By how much the share of each mark must differ. Chance moves a block's by 0.016 at most.
_LEAST_CHANGE = np.array([0.2, 0.2, 0.2, 0.2, 0.07, 0.07])
_STANDS_OUT = 4.0  # times the spread of the other blocks
_BRIDGED = 3  # blocks, across which a stretch may carry on
_LEAST_REST = 0.03  # of the rows, which must be left to compare it with
_MOST_RUNS = 4  # of one mark
_SURE = 0.02  # no one row counts as if its mark were rarer than this
_SAME_PLACE = 0.5  # of the longer of two stretches


class OddMark(NamedTuple):
    """One mark of one feature, with its share of the rows inside a stretch and outside it."""

    feature: int
    mark: int
    inside: float
    outside: float


@dataclass(frozen=True)
class Stretch:
    """Whole blocks, from the row ``first`` to the row ``last``, and what sets them apart."""

    first: int
    last: int
    marks: tuple[OddMark, ...]
    strength: float

    def features(self, partners: np.ndarray) -> set[int]:
        """Those that differ there. The prediction counts as the last."""
        found = {odd.feature for odd in self.marks}
        for odd in self.marks:
            if MARKS[odd.mark] == "linked":
                found.add(int(partners[odd.feature]))
            elif MARKS[odd.mark] == "agrees":
                found.add(len(partners) - 1)
        return found

    def ends_among(self, marks: np.ndarray) -> tuple[int, int]:
        """The positions of its likeliest first and last rows, among rows in order with these marks."""
        odds = np.zeros(len(marks))
        for odd in self.marks:
            inside, outside = np.clip([odd.inside, odd.outside], _SURE, 1 - _SURE)
            ratios = np.log([(1 - inside) / (1 - outside), inside / outside])
            odds += ratios[marks[:, odd.feature, odd.mark].astype(int)]
        totals = np.r_[0, odds.cumsum()]
        stop = 1 + int((totals[1:] - np.minimum.accumulate(totals[:-1])).argmax())
        return int(totals[:stop].argmin()), stop - 1

    def is_at(self, other: "Stretch") -> bool:
        """Whether they are mostly the same rows."""
        shared = min(self.last, other.last) - max(self.first, other.first)
        return shared > _SAME_PLACE * max(self.last - self.first, other.last - other.first)


def _runs(marked: np.ndarray) -> list[slice]:
    """The longest runs of marked blocks."""
    places = np.flatnonzero(marked)
    runs = np.split(places, np.flatnonzero(np.diff(places) > _BRIDGED + 1) + 1)
    return [slice(run[0], run[-1] + 1) for run in sorted(runs, key=len, reverse=True)[:_MOST_RUNS]]


def _of_one_mark(blocks: Blocks, feature: int, mark: int, usual: float, sign: int) -> list[Stretch]:
    """Those in which the mark's share is far above its ``usual`` one or, by the ``sign``, below."""
    counts, sizes = blocks.counts[:, feature, mark], blocks.sizes
    shares = counts / sizes
    odd = sign * (shares - usual) > _LEAST_CHANGE[mark] * np.sqrt(BLOCK_ROWS / sizes).clip(1)
    if not odd.any() or sizes[~odd].sum() < _LEAST_REST * sizes.sum():
        return []
    rest, whole = counts[~odd].sum() / sizes[~odd].sum(), counts.sum() / sizes.sum()
    if abs(rest - usual) >= abs(whole - usual):
        return []
    spread = np.sqrt(np.average(np.square(shares[~odd] - rest), weights=sizes[~odd])) + 0.005
    found = []
    for run in _runs(odd):
        inside = float(np.quantile(shares[run], 0.5 + 0.25 * sign))  # its ends are partly outside
        if sign * (inside - rest) > max(_STANDS_OUT * spread, _LEAST_CHANGE[mark]):
            first, last = int(blocks.firsts[run.start]), int(blocks.lasts[run.stop - 1])
            marks = (OddMark(feature, mark, inside, rest),)
            found.append(Stretch(first, last, marks, abs(inside - rest) / spread))
    return found


def odd_stretches(blocks: Blocks, usual: np.ndarray, dated: tuple[int, ...]) -> list[Stretch]:
    """The clearest first. ``usual`` (features + 1, marks) has each mark's share of the context.

    Of ``dated`` features only the gaps count, since the calendar moves on.
    """
    shares = blocks.counts / blocks.sizes[:, None, None].astype(np.float32)
    far = (shares.max(0) - usual > _LEAST_CHANGE) | (usual - shares.min(0) > _LEAST_CHANGE)
    far[list(dated), MARKS.index("gap") + 1 :] = False
    found = [
        stretch
        for feature, mark in np.argwhere(far).tolist()
        for sign in (1, -1)
        for stretch in _of_one_mark(blocks, feature, mark, usual[feature, mark], sign)
    ]
    places: list[Stretch] = []
    for stretch in sorted(found, key=lambda stretch: -stretch.strength):
        at = next((at for at, place in enumerate(places) if place.is_at(stretch)), None)
        if at is None:
            places.append(stretch)
        else:
            places[at] = replace(places[at], marks=places[at].marks + stretch.marks)
    return places
