"""Differences between ways to train, judged against both the tables' and the seeds' noise.

``results`` has one row per ``model`` (a way to train), ``seed`` and ``table``.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from tabscope.lab.evaluation.statistics import with_interval
from tabscope.lab.studies.sections import bracketed

NAMES = {"auc": "AUC", "r2": "R²", "mar": "MAR"}
RULE = (
    "A difference is called real only if its interval over the tables leaves out 0, and it exceeds "
    "what the seeds alone would give 19 times in 20."
)


def by_table(results: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Scores (tables, models), averaged over the seeds."""
    return results.pivot_table(metric, "table", "model", sort=False)


def by_seed(results: pd.DataFrame, metric: str) -> pd.Series:
    """The mean over the tables, by model and seed."""
    return results.groupby(["model", "seed"], sort=False)[metric].mean()


def scored(results: pd.DataFrame) -> list[str]:
    """AUC, and R² if any table was a regression."""
    return [name for name in ("auc", "r2") if name in results and results[name].notna().any()]


@dataclass(frozen=True)
class Spread:
    """The standard deviation between seeds, pooled over the models that have several."""

    deviation: float
    freedom: int

    @classmethod
    def of(cls, results: pd.DataFrame, metric: str) -> "Spread":
        """NaN if no model has two seeds."""
        means = by_seed(results, metric).dropna()
        squares = np.square(means - means.groupby("model").transform("mean")).sum()
        freedom = len(means) - means.groupby("model").ngroups
        return cls(float(np.sqrt(squares / freedom)) if freedom else np.nan, freedom)

    def margin(self, first: int, second: int) -> float:
        """The 95% bound of the difference between means of so many seeds, if nothing else differs."""
        return self.deviation * np.sqrt(1 / first + 1 / second) * stats.t.ppf(0.975, self.freedom)


def difference(
    results: pd.DataFrame, metric: str, model: str, reference: str, spread: Spread | None = None
) -> dict[str, str]:
    """One model less another, as cells of a table."""
    scores, seeds = by_table(results, metric), results.groupby("model")["seed"].nunique()
    value, low, high = with_interval(scores[model] - scores[reference])
    margin = (spread or Spread.of(results, metric)).margin(seeds[model], seeds[reference])
    real = low * high > 0 and abs(value) > margin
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
