"""The paper's figures, drawn from our results."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes

from tabscope import synthetic
from tabscope.core.results import Record
from tabscope.lab.evaluation.statistics import cohens_d
from tabscope.lab.studies import figures
from tabscope.lab.studies.topology.tables import label, per_model, thirds, unpacked
from tabscope.report import topology_plots
from tabscope.report.charts import GREY, PALETTE
from tabscope.topology.plots import on_axes


def family(axes: Axes, name: str) -> None:
    """A family at level 1, seen at a slant, from blue (class 0) to red (class 1)."""
    task = synthetic.make(name, level=1, n_context=350)
    x, y, z = np.pad(task.x_context, ((0, 0), (0, 1))).T[:3]
    view = (x + 0.35 * y, z + 0.55 * y) if task.x_context.shape[1] > 2 else (x, y)
    axes.scatter(*view, c=task.p_context, s=7, cmap="coolwarm", vmin=0, vmax=1, linewidths=0)
    axes.set(xticks=[], yticks=[], xlabel=name, aspect="equal", frame_on=False)


def scatters(results: pd.DataFrame, names: Sequence[str], y: str = "mar") -> list[Markup]:
    """Each of these columns against ``y``, with one point per run."""
    return [
        figures.svg(figures.scatter, results[[x, y, "model"]], xlabel=label(x), ylabel=label(y))
        for x in names
    ]


def along(results: pd.DataFrame, x: str, y: str, lines: str = "model") -> Markup:
    """The mean at each value of x, in a band of two standard errors."""

    def draw(axes: Axes) -> None:
        for name, rows in results.groupby(lines, sort=False):
            mean, reach = rows.groupby(x)[y].mean(), 2 * rows.groupby(x)[y].sem().fillna(0)
            axes.plot(mean, "o-", label=f" {name}")
            axes.fill_between(mean.index, mean - reach, mean + reach, alpha=0.15)

    return figures.svg(draw, xlabel=label(x), ylabel=label(y))


def easy_and_hard(axes: Axes, results: pd.DataFrame, name: str) -> None:
    """Box plots of the easiest and the hardest third of the levels."""
    boxes = {
        f"{side}\n{model}": part[name]
        for model, rows in per_model(results)
        for side, part in zip(("easy", "hard"), thirds(rows), strict=True)
    }
    axes.boxplot(list(boxes.values()), tick_labels=list(boxes), flierprops={"markersize": 2})
    axes.set(ylabel=label(name))


def effect_sizes(axes: Axes, results: pd.DataFrame, names: Sequence[str]) -> None:
    """Cohen's d, hard against easy."""
    for model, rows in per_model(results):
        sizes = [cohens_d(*(part[name] for part in thirds(rows))) for name in names]
        axes.plot(sizes, [label(name) for name in names], "o", markersize=6, label=f" {model}")
    axes.axvline(0, color=GREY, lw=1)
    axes.set(xlabel="Cohen's d")
    axes.figure.subplots_adjust(left=0.33)


def scissors(rows: pd.DataFrame, model: str) -> Markup:
    """Three descriptors of one model, relative to the easiest level."""
    means = rows.groupby("level")[["h1_area", "h0_count", "h0_total"]].mean()
    labels: Record = {"xlabel": f"level ({model})", "ylabel": "relative to the easiest"}
    return figures.svg(figures.curves, means / means.iloc[0], 1, yscale="log", **labels)


def births(axes: Axes, results: pd.DataFrame) -> None:
    """Where the loops' persistence is born, as a density over the depth."""
    for colour, (model, rows) in zip(PALETTE, per_model(results), strict=False):
        for side, style, part in zip(("easy", "hard"), ("--", "-"), thirds(rows), strict=True):
            shares = unpacked(part["h1_births"]).mean(0)
            depth = np.linspace(0, 1, len(shares))
            axes.plot(depth, shares * len(shares), style, color=colour, label=f" {model}, {side}")
    axes.set(xlabel="depth", ylabel="density of births")


def heat_map(axes: Axes, rows: pd.DataFrame, dim: int) -> None:
    """The mean heat map of one model's runs."""
    counts = unpacked(rows[f"h{dim}_heat"]).mean(0).reshape(int(rows["layers"].iloc[0]), -1)
    on_axes(axes, topology_plots.heat_map(counts, dim))
    axes.figure.subplots_adjust(top=0.88)
