"""Whether one column says something about another: the test behind every doubtful decision."""

import numpy as np
import pandas as pd

_FALSE_LINKS = 0.001  # the chance of finding one among all the candidates, when there is none
_LEAST_EXPLAINED = 0.01  # in a long table, a link that is significant may still be of no use
_BINS, _LEVELS = 5, 12


def levels(values: np.ndarray, categorical: bool) -> np.ndarray:
    """A few numbered levels: the commonest categories and the rest, or fifths. Gaps are one more."""
    known = values[~np.isnan(values)]
    common = pd.Series(known).value_counts().index
    if categorical or len(common) <= _LEVELS:
        found = common[:_LEVELS].get_indexer(values) + 1
    else:
        found = np.searchsorted(np.quantile(known, np.arange(1, _BINS) / _BINS), values)
    return np.where(np.isnan(values), 0, found + 1)


def link(cause: np.ndarray, outcome: np.ndarray, candidates: int = 1) -> float:
    """The share of the outcome's entropy that the cause explains, or 0 if chance could explain it.

    Both are levels. The test is the G-test, corrected for the number of candidates tried.
    """
    from scipy import special  # slow to import, and a table can be read without it

    rows, columns = (np.unique(side, return_inverse=True)[1] for side in (cause, outcome))
    if not (rows.any() and columns.any()):
        return 0.0
    counts = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(counts, (rows, columns), 1)
    shares = counts / len(rows)
    entropy = special.entr(shares.sum(0)).sum()
    shared = entropy + special.entr(shares.sum(1)).sum() - special.entr(shares).sum()
    p_value = special.chdtrc(rows.max() * columns.max(), 2 * len(rows) * max(shared, 0))
    found = p_value * candidates < _FALSE_LINKS and shared >= _LEAST_EXPLAINED * entropy
    return float(shared / entropy) if found else 0.0
