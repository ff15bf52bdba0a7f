"""The paper's figures, drawn from our results."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from tabscope import synthetic
from tabscope.lab.evaluation.statistics import cohens_d
from tabscope.lab.studies.topology.tables import label, thirds, unpacked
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


def scatter(axes: Axes, results: pd.DataFrame, x: str, y: str) -> None:
    """One point per run."""
    for model, rows in results.groupby("model", sort=False):
        axes.plot(rows[x], rows[y], ".", markersize=4, alpha=0.6, label=f" {model}")
    axes.set(xlabel=label(x), ylabel=label(y))
    axes.legend()


def along(axes: Axes, results: pd.DataFrame, x: str, y: str, lines: str = "model") -> None:
    """The mean at each value of x, in a band of two standard errors."""
    for name, rows in results.groupby(lines, sort=False):
        mean, error = (rows.groupby(x)[y].agg(how) for how in ("mean", "sem"))
        axes.plot(mean, "o-", markersize=3, label=f" {name}")
        axes.fill_between(
            mean.index, mean - 2 * error.fillna(0), mean + 2 * error.fillna(0), alpha=0.15
        )
    axes.set(xlabel=label(x), ylabel=label(y))
    axes.legend(fontsize=7, ncols=1 + (results[lines].nunique() > 3))


def easy_and_hard(axes: Axes, results: pd.DataFrame, name: str) -> None:
    """Box plots of the easiest and the hardest third of the levels."""
    boxes = {
        f"{side}\n{model}": part[name]
        for model, rows in results.groupby("model", sort=False)
        for side, part in zip(("easy", "hard"), thirds(rows), strict=True)
    }
    axes.boxplot(list(boxes.values()), tick_labels=list(boxes), flierprops={"markersize": 2})
    axes.set(ylabel=label(name))


def effect_sizes(axes: Axes, results: pd.DataFrame, names: Sequence[str]) -> None:
    """Cohen's d, hard against easy."""
    for model, rows in results.groupby("model", sort=False):
        sizes = [cohens_d(*(part[name] for part in thirds(rows))) for name in names]
        axes.plot(sizes, [label(name) for name in names], "o", label=f" {model}")
    axes.axvline(0, color=GREY, lw=1)
    axes.set(xlabel="Cohen's d")
    axes.figure.subplots_adjust(left=0.33)
    axes.legend()


def scissors(axes: Axes, rows: pd.DataFrame) -> None:
    """Three descriptors of one model, relative to the easiest level."""
    means = rows.groupby("level")[["h1_area", "h0_count", "h0_total"]].mean()
    axes.plot(means / means.iloc[0], "o-", markersize=3, label=list(means))
    axes.axhline(1, color=GREY, lw=1, linestyle="--")
    axes.set(
        xlabel=f"level ({rows['model'].iloc[0]})", ylabel="relative to the easiest", yscale="log"
    )
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")
    axes.legend()


def births(axes: Axes, results: pd.DataFrame) -> None:
    """Where the loops' persistence is born, as a density over the depth."""
    for colour, (model, rows) in zip(PALETTE, results.groupby("model", sort=False), strict=False):
        for side, style, part in zip(("easy", "hard"), ("--", "-"), thirds(rows), strict=True):
            shares = unpacked(part["h1_births"]).mean(0)
            depth = np.linspace(0, 1, len(shares))
            axes.plot(depth, shares * len(shares), style, color=colour, label=f" {model}, {side}")
    axes.set(xlabel="depth", ylabel="density of births")
    axes.legend(fontsize=7)


def heat_map(axes: Axes, rows: pd.DataFrame, dim: int, title: str) -> None:
    """The mean heat map of one model's runs."""
    counts = unpacked(rows[f"h{dim}_heat"]).mean(0).reshape(int(rows["layers"].iloc[0]), -1)
    on_axes(axes, topology_plots.heat_map(counts, dim))
    axes.figure.subplots_adjust(top=0.88)
    axes.set_xlabel(f"birth layer ({title})")
