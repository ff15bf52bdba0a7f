"""Differences between ways to train, judged against both the tables' and the seeds' noise.

``results`` has one row per ``model`` (a way to train), ``seed`` and ``table``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from scipy import stats

from tabscope.lab.evaluation.statistics import with_interval
from tabscope.lab.studies.sections import Section, bracketed

NAMES = {"auc": "AUC", "r2": "R²", "mar": "MAR"}
RULE = (
    "An interval covers the spread of both the tables and the seeds, whose own share is the seeds' "
    "margin. A difference is called real only if that interval leaves out 0."
)


def by_table(results: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Scores (tables, models), averaged over the seeds."""
    return results.pivot_table(metric, "table", "model", sort=False)


def by_seed(results: pd.DataFrame, metric: str, statistic: Any = "mean") -> pd.Series:
    """The mean over the tables, or another ``statistic``, by model and seed."""
    return results.groupby(["model", "seed"], sort=False)[metric].agg(statistic)


def scored(results: pd.DataFrame) -> list[str]:
    """AUC, and R² if any table was a regression."""
    return [name for name in ("auc", "r2") if name in results and results[name].notna().any()]


@dataclass(frozen=True)
class Spread:
    """The standard deviation between seeds, pooled over the models that have several."""

    deviation: float
    freedom: int

    @classmethod
    def of(cls, results: pd.DataFrame, metric: str, statistic: Any = "mean") -> "Spread":
        """NaN if no model has two seeds."""
        means = by_seed(results.dropna(subset=metric), metric, statistic)
        squares = np.square(means - means.groupby("model").transform("mean")).sum()
        freedom = len(means) - means.groupby("model").ngroups
        return cls(float(np.sqrt(squares / freedom)) if freedom else np.nan, freedom)

    def margin(self, *seeds: int) -> float:
        """The 95% bound of a mean of so many seeds or, given two counts, of the difference of two."""
        error = self.deviation * np.sqrt(sum(1 / count for count in seeds))
        return error * stats.t.ppf(0.975, self.freedom)


def widened(found: tuple[float, float, float], margin: float) -> tuple[float, float, float]:
    """A figure and its interval, with a further, independent margin added if that is known."""
    value, low, high = found
    if not np.isfinite(margin):
        return found
    return value, value - np.hypot(value - low, margin), value + np.hypot(high - value, margin)


def _margin(first: pd.Series, second: pd.Series, pooled: Spread) -> float:
    """The seeds' margin of the difference between two models, from their means by seed.

    One model's seeds may differ far more than another's, so this is Welch's if both have several.
    """
    if min(len(first), len(second)) < 2:
        return pooled.margin(len(first), len(second))
    variances = np.array([first.sem(), second.sem()]) ** 2
    if not variances.any():
        return 0.0
    freedom = variances.sum() ** 2 / (variances**2 / [len(first) - 1, len(second) - 1]).sum()
    return np.sqrt(variances.sum()) * stats.t.ppf(0.975, freedom)


def difference(
    results: pd.DataFrame, metric: str, model: str, reference: str, spread: Spread | None = None
) -> dict[str, str]:
    """One model less another, as cells of a table."""
    scores, seeds = by_table(results, metric), by_seed(results, metric)
    margin = _margin(seeds[model], seeds[reference], spread or Spread.of(results, metric))
    value, low, high = widened(with_interval(scores[model] - scores[reference]), margin)
    real = np.isfinite(margin) and low * high > 0
    return {
        "difference": bracketed(value, low, high, 4),
        "seeds' margin": f"±{margin:.4f}" if np.isfinite(margin) else "not measured",
        "finding": ("higher" if value > 0 else "lower") if real else "within noise",
    }


def against(results: pd.DataFrame, reference: str, metrics: Sequence[str] = ()) -> pd.DataFrame:
    """Each model's mean, and its difference from the reference."""
    rows = {}
    for metric in metrics or scored(results):
        for model, scores in by_table(results, metric).items():
            seeds = results.loc[results["model"] == model, "seed"].nunique()
            row = {"seeds": str(seeds), "mean": f"{scores.mean():.4f}"}
            if model != reference:
                row |= difference(results, metric, str(model), reference)
            rows[NAMES[metric], model] = row
    return pd.DataFrame(rows).T.fillna("")


def real_differences(table: pd.DataFrame, lead: str) -> str:
    """A finding from rows that ``difference`` made, which are indexed by two names."""
    judged = table[table["finding"] != ""]
    real = judged[judged["finding"] != "within noise"]
    said = [f"{' of '.join(names)}, {cell}" for names, cell in real["difference"].items()]
    count = f"{lead}, {len(real)} of {len(judged)} differences are beyond noise"
    return f"{count}: {'; '.join(said)}." if said else f"{count}."


def section(
    title: str, text: str, results: pd.DataFrame, reference: str, figures: Sequence[Markup]
) -> Section:
    """Each model against the reference, with the real differences as its finding."""
    table = against(results, reference)
    finding = real_differences(table, f"Against '{reference}'")
    return Section(title, f"{text} {RULE}".strip(), table, figures, finding)
