"""The target column: its task, its classes and its labels as numbers."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError, quoted
from tabscope.core.results import TASKS, Kind, TaskName
from tabscope.tables import columns, units
from tabscope.tables.categories import Evidence, Spelling
from tabscope.tables.conventions import Convention, numbers_of
from tabscope.tables.evidence import levels, link
from tabscope.tables.table import Table

MAX_CLASSES = 200
_MOST_NUMBERED_CLASSES = 10
_MOST_LIKELY_CODES = 50  # up to this many whole numbers may well be classes
_LARGEST_VALUE = 1e30


def _number_keys(values: np.ndarray) -> pd.Series:
    written = [None if np.isnan(v) else np.format_float_positional(v, trim="-") for v in values + 0]
    return pd.Series(written, dtype="string[pyarrow]")


def _told_by_features(table: Table, target: str) -> Evidence:
    @cache
    def features() -> list[np.ndarray]:
        found = []
        for name in table.frame.columns.drop(target):
            with suppress(InputError):  # an ambiguous column is reported if it is used
                if (column := columns.decide(table, name)).used:
                    found.append(
                        levels(column.encode(table, name)[0][:, 0], column.kind == "category")
                    )
        return found

    return lambda rows, kinds: any(link(f[rows], kinds, len(features())) for f in features())


@dataclass(frozen=True)
class Target:
    """The decisions made on the context's target."""

    name: str
    kind: Kind
    task: TaskName
    classes: list[str]  # as the context spells them; empty for regression
    keys: pd.Index
    spelling: Spelling = field(default_factory=Spelling)
    convention: Convention | None = None
    doubts: tuple[str, ...] = ()

    @classmethod
    def fit(cls, table: Table, name: str, task: str | None = None) -> "Target":
        """Text, or at most ten whole numbers, make classes; other numbers make a regression."""
        if task not in (None, *TASKS):
            raise InputError(f"The task must be one of {quoted(TASKS)}, not {task!r}.")
        where = f"The target {name!r} in {table.name}"
        kind, cells = table.kind(name), table.cells[name]
        if kind == "number" or task == "regression":
            values, convention, _ = numbers_of(table, name)
            distinct = np.unique(values[np.isfinite(values)])
            whole = not (distinct % 1).any()
            few = len(distinct) <= (_MOST_NUMBERED_CLASSES if whole else 2)
            if task == "regression" or not (few or task):
                if not cells.holds("number"):
                    raise InputError(f"{where} does not hold numbers, so it is no regression.")
                if len(distinct) < 2:
                    raise InputError(f"{where} has one value in the context. It must vary.")
                if np.abs(distinct).max() > _LARGEST_VALUE:
                    raise InputError(
                        f"{where} has values beyond 1e30. Rescale it, or make them gaps."
                    )
                doubt = (
                    f"The target {name!r} has {len(distinct)} different whole numbers, and was taken "
                    "as a regression. If they are codes of classes, pass --task classification."
                )
                coded = (
                    whole and not task and len(distinct) <= min(_MOST_LIKELY_CODES, len(values) / 2)
                )
                return cls(
                    name,
                    "number",
                    "regression",
                    [],
                    pd.Index([]),
                    Spelling(),
                    convention,
                    (doubt,) * coded,
                )
            names = keys = _number_keys(distinct)
            exact = convention.units[0] in units.SIGNS
            if cells.has_code_digits:  # 007 keeps its zeros, unless 7 is there as well
                names = Spelling().text(table, name).groupby(values).unique()
                exact, names = (names.str.len() == 1).all(), names.str[0]
            if exact and not (np.isnan(values) & table.filled(name)).any():
                target = cls(name, kind, "classification", list(names), pd.Index(keys))
                return replace(target, convention=convention)._checked(where)
            kind = "category"  # numbered classes beside named ones
        spelling = Spelling.of(table, name, _told_by_features(table, name), target=True)
        spelt, keys = spelling.text(table, name), spelling.keys(table, name)
        if keys.nunique() >= max(20, 0.9 * keys.count()):
            raise InputError(f"{where} differs in nearly every row, so it has no classes to learn.")
        pairs = pd.DataFrame({"key": keys, "spelt": spelt}).value_counts().sort_index()
        commonest = pairs.sort_values(ascending=False, kind="stable").reset_index()
        commonest = commonest.drop_duplicates("key").sort_values("spelt")
        classes, order = list(commonest["spelt"]), pd.Index(commonest["key"])
        target = cls(name, kind, "classification", classes, order, spelling)
        return replace(target, doubts=spelling.doubts)._checked(where)

    def _checked(self, where: str) -> "Target":
        if len(self.classes) < 2:
            found = f"only the class {self.classes[0]!r}" if self.classes else "no labels"
            raise InputError(
                " ".join(
                    [
                        f"{where} has {found} in the context. At least two classes are needed.",
                        *self.doubts,
                    ]
                )
            )
        if len(self.classes) > MAX_CLASSES:
            raise InputError(
                f"{where} has {len(self.classes):,} different values, and the limit is {MAX_CLASSES} "
                "classes. Check that it is the right column, or group its rare values."
            )
        return self

    def encode(self, table: Table) -> np.ndarray:
        """Values or class numbers: NaN without a label, -1 for a class not known."""
        name = table.require(self.name, "the target")
        if self.kind == "number":
            values = numbers_of(table, name, self.convention).values
            values = np.where(np.isfinite(values), values, np.nan)
            if self.task == "regression":
                return values
        keys = self.spelling.keys(table, name)
        if self.kind == "number":
            codes, distinct = pd.factorize(values, use_na_sentinel=False)
            numbered = _number_keys(distinct).iloc[codes].reset_index(drop=True)
            keys = numbered.fillna(keys.where(table.filled(name)))
        return np.where(keys.isna(), np.nan, self.keys.get_indexer(pd.Index(keys)))

    def numbers_of(self, labels: Iterable[object]) -> np.ndarray:
        """The number of each of these classes, or -1."""
        y = self.encode(Table(pd.DataFrame({self.name: list(labels)}), "the classes"))
        return np.nan_to_num(y, nan=-1).astype(int)

    def respelt(self, table: Table) -> np.ndarray:
        """Where a label differs from its class's name in letter case."""
        if self.kind == "number":
            return np.zeros(len(table.frame), bool)
        spelt = self.spelling.text(table, self.name)
        folded = spelt.str.casefold().isin([name.casefold() for name in self.classes])
        return (folded & ~spelt.isin(self.classes)).to_numpy(bool)
