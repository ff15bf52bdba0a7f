"""How each changed column is distributed in the context and in the query."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from tabscope.auditing.sections import bins
from tabscope.core import audit_schema as schema
from tabscope.estimation.comparison import Comparison
from tabscope.tables import Table
from tabscope.tables.columns import Column
from tabscope.tables.prepared import Prepared

_MOST_COLUMNS = 10
_FEWEST_ROWS = 20  # the distribution of a shorter table is nearly a list of its cells


def distribution_section(
    prepared: Prepared, query: Table, comparison: Comparison, blamed: list[schema.BlamedColumn]
) -> list[schema.Distribution]:
    """For the first columns that differ by more than chance, those with a fault first."""
    if min(len(prepared.table.frame), len(query.frame)) < _FEWEST_ROWS:
        return []
    names = [column.name for column in prepared.preparation.used]
    ordered = sorted(blamed, key=lambda column: not column.fault)
    changed = [column.name for column in ordered if column.changed][:_MOST_COLUMNS]
    return [_distribution(prepared, query, comparison, names.index(name)) for name in changed]


def _distribution(
    prepared: Prepared, query: Table, comparison: Comparison, index: int
) -> schema.Distribution:
    column = prepared.preparation.used[index]
    tables = [(table, table.require(column.name, "a feature")) for table in (prepared.table, query)]
    unreadable, measure = [0, 0], ""
    if column.kind == "category":  # from the cells, since a new category has no code
        keys = [column.spelling.keys(*side) for side in tables]
        found = bins.of_levels(keys[0], keys[1], _as_written(column, tables, keys))
        gaps = [int(side.isna().sum()) for side in keys]
    else:
        own = np.flatnonzero(prepared.preparation.owners == index)
        part = int(comparison.drift.sizes[own].argmax()) if column.kind == "text" else 0
        values = [sample.x[:, own[part]] for sample in (prepared.context, comparison.query)]
        measure = column.parts[part] if column.kind == "text" else _unit(column)
        factor = 100 if measure == "in %" else 1
        ours, theirs = ((factor * side)[np.isfinite(factor * side)] for side in values)
        found = bins.of_values(ours, theirs, bins.DATES if column.kind == "date" else bins.NUMBERS)
        if column.kind != "text":
            written = (table.filled(name) for table, name in tables)
            unreadable = [int(np.isnan(v[w]).sum()) for v, w in zip(values, written, strict=True)]
        gaps = [len(values[0]) - len(ours), len(values[1]) - len(theirs)]
    missing = {"unreadable": unreadable, "gaps": np.subtract(gaps, unreadable).tolist()}
    found += [
        schema.Bin(label=label, kind="missing", context=rows[0], query=rows[1])
        for label, rows in missing.items()
        if any(rows)
    ]
    return schema.Distribution(column=column.name, measure=measure, bins=found)


def _unit(column: Column) -> str:
    """Such as ``in kg``. A column's note leaves out a mere sign, and names mixed units."""
    units = column.convention.units if column.convention else ("",)
    if column.kind == "date" or units == ("",):
        return ""
    return column.note if column.note.startswith("in ") else f"in {units[0]}"


def _as_written(
    column: Column, tables: list[tuple[Table, str]], keys: list[pd.Series]
) -> Callable[[str], str]:
    """What gives a category's commonest spelling: in the context, if it is there."""
    texts = [column.spelling.text(*side) for side in tables]

    def spelling(key: str) -> str:
        cells = (text[own.isin([key])] for text, own in zip(texts, keys, strict=True))
        return str(next(side for side in cells if len(side)).mode().iloc[0])

    return spelling
