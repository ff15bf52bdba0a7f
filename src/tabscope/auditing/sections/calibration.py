"""Calibration curves: what a model predicts beside what then happens."""

import numpy as np

from tabscope.core import audit_schema as schema
from tabscope.core.prediction import Prediction
from tabscope.models.reference import Reference

_MOST_BINS, _ROWS_PER_BIN = 10, 15


def _binned(
    predicted: np.ndarray, observed: np.ndarray, weights: np.ndarray, mass: np.ndarray
) -> list[schema.CalibrationBin]:
    """Bins of about equal ``mass``. Equal predictions stay together."""
    count = max(1, min(_MOST_BINS, len(predicted) // _ROWS_PER_BIN))
    bins = np.searchsorted(
        np.quantile(predicted, np.arange(1, count) / count, weights=mass, method="inverted_cdf"),
        predicted,
    )
    return [
        schema.CalibrationBin(
            predicted=np.average(predicted[own], weights=weights[own]),
            observed=np.average(observed[own], weights=weights[own]),
            rows=own.sum(),
        )
        for own in (bins == number for number in np.unique(bins))
    ]


def _curve(
    prediction: Prediction, y: np.ndarray, weights: np.ndarray, positive: int | None
) -> list[schema.CalibrationBin]:
    if prediction.mean is None:
        called = prediction.point if positive is None else np.full(len(y), positive)
        claimed = prediction.distribution[np.arange(len(y)), called]
        # Bins of equal counts would leave the few rows that matter of a rare class in one.
        return _binned(
            claimed,
            y == called,
            weights,
            weights * (claimed + np.average(claimed, weights=weights) + 1e-9),
        )
    if not prediction.probabilistic:
        return _binned(prediction.mean, y, weights, weights)
    levels = (np.arange(_MOST_BINS) + 0.5) / _MOST_BINS
    below = np.average(y[:, None] <= prediction.quantiles(levels), 0, weights)
    return [
        schema.CalibrationBin(predicted=p, observed=o, rows=len(y))
        for p, o in zip(levels, below, strict=True)
    ]


def calibration_curves(
    reference: Reference,
    prediction: Prediction,
    labels: np.ndarray,
    weights: np.ndarray,
    positive: int | None,
) -> schema.CalibrationCurves | None:
    """On held-out rows and, with enough labels, on the query. Mere scores have none."""
    if prediction.mean is None and not prediction.probabilistic:
        return None
    if prediction.mean is None:
        kind = "confidence" if positive is None else "positive"
    else:
        kind = "quantiles" if prediction.probabilistic else "values"
    known = ~np.isnan(labels)
    enough = known.sum() >= 2 * _ROWS_PER_BIN
    return schema.CalibrationCurves.model_validate(
        {
            "of": kind,
            "reference": _curve(
                reference.prediction, reference.sample.y, reference.weights, positive
            ),
            "query": _curve(prediction[known], labels[known], weights[known], positive)
            if enough
            else None,
        }
    )
