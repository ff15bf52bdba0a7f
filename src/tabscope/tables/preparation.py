"""Preparation: decided on the context, imposed on the query."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError, counted, quoted
from tabscope.core.results import ColumnRecord, Flag
from tabscope.tables import columns
from tabscope.tables.columns import Column
from tabscope.tables.evidence import levels
from tabscope.tables.table import Table


@dataclass(frozen=True)
class Encoded:
    """A table as numbers, with a flag for each column in which written cells became gaps."""

    x: np.ndarray  # (rows, features) float64, NaN for gaps
    flags: list[Flag]


@dataclass(frozen=True)
class Preparation:
    """The decisions on every column of a context."""

    columns: list[Column]

    @classmethod
    def fit(
        cls,
        table: Table,
        left_out: Mapping[str, str] | None = None,
        y: np.ndarray | None = None,
        classify: bool = False,
    ) -> "Preparation":
        """Decide on each column. Those in ``left_out`` are unused, for the reason given.

        The labels ``y``, if there are any, settle what the cells alone cannot.
        """
        left_out, outcome = left_out or {}, None if y is None else levels(1.0 * y, classify)
        decided = [
            Column(name, table.kind(name), False, left_out[name])
            if name in left_out
            else columns.decide(table, name, outcome)
            for name in table.frame.columns
        ]
        if not any(column.used for column in decided):
            why = "; ".join(f"{column.name!r} is {column.note}" for column in decided[:6])
            raise InputError(
                f"{table.name} has no column to predict from: {why or 'none is left'}."
            )
        return cls(decided)

    @property
    def used(self) -> list[Column]:
        """The columns that reach the model."""
        return [column for column in self.columns if column.used]

    @property
    def owners(self) -> np.ndarray:
        """For each feature, the index in ``used`` of the column that it came from."""
        widths = [len(column.features) for column in self.used]
        return np.repeat(np.arange(len(widths)), widths)

    @property
    def feature_names(self) -> list[str]:
        """One name per feature. A date gives several."""
        return [name for column in self.used for name in column.features]

    @property
    def doubts(self) -> list[str]:
        """Sentences on the decisions that the user may know better."""
        return [doubt for column in self.columns for doubt in column.doubts]

    @property
    def categorical(self) -> np.ndarray:
        """For each feature, whether its numbers are codes of categories."""
        return np.array([column.kind == "category" for column in self.used])[self.owners]

    def records(self) -> list[ColumnRecord]:
        """What was done to each column, as plain data."""
        return [
            ColumnRecord(name=c.name, kind=c.kind, used=c.used, note=c.note) for c in self.columns
        ]

    def extended(self, table: Table) -> "Preparation":
        """With codes for the categories that only this table has. The old ones keep theirs.

        A column that held one category, and now holds more, comes into use.
        """
        decided = list(self.columns)
        for place, column in enumerate(self.columns):
            name = table.find(column.name)
            of_use = column.used or column.note == columns.CONSTANT
            if name is None or column.kind != "category" or not of_use:
                continue
            decided[place] = _with_categories(column, column.spelling.keys(table, name).dropna())
        return replace(self, columns=decided)

    def with_categories(self, keys: Mapping[str, Collection[str]]) -> "Preparation":
        """The same, for the ``keys`` of some columns that are in use."""
        return Preparation(
            [
                _with_categories(own, pd.Series(list(keys[own.name]), dtype=own.categories.dtype))
                if own.name in keys
                else own
                for own in self.columns
            ]
        )

    def encode(self, table: Table) -> Encoded:
        """Turn a table into numbers, matching its columns by name."""
        if missing := [column.name for column in self.used if table.find(column.name) is None]:
            raise InputError(
                f"{table.name} lacks the context's {quoted(missing)}. Add what is missing, "
                "or leave it out of both with --ignore."
            )
        parts, flags = [], []
        for column in self.used:
            features, lost, remark = column.encode(table, table.require(column.name, "a feature"))
            parts.append(features)
            if remark:
                flags.append(Flag(code=remark, columns=[column.name], rows=[]))
            if lost.any():
                code = "unseen_category" if column.kind == "category" else "unparsed"
                rows = table.frame.index[lost].tolist()
                flags.append(Flag(code=code, columns=[column.name], rows=rows))
        if woken := [column.name for column in self.columns if _has_woken(column, table)]:
            flags.append(Flag(code="constant_in_context", columns=woken, rows=[]))
        return Encoded(np.vstack([part.T for part in parts]).T, flags)  # each column lies together


def _with_categories(column: Column, keys: pd.Series) -> Column:
    new = keys[~keys.isin(column.categories)].drop_duplicates().sort_values()
    if not len(new):
        return column
    categories = column.categories.append(pd.Index(new))
    return replace(column, used=True, note=counted(len(categories), "value"), categories=categories)


def _has_woken(column: Column, table: Table) -> bool:
    """Whether a column that was constant or empty in the context is no longer so."""
    if column.note not in (columns.CONSTANT, columns.EMPTY) or not (
        name := table.find(column.name)
    ):
        return False
    cells = table.frame[name] if table.cells[name].native else column.spelling.keys(table, name)
    if column.note == columns.EMPTY:
        return bool(cells.notna().any())
    return bool(cells.isna().any() or cells.nunique() > 1)
