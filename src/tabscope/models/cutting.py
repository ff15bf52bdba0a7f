"""Cut a long context to the rows that a model can read, without losing its rare classes."""

from dataclasses import dataclass

import numpy as np

from tabscope.core.sample import Sample

_RARE = 20  # a class is rare below one row in this many


def rare_rows(y: np.ndarray, size: int) -> np.ndarray:
    """Mark the rows that a cut to ``size`` must keep: the first few of each rare class.

    A rare class is owed a twentieth of the cut or, among many classes, half an equal share.
    """
    _, number, counts = np.unique(y, return_inverse=True, return_counts=True)
    owed = max(1, size // max(_RARE, 2 * len(counts)))
    place = number.argsort(kind="stable").argsort() - (counts.cumsum() - counts)[number]
    return (counts * size < owed * len(y))[number] & (place < owed)


@dataclass(frozen=True)
class Cut:
    """The rows that are read, and how to undo the favour shown to rare classes."""

    rows: np.ndarray
    weights: np.ndarray | None = None  # per class, its share of the context over that of ``rows``

    @classmethod
    def of(cls, context: Sample, size: int, seed: int) -> "Cut":
        """Up to ``size`` rows, in their order. With no rare class, they are a plain sample."""
        if not context.classes or len(context.y) <= size:
            return cls(context.pick(size, seed))
        order = np.random.default_rng(seed).permutation(len(context.y))
        rare = order[rare_rows(context.y[order], size)]
        rows = context.pick(size, seed, including=rare)
        if not rare.size:
            return cls(rows)
        whole, kept = (
            np.bincount(y.astype(int), minlength=context.classes) / len(y)
            for y in (context.y, context.y[rows])
        )
        return cls(rows, np.divide(whole, kept, out=np.ones_like(whole), where=kept > 0))

    def corrected(self, probabilities: np.ndarray) -> np.ndarray:
        """Probabilities (rows, classes) learned from ``rows``, at the whole context's shares."""
        if self.weights is None:
            return probabilities
        weighted = probabilities * self.weights
        return weighted / weighted.sum(1, keepdims=True)
