"""Learning curves: the loss of each step, for classification and for regression."""

from pathlib import Path

import numpy as np
import pandas as pd

from tabscope.core.results import TASKS
from tabscope.core.storage import write_files
from tabscope.report.chart_svg import svg
from tabscope.report.charts import PALETTE, Chart, Scale, Series

FILES = ("curve.csv", "curve.svg")
_POINTS = 60  # on each curve, at most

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
    table = pd.DataFrame(losses, columns=TASKS, dtype=float).rename_axis("step")
    stride = len(table) // _POINTS + 1
    means = table.rolling(2 * stride, min_periods=1).mean().iloc[::-stride]
    curves = [Series(means.index, means[task], PALETTE[n], task) for n, task in enumerate(TASKS)]
    drawn = means.stack().dropna().tolist() or [0.0]
    loss = Scale("loss on fresh tasks", min(drawn) - 0.01, max(drawn) + 0.01, "plain")
    picture = svg(Chart(Scale("step", 0, len(table)), loss, curves), width=7, height=3.5)
    contents = (table.to_csv().encode(), picture.encode())
    write_files({folder / name: content for name, content in zip(FILES, contents, strict=True)})
