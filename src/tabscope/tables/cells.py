"""Cells as people write them: gaps, numbers, dates and category names."""

import re
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types
from pandas.tseries.api import guess_datetime_format

_GAPS = ["", "?", "na", "n/a", "nan", "nat", "null", "<na>", "#n/a", "\\n"]
_GAPS += ["#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"]
# These can be real categories, so they count as gaps only among numbers and dates.
_BLANKS = ["none", "-", "--", ".", "\u2013", "\u2014", "missing", "unknown"]
_PARSED_SHARE = 0.9
_MANY_VALUES = 20
_SPREADSHEET_1970 = 25569

_SPACES = " '\u00a0\u202f\u2009\u2019"
_UNSIGNED = {
    mark: rf"(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}{_SPACES}]\d\d\d)+|[1-9]\d?(?:{lakh}\d\d)+{lakh}\d\d\d)"
    rf"(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?|inf|infinity"
    for mark, group, lakh in ((".", ",", ","), (",", ".", " "))
}
_DATE_LIKE = r"\d[-/.]\d\d?[-/.]\d|^\d{4}-\d\d$|\d.*[a-z]{3}.*\d\d|[a-z]{3}.*\d.*\d{4}"


def text(column: pd.Series) -> pd.Series:
    """Cells as text without outer spaces, and missing where they are gaps."""
    written = column.astype("string[pyarrow]").str.strip()
    return written.mask(written.str.lower().isin(_GAPS))


def filled(column: pd.Series) -> np.ndarray:
    """Where a column of numbers or dates has something written."""
    if types.is_numeric_dtype(column) or types.is_datetime64_any_dtype(column):
        return column.notna().to_numpy()
    written = text(column)
    return (written.notna() & ~written.str.lower().isin(_BLANKS)).to_numpy(bool)


def parses(column: pd.Series, values: np.ndarray) -> bool:
    """Whether enough of the column became ``values`` for it to be of their kind."""
    parsed, written = ~np.isnan(values), filled(column)
    if parsed.sum() >= _PARSED_SHARE * written.sum():
        return bool(parsed.any())
    # Measurements among a few recurring words, such as "refused" or "below limit".
    words = column[written & ~parsed]
    many = len(np.unique(values[parsed])) >= _MANY_VALUES
    return bool(many and 2 * parsed.sum() >= written.sum() and text(words).nunique() <= 3)


