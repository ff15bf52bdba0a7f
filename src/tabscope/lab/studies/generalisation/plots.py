"""The kinds of figure that the generalisation pages share."""

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes

from tabscope.lab.studies.figures import svg
from tabscope.lab.studies.generalisation.comparison import NAMES, by_seed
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
        axes.plot(
            means[name], [place] * len(means[name]), "o", color=colour, markersize=4, alpha=0.8
        )
    axes.grid(axis="y", alpha=0.25)
    axes.locator_params(axis="x", nbins=4)
    axes.set(xlabel=f"mean {NAMES[metric]}, one dot per seed")
    _named_rows(axes, names)


def dots(results: pd.DataFrame, metric: str) -> Markup:
    """One line per model, with a dot for each seed."""
    return svg(_dots, results, metric, height=0.9 + 0.15 * max(6, results["model"].nunique()))


def scatter(axes: Axes, models: pd.DataFrame, x: str, y: str, labels: tuple[str, str]) -> None:
    """One point per model, coloured by the paper's finding on its table."""
    for strength, rows in models.groupby("strength"):
        colour = _COLOURS.get(str(strength), GREY)
        axes.plot(rows[x], rows[y], "o", color=colour, markersize=4, alpha=0.8, label=strength)
    if x in ("features", "rows"):
        _log_x(axes)
    axes.set(xlabel=labels[0], ylabel=labels[1])
    axes.legend(fontsize=7)


def _log_x(axes: Axes) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.xaxis.set_minor_formatter("")


def curves(axes: Axes, lines: pd.DataFrame, labels: tuple[str, str]) -> None:
    """Each column against the index, on a logarithmic axis."""
    for name, line in lines.items():
        axes.plot(line.dropna().sort_index(), "o-", markersize=3, label=f" {name}")
    _log_x(axes)
    axes.set(xlabel=labels[0], ylabel=labels[1])
    axes.legend(fontsize=7)


def histogram(axes: Axes, values: np.ndarray, label: str) -> None:
    """Of correlations."""
    axes.hist(values, np.linspace(-1, 1, 41).tolist())
    axes.set(xlabel=label, ylabel="pairs")


def cloud(axes: Axes, x: pd.Series, y: pd.Series, labels: tuple[str, str]) -> None:
    """Very many points."""
    axes.hexbin(x, y, gridsize=24, mincnt=1, bins="log", cmap="Blues", linewidths=0, vmin=0.4)
    axes.set(xlabel=labels[0], ylabel=labels[1])


def bars(axes: Axes, values: pd.Series, label: str) -> None:
    """One bar per name."""
    axes.barh(range(len(values)), values)
    axes.set(xlabel=label)
    _named_rows(axes, list(values.index))


def matrix(axes: Axes, cells: pd.DataFrame, labels: tuple[str, str]) -> None:
    """A small table as colours, dark where it is low, with its figures."""
    axes.pcolormesh(
        *(np.arange(size + 1) - 0.5 for size in cells.shape[::-1]),
        cells,
        cmap="YlGnBu_r",
        alpha=0.55,
    )
    for (row, column), value in np.ndenumerate(cells.to_numpy()):
        axes.text(column, row, f"{value:.0f}", ha="center", va="center", fontsize=7)
    axes.set_xticks(range(cells.shape[1]), cells.columns, rotation=35, ha="right", fontsize=7)
    axes.set(xlabel=labels[0], ylabel=labels[1])
    _named_rows(axes, list(cells.index))
    axes.figure.subplots_adjust(left=0.3, bottom=0.3)
