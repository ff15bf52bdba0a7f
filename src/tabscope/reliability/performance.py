"""What the estimated error implies for other measures, and for parts of the query."""

import numpy as np
import pandas as pd
from scipy import special

from tabscope.core.results import Record
from tabscope.models import Prediction

MOST_SEGMENTS = 20


def tempered(prediction: Prediction, error: float) -> np.ndarray:
    """Class probabilities, sharpened or flattened until they imply this error rate."""
    logs, low, high = np.log(prediction.distribution.clip(1e-9)), 0.0, 10.0
    for _ in range(25):
        middle = (low + high) / 2
        believed = special.softmax(middle * logs, axis=1)
        too_flat = Prediction(believed).expected_errors(of=prediction).mean() > error
        low, high = (middle, high) if too_flat else (low, middle)
    return believed


def expected_auc(score: np.ndarray, truth: np.ndarray) -> float | None:
    """The AUC of ``score`` when each row is positive with probability ``truth``."""
    level = np.unique(score, return_inverse=True)[1]
    positive, negative = np.bincount(level, truth), np.bincount(level, 1 - truth)
    own = (truth * (1 - truth)).sum()  # no row is paired with itself
    pairs = positive.sum() * negative.sum() - own
    won = (positive * (negative.cumsum() - negative / 2)).sum() - own / 2
    return float(won / pairs) if pairs > 1e-9 else None


def at_threshold(score: np.ndarray, truth: np.ndarray, threshold: float) -> Record:
    """AUC, precision and recall of one class against the rest. None where one is undefined."""
    chosen = score >= threshold
    return {
        "auc": expected_auc(score, truth),
        "precision": float(truth[chosen].mean()) if chosen.any() else None,
        "recall": float(truth[chosen].sum() / truth.sum()) if truth.sum() > 1e-9 else None,
    }


def by_segment(segments: pd.Series, row_errors: np.ndarray, estimate: Record) -> list[Record]:
    """The estimate for each of the largest segments, the worst first.

    The overall estimate is shared out in proportion to the rows' expected errors. An interval is
    the overall one, widened for the segment's fewer rows.
    """
    top = 1.0 if estimate["metric"] == "error_rate" else np.inf
    records = []
    for name, rows in segments.value_counts().head(MOST_SEGMENTS).items():
        share = row_errors[(segments == name).to_numpy()].mean() / (row_errors.mean() or 1.0)
        value = min(top, share * estimate["value"])
        rate = (value * rows + 1) / (rows + 2)
        variance = rate * (1 - rate) if top == 1 else value**2
        extra = special.ndtri((1 + estimate["level"]) / 2) * np.sqrt(
            variance * (1 / rows - 1 / len(segments))
        )
        below, above = (
            np.hypot(extra, max(1.0, share**0.5) * (estimate[end] - estimate["value"]))
            for end in ("low", "high")
        )
        bounds = {"low": float(max(0, value - below)), "high": float(min(top, value + above))}
        records.append({"segment": str(name), "rows": int(rows), "value": float(value), **bounds})
    return sorted(records, key=lambda record: -record["value"])
