"""Fit the width of the label-free interval to queries whose true error is known."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize

from tabscope.core.errors import InputError
from tabscope.estimation.calibration import SIGNS, Checked, Widths
from tabscope.estimation.doubt import corrected, on_scale, reaches, sides
from tabscope.estimation.label_free import LEVEL, Z

MIN_TABLES = 3
LEAST_COVERAGE = 0.85  # on tables left out of the fit; a handful cannot pin it closer to LEVEL

_FOLDS = 5
_START = 0.15  # of every coefficient; a slight penalty holds there those that the data leave free
_PENALTY, _ADDED = 0.05, 0.05
_MOST_SHRINK = 0.25  # few tables are long, and they cannot vouch for more
_RISES = np.arange(0, 1.01, 0.05)
_LEAST_ERROR = 1e-3  # of a constant guess's, so that an error of nothing has a logarithm
_WIDENINGS = np.arange(1, 3.01, 0.05)


def interval_score(low: np.ndarray, high: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The width, plus 20 times the distance of a miss (Gneiting and Raftery, 2007)."""
    return high - low + 2 / (1 - LEVEL) * (np.maximum(low - truth, 0) + np.maximum(truth - high, 0))


def _weights(records: pd.DataFrame) -> np.ndarray:
    """Each table counts once."""
    return (
        1
        / records.groupby("table")["truth"].transform("size").to_numpy()
        / records["table"].nunique()
    )


class _Forecasts(NamedTuple):
    """The columns of some records of one task."""

    blend: np.ndarray
    noise: np.ndarray
    signs: np.ndarray
    reference_rows: np.ndarray
    classify: bool

    @classmethod
    def of(cls, records: pd.DataFrame) -> "_Forecasts":
        blend, noise, signs, rows = (
            records[name].to_numpy(float)
            for name in ("blend", "noise", list(SIGNS), "reference_rows")
        )
        return cls(blend, noise, signs, rows, records["task"].iloc[0] == "classification")

    def ends(self, widths: Widths) -> tuple[np.ndarray, np.ndarray]:
        """Those that an audit's draws give the error, in a closed form that is quick to fit."""
        value = corrected(self.blend, self.signs, widths)
        doubts = reaches(value, sides(self.signs, self.reference_rows, widths), self.classify)
        below, above = np.hypot(Z * self.noise, doubts)
        top = 1 if self.classify else np.inf
        return (value - below).clip(0, top), (value + above).clip(0, top)


def intervals(records: pd.DataFrame, widths: Widths) -> tuple[np.ndarray, np.ndarray]:
    """The ends of each record's interval. The records are of one task."""
    return _Forecasts.of(records).ends(widths)


def _best_rise(records: pd.DataFrame) -> float:
    """By the estimate's miss. An error rate has none: on long tables any would only do harm."""
    blend, _, signs, _, classify = _Forecasts.of(records)
    if classify:
        return 0.0
    truth, weights = records["truth"].to_numpy(float), _weights(records)
    estimates = (corrected(blend, signs, Widths.model_construct(rise=rise)) for rise in _RISES)
    return float(_RISES[np.argmin([weights @ np.abs(own - truth) for own in estimates])])


def _loss(low: np.ndarray, high: np.ndarray, truth: np.ndarray, classify: bool) -> np.ndarray:
    """The interval score on the doubt's own scale, on which small errors count as much as large."""
    least = 0 if classify else _LEAST_ERROR
    return interval_score(*(on_scale(own + least, classify) for own in (low, high, truth)))


def best_widths(records: pd.DataFrame) -> Widths:
    """By the interval score."""
    truth, weights, count = records["truth"].to_numpy(float), _weights(records), len(SIGNS)
    forecasts, rise = _Forecasts.of(records), _best_rise(records)

    def widths(numbers: np.ndarray) -> Widths:
        below, above = numbers[:-1].reshape(2, count).tolist()
        return Widths.model_construct(below=below, above=above, rise=rise, shrink=numbers[-1])

    start = np.r_[np.full(2 * count, _START), 0.0]

    def loss(numbers: np.ndarray) -> float:
        scores = _loss(*forecasts.ends(widths(numbers)), truth, forecasts.classify)
        return float(weights @ scores + _PENALTY * np.square(numbers - start).mean())

    limits = [(0.0, 10.0)] * 2 * count + [(0.0, _MOST_SHRINK)]
    return widths(optimize.minimize(loss, start, method="SLSQP", bounds=limits).x.clip(0))


def _widened(widths: Widths, factor: float) -> Widths:
    """A little is added too, or a side that the fit left at nothing could never grow."""
    below, above = (
        (factor * np.array(side) + (factor - 1) * _ADDED).round(4).tolist()
        for side in (widths.below, widths.above)
    )
    return Widths(
        below=below, above=above, rise=round(widths.rise, 4), shrink=round(widths.shrink, 4)
    )


def fit_widths(records: pd.DataFrame) -> Widths:
    """For records of one task. Of the widenings that cover on tables left out, the best there."""
    fold = pd.factorize(records["table"], sort=True)[0] % _FOLDS
    parts = [
        (records[fold == index], best_widths(records[fold != index])) for index in np.unique(fold)
    ]
    unseen = pd.concat(part for part, _ in parts)
    truth, weights = unseen["truth"].to_numpy(float), _weights(unseen)

    def checked(widening: float) -> Checked:
        low, high = np.hstack([intervals(part, _widened(own, widening)) for part, own in parts])
        return Checked(
            tables=records["table"].nunique(),
            queries=len(records),
            coverage=round(weights @ ((low <= truth) & (truth <= high)), 4),
            width=round(weights @ (high - low), 4),
            interval_score=round(weights @ interval_score(low, high, truth), 4),
        )

    tried = {widening: checked(widening) for widening in _WIDENINGS.tolist()}
    if not (covering := [w for w, found in tried.items() if found.coverage >= LEAST_COVERAGE]):
        coverage = max(found.coverage for found in tried.values())
        raise InputError(
            f"The {records['task'].iloc[0]} interval covers only {coverage:.0%} of the queries of "
            f"tables left out of the fit, even at {_WIDENINGS[-1]:.0f} times its best width, and "
            f"{LEAST_COVERAGE:.0%} is needed. Their errors change in ways that no unlabelled row "
            "shows: add tables, or label some of each query."
        )
    best = min(covering, key=lambda widening: tried[widening].interval_score)
    return _widened(best_widths(records), best).model_copy(update={"checked": tried[best]})
