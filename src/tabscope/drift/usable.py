"""Predictions that cannot be scored as they stand: missing ones, and those that are no probabilities."""

from typing import NamedTuple

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.drift.predictions import PredictionChange

_FEW = 0.05  # of the rows: so many without a prediction cost at most the default tolerance
_FEWEST_SCORED = 20


class Usable(NamedTuple):
    """The ``rows`` to assess and their ``prediction``, and which of all the rows have none."""

    rows: np.ndarray
    prediction: Prediction
    missing: np.ndarray
    fault: PredictionChange | None
    clipped: bool


def usable_predictions(
    prediction: Prediction, reference: Prediction, weights: np.ndarray | None = None
) -> Usable:
    """Leave out the rows that have no prediction. More than a few of them are a fault.

    A few scores that are no probabilities are taken for codes of a gap. More are in other units,
    and are clipped, as a threshold would take them. If next to no row has a prediction, the
    reference's mean stands in, so that the rows can still be compared with the context's.
    ``weights`` say how many rows each of these stands for.
    """
    missing = prediction.missing_rows()
    impossible = prediction.impossible_rows() & ~missing
    fault = None
    share = float(np.average(impossible, weights=weights))
    clipped = share > _FEW
    if clipped:
        fault = PredictionChange("not_probabilities", share)
        prediction = prediction.clipped()
    else:
        missing |= impossible
    share = float(np.average(missing, weights=weights))
    if share > _FEW:
        fault = PredictionChange("missing", share)

    rows = np.flatnonzero(~missing)
    if not missing.any():
        return Usable(rows, prediction, missing, fault, clipped)
    if len(rows) >= _FEWEST_SCORED:
        return Usable(rows, prediction[rows], missing, fault, clipped)
    filled = np.where(missing[:, None], reference.distribution.mean(0), prediction.distribution)
    mean = None if prediction.mean is None else filled.mean(1)
    stand_in = Prediction(filled, mean, probabilistic=prediction.probabilistic)
    return Usable(np.arange(len(missing)), stand_in, missing, fault, clipped)
