"""The tables that the topology pages share. Each sets the models side by side."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import stats

from tabscope.lab.evaluation.statistics import cohens_d, grouped_spearman
from tabscope.lab.studies.sections import bracketed, rho_cell
from tabscope.lab.studies.topology import published
from tabscope.report.words import number

NAMES = {
    "mar": "MAR",
    "bayes_error": "Bayes error",
    "observed_error": "observed error",
    "doubt": "1 − confidence",
    "cross_validation": "cross-validated error",
    "columns": "column count",
    "turnover": "neighbour turnover",
    "input_loops": "loops in the inputs",
    "distance": "distance from the oracle",
    "excess_mar": "MAR less the oracle's",
    "oracle_mar": "the oracle's MAR",
    "oracle_bayes_error": "the oracle's Bayes error",
    "oracle_observed_error": "the oracle's observed error",
    "median_mar": "MAR of the posterior's median",
    "true_error": "the true probabilities' own error",
    "excess_error": "observed error less the oracle's",
    "n_context": "context rows",
    "unattended": "unattended context rows",
}
_GROW_WITH_DEPTH = r"h\d_(count|total|area|durable)$"


def label(name: str) -> str:
    """A column's name on a page."""
    return NAMES.get(name, name)


def unpacked(column: pd.Series) -> np.ndarray:
    """Arrays that were stored as text, one to a row."""
    return np.array([str(text).split() for text in column], float)


def from_to(values: Iterable[float]) -> str:
    """A change, as its two ends."""
    return " to ".join(map(number, values))


def at_common_depth(results: pd.DataFrame) -> pd.DataFrame:
    """Counts scaled to the paper's 12 layers, and peak layers as a share of the depth."""
    scaled = results.filter(regex=_GROW_WITH_DEPTH).mul(
        published.LAYERS / results["layers"], axis=0
    )
    peaks = results.filter(like="peak_layer").div(results["layers"] - 1, axis=0)
    return results.assign(**scaled, **peaks)


def rho(rows: pd.DataFrame, first: str, second: str, *controls: str) -> str:
    """Spearman's ρ with its interval."""
    rows = rows.dropna(subset=[first, second])
    return rho_cell(*(rows[name] for name in (first, second, *controls)))


def rho_by_group(
    rows: pd.DataFrame, names: Sequence[str], groups: Sequence[str], within: bool = False
) -> tuple[float, float, float]:
    """ρ of the first two ``names`` with the rest removed, for runs grouped by the columns ``groups``."""
    rows = rows.dropna(subset=list(names))
    values = pd.DataFrame(rows[list(names)].to_numpy(float))
    return grouped_spearman(values, rows.groupby(list(groups)).ngroup(), within)


def rho_within(rows: pd.DataFrame, groups: Sequence[str], *names: str) -> str:
    """ρ among the runs that agree in the columns ``groups``, with its interval."""
    return bracketed(*rho_by_group(rows, names, groups, within=True), digits=2)


def per_model(results: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Each model's name and records, in the order in which the models were given."""
    return [(str(model), rows) for model, rows in results.groupby("model", sort=False)]


def joined(parts: Iterable[str]) -> str:
    """A list for a sentence, as in 'a, b and c'."""
    *first, last = parts
    return f"{', '.join(first)} and {last}" if first else last


def in_words(cells: pd.Series) -> str:
    """A row of a table for a sentence, as in '0.4 for builtin and 0.5 for builtin-cell'."""
    cells = cells.drop("published", errors="ignore")
    return joined(f"{cell} for {model}" for model, cell in cells.items())


def figures_of(cells: pd.Series) -> pd.Series:
    """The figures of cells, less their intervals. A dash gives NaN."""
    return pd.to_numeric(cells.str.partition(" ")[0], errors="coerce")


def compared(lead: str, table: pd.DataFrame, signals: Sequence[str], *rest: str) -> str:
    """A finding from the rows (signal, *rest) of a table of ρ: each model's, from the strongest."""
    rows = dict(zip(table.index, table.to_dict("records"), strict=True))
    said = []
    for model in table.columns.drop("published", errors="ignore"):
        cells = {label(name): rows[tuple(map(label, (name, *rest)))][model] for name in signals}
        ranked = figures_of(pd.Series(cells)).dropna().sort_values(key=abs, ascending=False)
        if len(ranked):
            strongest, *others = (f"{name} ({rho:+.2f})" for name, rho in ranked.items())
            then = f", ahead of {joined(others)}" if others else ""
            said.append(f"In {model}, the strongest ρ is that of {strongest}{then}.")
    return f"{lead}: {' '.join(said)}" if said else f"{lead}, there are too few runs for a ρ."


def by_model(
    results: pd.DataFrame,
    keys: Iterable[tuple[str, ...]],
    cell: Callable[..., str],
    paper: Callable[..., object] | None = None,
    within: str | None = None,
) -> pd.DataFrame:
    """One row per key and one column per model, holding ``cell(its rows, *key)``.

    With ``within``, the last part of a key is a value of that column, and only chooses the rows.
    """
    keys = list(keys)
    reported = [paper(*key) or "" for key in keys] if paper else []
    table = {"published": reported} if any(reported) else {}
    for model, rows in per_model(results):
        if within:
            table[model] = [cell(rows[rows[within] == key[-1]], *key[:-1]) for key in keys]
        else:
            table[model] = [cell(rows, *key) for key in keys]
    return pd.DataFrame(table, pd.MultiIndex.from_tuples([tuple(map(label, key)) for key in keys]))


def correlations(
    results: pd.DataFrame,
    signals: Sequence[str],
    metrics: Sequence[str],
    paper: Mapping[str, Mapping[str, float]],
) -> pd.DataFrame:
    """Each signal against each metric, beside the published value where there is one."""
    keys = [(signal, metric) for signal in signals for metric in metrics]
    return by_model(results, keys, rho, lambda signal, metric: paper.get(signal, {}).get(metric))


def thirds(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The runs at the easiest third of the levels, and at the hardest."""
    levels = sorted(rows["level"].unique())
    count = max(1, len(levels) // 3)
    return rows[rows["level"].isin(levels[:count])], rows[rows["level"].isin(levels[-count:])]


def easy_against_hard(
    results: pd.DataFrame, names: Sequence[str], paper: Mapping[str, tuple[float, float]]
) -> pd.DataFrame:
    """Means, Cohen's d and the Mann-Whitney p-value."""

    def cell(rows: pd.DataFrame, name: str) -> str:
        easy, hard = (part[name] for part in thirds(rows))
        means = from_to((easy.mean(), hard.mean()))
        size = number(round(cohens_d(easy, hard), 2))
        p_value = stats.mannwhitneyu(easy, hard).pvalue
        return f"{means} (d {size}, p {p_value:.1g})"

    keys = [(name,) for name in names]
    return by_model(results, keys, cell, lambda name: from_to(paper.get(name, ())))
