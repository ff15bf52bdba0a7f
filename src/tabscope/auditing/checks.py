"""Things in the data that make an audit look better than the truth."""

import numpy as np
import pandas as pd
from scipy import special

from tabscope.core.randomness import stream
from tabscope.core.sample import Sample, in_parts
from tabscope.counting.hashes import quick_hashes

HEAVY_DUPLICATION = 0.3  # from this share of repeats, most held-out twins flatter the folds visibly
_FEW_PATTERNS = 60  # of a context with more distinct rows, any fair query shows enough


def row_hashes(x: np.ndarray) -> np.ndarray:
    """One number per row, equal for equal rows."""
    tidy = (pd.DataFrame(np.where(np.isnan(part), np.inf, part + 0.0)) for part in in_parts(x))
    return np.concatenate([pd.util.hash_pandas_object(part, index=False) for part in tidy])


def distinct_rows(x: np.ndarray) -> int:
    """How many of the rows differ from each other."""
    return len(pd.unique(quick_hashes(x)))


def has_coarse_columns(context: Sample) -> bool:
    """Whether equal rows are other people, and not copies. The labels tell: those of copies agree."""
    patterns = distinct_rows(context.x)
    if patterns >= _FEW_PATTERNS:
        return False
    return distinct_rows(np.column_stack([context.x, context.y])) >= 1.25 * patterns


def repeated_rows(context: np.ndarray) -> np.ndarray:
    """The rows that repeat an earlier one, if there are so many as to matter. Takes row hashes."""
    repeats = np.flatnonzero(pd.Series(context).duplicated())
    return repeats if len(repeats) >= HEAVY_DUPLICATION * len(context) else repeats[:0]


def chance_of_a_twin(context: np.ndarray) -> float:
    """At most, the chance that a new row equals one of the context's. Takes row hashes."""
    twins = pd.Series(context).duplicated(keep=False).sum()
    return float(min(1.0, (twins + 1 + 2 * np.sqrt(twins)) / (len(context) + 1)))


def is_overlap(found: int, rows: int, chance: float) -> bool:
    """Whether more of a query's rows were ``found`` in the context than its own duplicates explain."""
    return bool(found and special.bdtrc(found - 1, rows, chance) < 0.01)


def leaking_features(context: Sample, seed: int) -> np.ndarray:
    """Features that give the target away: in their order, each label matches a neighbour's."""
    rows = context.shuffled(stream(seed, "leak rows"))[:5000]
    x, y = context.x[rows], context.y[rows]

    def surprise(labels: np.ndarray) -> float:
        steps = np.abs(np.diff(labels))
        steps = steps > 0 if context.classes else steps
        return float(np.minimum(steps[1:], steps[:-1]).sum())

    chance = surprise(y)
    if len(y) < 30 or (context.classes and chance < 8):
        return np.empty(0, int)
    # Values that follow a feature exactly still step from each to the next, as sorted ones do.
    limit = 0.02 * chance + (0 if context.classes else surprise(np.sort(y)))
    sorted_by = (y[column.argsort(kind="stable")] for column in x.T)
    return np.flatnonzero([surprise(labels) < limit for labels in sorted_by])
