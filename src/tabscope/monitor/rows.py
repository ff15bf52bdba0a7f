"""Rows as a monitor keeps them: their features, and beside those a few more numbers."""

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample, Structure
from tabscope.estimation.fitted_context import FittedContext

TIME = 0  # its place among the extras


def packed(prediction: Prediction) -> np.ndarray:
    """Per row, the answer and then its distribution."""
    return np.column_stack([prediction.point, prediction.distribution])


def unpacked(values: np.ndarray, like: Prediction) -> Prediction:
    """The inverse of ``packed``, for the model that made ``like``."""
    if like.mean is not None:
        return Prediction(values[:, 1:], values[:, 0], None, probabilistic=values.shape[1] > 2)
    return Prediction(values[:, 1:], None, values[:, 0].astype(int), like.probabilistic)


def extras_of(fitted: FittedContext, batch: Sample) -> np.ndarray:
    """Per row: its time, its group and, from a model that reads the user's frame, its prediction.

    No frame is kept, so such a model predicts each row as it arrives.
    """
    keys = [
        np.full(len(batch.x), np.nan) if key is None else key
        for key in (batch.structure.time, batch.structure.group)
    ]
    if batch.frame is None:
        return np.column_stack(keys)
    return np.column_stack([*keys, packed(fitted.audited.predictor.predict(batch))])


def restored(
    fitted: FittedContext, x: np.ndarray, extras: np.ndarray
) -> tuple[Sample, Prediction | None]:
    """The rows, and the prediction that their extras hold."""
    structure = Structure(*(None if np.isnan(key).any() else key for key in extras.T[:2]))
    sample = fitted.context.query(x, structure)
    if extras.shape[1] == 2:
        return sample, None
    return sample, unpacked(extras[:, 2:], fitted.reference.prediction)
