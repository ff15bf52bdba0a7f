"""Reliability against the true probabilities."""

import numpy as np

from tabscope.synthetic.families import Task

_OVERCONFIDENT = 0.10


def reliability(task: Task, predicted: np.ndarray) -> dict[str, float]:
    """Score predicted probabilities of class 1 on the task's query.

    The residual is the predicted less the true probability of the predicted class.

    Args:
        task: From ``make``.
        predicted: The probability of class 1 for each query row.

    Example:
        >>> from tabscope import synthetic
        >>> task = synthetic.make("circle")
        >>> synthetic.reliability(task, task.p_query)["mar"]
        0.0
    """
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
