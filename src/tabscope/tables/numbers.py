"""Numbers as people write them: with marks, signs, currencies and units, or as times."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

MARKS = (".", ",")
SIGNS = ("", "%", "$", "€", "£", "¥")  # the units that leave no doubt that a cell is a number
SECONDS, SHORT_CLOCK = "s", "h:mm"

_SPACES = " '\u00a0\u202f\u2009\u2019"
_NUMBER = {
    mark: rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}{_SPACES}]\d\d\d)+|[1-9]\d?(?:{lakh}\d\d)+{lakh}\d\d\d)"
    rf"(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?|[+-]?inf(?:inity)?"
    for mark, group, lakh in ((".", ",", ","), (",", ".", " "))
}
_MONEY = (
    "[a-z]{0,3}[$¢£¥฿\u20a0-\u20c0]"
    r"|rs\.?|kr\.?|fr\.|zł|kč|rp|rm|円|元|usd|eur|gbp|jpy|cny|rmb|inr|chf|cad"
    "|aud|nzd|sek|nok|dkk|pln|czk|huf|ron|rub|uah|try|ils|aed|sar|egp|zar|ngn|kes|brl|mxn|ars|clp|cop"
    "|krw|hkd|twd|sgd|myr|thb|idr|php|vnd|pkr|bdt"
)
_START = rf"[( +-]*(?:{_MONEY}|pt?)?[{_SPACES}+-]*[.,]?\d"
_AROUND = (
    r"^(?P<before>\D*?(?:[a-z]\. ?)?)"
    rf"(?P<digits>[.,]?\d(?:[\d.,{_SPACES}]*\d)?(?:e[+-]?\d+)?)(?P<after>\D*[23]?)$"
)
_FRAME = re.compile(
    rf"(?P<open>\()?(?P<sign>[+-]?)\s?(?P<money>{_MONEY})?\s?(?P<inner>[+-]?)#\s?"
    rf"(?P<unit>%|{_MONEY}|[°º]?[^\W\d]{{1,12}}(?:[ /][^\W\d]{{1,6}})?[23]?|°)?\.?(?P<last>-?)(?(open)\))"
)
_COUNT = r"\d+(?:[.,]\d+)?"
_TIMES = (
    r"^(?:(?P<d>[+-]?\d+) ?d(?:ays?)?,? ?)?(?P<sign>[+-]?)(?P<h>\d+):(?P<m>[0-5]\d)"
    r"(?::(?P<s>[0-5]\d(?:[.,]\d+)?))? ?(?:(?P<half>[ap])\.?m\.?|z)?$",
    r"^(?P<h>1?\d) ?(?P<half>[ap])\.?m\.?$",
    rf"^(?P<sign>-?)p?(?:(?P<d>{_COUNT}) ?d(?:ays?)?,? ?)?t?(?:(?P<h>{_COUNT}) ?h(?:ours?|rs?)?,? ?)?"
    rf"(?:(?P<m>{_COUNT}) ?m(?:inutes?|ins?)?,? ?)?(?:(?P<s>{_COUNT}) ?s(?:econds?|ecs?)?)?$",
)
_MULTIPLES = {"k": 1e3, "m": 1e6, "mn": 1e6, "b": 1e9, "bn": 1e9}
_FAMILIES = (
    {"ms": 1e-3, "h:mm": 1, **dict.fromkeys(("s", "sec", "second"), 1)}
    | dict.fromkeys(("m", "min", "minute"), 60)
    | dict.fromkeys(("h", "hr", "hour"), 3600)
    | {"d": 86400, "day": 86400, "week": 604800, "month": 2629800, "year": 31557600, "yr": 31557600},
    {"mg": 1e-3, "g": 1, "kg": 1e3, "t": 1e6, "oz": 28.349523125, "lb": 453.59237},
    {"mm": 1e-3, "cm": 0.01, "m": 1, "km": 1e3, "in": 0.0254, "ft": 0.3048, "mi": 1609.344, "mile": 1609.344},
    {"ml": 1e-3, "cl": 0.01, "l": 1},
    {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12},
    {"w": 1, "kw": 1e3, "mw": 1e6},
    {"wh": 1, "kwh": 1e3, "mwh": 1e6},
    {"km/h": 1, "mph": 1.609344, "m/s": 3.6},
    _MULTIPLES,
)  # fmt: skip
_LISTED = {unit for family in _FAMILIES for unit in family}
_TYPED_UNIT_SHARE = 0.05  # a rarer word after a number is a remark, not the column's unit


def is_money(unit: str) -> bool:
    """Whether a unit is a currency."""
    return bool(re.fullmatch(_MONEY, unit))


def is_known(unit: str) -> bool:
    """Whether a word beside a number is surely a unit, and not part of a code such as 12A."""
    return unit in SIGNS or unit in _LISTED or unit.startswith("°") or is_money(unit)


def _cast(written: pd.Series) -> np.ndarray:
    return np.array(pa.array(written).cast(pa.float64()).to_numpy(zero_copy_only=False))


def _bare(written: pd.Series, mark: str) -> np.ndarray:
    valid = written.where(written.str.fullmatch(f"(?:{_NUMBER[mark]})", na=False))
    return _cast(
        valid.str.replace(f"[{',.'.replace(mark, '')}{_SPACES}+]", "", regex=True).str.replace(
            ",", "."
        )
    )


def _parts(written: pd.Series, pattern: str) -> pd.DataFrame:
    """The named groups of the cells that match. pandas's ``extract`` would loop in Python."""
    found = compute.extract_regex(pa.array(written), pattern)
    parts = pa.table(found.flatten(), names=[field.name for field in found.type])
    return parts.to_pandas().astype("string[pyarrow]").set_axis(written.index).dropna()


