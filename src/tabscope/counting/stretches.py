"""Find the stretches of a long table that are unlike both its context and its other rows.

A table that is merely sorted has such stretches too. But then the whole table is like the context,
and the other rows are not. Where something broke, it is the other way round.
"""

from dataclasses import dataclass

import numpy as np

from tabscope.counting.blocks import BLOCK_ROWS, MARKS, Blocks

# By how much the share of each mark must differ. Chance moves a block's by 0.016 at most.
_LEAST_CHANGE = np.array([0.2, 0.2, 0.2, 0.2, 0.07])
_STANDS_OUT = 4.0  # times the spread of the other blocks
_BRIDGED = 3  # blocks, across which a stretch may carry on
_LEAST_REST = 0.03  # of the rows, which must be left to compare it with
_MOST_RUNS = 4  # of one mark
_SAME_PLACE = 0.5  # of the longer of two stretches


@dataclass(frozen=True)
class Stretch:
    """Rows from ``first`` to ``last``. The features are those that differ; the prediction is last."""

    first: int
    last: int
    rows: int
    features: frozenset[int]
    strength: float

    def is_at(self, other: "Stretch") -> bool:
        """Whether they are mostly the same rows."""
        shared = min(self.last, other.last) - max(self.first, other.first)
        return shared > _SAME_PLACE * max(self.last - self.first, other.last - other.first)


def _runs(marked: np.ndarray) -> list[slice]:
    """The longest runs of marked blocks."""
    places = np.flatnonzero(marked)
    runs = np.split(places, np.flatnonzero(np.diff(places) > _BRIDGED + 1) + 1)
    return [slice(run[0], run[-1] + 1) for run in sorted(runs, key=len, reverse=True)[:_MOST_RUNS]]


def _ends(blocks: Blocks, inside: np.ndarray, run: slice) -> tuple[int, int]:
    """The first and last rows of a run, from the share of each block that seems to be ``inside`` it."""
    rows = inside.clip(0, 1) * (blocks.lasts - blocks.firsts + 1)
    first, last = run.start, run.stop - 1
    before, after = rows[max(0, first - 1) : first].sum(), rows[last + 1 : last + 2].sum()
    if first == last:
        return round(blocks.firsts[first] - before), round(blocks.lasts[last] + after)
    start = blocks.lasts[first] + 1 - rows[first] - before
    return round(start), round(blocks.firsts[last] - 1 + rows[last] + after)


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
        change = np.median(shares[run]) - rest
        if sign * change > max(_STANDS_OUT * spread, _LEAST_CHANGE[mark]):
            first, last = _ends(blocks, (shares - rest) / change, run)
            span = (blocks.lasts[run] - blocks.firsts[run] + 1).sum()
            rows = round((last - first + 1) * sizes[run].sum() / span)  # numbers may leave gaps
            found.append(Stretch(first, last, rows, frozenset([feature]), abs(change) / spread))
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
            own = places[at]
            features = own.features | stretch.features
            places[at] = Stretch(own.first, own.last, own.rows, features, own.strength)
    return places
