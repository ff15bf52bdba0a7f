"""Dates as people write them, in seconds since 1970."""

import re
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from tabscope.tables.patterns import contains, groups

ORDERS = ("day-first", "month-first")
IN_EITHER_ORDER = r"^(?:\d{0,2}\D.*\s)?\d\d?[-/.]\d"  # perhaps after a weekday or a time
DATE_LIKE = r"\d[-/.]\d\d?[-/.]\d|^\d{4}-\d\d$|\d.*[a-z]{3}.*\d\d|[a-z]{3}.*\d.*\d{4}"

_TWELVE_HOURS = (
    r"(?i)^(?P<before>|.*[\s,_t])(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d))?"
    r"(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?\pZ?(?P<half>[ap])\.?\pZ?m\.?(?P<after>|[\s,+-].*)$"
)
_PLAIN_ISO = r"^((19|20)\d\d-\d\d-\d\d([ T]\d\d:\d\d:\d\d)?)?$"
_ZONE = r"(?:Z|[+-]\d\d:?\d\d|:[\d.]+ ?[+-]\d\d?)$"
_YEAR = r"^(?P<before>(?:.*?\D)??)(?P<year>\d{4})(?P<after>\D.*|)$"
_FIRST_SECOND, _LAST_SECOND = -62135596800, np.nextafter(253402300800, 0)  # years 1 to 9999
_CYCLE_YEARS, _CYCLE_SECONDS = 400, 146097 * 86400  # after which the calendar repeats
_FORMATS_TRIED = 12
_SPREADSHEET_1970 = 25569
_BIRTH = re.compile(r"(?i)birth|born|bday|(?<![a-z])dob(?![a-z])|geb|naiss|nacim|nasc")
_DEADLINE = re.compile(r"(?i)expir|matur|deadline|renew|retire|until|(?<![a-z])(due|end)")
_PLANNED_YEARS = 10  # a two-digit year further ahead than this is more likely a century old


def seconds(dates: pd.Series) -> np.ndarray:
    """Dates as numbers. Those without a time zone are taken to be in UTC."""
    if dates.dt.tz is not None:
        dates = dates.dt.tz_convert(None)
    return np.array((dates - pd.Timestamp(0).as_unit("s")).dt.total_seconds(), float)


def on_the_calendar(values: np.ndarray) -> np.ndarray:
    """Times held to the years 1 to 9999, which a zone or rounding can overstep. Others are gaps."""
    # Two centuries from 1970, a count of nanoseconds becomes a float that misses its second.
    missed = (np.abs(values) > 2**32) & (np.abs(values - values.round()) < 2e-6)
    held = np.where(missed, values.round(), values).clip(_FIRST_SECOND, _LAST_SECOND)
    return np.where(np.abs(values - held) < 86400, held, np.nan)


def as_dates(values: np.ndarray) -> pd.DatetimeIndex:
    """The inverse of ``seconds``, in UTC."""
    micro = np.round(np.nan_to_num(values) * 1e6).astype("datetime64[us]")
    return pd.DatetimeIndex(micro).where(~np.isnan(values))


def in_24_hours(written: pd.Series) -> pd.Series:
    """Text in which 1:05 p.m. is 13:05:00. A time such as 13:05 AM becomes a gap."""
    parts = groups(written[contains(written, r"(?i)[ap]\.?\pZ?m")], _TWELVE_HOURS)
    if parts.empty:
        return written
    hour, afternoon = parts["hour"].astype(int), parts["half"].str.lower() == "p"
    hours = (hour % 12 + 12 * afternoon.astype(int)).astype("string[pyarrow]")
    clock = hours.str.zfill(2) + ":" + parts["minute"].replace("", "00")
    clock += ":" + parts["second"].replace("", "00")
    possible = hour <= np.where(afternoon, 23, 12)
    written = written.copy()
    written[parts.index] = (parts["before"] + clock + parts["after"]).where(possible)
    return written


def _format_of(sample: str, order: str) -> str:
    """pandas would guess the order of day and month anew for each cell, and no two-digit year."""
    iso = form = "%Y-%m-%d"
    if found := re.search(r"(?<!\S)\d\d?([-/.])\d\d?\1(\d{4}|\d\d)\b", sample):
        parts = ["%d", "%m"] if order == "day-first" else ["%m", "%d"]
        form = found[1].join([*parts, "%Y" if len(found[2]) == 4 else "%y"])
    elif found := re.match(r"\d\d?([- /])[A-Za-z]{3}\1\d\d(?![\d:])", sample):
        form = found[1].join(["%d", "%b", "%y"])
    if found:
        sample = sample.replace(found[0], "1987-02-03", 1)  # no clock can show this year
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # advice on dayfirst
        return (guess_datetime_format(sample) or "").replace(iso, form)


