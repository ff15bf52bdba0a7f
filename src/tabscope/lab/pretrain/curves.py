"""Learning curves: the loss of each step, for classification and for regression."""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from tabscope.core.results import TASKS
from tabscope.core.storage import write_files

FILES = ("curve.csv", "curve.svg")

StepLoss = tuple[float | None, float | None]
PASSED_OVER: StepLoss = (None, None)  # a step whose gradient was not finite


def by_task(losses: np.ndarray, classes: np.ndarray) -> StepLoss:
    """A step's mean losses, None for a kind of task that it did not draw."""
    first, second = (
        round(float(part.mean()), 4) if part.size else None
        for part in (losses[classes > 0], losses[classes == 0])
    )
    return first, second


def recent(losses: list[StepLoss]) -> str:
    """The mean loss of the last steps, for a progress line."""
    values = [value for step in losses[-100:] for value in step if value is not None]
    return f", loss {np.mean(values):.3f}" if values else ""


def write_curves(folder: Path, losses: list[StepLoss]) -> None:
    """Write the losses as a table, and their running means as a picture."""
    from matplotlib.figure import Figure

    table = pd.DataFrame(losses, columns=TASKS, dtype=float).rename_axis("step")
    figure = Figure(figsize=(7, 3.5))
    figure.subplots_adjust(0.1, 0.15, 0.97, 0.95)
    axes = figure.subplots()
    axes.plot(table.rolling(len(table) // 30 + 1, min_periods=1).mean(), label=TASKS)
    axes.set(xlabel="step", ylabel="loss on fresh tasks")
    axes.legend(frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="svg")
    contents = (table.to_csv().encode(), picture.getvalue())
    write_files({folder / name: content for name, content in zip(FILES, contents, strict=True)})
