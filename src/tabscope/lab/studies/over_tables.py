"""Figures in which each table counts equally, with intervals from resampling whole tables."""

import numpy as np
import pandas as pd

from tabscope.lab.evaluation.statistics import with_interval
from tabscope.lab.studies.sections import bracketed, mean_cell


def per_table(rows: pd.DataFrame, values: pd.Series) -> pd.Series:
    """Each table's mean, with every kind of shift counting equally."""
    values = values[rows.index].astype(float)
    return values.groupby([rows["table"], rows["shift"]]).mean().groupby("table").mean().dropna()


def mean_over_tables(rows: pd.DataFrame, values: pd.Series, digits: int = 3) -> str:
    """The mean of the tables' means, with its interval."""
    return mean_cell(per_table(rows, values), digits)


def table_over_tables(parts: dict[str, pd.DataFrame], values: dict[str, pd.Series]) -> pd.DataFrame:
    """The mean over tables of each of the values (rows), in each part of the records (columns)."""
    columns = {
        part: {name: mean_over_tables(rows, own) for name, own in values.items()}
        for part, rows in parts.items()
        if len(rows)
    }
    return pd.DataFrame(columns)


def ratio_over_tables(rows: pd.DataFrame, part: pd.Series, whole: pd.Series) -> str:
    """One mean over another, with a paired bootstrap interval."""
    both = pd.concat([per_table(rows, part), per_table(rows, whole)], axis=1).dropna().to_numpy()
    if len(both) < 2:
        return f"{both[0, 0] / both[0, 1]:.2f}" if len(both) else "–"

    def ratio(tables: np.ndarray, axis: int = -1) -> np.ndarray:
        part, whole = both.T[:, tables.astype(int)].mean(axis)
        return part / whole

    return bracketed(*with_interval(range(len(both)), ratio), digits=2)  # resamples whole tables


def has(rows: pd.DataFrame, column: str) -> bool:
    """Whether any of the records has this value."""
    return column in rows and bool(rows[column].notna().any())


def with_eval_alone(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """All the records, and those of the tables that nothing was tuned on."""
    parts = {"all tables": rows, "eval alone": rows[rows["split"] == "eval"]}
    return {part: own for part, own in parts.items() if len(own)}


def share(among: pd.Series, marked: pd.Series) -> str:
    """The share of the records ``among`` which are ``marked``, with both counts."""
    count, total = int((among & marked).sum()), int(among.sum())
    return f"{count / total:.0%} ({count} of {total})" if total else "–"
