"""The rules by which each earlier release turned a table into numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tabscope.tables import columns
from tabscope.tables.cells import Cells
from tabscope.tables.earlier.cells import EarlierCells
from tabscope.tables.options import ReadOptions
from tabscope.tables.patterns import contains
from tabscope.tables.preparation import Encoded, Preparation
from tabscope.tables.prepared import Prepared, as_context
from tabscope.tables.table import Table
from tabscope.tables.units import SIGNS

_FIRST = "0.1.0"
RELEASES = ("0.2.0", _FIRST)


@dataclass(frozen=True)
class Rules:
    """One way in which a release read and prepared tables.

    Some files were ``misread``: UTF-8 as Windows-1252, and Parquet's INT96 times as nanoseconds,
    which overflow. Nothing that was stored says which.
    """

    release: str
    misread: bool = False

    def options(self, options: ReadOptions) -> ReadOptions:
        """In 0.1.0 case was always ignored, NA was always a gap, and a footer was a row."""
        if self.release == _FIRST:
            return replace(options, case="ignore", na="gap", footers=False)
        return options

    def may_apply(self, table: Table) -> bool:
        """Whether these rules differ on this table from the release's plain ones, or are those."""
        return not self.misread or any(_misread(c, table) is not None for c in table.cells.values())

    def read(self, table: Table) -> Table:
        """A table of today, with its cells as they were understood then."""
        cells = dict(table.cells)
        for name, today in table.cells.items():
            if not isinstance(today, EarlierCells):
                column = _misread(today, table) if self.misread else None
                cells[name] = EarlierCells(today.column if column is None else column)
        return replace(table, options=self.options(table.options), cells=cells)

    def fit(self, table: Table, left_out: Mapping[str, str]) -> Preparation:
        """The decisions on a table without labels."""
        decide = _first_decisions if self.release == _FIRST else Preparation.fit
        return _Preparation(decide(self.read(table), left_out).columns, self)

    def prepare(
        self, table: Table, target: str, task: str | None, left_out: Mapping[str, str]
    ) -> Prepared:
        """What ``Prepared.of`` gave."""
        prepared = Prepared.of(self.read(table), target, task, left_out)
        if self.release != _FIRST:
            return replace(prepared, preparation=_Preparation(prepared.preparation.columns, self))
        unused = {table.require(name, why): why for name, why in left_out.items()}
        preparation = self.fit(prepared.table, unused)
        x = preparation.encode(prepared.table).x
        context = as_context(preparation, x, prepared.context.y, len(prepared.target.classes))
        return replace(prepared, preparation=preparation, context=context)


@dataclass(frozen=True)
class _Preparation(Preparation):
    rules: Rules

    def encode(self, table: Table) -> Encoded:
        return super().encode(self.rules.read(table))


def _misread(cells: Cells, table: Table) -> pd.Series | None:
    """The column as it may have been misread, if that is another."""
    column = cells.column
    if column.dtype == "datetime64[us]":
        nanoseconds = (column.to_numpy().view(np.int64) * 1000).view("datetime64[ns]")
        return pd.Series(nanoseconds).where(column.notna())
    if cells.native or table.original is not None:
        return None
    text = column.astype("string[pyarrow]")
    if not contains(text, "[^[:ascii:]]").any():
        return None
    return text.map(lambda cell: cell.encode().decode("cp1252", "replace"), na_action="ignore")


def _first_decisions(table: Table, left_out: Mapping[str, str]) -> Preparation:
    """What release 0.1.0 decided on each column."""
    table, decided = replace(table, declared={}), []
    for name in table.frame.columns:
        if name in left_out:
            decided.append(columns.Column(name, table.kind(name), False, left_out[name]))
            continue
        column = columns.decide(table, name)
        if found := column.convention:
            if not set(found.units) <= set(SIGNS) and not table.cells[name].native:
                column = columns.decide_text(table, name)  # units and times were text
            else:  # and no two-digit year was put back a century
                parts = column.parts if column.kind == "date" else ()
                column = replace(column, convention=replace(found, past=False), parts=parts)
        if column.used:
            values = column.encode(table, name)[0][:, 0]
            column = replace(column, used=len(np.unique(values[~np.isnan(values)])) > 1)
        decided.append(column)
    return Preparation(decided)
