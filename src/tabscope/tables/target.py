"""The target column: its task, its classes and its labels as numbers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError, quoted
from tabscope.core.results import TASKS, Kind, TaskName
from tabscope.tables import cells, columns
from tabscope.tables.table import Table

MAX_CLASSES = 200
_MOST_NUMBERED_CLASSES = 10
_LARGEST_VALUE = 1e30


def _number_keys(values: np.ndarray) -> pd.Series:
    written = [None if np.isnan(v) else np.format_float_positional(v, trim="-") for v in values + 0]
    return pd.Series(written, dtype="string[pyarrow]")


@dataclass(frozen=True)
class Target:
    """The decisions made on the context's target."""

    name: str
    kind: Kind
    task: TaskName
    classes: list[str]  # as the context spells them; empty for regression
    keys: pd.Index

    @classmethod
    def fit(cls, table: Table, name: str, task: str | None = None) -> "Target":
        """Text, or at most ten whole numbers, make classes; other numbers make a regression."""
        if task not in (None, *TASKS):
            raise InputError(f"The task must be one of {quoted(TASKS)}, not {task!r}.")
        where = f"The target {name!r} in {table.name}"
        kind = columns.kind_of(table, name)
        spelt, keys = cells.text(table.frame[name]), cells.category_keys(table.frame[name])
        if kind == "number" or task == "regression":
            values = table.numbers(name)
            distinct = np.unique(values[np.isfinite(values)])
            few = len(distinct) <= (2 if (distinct % 1).any() else _MOST_NUMBERED_CLASSES)
            if task == "regression" or not (few or task):
                if not cells.parses(table.frame[name], values):
                    raise InputError(f"{where} does not hold numbers, so it is no regression.")
                if len(distinct) < 2:
                    raise InputError(f"{where} has one value in the context. It must vary.")
                if np.abs(distinct).max() > _LARGEST_VALUE:
                    raise InputError(
                        f"{where} has values beyond 1e30. Rescale it, or make them gaps."
                    )
                return cls(name, "number", "regression", [], pd.Index([]))
            if (np.isnan(values) & cells.filled(table.frame[name])).any():
                kind = "category"  # numbered classes beside named ones
            else:
                order = pd.Index(_number_keys(distinct))
                return cls._of_classes(name, kind, list(order), order, where)
        if keys.nunique() >= max(20, 0.9 * keys.count()):
            raise InputError(f"{where} differs in nearly every row, so it has no classes to learn.")
        pairs = pd.DataFrame({"key": keys, "spelt": spelt}).value_counts().sort_index()
        commonest = pairs.sort_values(ascending=False, kind="stable").reset_index()
        commonest = commonest.drop_duplicates("key").sort_values("spelt")
        return cls._of_classes(
            name, kind, list(commonest["spelt"]), pd.Index(commonest["key"]), where
        )

    @classmethod
    def _of_classes(
        cls, name: str, kind: Kind, classes: list[str], keys: pd.Index, where: str
    ) -> "Target":
        if len(classes) < 2:
            found = f"only the class {classes[0]!r}" if classes else "no labels"
            raise InputError(
                f"{where} has {found} in the context. At least two classes are needed."
            )
        if len(classes) > MAX_CLASSES:
            raise InputError(
                f"{where} has {len(classes):,} different values, and the limit is {MAX_CLASSES} "
                "classes. Check that it is the right column, or group its rare values."
            )
        return cls(name, kind, "classification", classes, keys)

    def encode(self, table: Table) -> np.ndarray:
        """Values or class numbers: NaN without a label, -1 for a class not known."""
        name = table.require(self.name, "the target")
        keys = cells.category_keys(table.frame[name])
        if self.kind == "number":
            values = table.numbers(name)
            values[~np.isfinite(values)] = np.nan
            if self.task == "regression":
                return values
            named = keys.where(cells.filled(table.frame[name])).reset_index(drop=True)
            keys = _number_keys(values).fillna(named)
        return np.where(keys.isna(), np.nan, self.keys.get_indexer(pd.Index(keys)))

    def respelt(self, table: Table) -> np.ndarray:
        """Where a label differs from its class's name in letter case."""
        spelt = cells.text(table.frame[self.name])
        folded = spelt.str.casefold().isin([name.casefold() for name in self.classes])
        return (folded & ~spelt.isin(self.classes)).to_numpy(bool)
