"""Reliability against the true probabilities."""

import numpy as np

from tabscope.core.arrays import as_array
from tabscope.core.errors import InputError
from tabscope.core.prediction import Prediction
from tabscope.synthetic.tasks import Task

_OVERCONFIDENT = 0.10


def _of_class_one(task: Task, predicted: object) -> np.ndarray:
    """One probability for each query row, from a vector, a column, or both classes' columns."""
    if not isinstance(task, Task):
        raise InputError(f"task must come from synthetic.make, and is a {type(task).__name__}.")
    given, rows = as_array("predicted", predicted).astype(float), len(task.p_query)
    if given.shape not in ((rows,), (rows, 1), (rows, 2)):
        raise InputError(
            f"predicted must hold the probability of class 1 for each of the {rows:,} query rows, "
            f"and has the shape {given.shape}."
        )
    both = given if given.shape == (rows, 2) else np.column_stack([1 - given, given])
    checked = Prediction(both)
    wrong = np.flatnonzero(checked.missing_rows() | checked.impossible_rows())
    if len(wrong):
        raise InputError(
            f"predicted must hold probabilities, and row {wrong[0]} has {given[wrong[0]].tolist()}."
        )
    return both[:, 1]


def oracle_distance(task: Task, predicted: np.ndarray) -> float:
    """The mean of ``abs(predicted - task.p_oracle)``: the part of the error that is the model's.

    Args:
        task, predicted: As for ``reliability``.

    Example:
        >>> from tabscope import synthetic
        >>> task = synthetic.make("circle", level=5)
        >>> synthetic.oracle_distance(task, task.p_oracle)
        0.0
    """
    return float(np.abs(_of_class_one(task, predicted) - task.p_oracle).mean())


def reliability(task: Task, predicted: np.ndarray) -> dict[str, float]:
    """Score predicted probabilities of class 1 on the task's query.

    The residual is the predicted less the true probability of the predicted class.

    Args:
        task: From ``make``.
        predicted: The probability of class 1 for each query row, or those of both classes.

    Example:
        >>> from tabscope import synthetic
        >>> task = synthetic.make("circle")
        >>> synthetic.reliability(task, task.p_query)["mar"]
        0.0
    """
    predicted = _of_class_one(task, predicted)
    choice = predicted >= 0.5
    residual = np.where(choice, 1, -1) * (predicted - task.p_query)
    wrong, overconfident = choice != task.y_query, residual > _OVERCONFIDENT
    rows = {
        "mar": np.abs(residual),
        "signed_residual": residual,
        "observed_error": wrong,
        "bayes_error": choice != (task.p_query >= 0.5),
        "overconfidence": overconfident,
        "wrong_overconfidence": overconfident & wrong,
    }
    return {name: float(values.mean()) for name, values in rows.items()}
