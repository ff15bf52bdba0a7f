"""What kind a column is, whether it is of use, and how its cells become numbers."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from pandas.api import types

from tabscope.core.errors import counted
from tabscope.core.results import Kind
from tabscope.tables import cells
from tabscope.tables.table import Table

_ENOUGH_TO_TELL = 20  # under this many cells, all-different values are no sign of an identifier
_ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|key|no|index|uuid)$)|[a-z]I[Dd]$|^Unnamed: 0$")
_DATE_PARTS = ("month", "day_of_week", "hour")


@dataclass(frozen=True)
class Column:
    """The decisions made on one column of the context."""

    name: str
    kind: Kind
    used: bool = True
    note: str = ""
    categories: pd.Index = field(default_factory=lambda: pd.Index([]))
    date_order: str | None = None
    date_parts: tuple[str, ...] = ()

    def encode(self, table: Table, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Features (rows, one or more) from column ``name``, and where a written cell was lost."""
        column = table.frame[name]
        if self.kind == "category":
            keys = cells.category_keys(column)
            codes = self.categories.get_indexer(pd.Index(keys))
            lost = (codes < 0) & keys.notna().to_numpy()
            return np.where(codes < 0, np.nan, codes)[:, None], lost
        if self.kind == "date":
            values = table.dates(name, self.date_order)[0]
            features = np.column_stack([values, *(_part(values, p) for p in self.date_parts)])
        else:
            values = table.numbers(name)
            if np.isnan(values).all():  # true and false, where the context has 1 and 0
                values = cells.number_readings(cells.category_keys(column)).popitem()[1]
            features = np.where(np.isfinite(values), values, np.nan)[:, None]
        return features, np.isnan(features[:, 0]) & cells.filled(column)


def _as_dates(seconds: np.ndarray) -> pd.DatetimeIndex:
    micro = np.round(np.nan_to_num(seconds) * 1e6).astype("datetime64[us]")
    return pd.DatetimeIndex(micro).where(~np.isnan(seconds))


def _part(seconds: np.ndarray, part: str) -> np.ndarray:
    return np.asarray(getattr(_as_dates(seconds), part), float)


def kind_of(table: Table, name: str) -> Kind:
    """A column's kind. Unlike reading its values, this never raises a question of format."""
    column = table.frame[name]
    if types.is_bool_dtype(column) or isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if table.holds_numbers(name):
        return "date" if table.holds_compact_dates(name) else "number"
    is_date = cells.parses(column, next(iter(cells.date_readings(column).values())))
    return "date" if is_date else "category"


def typed(table: Table, name: str) -> pd.Series:
    """The column in its own type. If any cell would be lost by that, it stays text."""
    column, kind = table.frame[name], kind_of(table, name)
    if not types.is_string_dtype(column.dtype):
        return column
    written = cells.text(column)
    if kind != "category":
        values = table.numbers(name) if kind == "number" else table.dates(name)[0]
        if not (np.isnan(values) & cells.filled(column)).any():
            if kind == "date":
                return pd.Series(_as_dates(values))
            if not written.str.fullmatch(r"-?\d+", na=False).all():
                return pd.Series(values)
            if np.abs(values).max() < 2**53:
                return pd.Series(values.astype(np.int64))
    return pd.Series(written.to_numpy(object, na_value=None))


def decide(table: Table, name: str) -> Column:
    """Look at a column of the context and decide what to do with it."""
    kind = kind_of(table, name)
    if kind == "category":
        return _decide_text(name, cells.category_keys(table.frame[name]).dropna())
    values, order = (table.numbers(name), None) if kind == "number" else table.dates(name)
    values = values[np.isfinite(values)]
    distinct = np.unique(values)
    if len(distinct) <= 1:
        return _single_valued(name, kind, len(distinct), len(values) < len(table.frame))
    if kind == "date":
        parts = tuple(part for part in _DATE_PARTS if np.ptp(_part(distinct, part)))
        words = ["time", *(part.replace("day_of_week", "weekday") for part in parts)]
        return Column(
            name, kind, note=f"used as {', '.join(words)}", date_order=order, date_parts=parts
        )
    if len(distinct) == len(table.frame) >= _ENOUGH_TO_TELL and not (distinct % 1).any():
        serial = np.ptp(distinct) < 2 * len(distinct)
        if serial or _ID_NAME.search(name):
            return Column(name, kind, False, "an identifier: a different whole number in every row")
    return Column(name, kind)


def _single_valued(name: str, kind: Kind, distinct: int, has_gaps: bool) -> Column:
    if not distinct:
        return Column(name, kind, False, "empty in the context")
    return Column(name, kind, False, "constant" + (", apart from gaps" if has_gaps else ""))


def _decide_text(name: str, keys: pd.Series) -> Column:
    categories = pd.Index(keys.unique()).sort_values()
    if len(categories) <= 1:
        return _single_valued(name, "category", len(categories), False)
    if len(keys) >= _ENOUGH_TO_TELL and len(categories) > len(keys) / 2:
        if keys.str.count(" ").mean() >= 2:
            return Column(name, "text", False, "free text")
        if len(categories) >= 0.9 * len(keys):
            return Column(name, "text", False, "an identifier: nearly every value is different")
    note = counted(len(categories), "value")
    return Column(name, "category", note=note, categories=categories)
