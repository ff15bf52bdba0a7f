"""A few counts for each thousand rows, which show where in a long table something changes.

Each feature, and the prediction, has six marks in a row: that it is a gap; that it lies in the
context's outer tails, above its median, or in its middle half; and that it lies on the same side of
its median as the prediction does, and as its most related feature does. Whatever is done to a column
changes the share of one of them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

BLOCK_ROWS = 1024
MARKS = ("gap", "tail", "high", "middle", "agrees", "linked")
_LEVELS = (0.01, 0.25, 0.5, 0.75, 0.99)
_PARTNER_ROWS, _MOST_PARTNERS = 2000, 1000
_MOST_COUNTS = 4_000_000  # beyond which neighbouring blocks are joined


class Blocks(NamedTuple):
    """Each block's first and last row numbers, its size, and counts (blocks, features + 1, marks)."""

    firsts: np.ndarray
    lasts: np.ndarray
    sizes: np.ndarray
    counts: np.ndarray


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
    partners: np.ndarray  # for each, the feature that is most related to it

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
        high = (x[:: 1 + len(x) // _PARTNER_ROWS] > edges[:-1, 2]).astype(np.float32)
        high = (high - high.mean(0)) / (high.std(0) + 0.1)
        related = np.abs(high.T @ high[:, :_MOST_PARTNERS])
        np.fill_diagonal(related[:_MOST_PARTNERS], 0)
        return cls(edges, np.append(related.argmax(1), x.shape[1]))

    def count(self, x: np.ndarray, level: np.ndarray | None, numbers: np.ndarray) -> Blocks:
        """``level`` is one number for each row's prediction, if the model predicts every row."""
        starts = np.arange(0, len(x), BLOCK_ROWS)
        sizes = np.diff(starts, append=len(x))
        counts = np.bitwise_count(self._marks(x, level)).sum(-1, np.int32).transpose(2, 0, 1)
        counts[..., 0] = sizes[:, None] - counts[..., 0]
        return Blocks(numbers[starts], numbers[starts + sizes - 1], sizes, counts)

    def of_rows(self, x: np.ndarray, level: np.ndarray | None) -> np.ndarray:
        """The marks (rows, features + 1, marks) themselves."""
        bits = self._marks(x, level).view(np.uint8).reshape(len(self.edges), len(MARKS), -1)
        marks = np.unpackbits(bits, -1, len(x)).astype(bool).transpose(2, 0, 1)
        marks[..., 0] = ~marks[..., 0]
        return marks

    def _marks(self, x: np.ndarray, level: np.ndarray | None) -> np.ndarray:
        """As bits (features + 1, marks, blocks, words). The first marks the rows that are no gap."""
        marked = np.zeros(-(-len(x) // BLOCK_ROWS) * BLOCK_ROWS, bool)

        def bits(compare: np.ufunc, values: np.ndarray, edge: float | np.ndarray) -> np.ndarray:
            compare(values, edge, out=marked[: len(values)])
            return np.packbits(marked).view(np.uint64).reshape(-1, BLOCK_ROWS // 64)

        own = []
        for values, edges in zip(
            [*x.T, np.zeros(len(x)) if level is None else level], self.edges, strict=True
        ):
            least, low, median, high, most = edges
            own.append(
                (
                    bits(np.equal, values, values),
                    bits(np.less, values, least) | bits(np.greater, values, most),
                    bits(np.greater, values, median),
                    bits(np.greater_equal, values, low) & bits(np.less_equal, values, high),
                )
            )
        filled, tail, above, middle = np.swapaxes(own, 0, 1)
        agrees, linked = (filled & ~(above ^ other) for other in (above[-1], above[self.partners]))
        return np.stack([filled, tail, above, middle, agrees, linked], 1)
