"""The ids that name rows, and what a spreadsheet makes of them."""

import re
from calendar import month_abbr
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from tabscope.core.errors import InputError
from tabscope.tables.cells import without_zero_fraction
from tabscope.tables.table import Table

ROW = "row"  # the column that numbers rows from 0
TEXT = "string[pyarrow]"

_MOST_DIGITS = 18  # 64 bits hold every whole number of this many
_MIDNIGHT = " 00:00:00"
_ISO_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?"
_IN_THOUSANDS = r"[1-9]\d{0,2}(?:,\d{3})+"
_ONE_OR_A_THOUSAND = r"[1-9]\d{0,2}\.000"  # it may be either, so it is compared as written
_NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d+)?(?:e[+-]?\d{1,3})?")
_MONTHS = [name.lower() for name in month_abbr]
_PART_OF_A_DATE = re.compile(rf"\d+|{'|'.join(_MONTHS[1:])}")
_LIKE_A_DATE = re.compile(r"\d{1,4}[-/.]\d{1,4}\b|[a-z]{3,9}[- ]?\d|\d\d?[- ]?[a-z]{3}")
_SPREADSHEET_DIGITS = 15
_SPREADSHEET_DAY_0 = date(1899, 12, 30)


def as_text(column: pd.Series) -> pd.Series:
    """A column as text without outer spaces. A gap is empty, and a whole float has no fraction."""
    if column.dtype.kind in "iu":
        digits = pa.array(column).cast(pa.large_string()).fill_null("")
        return pd.Series(pd.arrays.ArrowStringArray(digits), column.index, TEXT)
    text = column.astype(TEXT).str.strip().fillna("")
    return without_zero_fraction(text) if column.dtype.kind == "f" else text


def written_ids(table: Table, name: str) -> pd.Series:
    """Each row's id as it was written, by position. No id's text depends on the other rows."""
    column = table.frame[table.require(name, "the id")].reset_index(drop=True)
    if column.dtype.kind in "Mm":
        times = ["" if pd.isna(time) else str(time).removesuffix(_MIDNIGHT) for time in column]
        return pd.Series(times, dtype=TEXT)
    return as_text(column)


def ids(table: Table, name: str) -> list[str]:
    """The same, as a list."""
    return written_ids(table, name).tolist()


def keys_of_numbers(numbers: np.ndarray) -> pd.Series:
    """Whole numbers as keys."""
    return as_text(pd.Series(numbers, dtype=int))


def whole_numbers(keys: pd.Series) -> np.ndarray:
    """The number that each key is, or -1 unless it is plain digits with no zero in front."""
    text = pa.array(keys, pa.large_string())
    lengths = np.asarray(compute.binary_length(text))
    is_whole = np.asarray(compute.ascii_is_decimal(text)) & (lengths <= _MOST_DIGITS)
    is_whole &= (lengths == 1) | ~np.asarray(compute.starts_with(text, "0"))
    numbers = np.full(len(keys), -1)
    numbers[is_whole] = text.filter(is_whole).cast(pa.int64())
    return numbers


def shared_codes(*sides: pd.Series) -> list[np.ndarray]:
    """For each side's keys, small numbers that are equal where the keys are, on any side.

    Whole numbers are compared as numbers, which takes a fraction of the time and the memory.
    """
    keys = pd.concat([side.astype(TEXT) for side in sides], ignore_index=True)
    numbers = whole_numbers(keys)
    if (numbers < 0).any():
        numbers = pd.factorize(keys)[0]
    elif len(keys) and np.ptp(numbers) < 4 * len(keys):
        numbers -= numbers.min()
    else:
        numbers = pd.factorize(numbers)[0]
    return np.split(numbers, np.cumsum([len(side) for side in sides[:-1]]))


def places_of(keys: pd.Series, known: pd.Series) -> np.ndarray:
    """The position at which each key first occurs among the ``known``, or -1."""
    theirs, ours = shared_codes(keys, known)
    places = np.full(max(theirs.max(initial=0), ours.max(initial=0)) + 1, len(known))
    np.minimum.at(places, ours, np.arange(len(known)))
    places[places == len(known)] = -1
    return places[theirs]


def respelt(
    keys: pd.Series, candidates: pd.Series, change: Callable[[pd.Series], pd.Series]
) -> pd.Series:
    """The keys, with a slow ``change`` made only to the ``candidates``, which are seldom any."""
    marks = candidates.to_numpy(bool, na_value=False)
    if not marks.any():
        return keys
    keys = keys.copy()
    keys[marks] = change(keys[marks]).array
    return keys


