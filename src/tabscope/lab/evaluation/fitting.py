"""Fit the width of the label-free interval to queries whose true error is known."""

import numpy as np
import pandas as pd
from scipy import optimize

from tabscope.core.errors import InputError
from tabscope.estimation.calibration import SIGNS, Checked, Widths
from tabscope.estimation.label_free import LEVEL, bounds

MIN_TABLES = 3
LEAST_COVERAGE = 0.85  # on tables left out of the fit; a handful cannot pin it closer to LEVEL

_FOLDS = 5
_START = 0.15  # of every coefficient; a slight penalty holds there those that the data leave free
_PENALTY, _ADDED = 0.05, 0.05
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


def intervals(records: pd.DataFrame, widths: Widths) -> tuple[np.ndarray, np.ndarray]:
    """The ends of each record's interval. The records are of one task."""
    top = 1 if records["task"].iloc[0] == "classification" else np.inf
    value, noise = records["estimate"].to_numpy(float), records["noise"].to_numpy(float)
    return bounds(value, noise, records[list(SIGNS)].to_numpy(float), widths, top)


def best_widths(records: pd.DataFrame) -> Widths:
    """By the interval score."""
    truth, weights, count = records["truth"].to_numpy(float), _weights(records), len(SIGNS)
    value, noise, signs = (
        records[name].to_numpy(float) for name in ("estimate", "noise", list(SIGNS))
    )
    top = 1 if records["task"].iloc[0] == "classification" else np.inf

    def widths(numbers: np.ndarray) -> Widths:
        return Widths.model_construct(
            below=numbers[:count].tolist(), above=numbers[count:].tolist()
        )

    def loss(numbers: np.ndarray) -> float:
        scores = interval_score(*bounds(value, noise, signs, widths(numbers), top), truth)
        return float(weights @ scores + _PENALTY * np.square(numbers - _START).mean())

    limits = [(0, 10)] * 2 * count
    return widths(
        optimize.minimize(loss, np.full(2 * count, _START), method="SLSQP", bounds=limits).x.clip(0)
    )


def _widened(widths: Widths, factor: float) -> Widths:
    """A little is added too, or a side that the fit left at nothing could never grow."""
    below, above = (
        (factor * np.array(side) + (factor - 1) * _ADDED).round(4).tolist()
        for side in (widths.below, widths.above)
    )
    return Widths(below=below, above=above)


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
