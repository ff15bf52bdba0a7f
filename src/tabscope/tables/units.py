"""What the signs and words beside numbers mean, and how one unit becomes another.

Nothing is guessed: a value that cannot be converted with certainty becomes a gap.
"""

import re

import numpy as np
import pandas as pd

SIGNS = ("", "%", "$", "€", "£", "¥")  # the units that leave no doubt that a cell is a number
SECONDS, SHORT_CLOCK = "s", "h:mm"

CURRENCY_CODES = (
    r"rs\.?|kr\.?|fr\.|zł|kč|rp|rm|円|元|usd|eur|gbp|jpy|cny|rmb|inr|chf|cad"
    "|aud|nzd|sek|nok|dkk|pln|czk|huf|ron|rub|uah|try|ils|aed|sar|egp|zar|ngn|kes|brl|mxn|ars|clp|cop"
    "|krw|hkd|twd|sgd|myr|thb|idr|php|vnd|pkr|bdt"
)
# Letters before a sign name a country, as in US$, unless they can be a multiple, as in k$ or Mio$.
_MONEY = f"(?i:(?:mx|(?![kmb])[a-z]{{1,3}})?[$£¥₵]|[฿\u20a0-\u20c0]|{CURRENCY_CODES})"
_FRAME = re.compile(
    rf"(?P<open>\()?(?P<sign>[+-]?)\s?(?P<before>{_MONEY})?\s?(?P<inner>[+-]?)#(?P<space>\s?)"
    r"(?P<word>[%¢]|[°º]?[^\W\d]{1,12}(?:[ /][^\W\d]{1,6})??[23]?|°)??"
    rf"(?:(?:\s|(?<![^\W\d])|(?![^\W\d]))(?P<after>{_MONEY}))??\.?(?P<last>-?)(?(open)\))"
)