def _best(readings: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Keep the fuller of two readings, both if they tie and differ, or one under "" if equal."""
    first, second = readings.values()
    if np.array_equal(first, second, equal_nan=True):
        return {"": first}
    gaps = {name: np.isnan(values).sum() for name, values in readings.items()}
    return {name: readings[name] for name in gaps if gaps[name] == min(gaps.values())}


def _floats(written: pd.Series) -> np.ndarray:
    return np.array(pa.array(written).cast(pa.float64()).to_numpy(zero_copy_only=False))


def number_readings(column: pd.Series) -> dict[str, np.ndarray]:
    """The column as floats, by decimal mark: see ``_best``."""
    if types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds()
    if types.is_numeric_dtype(column) and not types.is_complex_dtype(column):
        return {"": column.to_numpy(float, na_value=np.nan, copy=True)}
    written = text(column).str.lower().str.replace("\u2212", "-")
    if written.str.contains("[\uff00-\uffef]", na=False).any():  # full-width digits
        written = written.str.normalize("NFKC")
    percent = written.str.endswith("%").to_numpy(bool, na_value=False)
    written = written.str.replace("[ \u00a0]?[$€£¥][ \u00a0]?|[ \u00a0]?%$", "", regex=True)
    written = written.str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    written = written.str.replace(r"^(.*\d[.,]\d+)-$", r"-\1", regex=True)
    readings = {}
    for mark, pattern in _UNSIGNED.items():
        valid = written.where(written.str.fullmatch(rf"[+-]?(?:{pattern})", na=False))
        plain = valid.str.replace(f"[{',.'.replace(mark, '')}{_SPACES}+]", "", regex=True)
        readings[mark] = _floats(plain.str.replace(",", ".")) / np.where(percent, 100, 1)
    return _best(readings)


def _seconds(dates: pd.Series) -> np.ndarray:
    return (dates - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds().to_numpy(float)


def _read_dates(written: pd.Series, day_first: bool) -> np.ndarray:
    """Try ISO 8601, then formats guessed from cells that are still unread."""
    seconds = _seconds(pd.to_datetime(written, format="ISO8601", errors="coerce", utc=True)).copy()
    tried = written.isna().to_numpy(copy=True)
    for _ in range(12):
        unread = np.isnan(seconds)
        if not (waiting := np.flatnonzero(unread & ~tried)).size:
            break
        sample = written.iloc[waiting[0]]
        tried |= (written == sample).to_numpy(bool, na_value=False)
        if found := re.fullmatch(r"\d\d?([-/.])\d\d?\1(\d{4}|\d\d)(\b.*)", sample):
            order = ["%d", "%m"] if day_first else ["%m", "%d"]
            form = found[1].join([*order, "%Y" if len(found[2]) == 4 else "%y"])
            form += (guess_datetime_format(f"2001-02-03{found[3]}") or "")[len("%Y-%m-%d") :]
        elif re.fullmatch(r"\d\d?-[A-Za-z]{3}-\d\d", sample):
            form = "%d-%b-%y"
        else:
            form = guess_datetime_format(sample) or ""
        if form:
            dates = pd.to_datetime(written[unread], format=form, errors="coerce", utc=True)
            seconds[unread] = _seconds(dates)
    return seconds


def date_readings(column: pd.Series) -> dict[str, np.ndarray]:
    """The column in seconds since 1970, by the order of day and month: see ``_best``."""
    if types.is_datetime64_any_dtype(column):
        return {"": _seconds(pd.to_datetime(column, utc=True))}
    written = text(column)
    written = written.where(written.str.lower().str.contains(_DATE_LIKE, na=False))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # advice on dayfirst
        return _best({f"{u}-first": _read_dates(written, u == "day") for u in ("day", "month")})


def compact_dates(values: np.ndarray) -> np.ndarray | None:
    """Seconds since 1970, if every number is a date written like 20240325."""
    known = values[~np.isnan(values)]
    if not known.size or known.min() < 19000101 or known.max() > 21001231 or (known % 1).any():
        return None
    written = pd.Series(values).astype("Int64").astype("string")
    seconds = _seconds(pd.to_datetime(written, format="%Y%m%d", errors="coerce", utc=True))
    return seconds if (~np.isnan(seconds)).sum() == known.size else None


def counted_dates(values: np.ndarray) -> np.ndarray:
    """Seconds since 1970, from numbers that are known to be dates.

    Their size tells a spreadsheet's count of days from Unix time in seconds or milliseconds.
    """
    if (compact := compact_dates(values)) is not None:
        return compact
    sizes = [
        (low <= values) & (values < high) for low, high in ((1e4, 1e5), (1e8, 1e10), (1e11, 1e13))
    ]
    days = values.clip(0, 1e5) - _SPREADSHEET_1970
    return np.select(sizes, [(days * 86400).round(), values, values / 1000], np.nan)


def without_zero_fraction(written: pd.Series) -> pd.Series:
    """Text in which 7.0 and 7,00 are written as 7."""
    return written.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)


def category_keys(column: pd.Series) -> pd.Series:
    """One spelling per category: no case, no outer spaces, and 1.0 and true written as 1."""
    keys = without_zero_fraction(text(column))
    codes, distinct = pd.factorize(keys)
    folded = pd.Series(distinct, dtype=keys.dtype).str.normalize("NFKC").str.casefold()
    folded = folded.replace({"true": "1", "false": "0"})
    return pd.Series(folded.array.take(codes, allow_fill=True), index=column.index)