def in_format(written: pd.Series, form: str) -> np.ndarray:
    """The cells that have this format, and NaN for the others."""
    return seconds(pd.to_datetime(written, format=form, errors="coerce", utc=True))


def _read_iso(written: pd.Series) -> np.ndarray:
    values = np.full(len(written), np.nan)
    iso, zoned = contains(written, r"^\d{4}"), contains(written, _ZONE)
    for rows in (iso & zoned, iso & ~zoned):  # pandas 2 would carry an offset on to the next cell
        values[rows] = in_format(written if rows.all() else written[rows], "ISO8601")
    return values


def _read_near(written: pd.Series, order: str) -> np.ndarray:
    """Try ISO 8601, then formats guessed from cells that are still unread."""
    values = _read_iso(written)
    tried = written.isna().to_numpy(copy=True)
    for _ in range(_FORMATS_TRIED):
        unread = np.isnan(values)
        waiting = np.flatnonzero(unread & ~tried)
        if not waiting.size:
            break
        tried[waiting[0]] = True
        if form := _format_of(written.iloc[waiting[0]], order):
            values[unread] = in_format(written[unread], form)
    return values


def read_dates(written: pd.Series, order: str) -> np.ndarray:
    """Each cell's date, or NaN."""
    if contains(written, _PLAIN_ISO).all():  # as programs write them, and Arrow reads them quickly
        with suppress(pa.ArrowInvalid):
            text = pa.array(written.mask(written == ""))
            return seconds(text.cast(pa.timestamp("us")).to_pandas())
    written = written.where(contains(written, f"(?i){DATE_LIKE}")).reset_index(drop=True)
    values = _read_iso(written)
    rest = in_24_hours(written[np.isnan(values)].dropna())
    if rest.empty:
        return values
    values[rest.index] = _read_near(rest, order)
    if not np.isnan(values[rest.index]).any():
        return values
    # Nanoseconds reach from 1677 to 2262 only, so other years are read some cycles nearer.
    parts = groups(rest[np.isnan(values[rest.index])], _YEAR)
    years = parts["year"].astype(int)
    cycles = (years - 1800) // _CYCLE_YEARS
    near = (years - cycles * _CYCLE_YEARS).astype("string[pyarrow]")
    moved = (parts["before"] + near + parts["after"])[cycles != 0]
    if len(moved):
        values[moved.index] = _read_near(moved, order) + cycles[moved.index] * _CYCLE_SECONDS
    return values


def in_their_century(
    values: np.ndarray, short: np.ndarray, name: str, past: bool | None
) -> tuple[np.ndarray, bool | None]:
    """Dates, and whether their ``short`` years lie in the past. ``past`` is the context's answer."""
    now = pd.Timestamp.now("UTC")
    ahead = values > now.timestamp()
    if past is None and ahead.any():
        far = values[ahead & short] > (now + pd.DateOffset(years=_PLANNED_YEARS)).timestamp()
        past = bool(_BIRTH.search(name) or (far.any() and not _DEADLINE.search(name)))
    if past:
        earlier = as_dates(values[ahead & short]) - pd.DateOffset(years=100)
        values = values.copy()
        values[ahead & short] = seconds(pd.Series(earlier))
    return values, True if past is None and (values < 0).any() else past


def compact_dates(values: np.ndarray) -> np.ndarray | None:
    """Dates, if every number is one written like 20240325."""
    if not np.fmin.reduce(values) >= 19000101 or np.fmax.reduce(values) > 21001231:
        return None
    written = pd.Series(np.where(values % 1, np.nan, values)).astype("Int64").astype("string")
    found = in_format(written, "%Y%m%d")
    return found if np.array_equal(np.isnan(found), np.isnan(values)) else None


def counted_dates(values: np.ndarray) -> np.ndarray:
    """Dates, from numbers that are known to be some.

    Their size tells a spreadsheet's count of days from Unix time in seconds or milliseconds.
    """
    if (compact := compact_dates(values)) is not None:
        return compact
    sizes = [
        (low <= values) & (values < high) for low, high in ((1e4, 1e5), (1e8, 1e10), (1e11, 1e13))
    ]
    days = values.clip(0, 1e5) - _SPREADSHEET_1970
    return np.select(sizes, [(days * 86400).round(), values, values / 1000], np.nan)
