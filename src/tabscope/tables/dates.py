"""Dates as people write them, in seconds since 1970."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

ORDERS = ("day-first", "month-first")

_DATE_LIKE = r"\d[-/.]\d\d?[-/.]\d|^\d{4}-\d\d$|\d.*[a-z]{3}.*\d\d|[a-z]{3}.*\d.*\d{4}"
_SPREADSHEET_1970 = 25569
_BIRTH = re.compile(r"(?i)birth|born|bday|(?<![a-z])dob(?![a-z])|geb|naiss|nacim|nasc")
_DEADLINE = re.compile(r"(?i)expir|matur|deadline|renew|retire|until|(?<![a-z])(due|end)")
_PLANNED_YEARS = 10  # a two-digit year further ahead than this is more likely a century old


def seconds(dates: pd.Series) -> np.ndarray:
    """Dates with a time zone as numbers."""
    return np.array((dates - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds(), float)


def as_dates(values: np.ndarray) -> pd.DatetimeIndex:
    """The inverse of ``seconds``, in UTC."""
    micro = np.round(np.nan_to_num(values) * 1e6).astype("datetime64[us]")
    return pd.DatetimeIndex(micro).where(~np.isnan(values))


def _format_of(sample: str, order: str) -> str:
    if found := re.fullmatch(r"\d\d?([-/.])\d\d?\1(\d{4}|\d\d)(\b.*)", sample):
        parts = ["%d", "%m"] if order == "day-first" else ["%m", "%d"]
        form = found[1].join([*parts, "%Y" if len(found[2]) == 4 else "%y"])
        return form + (guess_datetime_format(f"2001-02-03{found[3]}") or "")[len("%Y-%m-%d") :]
    if found := re.fullmatch(r"\d\d?([- /])[A-Za-z]{3}\1\d\d", sample):
        return found[1].join(["%d", "%b", "%y"])
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # advice on dayfirst
        return guess_datetime_format(sample) or ""


def read_dates(written: pd.Series, order: str) -> np.ndarray:
    """Try ISO 8601, then formats guessed from cells that are still unread."""
    written = written.where(written.str.contains(_DATE_LIKE, case=False, na=False))
    iso = written.where(written.str.match(r"\d{4}", na=False))
    values = seconds(pd.to_datetime(iso, format="ISO8601", errors="coerce", utc=True))
    tried = written.isna().to_numpy(copy=True)
    for _ in range(12):
        unread = np.isnan(values)
        if not (waiting := np.flatnonzero(unread & ~tried)).size:
            break
        tried[waiting[0]] = True
        if form := _format_of(written.iloc[waiting[0]], order):
            dates = pd.to_datetime(written[unread], format=form, errors="coerce", utc=True)
            values[unread] = seconds(dates)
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
        earlier = as_dates(values[ahead & short]).tz_localize("UTC") - pd.DateOffset(years=100)
        values = values.copy()
        values[ahead & short] = seconds(pd.Series(earlier))
    return values, True if past is None and (values < 0).any() else past


def compact_dates(values: np.ndarray) -> np.ndarray | None:
    """Dates, if every number is one written like 20240325."""
    if not np.fmin.reduce(values) >= 19000101 or np.fmax.reduce(values) > 21001231:
        return None
    written = pd.Series(np.where(values % 1, np.nan, values)).astype("Int64").astype("string")
    found = seconds(pd.to_datetime(written, format="%Y%m%d", errors="coerce", utc=True))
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
