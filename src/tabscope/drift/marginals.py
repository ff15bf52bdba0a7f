"""One column at a time: how its values in the query differ from those in the context."""

import warnings
from typing import Literal, NamedTuple

import numpy as np
from scipy import special, stats

_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


class Marginal(NamedTuple):
    """The change in one feature."""

    distance: float  # Kolmogorov-Smirnov, or total variation for categories
    p_value: float  # of that distance, the range and the share of gaps together
    gaps_p_value: float
    gaps_before: float  # the context's share of gaps
    new_gaps: float  # the share of the cells once filled that are now gaps
    fewer_gaps: float  # the share of all cells that were gaps and are now filled
    spread: float = 1.0  # the query's over the context's
    outside: float = 0.0  # the share of values beyond the context's range
    novel: float = 0.0  # the share of values that the context lacks, beyond what is to be expected
    moved: float = 0.0  # the change in the mean, in the context's standard deviations


def present(column: np.ndarray) -> np.ndarray:
    """The values that are not gaps, in order."""
    return np.sort(column[~np.isnan(column)])


def mid_ranks(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Where values fall among ordered ones, strictly between 0 and 1. Gaps stay gaps."""
    order, twice = (
        values.argsort(),
        np.empty(len(values), int),
    )  # in order, the search is far quicker
    twice[order] = ordered.searchsorted(values[order]) + ordered.searchsorted(
        values[order], "right"
    )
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
    return float(stats.chi2_contingency(table).pvalue)


def distance(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Kolmogorov and Smirnov's, between ordered values."""
    few, many = sorted((ours, theirs), key=len)  # the gap is widest beside a value of either side
    gaps = (
        few.searchsorted(few, side) / len(few) - many.searchsorted(few, side) / len(many)
        for side in _SIDES
    )
    return float(max(np.abs(gap).max() for gap in gaps))


def _distance_p_value(apart: float, first: int, second: int) -> float:
    """Twice the one-sided one. Where it is small that is ``ks_2samp``'s, in a tenth of the time."""
    size = max(1, round(first * second / (first + second)))
    if (bound := 2 * np.exp(-2 * size * apart**2)) > 0.5:  # too large to decide anything
        return min(1.0, bound)
    return 2 * special.smirnov(size, apart)


def critical_distance(first: int, second: int) -> float:
    """The distance that two samples of these sizes pass by chance once in a hundred."""
    return float(stats.kstwobign.isf(0.01) * np.sqrt(1 / first + 1 / second))


def _deviation(ordered: np.ndarray) -> float:
    """Mean distance from the median, without the wildest cells."""
    cut = len(ordered) // 50
    return float(
        np.abs(ordered.clip(ordered[cut], ordered[-1 - cut]) - ordered[len(ordered) // 2]).mean()
    )


def compare_column(ours: np.ndarray, rows: int, column: np.ndarray, categorical: bool) -> Marginal:
    """From the ordered values of a context of ``rows`` rows."""
    theirs = present(column)
    fewer_gaps = max(0.0, len(theirs) / len(column) - len(ours) / rows)
    if categorical:
        common = common_levels(np.concatenate([ours, theirs]), rows / (rows + len(column)))
        ours, theirs = ours[np.isin(ours, common)], theirs[np.isin(theirs, common)]
    filled, now_filled = len(ours) / rows, len(theirs) / len(column)
    gaps_p = _counts_p_value(
        np.array([len(ours), rows - len(ours)]), np.array([len(theirs), len(column) - len(theirs)])
    )
    gaps = gaps_p, 1 - filled, max(0.0, 1 - now_filled / filled) if filled else 0.0, fewer_gaps
    if not (len(ours) and len(theirs)):
        return Marginal(1.0 * (filled != now_filled), gaps_p, *gaps)
    if categorical:
        levels = int(max(ours[-1], theirs[-1])) + 1
        before, after = (np.bincount(side.astype(int), minlength=levels) for side in (ours, theirs))
        apart = np.abs(before / len(ours) - after / len(theirs)).sum() / 2
        p_value = min(1.0, 2 * min(gaps_p, _counts_p_value(before, after)))
        mixed = [1 - np.square(counts / counts.sum()).sum() for counts in (before, after)]
        return Marginal(apart, p_value, *gaps, mixed[1] / mixed[0] if mixed[0] else 1.0)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # on tiny samples
        spread = np.nan_to_num(np.divide(_deviation(theirs), _deviation(ours)), nan=1, posinf=1e6)
        moved = np.nan_to_num((theirs.mean() - ours.mean()) / ours.std()).clip(-1e6, 1e6)
    apart = distance(ours, theirs)
    apart_p = _distance_p_value(apart, len(ours), len(theirs))
    beyond = np.count_nonzero((theirs < ours[0]) | (theirs > ours[-1]))
    # The chance that the rows beyond either end all come from the query.
    range_p = (beyond + 1) * (len(theirs) / (len(ours) + len(theirs))) ** beyond
    p_value = float(np.nanmin([1.0, 3 * gaps_p, 3 * apart_p, 3 * range_p]))
    differs = np.concatenate([[True], ours[1:] != ours[:-1], [True]])
    seen_once = np.count_nonzero(differs[1:] & differs[:-1]) / len(ours)
    novel = np.mean(ours[ours.searchsorted(theirs).clip(max=len(ours) - 1)] != theirs) - seen_once
    return Marginal(
        apart,
        p_value,
        *gaps,
        float(spread),
        beyond / len(theirs),
        novel,
        float(moved),
    )
