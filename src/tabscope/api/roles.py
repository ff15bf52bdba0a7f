"""Columns that have a part to play other than being features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError
from tabscope.reliability.folds import Structure
from tabscope.tables import Preparation, Table, columns
from tabscope.tables.categories import Spelling
from tabscope.tables.cells import without_zero_fraction
from tabscope.tables.conventions import numbers_of

_MOST_EXACT_SEGMENTS = 12


@dataclass(frozen=True)
class Roles:
    """The names given as ``id``, ``time``, ``group`` and ``ignore``."""

    id: str | None = None
    time: str | None = None
    group: str | None = None
    ignore: Sequence[str] = ()

    def left_out(self) -> dict[str, str]:
        """Each of these columns, with the reason that it is not a feature."""
        ignored = [self.ignore] if isinstance(self.ignore, str) else self.ignore
        named = ((self.id, "the id"), (self.time, "the time"), (self.group, "the group"))
        reasons = dict.fromkeys(ignored, "ignored on request")
        return reasons | {name: role for name, role in named if name is not None}

    def structure(self, table: Table) -> Structure:
        """The time and the group of each row."""
        time = group = None
        if self.time is not None:
            name = table.require(self.time, "the time")
            time = columns.parsed(table, name).values
            _require_filled(table, name, np.isnan(time), "a date or a number")
        if self.group is not None:
            name = table.require(self.group, "the group")
            group = pd.factorize(Spelling.of(table, name).keys(table, name))[0]
            _require_filled(table, name, group < 0, "a group")
        return Structure(time, group)


def _require_filled(table: Table, name: str, gaps: np.ndarray, what: str) -> None:
    if gaps.any():
        row = table.frame.index[gaps][0]
        raise InputError(
            f"Column {name!r} of {table.name} needs {what} in every row, and row {row} "
            "(counting from 0) has none."
        )


def ids(table: Table, name: str) -> list[str]:
    """Each row's id as it was written, without outer spaces."""
    column = table.frame[table.require(name, "the id")]
    text = column.astype("string").str.strip().fillna("")
    return (without_zero_fraction(text) if column.dtype.kind == "f" else text).tolist()


def id_keys(table: Table, name: str) -> list[str]:
    """Ids to join on: none may be blank, and 7.0 is 7."""
    keys = without_zero_fraction(pd.Series(ids(table, name)))
    _require_filled(table, name, (keys == "").to_numpy(), "an id")
    return keys.tolist()


def segments(table: Table, name: str, preparation: Preparation) -> pd.Series:
    """Each row's segment: its value, or its quarter if the column has many numbers."""
    name = table.require(name, "the segment")
    feature = next((c for c in preparation.used if table.find(c.name) == name), None)
    if table.kind(name) == "number":
        parsed = numbers_of(table, name, feature.convention if feature else None)
        values = pd.Series(parsed.values).replace([np.inf, -np.inf], np.nan)
        if values.nunique() > _MOST_EXACT_SEGMENTS:
            groups = values.groupby(pd.qcut(values, 4, labels=False, duplicates="drop"))
            ends = zip(groups.transform("min"), groups.transform("max"), strict=True)
            return pd.Series([f"{a:g} to {b:g}" for a, b in ends]).mask(values.isna(), "(gap)")
    spelling = feature.spelling if feature else Spelling.of(table, name)
    spelt, keys = spelling.text(table, name), spelling.keys(table, name)
    return spelt.groupby(keys).transform("first").fillna("(gap)")
