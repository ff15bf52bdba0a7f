"""Flags on what is amiss in a context, or in a query."""

import numpy as np

from tabscope.auditing import checks
from tabscope.core.results import Flag
from tabscope.counting.summary import Summary, missing_code
from tabscope.models.exposure import Exposure
from tabscope.tables import Table
from tabscope.tables.prepared import Prepared

_EXPOSURE_FLAGS = {"seen": "training_rows", "unknown": "maybe_training_rows"}


def context_flags(
    prepared: Prepared, hashes: np.ndarray, exposure: Exposure, seed: int
) -> list[Flag]:
    """What is amiss in the context. ``hashes`` are those of its rows."""
    context, index = prepared.context, prepared.table.frame.index
    used, flags = prepared.preparation.used, list(prepared.flags)
    if exposure in _EXPOSURE_FLAGS:
        flags.append(Flag(code=_EXPOSURE_FLAGS[exposure], columns=[], rows=[]))
    leaks = np.unique(prepared.preparation.owners[checks.leaking_features(context, seed)])
    flags += [Flag(code="target_leak", columns=[used[i].name], rows=[]) for i in leaks]
    if repeats := index[checks.repeated_rows(hashes)].tolist():
        flags.append(Flag(code="duplicates", columns=[], rows=repeats))
    if context.classes and (alone := index[np.bincount(context.y)[context.y] == 1].tolist()):
        flags.append(Flag(code="rare_class", columns=[prepared.target.name], rows=alone))
    return flags


def counted_flags(
    summary: Summary, twin_chance: float, with_impossible: bool, most: int | None
) -> list[Flag]:
    """What was found while counting a query. Each flag lists at ``most`` so many rows.

    Scores that are no probabilities count as missing, unless they were assessed ``with_impossible``.
    """
    missing, dropped = missing_code(with_impossible), {missing_code(not with_impossible)}
    if not checks.is_overlap(summary.flags.of_code["overlap"], summary.rows, twin_chance):
        dropped.add("overlap")
    return [
        flag | {"code": "missing_prediction"} if flag["code"] == missing else flag
        for flag in summary.flags.flags(most)
        if flag["code"] not in dropped
    ]


def column_flags(prepared: Prepared, query: Table, empty: np.ndarray) -> list[Flag]:
    """What is amiss in the columns of a query, less its target. ``empty`` marks features."""
    preparation, flags = prepared.preparation, []
    for owner in np.unique(preparation.owners[empty]):
        flags.append(Flag(code="empty_in_query", columns=[preparation.used[owner].name], rows=[]))
    matched = [found for column in preparation.columns if (found := query.find(column.name))]
    if extra := [name for name in query.frame.columns if name not in matched]:
        flags.append(Flag(code="extra_columns", columns=extra, rows=[]))
    if matched != [name for name in query.frame.columns if name not in extra]:
        flags.append(Flag(code="reordered_columns", columns=[], rows=[]))
    return flags


def respelt_categories(prepared: Prepared, query: Table, code: str) -> list[Flag]:
    """Categories that we read as the context's, but that a model may not: ``RENT`` for ``rent``."""
    flags = []
    for column in prepared.preparation.used:
        if column.kind != "category":
            continue
        name = query.require(column.name, "a feature")
        written = query.frame[name].astype("string")
        usual = prepared.table.frame[column.name].astype("string").dropna().unique()
        known = column.spelling.keys(query, name).isin(column.categories).to_numpy(bool)
        if rows := query.frame.index[known & ~written.isin(usual).to_numpy(bool)].tolist():
            flags.append(Flag(code=code, columns=[column.name], rows=rows))
    return flags
