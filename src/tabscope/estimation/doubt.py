"""How far a shift may carry the error from its estimate. The doubt follows the size of the shift.

It is reckoned on a scale on which errors of any size move alike: the arcsine of the root of an error
rate, and the logarithm of a mean absolute error.
"""

import numpy as np

from tabscope.estimation.calibration import SIGNS, Widths
from tabscope.estimation.comparison import Comparison

_LEAST_ERROR = 1e-300
_SHORT_REFERENCE = 1000  # rows, up to which the doubt does not shrink


def on_scale(error: np.ndarray | float, classify: bool) -> np.ndarray:
    """An error on that scale."""
    if classify:
        return np.arcsin(np.sqrt(np.clip(error, 0, 1)))
    return np.log(np.maximum(error, _LEAST_ERROR))


def off_scale(point: np.ndarray, classify: bool) -> np.ndarray:
    """The error at a point of that scale."""
    return np.sin(np.clip(point, 0, np.pi / 2)) ** 2 if classify else np.exp(point)


def column_drift(comparison: Comparison) -> float:
    """From 0 to 1: the root mean square of the features' drift. One that chance explains has none."""
    drift = comparison.drift
    sizes = drift.sizes[[finding.feature for finding in drift.findings]]
    return float(np.sqrt(sizes @ sizes / len(drift.sizes)))


def signs_of(comparison: Comparison, error: float, noise: float) -> np.ndarray:
    """The ``SIGNS`` of a query whose blend gives this ``error``, with this standard error.

    A root says that most of the doubt comes with the first part of a sign. On the dev tables that
    holds of the move, and of a regression's drift.
    """
    if not comparison.differs:
        return np.zeros(len(SIGNS))
    anchor, classify = comparison.fitted.anchor, bool(comparison.query.classes)
    least = 1e-3 * comparison.fitted.unit * (not classify)  # a move from nothing is not endless
    nearer = anchor + np.sign(error - anchor) * max(0.0, abs(error - anchor) - noise / 2)
    move = abs(on_scale(nearer + least, classify) - on_scale(anchor + least, classify))
    drift = column_drift(comparison)
    return np.array([drift if classify else np.sqrt(drift), np.sqrt(move)])


def sides(signs: np.ndarray, rows: np.ndarray | float, widths: Widths) -> np.ndarray:
    """How far the signs (..., signs) reach below and above on the scale, with a reference of these rows.

    The opinions and the model have learned more from a long one, and go less far wrong.
    """
    shrunk = np.maximum(1.0, rows / _SHORT_REFERENCE) ** -widths.shrink
    return shrunk * np.array([signs @ widths.below, signs @ widths.above])


def reaches(value: np.ndarray, sides: np.ndarray, classify: bool) -> np.ndarray:
    """How far those ``sides`` carry an error below and above its ``value``."""
    centre = on_scale(value, classify)
    low, high = off_scale(centre - sides[0], classify), off_scale(centre + sides[1], classify)
    return np.array([value - low, high - value]).clip(0)


def corrected(error: np.ndarray, signs: np.ndarray, widths: Widths) -> np.ndarray:
    """The blend's error, raised by what it misses on average when the columns have shifted."""
    return error * np.exp(widths.rise * signs[..., 0])