def id_type(table: Table, name: str) -> pa.DataType:
    """The type that the ids came in. Those of a text file are text."""
    name = table.require(name, "the id")
    if table.separator is not None:
        return pa.string()
    column = table.frame[name]
    if column.dtype.kind not in "iu" and table.original is not None and name in table.original:
        column = table.original[name]  # it still tells dates from times, and decimals from floats
    if pd.api.types.infer_dtype(column) in ("string", "mixed", "mixed-integer"):
        return pa.string()
    try:
        return pa.array(column.to_numpy() if column.dtype == "category" else column).type
    except (pa.ArrowException, OverflowError):
        return pa.string()


def keys_of(written: Sequence[str] | pd.Series) -> pd.Series:
    """Ids in the one form in which they are compared: 7.0 is 7, 7,000 is 7000, a time is ISO."""
    keys = pd.Series(written, dtype=TEXT)
    if keys.str.isalnum().all():
        return keys
    return respelt(keys, keys.str.contains("[,.:]"), _punctuated_keys)


def _punctuated_keys(keys: pd.Series) -> pd.Series:
    keys = respelt(keys, keys.str.fullmatch(_IN_THOUSANDS), lambda own: own.str.replace(",", ""))
    keys = keys.where(keys.str.fullmatch(_ONE_OR_A_THOUSAND), without_zero_fraction(keys))
    keys = respelt(keys, keys.str.fullmatch(_ISO_TIME), lambda own: own.map(_time_key).astype(TEXT))
    return keys.str.removesuffix(_MIDNIGHT)


def _time_key(text: str) -> str:
    try:
        time = pd.Timestamp(text)
    except ValueError:
        return text
    return str(time if time.tz is None else time.tz_convert("UTC"))


def id_keys(table: Table, name: str) -> pd.Series:
    """The ids to join on, by row number. None may be blank."""
    keys = keys_of(written_ids(table, name)).set_axis(table.frame.index)
    require_filled(table, name, (keys == "").to_numpy(bool), "an id")
    return keys


def require_filled(table: Table, name: str, gaps: np.ndarray, what: str) -> None:
    """Refuse a column that has any of these gaps."""
    if gaps.any():
        raise InputError(
            f"Column {name!r} of {table.name} needs {what} in every row, and row "
            f"{table.frame.index[gaps][0]} (counting from 0) has none."
        )


def without_zeros(keys: pd.Series) -> pd.Series:
    """Keys as a program that takes them for numbers gives them back: 007 as 7, and 1.10 as 1.1."""
    keys = keys.astype(TEXT)
    keys = respelt(keys, keys.str.startswith(("0", "+")), _without_leading_zeros)
    return respelt(keys, keys.str.contains(".", regex=False), _without_trailing_zeros)


def _without_leading_zeros(keys: pd.Series) -> pd.Series:
    if compute.all(compute.ascii_is_decimal(pa.array(keys))).as_py():
        return keys.str.lstrip("0").replace("", "0")
    return keys.str.replace(r"^\+?0*(\d+(?:\.\d+)?)$", r"\1", regex=True)


def _without_trailing_zeros(keys: pd.Series) -> pd.Series:
    return keys.str.replace(r"^(\d+\.\d*[1-9])0+$", r"\1", regex=True)


def may_show_as(own: str, shown: str) -> bool:
    """Whether a spreadsheet may have saved the cell ``own`` as ``shown``: rounded, or as a date."""
    own, shown = own.lower(), shown.lower()
    if _NUMBER.fullmatch(own) and _NUMBER.fullmatch(shown):
        exact, rounded = (Decimal(text.replace(",", ".")) for text in (own, shown))
        last_place = exact.adjusted() + 1 - _SPREADSHEET_DIGITS
        if "e" in shown:
            last_place = max(last_place, int(rounded.as_tuple().exponent))
        return abs(exact - rounded) < Decimal(10) ** last_place
    if shown.isdecimal() and len(shown) == 5:
        shown = str(_SPREADSHEET_DAY_0 + timedelta(int(shown)))
    ours, theirs = _date_parts(own), _date_parts(shown)
    if not (_LIKE_A_DATE.match(own) and _LIKE_A_DATE.match(shown) and ours.total() >= 2):
        return own == shown
    return ours <= theirs


def _date_parts(text: str) -> Counter[int]:
    """The first three numbers, with a month's name as its number and a year as two digits."""
    parts = _PART_OF_A_DATE.findall(text)[:3]
    return Counter(int(part[-2:]) if part.isdecimal() else _MONTHS.index(part) for part in parts)
