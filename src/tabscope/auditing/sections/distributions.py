"""How each changed column is distributed in the context and in the query."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from tabscope.auditing.sections import bins
from tabscope.core import audit_schema as schema
from tabscope.counting import grids
from tabscope.counting.columns import shown_factor
from tabscope.counting.summary import Summary
from tabscope.tables import Preparation, Table
from tabscope.tables.columns import Column

_MOST_COLUMNS = 10
_FEWEST_ROWS = 20  # the distribution of a shorter table is nearly a list of its cells


class Side(NamedTuple):
    """One table: the rows that are at hand and, if those are not all, the summary of every row."""

    table: Table
    x: np.ndarray
    summary: Summary | None = None


class _Counted(NamedTuple):
    """The rows of each value or category, and of those that have none."""

    values: pd.Series
    unreadable: int
    gaps: int


def distribution_section(
    preparation: Preparation,
    sides: tuple[Side, Side],
    cells: list[np.ndarray | None] | None,
    drift: np.ndarray,
    blamed: list[schema.BlamedColumn],
    faulty: list[str],
) -> list[schema.Distribution]:
    """For the first columns that differ by more than chance, those with a fault first.

    Args:
        cells: The grid of each feature, if the sides have summaries.
        drift: How far each feature has moved.
        faulty: The columns that have a fault in some stretch.
    """
    if min(len(side.x) for side in sides) < _FEWEST_ROWS:
        return []
    names = [column.name for column in preparation.used]
    ordered = sorted(blamed, key=lambda column: not (column.fault or column.name in faulty))
    found = []
    for name in [c.name for c in ordered if c.changed or c.name in faulty][:_MOST_COLUMNS]:
        column = preparation.used[names.index(name)]
        own = np.flatnonzero(preparation.owners == names.index(name))
        part = int(drift[own].argmax()) if column.kind == "text" else 0
        grid = cells[own[part]] if cells else None
        counted = [_counted(side, column, own[part], grid) for side in sides]
        measure = column.parts[part] if column.kind == "text" else _unit(column)
        shown = _bins(column, counted, grid, [side.table for side in sides])
        found.append(schema.Distribution(column=name, measure=measure, bins=shown))
    return found


def _counted(side: Side, column: Column, feature: int, grid: np.ndarray | None) -> _Counted:
    table, name = side.table, side.table.require(column.name, "a feature")
    if side.summary:
        return _from_summary(side.summary, column, feature, grid)
    if column.kind == "category":  # from the cells, since a new category has no code
        keys = column.spelling.keys(table, name)
        return _Counted(keys.value_counts(), 0, int(keys.isna().sum()))
    values = shown_factor(column) * side.x[:, feature]
    finite = values[np.isfinite(values)]
    unreadable = 0 if column.kind == "text" else int(np.isnan(values[table.filled(name)]).sum())
    return _Counted(
        pd.Series(finite).value_counts(), unreadable, len(values) - len(finite) - unreadable
    )


def _from_summary(
    summary: Summary, column: Column, feature: int, grid: np.ndarray | None
) -> _Counted:
    assert summary.columns
    counts = summary.columns.by_feature[feature]
    if grid is None:
        unseen = summary.columns.unseen.get(column.name, Counter())
        keys, rows = [*column.categories, *unseen], [*counts[:-1], *unseen.values()]
        return _Counted(pd.Series(rows, keys), 0, counts[-1] - sum(unseen.values()))
    unreadable = sum(
        summary.flags.count(c, column.name) for c in ("unparsed", "unparsed_in_context")
    )
    values = pd.Series(counts[:-1], grids.stand_ins(grid)).groupby(level=0).sum()
    return _Counted(values, unreadable, counts[-1] - unreadable)


def _bins(
    column: Column, sides: list[_Counted], grid: np.ndarray | None, tables: list[Table]
) -> list[schema.Bin]:
    counts = bins.side_by_side(sides[0].values, sides[1].values)
    if column.kind == "category":
        found = bins.of_levels(counts, _as_written(column, tables))
    else:
        found = bins.of_values(counts, bins.DATES if column.kind == "date" else bins.NUMBERS, grid)
    missing = {"unreadable": [s.unreadable for s in sides], "gaps": [s.gaps for s in sides]}
    return found + [
        schema.Bin(label=label, kind="missing", context=int(rows[0]), query=int(rows[1]))
        for label, rows in missing.items()
        if any(rows)
    ]


def _unit(column: Column) -> str:
    """Such as ``in kg``. A column's note leaves out a mere sign, and names mixed units."""
    units = column.convention.units if column.convention else ("",)
    if column.kind in ("date", "category") or units == ("",):
        return ""
    return column.note if column.note.startswith("in ") else f"in {units[0]}"


def _as_written(column: Column, tables: list[Table]) -> Callable[[str], str]:
    """What gives a category's commonest spelling: in the context, if it is there."""
    sides = [(table, table.require(column.name, "a feature")) for table in tables]
    written = [(column.spelling.keys(*side), column.spelling.text(*side)) for side in sides]

    def spelling(key: str) -> str:
        for keys, text in written:
            if len(cells := text[keys.isin([key])]):
                return str(cells.mode().iloc[0])
        return key.rpartition("\t")[2]  # it is in no sampled row

    return spelling
