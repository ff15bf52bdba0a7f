"""Cut a long context to the rows that a model can read, without losing its rare classes."""

from dataclasses import dataclass

import numpy as np

from tabscope.core.sample import Sample

_RARE = 20  # a class is rare below one row in this many


def places_in_groups(groups: np.ndarray) -> np.ndarray:
    """For each row, how many rows of its group come before it. Groups are numbered from 0."""
    counts, places = np.bincount(groups), np.empty(len(groups), int)
    places[groups.argsort(kind="stable")] = np.arange(len(groups))
    return places - (counts.cumsum() - counts)[groups]


def rare_rows(y: np.ndarray, size: int) -> np.ndarray:
    """Mark the rows that a cut to ``size`` must keep: the first few of each rare class.

    A rare class is owed a twentieth of the cut or, among many classes, half an equal share.
    """
    _, number, counts = np.unique(y, return_inverse=True, return_counts=True)
    owed = max(1, size // max(_RARE, 2 * len(counts)))
    rare = (counts * size < owed * len(y))[number]
    rare[rare] = places_in_groups(number[rare]) < owed
    return rare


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
        y, weights = context.y.astype(int), context.row_weights
        whole = np.bincount(y, weights, context.classes) / weights.sum()
        kept = np.bincount(y[rows], minlength=context.classes) / len(rows)
        return cls(rows, np.divide(whole, kept, out=np.ones_like(whole), where=kept > 0))

    def corrected(self, probabilities: np.ndarray) -> np.ndarray:
        """Probabilities (rows, classes) learned from ``rows``, at the whole context's shares."""
        if self.weights is None:
            return probabilities
        weighted = probabilities * self.weights
        return weighted / weighted.sum(1, keepdims=True)
