"""The frames that a user may hold of a text file or a workbook, which has no types of its own.

``pandas.read_csv`` and ``tabscope.read_table`` differ in which columns they take as numbers or
dates, and in what they do to text. A ``Reading`` is one choice of each.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from tabscope.tables import Table, columns
from tabscope.tables.categories import Spelling, gap_words_meant

Types = Literal["pandas", "tabscope", "local_times"]
Text = Literal["pandas", "written", "tabscope"]

# What ``pandas.read_csv`` takes as a gap by default.
_PANDAS_GAPS = {"#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND"}
_PANDAS_GAPS |= {"1.#QNAN", "<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"}
_OFFSET = r"(\d:\d\d(?:\.\d+)?)\s*(Z|UTC|[+-]\d\d(?::?\d\d)?)$"


@dataclass(frozen=True)
class Reading:
    """``types`` settles numbers and dates, and ``text`` the columns that are left."""

    types: Types = "tabscope"
    text: Text = "pandas"


def whole(table: Table) -> Table:
    """The table with every row and column that was read."""
    frame = pd.DataFrame({name: cells.column for name, cells in table.cells.items()}, copy=False)
    return replace(table, frame=frame, places=None)


def _strings(column: pd.Series) -> pd.Series:
    """In the type that this version of pandas gives text, with NaN for gaps."""
    return pd.Series(np.where(column.notna(), column.to_numpy(object), np.nan))


def as_text(table: Table, name: str, text: Text, known: Collection[Any] = ()) -> pd.Series:
    """A column as text. A word that a model has ``known`` as a category is never a gap."""
    if text == "tabscope":
        return _strings(Spelling(values=gap_words_meant(table, name)[0]).text(table, name))
    cells = _strings(table.frame[name].astype("string"))
    return cells if text == "written" else cells.mask(cells.isin(_PANDAS_GAPS - set(known)))


def as_flags(text: pd.Series) -> pd.Series | None:
    """True and False, unless the column holds anything else."""
    flags = text.map(lambda cell: {"true": True, "false": False}.get(str(cell).lower(), np.nan))
    return flags if flags.count() == text.count() else None


def _as_pandas_numbers(text: pd.Series) -> pd.Series | None:
    try:
        numbers = pd.to_numeric(text.astype(object))
    except ValueError:
        return None
    return numbers if numbers.dtype.kind in "iuf" else None


def offsets_of(table: Table, name: str) -> pd.Series:
    """For each cell of a column of times, its offset from UTC as it was written, if it has one."""
    return table.frame[name].astype("string").str.extract(_OFFSET)[1].reset_index(drop=True)


def _as_local_times(table: Table, name: str, in_utc: pd.Series) -> pd.Series:
    """Times on their own clock. A column with one offset has it as its zone."""
    offsets = offsets_of(table, name)
    zones = {text: pd.Timestamp(f"2000-01-01 00:00{text}").tz for text in offsets.dropna().unique()}
    if len(zones) == 1:
        return in_utc.dt.tz_localize("UTC").dt.tz_convert(*zones.values())
    shifts = offsets.map(
        {text: zone.utcoffset(None).total_seconds() for text, zone in zones.items()}
    )
    return in_utc + pd.to_timedelta(shifts.astype(float).fillna(0), "s") if zones else in_utc


def _typed(table: Table, name: str, known: Collection[Any]) -> dict[Types, pd.Series | None]:
    """The column under each choice of types, or None where it stays text."""
    text, ours = as_text(table, name, "pandas"), columns.typed(table, name)
    if text.isin([value for value in known if isinstance(value, str)]).sum() > text.count() / 2:
        return {"pandas": None, "tabscope": None, "local_times": None}
    theirs = _as_pandas_numbers(text)
    if theirs is None:
        theirs = as_flags(text)
    if ours.dtype.kind == "M":
        return {
            "pandas": theirs,
            "tabscope": ours,
            "local_times": _as_local_times(table, name, ours),
        }
    if ours.dtype.kind not in "iuf":
        ours = as_flags(text)
    elif theirs is not None and np.allclose(ours, theirs, rtol=1e-12, atol=0, equal_nan=True):
        ours = theirs = ours.astype(theirs.dtype)
    elif table.way_of_others(name, "number") == "," or table.options.decimal == ",":
        theirs = ours  # nobody reads such a file with a decimal point
    return {"pandas": theirs, "tabscope": ours, "local_times": ours}


def read_column(table: Table, name: str, known: Collection[Any] = ()) -> dict[Reading, pd.Series]:
    """A column of a ``whole`` table under each reading, the likeliest first."""
    column = table.frame[name]
    typed: dict[Types, pd.Series | None]
    if pd.api.types.is_string_dtype(column.dtype):
        typed = _typed(table, name, known)
    else:  # JSON and ARFF say what some columns hold
        column = pd.Series(column.to_numpy(na_value=np.nan)) if column.dtype.kind == "i" else column
        typed = {"pandas": column, "tabscope": column, "local_times": column}
    texts: dict[Text, pd.Series] = dict.fromkeys(("pandas", "written", "tabscope"), column)
    if any(values is None for values in typed.values()):
        texts = {text: as_text(table, name, text, known) for text in texts}
    return {
        Reading(types, text): texts[text] if values is None else values
        for types, values in typed.items()
        for text in texts
    }