def _meaning(frame: str) -> tuple[float, str]:
    """The factor and the unit that stand around a number, as in ``-$#k``."""
    if not (found := _FRAME.fullmatch(frame)):
        return np.nan, ""
    factor = -1.0 if found["open"] or "-" in found.group("sign", "inner", "last") else 1.0
    unit = found["unit"] or ""
    if found["money"]:
        return factor * _MULTIPLES.get(unit, 1), found["money"]
    singular = unit.removesuffix("s")
    return factor, singular if len(singular) > 1 and singular in _LISTED else unit


def _seconds(parts: pd.DataFrame) -> np.ndarray:
    parts = parts.reindex(columns=["sign", "half", *"dhms"], fill_value="").astype(
        "string[pyarrow]"
    )
    d, h, m, s = (_cast(parts[p].str.replace(",", ".").replace("", "0")) for p in "dhms")
    h = np.where(parts["half"] == "", h, h % 12 + 12 * (parts["half"] == "p").to_numpy(bool))
    return np.where(parts["sign"] == "-", -1, 1) * (86400 * d + 3600 * h + 60 * m + s)


def amounts(written: pd.Series, mark: str) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's number, or NaN, and its unit. Clock times and durations are in seconds."""
    written = written.str.lower().str.replace("\u2212", "-").reset_index(drop=True)
    if written.str.contains("[\uff00-\uffef]", na=False).any():  # full-width digits
        written = written.str.normalize("NFKC")
    values, units = _bare(written, mark), np.full(len(written), "", object)
    rest = written[np.isnan(values)]
    if (rest := rest[rest.str.match(_START, na=False)]).empty:
        return values, units
    parts = _parts(rest, _AROUND)
    codes, frames = pd.factorize(parts["before"] + "#" + parts["after"])
    meanings = pd.DataFrame(map(_meaning, frames), columns=["factor", "unit"]).iloc[codes]
    # 1.50- is negative, but 65- is an open range.
    open_range = parts["after"].str.endswith("-") & ~parts["digits"].str.contains("[.,]")
    digits = _bare(parts["digits"].mask(open_range), mark) * meanings["factor"].to_numpy(float)
    units[parts.index] = meanings["unit"]
    values[parts.index] = digits / np.where(meanings["unit"] == "%", 100, 1)
    rest = rest[np.isnan(values[rest.index]) | np.isin(units[rest.index], ["am", "pm"])]
    for pattern in _TIMES:
        if len(times := rest[rest.str.contains(re.sub(r"\?P<\w+>", "?:", pattern))]):
            values[times.index], units[times.index] = _seconds(_parts(times, pattern)), SECONDS
    clocks = rest.index[rest.str.fullmatch(r"\d+:\d\d")]
    units[clocks] = SHORT_CLOCK
    return values, units


def typical_size(values: np.ndarray) -> float:
    """The median size of the values that are not zero, in an even sample of them."""
    sizes = np.abs(values[:: len(values) // 5000 + 1])
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.median(sizes)) if sizes.size else np.nan


def nearest(options: list[np.ndarray], size: float) -> int:
    """Which of several readings of the same cells is nearest to this size; the first, if none is."""
    return int(np.nan_to_num([abs(np.log(typical_size(v) / size)) for v in options]).argmin())


def converted(values: np.ndarray, unit: str, wanted: str, size: float) -> np.ndarray | None:
    """Values in another unit, if there is a way. ``size`` is typical of values in that unit.

    It settles whether 12 beside percentages is 12% or 1,200%, and whether 45:10 counts hours.
    """
    if unit == wanted:
        return values
    if "" in (unit, wanted):
        scale = ({"%": 100.0} | _MULTIPLES).get(unit or wanted, 1.0)
        options = [values, values * scale if unit else values / scale]
    elif family := next((f for f in _FAMILIES if unit in f and wanted in f), None):
        values = values * family[unit] / family[wanted]
        options = [values, values / 60] if unit == SHORT_CLOCK else [values]
    else:
        return None
    return options[nearest(options, size)]


def in_one_unit(values: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The values in their commonest unit, then that unit and any currencies mixed with it."""
    shares = pd.Series(units[~np.isnan(values)]).value_counts(normalize=True)
    named = [u for u, share in shares.items() if u and (is_known(u) or share >= _TYPED_UNIT_SHARE)]
    main = SECONDS if SECONDS in named and SHORT_CLOCK in named else next(iter(named), "")
    if main in ("%", *_MULTIPLES) and shares.get("", 0) > shares[main]:
        main = ""
    own = units == main
    unified, size = np.where(own, values, np.nan), typical_size(values[own])
    currencies = [unit for unit in named if is_money(unit) and is_money(main)]
    for unit in {"", *named} - {main}:
        found = converted(values[units == unit], main if unit in currencies else unit, main, size)
        unified[units == unit] = np.nan if found is None else found
    return unified, currencies or [main]
