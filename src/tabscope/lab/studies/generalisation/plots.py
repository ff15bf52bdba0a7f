"""The kinds of figure that the generalisation pages share."""

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes

from tabscope.lab.studies import figures
from tabscope.lab.studies.generalisation.comparison import NAMES, by_seed, scored
from tabscope.report.charts import GREY, PALETTE

_COLOURS = {"strong": PALETTE[0], "weak": PALETTE[5]}


def _named_rows(axes: Axes, names: list[str]) -> None:
    axes.set_yticks(range(len(names)), names, fontsize=7)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.figure.subplots_adjust(left=min(0.55, 0.05 + 0.0135 * max(map(len, names))))


def _dots(axes: Axes, results: pd.DataFrame, metric: str) -> None:
    means = by_seed(results, metric).dropna()
    names = list(means.index.unique("model"))
    marks = results.groupby("model")["strength"].first() if "strength" in results else {}
    for place, name in enumerate(names):
        colour = _COLOURS.get(marks.get(name, ""), GREY)
        axes.plot(means[name], [place] * len(means[name]), "o", color=colour, ms=4, alpha=0.8)
    axes.grid(axis="y", alpha=0.25)
    axes.locator_params(axis="x", nbins=4)
    axes.set(xlabel=f"mean {NAMES[metric]}, one dot per seed")
    _named_rows(axes, names)


def dots(results: pd.DataFrame, *metrics: str) -> list[Markup]:
    """For each of these metrics, or else of AUC and R²: a line per model, with a dot per seed."""
    height = 0.9 + 0.15 * max(6, results["model"].nunique())
    return [figures.svg(_dots, results, name, height=height) for name in metrics or scored(results)]


def against_auc(models: pd.DataFrame, x: str, label: str) -> Markup:
    """One point per model, coloured by the paper's finding on its table."""
    points = models[[x, "auc", "strength"]].sort_values("strength")
    scale = "log" if x in ("features", "rows") else "linear"
    return figures.svg(
        figures.scatter, points, _COLOURS, xlabel=label, ylabel="mean AUC", xscale=scale
    )


def curves(lines: pd.DataFrame, x: str, y: str = "mean AUC") -> Markup:
    """Each column against the index, on a logarithmic axis. ``x`` and ``y`` are the labels."""
    return figures.svg(figures.curves, lines, xlabel=x, ylabel=y, xscale="log")


def histogram(axes: Axes, correlations: np.ndarray) -> None:
    """How many pairs have each correlation."""
    axes.hist(correlations[np.isfinite(correlations)], np.linspace(-1, 1, 41).tolist())
    axes.set(xlabel="Spearman's ρ", ylabel="pairs")


def cloud(axes: Axes, pairs: pd.DataFrame) -> None:
    """The similarity of very many pairs of models, against their mean AUC."""
    x, y = pairs["auc"], pairs["mean"]
    axes.hexbin(x, y, gridsize=24, mincnt=1, bins="log", cmap="Blues", linewidths=0, vmin=0.4)
    axes.set(xlabel="the pair's mean AUC", ylabel="similarity")


def bars(axes: Axes, values: pd.Series) -> None:
    """One bar per name."""
    axes.barh(range(len(values)), values)
    _named_rows(axes, list(values.index))


def matrix(axes: Axes, cells: pd.DataFrame) -> None:
    """Mean ranks by domain as colours, dark where they are low, with their figures."""
    down, across = (np.arange(size + 1) - 0.5 for size in cells.shape)
    axes.pcolormesh(across, down, cells, cmap="YlGnBu_r", alpha=0.55)
    for (row, column), value in np.ndenumerate(cells.to_numpy()):
        axes.text(column, row, f"{value:.0f}", ha="center", va="center", fontsize=7)
    axes.set_xticks(range(cells.shape[1]), cells.columns, rotation=35, ha="right", fontsize=7)
    axes.set(xlabel="scored on", ylabel="trained on")
    _named_rows(axes, list(cells.index))
    axes.figure.subplots_adjust(left=0.3, bottom=0.3)
