"""How useful a table is likely to be for pre-training, told from a few of its properties."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tabscope.core.results import Record
from tabscope.lab.pretrain.corpus import CorpusTable, correlations
from tabscope.lab.pretrain.sampler import MAX_MODE

PROPERTIES = ("features", "rows", "categorical", "related")
# Each single table's properties, and its model's mean AUC on dev/: from the study features-vs-rows.
MEASURED = Path(__file__).with_name("usefulness.csv")


def usable_targets(table: CorpusTable) -> int:
    """The columns that are at least half filled and that vary enough for the sampler."""
    known = (column[~np.isnan(column)] for column in table.values.T)
    return sum(
        2 * len(values) >= len(table.values)
        and bool(np.unique(values, return_counts=True)[1].max() <= MAX_MODE * len(values))
        for values in known
    )


def task_count(table: CorpusTable, max_features: int) -> int:
    """Pairs of a usable target and a set of up to ``max_features`` other columns."""
    others = table.values.shape[1] - 1
    sizes = range(1, min(others, max_features) + 1)
    return usable_targets(table) * sum(math.comb(others, size) for size in sizes)


def properties(table: CorpusTable) -> Record:
    """``related`` is the mean, over the columns, of the closest rank correlation with another."""
    closeness = correlations(table.values, "spearman")
    np.fill_diagonal(closeness, 0)
    return {
        "features": table.values.shape[1] - 1,
        "rows": len(table.values),
        "categorical": float(table.categorical.mean()),
        "related": float(closeness.max(1).mean()),
    }


class Usefulness:
    """A ridge regression of ``auc`` on the properties, all but the share as logarithms."""

    def __init__(self, measured: pd.DataFrame, names: Sequence[str] = PROPERTIES) -> None:
        self._names, self._auc = list(names), measured["auc"].to_numpy()
        self._narrowest = measured["features"].min()
        inputs, pipeline = self._inputs(measured), make_pipeline(StandardScaler(), Ridge())
        self.left_out = cross_val_predict(pipeline, inputs, self._auc, cv=LeaveOneOut())
        self._pipeline = pipeline.fit(inputs, self._auc)

    def _inputs(self, tables: pd.DataFrame) -> np.ndarray:
        logs = {name: np.log(tables[name] + 0.01) for name in ("features", "rows", "related")}
        return tables.assign(**logs)[self._names].to_numpy(float)

    def predict(self, table: Record) -> float | None:
        """The AUC to expect, within the range that was seen. None if no table so narrow was."""
        if table["features"] < self._narrowest:
            return None
        predicted = self._pipeline.predict(self._inputs(pd.DataFrame([table])))
        return float(predicted.clip(self._auc.min(), self._auc.max())[0])

    def accuracy(self) -> Record:
        """How well each table was predicted from the others, and how well by their mean."""
        count = len(self._auc)
        return {
            "tables": count,
            "r2": float(r2_score(self._auc, self.left_out)),
            "error": float(np.abs(self._auc - self.left_out).mean()),
            "constant_error": float(np.abs(self._auc - self._auc.mean()).mean())
            * count
            / (count - 1),
        }
