"""How releases 0.1.0 and 0.2.0 read a column's cells, with the mistakes that they made."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from tabscope.tables import dates, numbers
from tabscope.tables.cells import Cells
from tabscope.tables.patterns import contains, groups
from tabscope.tables.units import (
    CURRENCY_CODES,
    FAMILIES,
    SECONDS,
    SHORT_CLOCK,
    SIGNS,
    nearest,
    typical_size,
)

_MONEY = f"[a-z]{{0,3}}[$¢£¥฿\u20a0-\u20c0]|{CURRENCY_CODES}"
_FRAME = re.compile(
    rf"(?P<open>\()?(?P<sign>[+-]?)\s?(?P<money>{_MONEY})?\s?(?P<inner>[+-]?)#\s?"
    rf"(?P<unit>%|{_MONEY}|[°º]?[^\W\d]{{1,12}}(?:[ /][^\W\d]{{1,6}})?[23]?|°)?\.?(?P<last>-?)(?(open)\))"
)
_TIMES = (
    r"^(?:(?P<d>[+-]?\d+) ?d(?:ays?)?,? ?)?(?P<sign>[+-]?)(?P<h>\d+):(?P<m>[0-5]\d)"
    r"(?::(?P<s>[0-5]\d(?:[.,]\d+)?))? ?(?:(?P<half>[ap])\.?m\.?|z)?$",
    r"^(?P<h>1?\d) ?(?P<half>[ap])\.?m\.?$",
    numbers.DURATION,
)
_MULTIPLES = {"k": 1e3, "m": 1e6, "mn": 1e6, "b": 1e9, "bn": 1e9}
# Case was ignored, so that mW was MW.
_FAMILIES = [{unit.lower(): size for unit, size in family.items() if unit} for family in FAMILIES]
_FAMILIES[0]["m"] = 60
_LISTED = {unit for family in _FAMILIES for unit in family}


def _meaning(frame: str) -> tuple[float, str]:
    found = _FRAME.fullmatch(frame.lower())
    if not found:
        return np.nan, ""
    factor = -1.0 if found["open"] or "-" in found.group("sign", "inner", "last") else 1.0
    unit = found["unit"] or ""
    if found["money"]:
        return factor * _MULTIPLES.get(unit, 1), found["money"]
    singular = unit.removesuffix("s")
    return factor, singular if len(singular) > 1 and singular in _LISTED else unit


def _amounts(written: pd.Series, mark: str) -> tuple[np.ndarray, np.ndarray]:
    values, units, rest = numbers.with_units(written, mark, _meaning)
    for pattern in _TIMES if len(rest) else ():
        parts = groups(rest, pattern).reindex(columns=["sign", "half", *"dhms"], fill_value="")
        parts = parts.astype("string[pyarrow]")
        hours = parts["h"][parts["half"] != ""].astype(int) % 12
        hours += 12 * (parts["half"][hours.index] == "p").astype(int)
        parts.loc[hours.index, "h"] = hours.astype("string[pyarrow]")
        values[parts.index], units[parts.index] = numbers.in_seconds(parts), SECONDS
    units[rest.index[contains(rest, r"^\d+:\d\d$")]] = SHORT_CLOCK
    return values, units


def _is_known(unit: str) -> bool:
    return unit in (*SIGNS, *_LISTED) or bool(re.fullmatch(f"°.*|{_MONEY}", unit))


def _converted(
    values: np.ndarray, unit: str, wanted: str, size: float, failing: float = 1.0
) -> np.ndarray:
    """Values that cannot be converted are multiplied by ``failing``."""
    families = [family for family in _FAMILIES if unit in family and wanted in family]
    if unit == wanted:
        return values
    if "" in (unit, wanted):
        scale = ({"%": 100.0} | _MULTIPLES).get(unit or wanted, 1.0)
        options = [values, values * scale if unit else values / scale]
    elif families:
        values = values * families[0][unit] / families[0][wanted]
        options = [values, values / 60] if unit == SHORT_CLOCK else [values]
    else:
        return values * failing
    return options[nearest(options, size)]


def _in_one_unit(values: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, list[str]]:
    shares = pd.Series(units[~np.isnan(values)]).value_counts(normalize=True)
    named = [u for u, share in shares.items() if u and (_is_known(u) or share >= 0.05)]
    main = SECONDS if {SECONDS, SHORT_CLOCK} <= set(named) else next(iter(named), "")
    if main in ("%", *_MULTIPLES) and shares.get("", 0) > shares[main]:
        main = ""
    currencies = [u for u in named if re.fullmatch(_MONEY, u) and re.fullmatch(_MONEY, main)]
    unified, size = np.full(len(values), np.nan), typical_size(values[units == main])
    for unit in {"", *named}:
        own = main if unit in currencies else unit
        unified[units == unit] = _converted(values[units == unit], own, main, size, np.nan)
    return unified, currencies or [main]


def _format_of(sample: str, order: str) -> str:
    if found := re.fullmatch(r"\d\d?([-/.])\d\d?\1(\d{4}|\d\d)(\b.*)", sample):
        parts = ["%d", "%m"] if order == "day-first" else ["%m", "%d"]
        form = found[1].join([*parts, "%Y" if len(found[2]) == 4 else "%y"])
        return form + (guess_datetime_format(f"2001-02-03{found[3]}") or "")[len("%Y-%m-%d") :]
    if found := re.fullmatch(r"\d\d?([- /])[A-Za-z]{3}\1\d\d", sample):
        return found[1].join(["%d", "%b", "%y"])
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # advice on dayfirst
        return guess_datetime_format(sample) or ""


def _read_dates(written: pd.Series, order: str) -> np.ndarray:
    written = written.where(contains(written, f"(?i){dates.DATE_LIKE}"))
    iso = written.where(written.str.match(r"\d{4}", na=False))
    values = dates.in_format(iso, "ISO8601")
    tried = written.isna().to_numpy(copy=True)
    for _ in range(12):
        unread = np.isnan(values)
        if not (waiting := np.flatnonzero(unread & ~tried)).size:
            break
        tried[waiting[0]] = True
        if form := _format_of(written.iloc[waiting[0]], order):
            values[unread] = dates.in_format(written[unread], form)
    return values


class EarlierCells(Cells):
    """A column under those rules, by which a category was never a date."""

    read_dates = staticmethod(_read_dates)
    amounts = staticmethod(_amounts)
    in_one_unit = staticmethod(_in_one_unit)
    is_known = staticmethod(_is_known)
    converted = staticmethod(_converted)
    on_the_calendar = staticmethod(lambda values: values)

    def _all_iso_dates(self) -> bool:
        return False
