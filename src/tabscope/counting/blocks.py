"""A few counts for each thousand rows, which show where in a long table something changes.

Each feature, and the prediction, has five marks in a row: that it is a gap; that it lies in the
context's outer tails, above its median, or in its middle half; and that it lies on the same side of
its median as the prediction does. Whatever is done to a column changes the share of one of them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

BLOCK_ROWS = 1024
MARKS = ("gap", "tail", "high", "middle", "agrees")
_LEVELS = (0.01, 0.25, 0.5, 0.75, 0.99)
_MOST_COUNTS = 4_000_000  # beyond which neighbouring blocks are joined


class Blocks(NamedTuple):
    """Each block's first and last row numbers, its size, and counts (blocks, features + 1, marks)."""

    firsts: np.ndarray
    lasts: np.ndarray
    sizes: np.ndarray
    counts: np.ndarray

    def shifted(self, by: int) -> "Blocks":
        """With this added to each row's number."""
        return self._replace(firsts=self.firsts + by, lasts=self.lasts + by)


def joined(parts: tuple[Blocks, ...]) -> Blocks:
    """The blocks of each part in turn, and no more of them than are worth keeping."""
    firsts, lasts, sizes, counts = (np.concatenate(field) for field in zip(*parts, strict=True))
    while counts.size > _MOST_COUNTS and len(sizes) > 1:
        starts = np.arange(0, len(sizes), 2)
        firsts, lasts = firsts[starts], np.maximum.reduceat(lasts, starts)
        sizes, counts = (
            np.add.reduceat(sizes, starts),
            np.add.reduceat(counts, starts, dtype=np.int32),
        )
    return Blocks(firsts, lasts, sizes, counts)


@dataclass(frozen=True)
class BlockCounter:
    """``edges`` (features + 1, levels) are quantiles of the context's features and predictions."""

    edges: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, categorical: np.ndarray, level: np.ndarray | None) -> "BlockCounter":
        """From some thousands of the context's rows. A category's middle is its commonest value."""
        edges = np.zeros((x.shape[1] + 1, len(_LEVELS)))
        for feature, column in enumerate([*x.T, *([] if level is None else [level])]):
            values = column[~np.isnan(column)]
            if values.size:
                edges[feature] = np.quantile(values, _LEVELS, method="lower")
            if values.size and feature < x.shape[1] and categorical[feature]:
                edges[feature, [1, 3]] = np.bincount(values.astype(int)).argmax()
        return cls(edges)

    def count(self, x: np.ndarray, level: np.ndarray | None, numbers: np.ndarray) -> Blocks:
        """``level`` is one number for each row's prediction, if the model predicts every row."""
        starts = np.arange(0, len(x), BLOCK_ROWS)
        sizes = np.diff(starts, append=len(x))
        marked = np.zeros(len(starts) * BLOCK_ROWS, bool)

        def bits(compare: np.ufunc, values: np.ndarray, edge: float | np.ndarray) -> np.ndarray:
            compare(values, edge, out=marked[: len(values)])
            return np.packbits(marked).view(np.uint64).reshape(len(starts), -1)

        level = np.zeros(len(x)) if level is None else level
        high_level = bits(np.greater, level, self.edges[-1, 2])
        counts = np.empty((len(starts), len(self.edges), len(MARKS)), np.int32)
        for feature, values in enumerate([*x.T, level]):
            least, low, median, high, most = self.edges[feature]
            filled, above = bits(np.equal, values, values), bits(np.greater, values, median)
            marks = (
                filled,
                bits(np.less, values, least) | bits(np.greater, values, most),
                above,
                bits(np.greater_equal, values, low) & bits(np.less_equal, values, high),
                filled & ~(above ^ high_level),
            )
            counts[:, feature] = np.bitwise_count(marks).sum(-1).T
        counts[..., 0] = sizes[:, None] - counts[..., 0]
        return Blocks(numbers[starts], numbers[starts + sizes - 1], sizes, counts)