_MULTIPLES = {"k": 1e3, "mn": 1e6, "bn": 1e9}
_LETTERS = {"K": "k", "M": "mn", "B": "bn"}  # also kelvins, molarity and bytes
_CLOCK = {"ms": 1e-3, SHORT_CLOCK: 1, "s": 1, "sec": 1, "second": 1}
_CLOCK |= {"min": 60, "minute": 60, "h": 3600, "hr": 3600, "hour": 3600}
FAMILIES: tuple[dict[str, float], ...] = (
    _CLOCK | {"d": 86400, "day": 86400, "week": 604800, "month": 2629800, "year": 31557600, "yr": 31557600},
    _CLOCK | {"m": 60},  # beside days or years, m may be months
    {"mg": 1e-3, "g": 1, "kg": 1e3, "t": 1e6, "oz": 28.349523125, "lb": 453.59237},
    {"mm": 1e-3, "cm": 0.01, "m": 1, "km": 1e3, "in": 0.0254, "ft": 0.3048, "mi": 1609.344, "mile": 1609.344},
    {"ml": 1e-3, "mL": 1e-3, "cl": 0.01, "l": 1},
    {"B": 1, "kB": 1e3, "KB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12},
    {"mW": 1e-3, "W": 1, "kW": 1e3, "MW": 1e6},
    {"mWh": 1e-3, "Wh": 1, "kWh": 1e3, "MWh": 1e6},
    {"km/h": 1, "mph": 1.609344, "m/s": 3.6},
    {"": 1, **_MULTIPLES},
    _MULTIPLES | {letter: _MULTIPLES[multiple] for letter, multiple in _LETTERS.items()},
)  # fmt: skip
_LISTED = {unit for family in FAMILIES for unit in family}
# Case tells milli from mega, and bits from bytes. In the other listed units it is only typing.
_IN_ANY_CASE = {u.lower(): u for u in _LISTED if not re.fullmatch(r"(?i)m.?|mwh|[kgt]?b|t", u)}
_IN_ANY_CASE |= {word: word for word in ("mi", "mn", "am", "pm")}
_SYMBOL_LETTERS = 3  # a longer word is a name, in which case means nothing
_TYPED_UNIT_SHARE = 0.05  # a rarer word after a number is a remark, not the column's unit
_COMPARABLE = 10  # typical sizes within this factor can be in one unit


def is_money(unit: str) -> bool:
    """Whether a unit is a currency."""
    return bool(re.fullmatch(_MONEY, unit))


def is_known(unit: str) -> bool:
    """Whether a word beside a number is surely a unit, and not part of a code such as 12A."""
    return unit in SIGNS or unit in _LISTED or unit.startswith("°") or is_money(unit)


def _is_sure(unit: str) -> bool:
    """Whether a unit is known, and cannot be a multiple that a bare number would lack."""
    return is_known(unit) and unit not in ("m", *_LETTERS)


def _symbol(word: str) -> str:
    """One spelling of a unit: Kgs is kg, but mW is not MW."""
    lower = word.lower()
    if word in _LISTED:
        return word
    for spelling in (lower, lower.removesuffix("s") if len(word) > 2 else lower):
        if spelling in _IN_ANY_CASE:
            return _IN_ANY_CASE[spelling]
    return lower if len(word) > _SYMBOL_LETTERS or word.startswith("°") else word


def meaning(frame: str) -> tuple[float, str]:
    """The factor and the unit that stand around a number, as in ``-$#k``. NaN if it is unclear."""
    found = _FRAME.fullmatch(frame)
    if not found:
        return np.nan, ""
    sign = -1.0 if found["open"] or "-" in found.group("sign", "inner", "last") else 1.0
    word, money = found["word"] or "", found["before"] or found["after"]
    if money:  # any word but a multiple may change the amount, as million or lakh does
        multiple = _LETTERS.get(word.upper(), word.lower())
        return sign * (_MULTIPLES.get(multiple, np.nan) if word else 1), money.lower()
    if word in ("K", "M"):
        return sign, word if found["space"] else _LETTERS[word]
    return sign, _symbol(word)


def typical_size(values: np.ndarray) -> float:
    """The median size of the values that are not zero, in an even sample of them."""
    sizes = np.abs(values[:: len(values) // 5000 + 1])
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.median(sizes)) if sizes.size else np.nan


def nearest(options: list[np.ndarray], size: float) -> int:
    """Which of several readings of the same cells is nearest to this size; the first, if none is."""
    return int(np.nan_to_num([abs(np.log(typical_size(v) / size)) for v in options]).argmin())


def _is_comparable(values: np.ndarray, size: float) -> bool:
    return not abs(np.log(typical_size(values) / size)) > np.log(_COMPARABLE)


def depends_on_size(unit: str, wanted: str) -> bool:
    """Whether ``converted`` needs the values' typical size to choose between these units."""
    if unit == wanted or {unit, wanted} <= {"", *_MULTIPLES}:
        return False
    named = unit or wanted
    return unit == SHORT_CLOCK or ("" in (unit, wanted) and (named == "%" or not _is_sure(named)))


def converted(values: np.ndarray, unit: str, wanted: str, size: float) -> np.ndarray:
    """Values in another unit, or gaps. ``size`` is typical of values in that unit.

    It settles whether 12 beside percentages is 12% or 1,200%, and whether 45:10 counts hours.
    An amount in another currency is left as it is.
    """
    if unit == wanted or (is_money(unit) and is_money(wanted)):
        return values
    for family in FAMILIES:
        if unit in family and wanted in family:
            values = values * family[unit] / family[wanted]
            options = [values, values / 60] if unit == SHORT_CLOCK else [values]
            return options[nearest(options, size)]
    if {unit, wanted} == {"", "%"}:
        options = [values, values * 100 if unit else values / 100]
        return options[nearest(options, size)]
    if "" in (unit, wanted) and (_is_sure(unit or wanted) or _is_comparable(values, size)):
        return values
    return np.full(len(values), np.nan)


def in_one_unit(values: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The values in their commonest unit, then that unit and any currencies mixed with it."""
    shares = pd.Series(units[~np.isnan(values)], dtype=object).value_counts(normalize=True)
    if shares.index.isin(_MULTIPLES).any() and shares.index.isin(_LETTERS).any():
        # Beside 950k, there is no doubt about 1.2 M.
        return in_one_unit(values, pd.Series(units, dtype=object).replace(_LETTERS).to_numpy())
    named = [u for u, share in shares.items() if u and (is_known(u) or share >= _TYPED_UNIT_SHARE)]
    main = SECONDS if SECONDS in named and SHORT_CLOCK in named else next(iter(named), "")
    if (main in ("%", *_MULTIPLES) or not _is_sure(main)) and shares.get("", 0) > shares[main]:
        main = ""
    own = units == main
    unified = np.where(own, values, np.nan)
    size = typical_size(values[own])
    for unit in {"", *named} - {main}:
        rows = units == unit
        if "" not in (unit, main) or _may_be_left_out(unit or main, values[rows], size):
            unified[rows] = converted(values[rows], unit, main, size)
    currencies = [unit for unit in named if is_money(unit) and is_money(main)]
    return unified, currencies or [main]


def _may_be_left_out(unit: str, values: np.ndarray, size: float) -> bool:
    """Whether bare numbers can stand beside this unit in one column: 3 beside 2 kg, but not 500."""
    if unit in ("%", *_MULTIPLES) or is_money(unit):
        return True
    return _is_sure(unit) and _is_comparable(values, size)
