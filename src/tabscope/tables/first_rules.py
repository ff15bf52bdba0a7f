"""A table as release 0.1.0 prepared it, by which a monitor or a training run stored then knows it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tabscope.tables import columns, numbers
from tabscope.tables.options import ReadOptions
from tabscope.tables.preparation import Preparation
from tabscope.tables.table import Table


def options_then(options: ReadOptions) -> ReadOptions:
    """Case was always ignored, NA was always a gap, and a footer was a row."""
    return replace(options, case="ignore", na="gap", footers=False)


def preparation_then(table: Table, left_out: Mapping[str, str]) -> Preparation:
    """The decisions on a table that has ``options_then``."""
    table, decided = replace(table, declared={}), []
    for name in table.frame.columns:
        if name in left_out:
            decided.append(columns.Column(name, table.kind(name), False, left_out[name]))
            continue
        column = columns.decide(table, name)
        if found := column.convention:
            if not set(found.units) <= set(numbers.SIGNS) and not table.cells[name].native:
                column = columns.decide_text(table, name)  # units and times were text
            else:  # and no two-digit year was put back a century
                parts = column.parts if column.kind == "date" else ()
                column = replace(column, convention=replace(found, past=False), parts=parts)
        if column.used:
            values = column.encode(table, name)[0][:, 0]
            column = replace(column, used=len(np.unique(values[~np.isnan(values)])) > 1)
        decided.append(column)
    return Preparation(decided)
