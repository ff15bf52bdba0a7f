"""One column at a time: how its values in the query differ from those in the context."""

from typing import NamedTuple

import numpy as np
from scipy import special


class Marginal(NamedTuple):
    """The change in one feature, or in each as arrays."""

    distance: np.ndarray  # Kolmogorov-Smirnov, or total variation for categories
    p_value: np.ndarray  # of that distance and of the share of gaps together
    new_gaps: np.ndarray  # the share of the cells once filled that are now gaps
    outside: np.ndarray  # the share of values beyond the context's range
    novel: np.ndarray  # the share of values that the context lacks, beyond what is to be expected
    spread: np.ndarray  # the query's over the context's
    moved: np.ndarray  # the change in the mean, in the context's standard deviations
    fewer_gaps: np.ndarray  # the share of all cells that were gaps and are now filled


def present(column: np.ndarray) -> np.ndarray:
    """The values that are not gaps, in order."""
    return np.sort(column[~np.isnan(column)])


def mid_ranks(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Where values fall among ordered ones, strictly between 0 and 1. Gaps stay gaps."""
    twice = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
    return np.where(np.isnan(values), np.nan, (twice + 1) / (2 * len(ordered) + 2))


def at_ranks(ordered: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """The ordered values at ranks between 0 and 1."""
    return ordered[np.minimum(ranks * len(ordered), len(ordered) - 1).astype(int)]


def common_levels(pooled: np.ndarray, context_share: float) -> np.ndarray:
    """The categories that a context could hardly have missed, the commonest first.

    The others must count as gaps on both sides: a query turns into gaps the ones that the context
    did miss, and that alone is no drift.
    """
    levels, counts = np.unique(present(pooled), return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return levels[order[counts[order] * context_share >= 3]]


def _counts_p_value(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's test that two sets of counts have the same shares, with the rare levels pooled."""
    table = np.array([first, second], float)
    rare = table.sum(0) * table.sum(1).min() / table.sum() < 5
    table = np.column_stack([table[:, ~rare], table[:, rare].sum(1)])
    table = table[:, table.any(0)]
    if table.shape[1] < 2:
        return 1.0
    expected = np.outer(table.sum(1), table.sum(0)) / table.sum()
    statistic = ((np.abs(table - expected) - 0.5).clip(0) ** 2 / expected).sum()
    return float(special.chdtrc(table.shape[1] - 1, statistic))


def _deviation(ordered: np.ndarray) -> float:
    """Mean distance from the median, without the wildest cells."""
    cut = len(ordered) // 50
    return float(
        np.abs(ordered.clip(ordered[cut], ordered[-1 - cut]) - ordered[len(ordered) // 2]).mean()
    )


def compare_column(
    ours: np.ndarray, rows: int, column: np.ndarray, categorical: bool
) -> tuple[float, ...]:
    """The fields of ``Marginal``, from the ordered values of a context of ``rows`` rows."""
    theirs, all_filled = present(column), len(ours) / rows
    if categorical:
        common = common_levels(np.concatenate([ours, theirs]), rows / (rows + len(column)))
        ours, theirs = ours[np.isin(ours, common)], theirs[np.isin(theirs, common)]
    filled, now_filled = len(ours) / rows, len(theirs) / len(column)
    gaps_p = _counts_p_value(
        np.array([len(ours), rows - len(ours)]), np.array([len(theirs), len(column) - len(theirs)])
    )
    new_gaps = max(0.0, 1 - now_filled / filled) if filled else 0.0
    fewer_gaps = max(0.0, len(present(column)) / len(column) - all_filled)
    if not (len(ours) and len(theirs)):
        return 1.0 * (filled != now_filled), gaps_p, new_gaps, 0.0, 0.0, 1.0, 0.0, fewer_gaps
    if categorical:
        levels = int(max(ours[-1], theirs[-1])) + 1
        before, after = (np.bincount(side.astype(int), minlength=levels) for side in (ours, theirs))
        distance = np.abs(before / len(ours) - after / len(theirs)).sum() / 2
        p_value = min(1.0, 2 * min(gaps_p, _counts_p_value(before, after)))
        mixed = [1 - np.square(counts / counts.sum()).sum() for counts in (before, after)]
        spread = mixed[1] / mixed[0] if mixed[0] else 1.0
        return distance, p_value, new_gaps, 0.0, 0.0, spread, 0.0, fewer_gaps
    both = np.concatenate([ours, theirs])
    below = [np.searchsorted(side, both, "right") / len(side) for side in (ours, theirs)]
    distance = np.abs(below[0] - below[1]).max()
    beyond = np.count_nonzero((theirs < ours[0]) | (theirs > ours[-1]))
    p_values = (
        gaps_p,
        special.kolmogorov(distance * np.sqrt(len(ours) * len(theirs) / len(both))),
        # The chance that the rows beyond either end all come from the query.
        min(1.0, (beyond + 1) * (len(theirs) / len(both)) ** beyond),
    )
    with np.errstate(all="ignore"):
        spread = np.nan_to_num(np.divide(_deviation(theirs), _deviation(ours)), nan=1, posinf=1e6)
        moved = np.nan_to_num((theirs.mean() - ours.mean()) / ours.std()).clip(-1e6, 1e6)
    seen_once = np.count_nonzero(np.unique(ours, return_counts=True)[1] == 1) / len(ours)
    novel = 1 - np.isin(theirs, ours).mean() - seen_once
    return (
        distance,
        min(1.0, 3 * min(p_values)),
        new_gaps,
        beyond / len(theirs),
        novel,
        spread,
        moved,
        fewer_gaps,
    )
