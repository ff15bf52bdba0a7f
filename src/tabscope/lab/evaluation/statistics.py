"""Summaries over tables, with their uncertainty."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

ELO_ANCHOR = 1000.0
_RESAMPLES = 2000


def interquartile_mean(values: np.ndarray, axis: int = -1) -> Any:
    """The mean of the middle half."""
    return stats.trim_mean(values, 0.25, axis=axis)


def with_interval(
    values: Any, statistic: Callable[..., Any] = np.mean
) -> tuple[float, float, float]:
    """A statistic of independent values, and its 95% percentile bootstrap interval."""
    values = np.asarray(values, float)
    centre = float(statistic(values))
    if len(values) < 2 or np.ptp(values) == 0:
        return centre, centre, centre
    found = stats.bootstrap(
        (values,), statistic, n_resamples=_RESAMPLES, method="percentile", rng=0
    )
    return centre, float(found.confidence_interval.low), float(found.confidence_interval.high)


def with_t_interval(values: Any) -> tuple[float, float, float]:
    """The mean of a few independent values, and its 95% Student's t interval: NaN for one value."""
    values = np.asarray(values, float)
    centre = float(values.mean())
    if len(values) < 2:
        return centre, np.nan, np.nan
    reach = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return centre, centre - reach, centre + reach


def win_rates(scores: pd.DataFrame) -> pd.DataFrame:
    """From scores (tables, contenders): how often each row's contender beats each column's."""
    lead = scores.to_numpy()[:, :, None] - scores.to_numpy()[:, None, :]
    return pd.DataFrame((np.sign(lead).mean(0) + 1) / 2, scores.columns, scores.columns)


def elo(scores: pd.DataFrame, anchor: str) -> pd.Series:
    """Bradley-Terry ratings on the Elo scale, with ``anchor`` at 1,000.

    Each pair is given one imagined draw, so that a contender that always wins stays finite.
    """
    games = len(scores) + 1
    wins = (win_rates(scores) * len(scores) + 0.5).to_numpy().sum(1)
    strength = np.ones(len(wins))
    for _ in range(2000):
        before, strength = strength, wins / (games / (strength[:, None] + strength)).sum(1)
        strength /= strength.mean()
        if np.abs(strength / before - 1).max() < 1e-10:
            break
    ratings = pd.Series(400 * np.log10(strength), scores.columns)
    return ratings - ratings[anchor] + ELO_ANCHOR


def _rank_correlation(x: np.ndarray, y: np.ndarray, *controls: np.ndarray) -> Any:
    """Along the last axis, after removing from both what the controls' ranks explain."""
    ranks = [stats.rankdata(values, axis=-1) for values in (*controls, x, y)]
    ranks = [values - values.mean(-1, keepdims=True) for values in ranks]
    for _ in controls:
        unit = np.nan_to_num(_unit(ranks.pop(0)))
        ranks = [r - unit * (unit * r).sum(-1, keepdims=True) for r in ranks]
    return (_unit(ranks[0]) * _unit(ranks[1])).sum(-1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors of length 1, or NaN where only rounding error is left of one."""
    length = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(length > 1e-9, length, np.nan)


def spearman(x: Any, y: Any, *controls: Any) -> tuple[float, float, float]:
    """Spearman's ρ, partial if there are controls, and its 95% bootstrap interval.

    It is NaN if either side is constant.
    """
    columns = np.array([x, y, *controls], float)
    count = columns.shape[1]
    rho = _rank_correlation(*columns) if count >= 3 else np.nan
    if not np.isfinite(rho):
        return np.nan, np.nan, np.nan
    picks = np.random.default_rng(0).integers(count, size=(_RESAMPLES // 2, count))
    again = _rank_correlation(*columns[:, picks])
    low, high = np.quantile(again[np.isfinite(again)], [0.025, 0.975])
    return float(rho), float(low), float(high)


def grouped_spearman(
    values: pd.DataFrame, groups: Any, within: bool = False
) -> tuple[float, float, float]:
    """Spearman's ρ of the first two columns, with any others removed, for rows that come in groups.

    Its 95% interval resamples whole groups, with the ranks held fixed. If ``within``, rows are ranked
    only among those of their own group. It is NaN if nothing is left of either side.
    """
    codes = pd.factorize(np.asarray(groups))[0]
    ranks = values.groupby(codes).rank(pct=True) if within else values.rank(pct=True)
    ranks -= ranks.groupby(codes).transform("mean") if within else ranks.mean()
    rows = np.column_stack([ranks, np.ones(len(ranks))])
    count = codes.max(initial=-1) + 1
    if len(rows) <= rows.shape[1]:
        return np.nan, np.nan, np.nan
    products = np.array([rows[codes == code].T @ rows[codes == code] for code in range(count)])
    draws = np.random.default_rng(0).multinomial(count, np.ones(count) / count, _RESAMPLES)
    sums = np.tensordot(np.vstack([np.ones(count), draws]), products, 1)
    inverse = np.linalg.pinv(sums[:, 2:, 2:], rcond=1e-10, hermitian=True)
    left = sums[:, :2, :2] - sums[:, :2, 2:] @ inverse @ sums[:, 2:, :2]
    variances = np.diagonal(left, axis1=1, axis2=2)
    rhos = left[:, 0, 1] / np.sqrt(np.where(variances > 1e-9, variances, np.nan).prod(1))
    if np.isnan(rhos[0]) or count < 2:
        return float(rhos[0]), np.nan, np.nan
    low, high = np.nanquantile(rhos[1:], [0.025, 0.975])
    return float(rhos[0]), float(low), float(high)


def cohens_d(first: Any, second: Any) -> float:
    """How far the second group's mean lies above the first's, in pooled standard deviations.

    It is NaN if a group is empty, or neither varies.
    """
    groups = [np.asarray(group, float) for group in (first, second)]
    if not all(map(len, groups)):
        return np.nan
    squares = sum(np.square(group - group.mean()).sum() for group in groups)
    gap, freedom = groups[1].mean() - groups[0].mean(), sum(map(len, groups)) - 2
    return float(gap / np.sqrt(squares / freedom)) if squares else np.nan
