"""Numbers as people write them: with marks, signs, currencies and units, or as times."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa

from tabscope.tables.dates import in_24_hours
from tabscope.tables.patterns import contains, groups
from tabscope.tables.units import CURRENCY_CODES, SECONDS, SHORT_CLOCK, meaning

MARKS = (".", ",")

_SPACES = " '\u00a0\u202f\u2009\u2019"
_NUMBER = {
    mark: rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}{_SPACES}]\d\d\d)+|[1-9]\d?(?:{lakh}\d\d)+{lakh}\d\d\d)"
    rf"(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?|[+-]?inf(?:inity)?"
    for mark, group, lakh in ((".", ",", ","), (",", ".", " "))
}
_START = rf"(?i)^[( +-]*(?:[a-z]{{0,3}}[\p{{Sc}}]|{CURRENCY_CODES}|pt?)?[{_SPACES}+-]*[.,]?\d"
_AROUND = (
    r"(?i)^(?P<before>\D*?(?:[a-z]\. ?)?)"
    rf"(?P<digits>[.,]?\d(?:[\d.,{_SPACES}]*\d)?(?:e[+-]?\d+)?)(?P<after>\D*[23]?)$"
)
_COUNT = r"\d+(?:[.,]\d+)?"
_CLOCK = (
    r"^(?:(?P<d>[+-]?\d+) ?d(?:ays?)?,? ?)?(?P<sign>[+-]?)(?P<h>\d+):(?P<m>[0-5]\d)"
    r"(?::(?P<s>[0-5]\d(?:[.,]\d+)?))? ?z?$"
)
DURATION = (
    rf"^(?P<sign>-?)p?(?:(?P<d>{_COUNT}) ?d(?:ays?)?,? ?)?t?(?:(?P<h>{_COUNT}) ?h(?:ours?|rs?)?,? ?)?"
    rf"(?:(?P<m>{_COUNT}) ?m(?:inutes?|ins?)?,? ?)?(?:(?P<s>{_COUNT}) ?s(?:econds?|ecs?)?)?$"
)
# ISO 8601's months, and one number with one unit that was unread for its decimal mark.
_NO_DURATION = r"^-?p[^t]*m|^-?\d+[.,]\d+ ?[dhms][a-z]*$"


def _cast(written: pd.Series) -> np.ndarray:
    return np.array(pa.array(written).cast(pa.float64()).to_numpy(zero_copy_only=False))


def _bare(written: pd.Series, mark: str) -> np.ndarray:
    valid = written.where(contains(written, f"(?i)^(?:{_NUMBER[mark]})$"))
    return _cast(
        valid.str.replace(f"[{',.'.replace(mark, '')}{_SPACES}+]", "", regex=True).str.replace(
            ",", "."
        )
    )


def in_seconds(parts: pd.DataFrame) -> np.ndarray:
    """From the text of a ``sign``, and of days ``d``, hours ``h``, minutes ``m`` and seconds ``s``."""
    d, h, m, s = (_cast(parts[p].str.replace(",", ".").replace("", "0")) for p in "dhms")
    return np.where(parts["sign"] == "-", -1, 1) * (86400 * d + 3600 * h + 60 * m + s)


def with_units(
    written: pd.Series, mark: str, meaning: Callable[[str], tuple[float, str]]
) -> tuple[np.ndarray, np.ndarray, pd.Series]:
    """Each cell's number and unit, then in lower case the cells that may be times instead."""
    written = written.str.replace("\u2212", "-").reset_index(drop=True)
    if contains(written, "[\uff00-\uffef]").any():  # full-width digits
        written = written.str.normalize("NFKC")
    values, units = _bare(written, mark), np.full(len(written), "", object)
    rest = written[np.isnan(values)]
    rest = rest[contains(rest, _START)]
    if rest.empty:
        return values, units, rest
    parts = groups(rest, _AROUND)
    codes, frames = pd.factorize(parts["before"] + "#" + parts["after"])
    meanings = pd.DataFrame(map(meaning, frames), columns=["factor", "unit"]).iloc[codes]
    # 1.50- is negative, but 65- is an open range.
    open_range = parts["after"].str.endswith("-") & ~parts["digits"].str.contains("[.,]")
    digits = _bare(parts["digits"].mask(open_range), mark) * meanings["factor"].to_numpy(float)
    units[parts.index] = meanings["unit"]
    values[parts.index] = digits / np.where(meanings["unit"] == "%", 100, 1)
    timed = np.isnan(values[rest.index]) | np.isin(units[rest.index], ["am", "pm"])
    return values, units, rest[timed].str.lower()


def amounts(written: pd.Series, mark: str) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's number, or NaN, and its unit. Clock times and durations are in seconds."""
    values, units, rest = with_units(written, mark, meaning)
    if rest.empty:
        return values, units
    values[rest.index] = np.nan
    rest = in_24_hours(rest[~contains(rest, _NO_DURATION)])
    for pattern in (_CLOCK, DURATION):
        parts = groups(rest, pattern)
        values[parts.index], units[parts.index] = in_seconds(parts), SECONDS
    units[rest.index[contains(rest, r"^\d+:\d\d$")]] = SHORT_CLOCK
    return values, units
