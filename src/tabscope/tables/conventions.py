"""A column's numbers or dates under one convention: the user's, the context's, or its own."""

import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tabscope.core.errors import InputError
from tabscope.tables import dates, units
from tabscope.tables.cells import WAYS, Cells
from tabscope.tables.survey import WayCounts, WholeColumn
from tabscope.tables.table import Table

# A few cells that contradict a convention are strays. More mean that the file follows another.
_STRAYS_AGAINST_OPTION, _STRAYS_AGAINST_CONTEXT = 0.1, 0.05
_QUESTIONS = {
    "number": "use either decimal mark. Say which with --decimal . or ,",
    "date": "have the day or the month first. Say which with --dates day-first or month-first",
}


@dataclass(frozen=True)
class Convention:
    """How a column was read. That of the context's column binds the query's."""

    way: str | None = None  # the decimal mark or the order of day and month, if it mattered
    others: str | None = None  # the way that the table's other columns show
    separator: str = ","
    units: tuple[str, ...] = ("",)
    size: float = np.nan  # of a typical value
    past: bool | None = None  # whether a two-digit year that is yet to come is a century old


class Parsed(NamedTuple):
    """Values with NaN for gaps, and how they were read. ``remark`` is the code of a flag."""

    values: np.ndarray
    convention: Convention
    remark: str | None = None


def _bears(counts: WayCounts, option: bool) -> bool:
    """Whether no more than a few strays need the other way."""
    if option:
        allowed = max(1, _STRAYS_AGAINST_OPTION * counts.read)
        return not counts.lost or (counts.strays < counts.read and counts.strays <= allowed)
    return counts.strays <= _STRAYS_AGAINST_CONTEXT * counts.telling


def _asked(table: Table, name: str, kind: str) -> tuple[str | None, str | None]:
    """The user's option, and the way that is asked for: a stored number has a point."""
    option = table.options.decimal if kind == "number" else table.options.dates
    return option, "." if kind == table.declared.get(name) == "number" else option


def _way(
    table: Table, name: str, kind: str, like: Convention | None, whole: WholeColumn | None
) -> tuple[str | None, str | None]:
    """The way to read a column, or None if the user must say, and that of the other columns.

    The evidence is that of the ``whole`` column of which this is a batch, or else the table's own.
    """
    cells = whole.sample if whole else table.cells[name]
    best = whole.best_ways if whole else cells.best_ways(kind)
    others = whole.others if whole else table.way_of_others(name, kind)

    def bears(way: str, option: bool) -> bool:
        if whole:
            return _bears(whole.counts[way], option)
        return not cells.lost(way).any() or _bears(WayCounts.of(cells, kind, way), option)

    asked, separator = _asked(table, name, kind)[1], table.separator or ","
    other_file = like is not None and kind == "number" and like.separator != separator
    saved_alike = like and not other_file and {others, like.others} != set(WAYS[kind])
    bound = like if like and saved_alike else Convention()
    if asked and bears(asked, option=True):
        way = asked
    elif bound.way and bears(bound.way, option=False):
        way = bound.way
    elif len(best) == 1:
        way = best[0]
    elif others or bound.others:
        return others or bound.others, others
    elif like and other_file and np.isfinite(like.size):  # the readings are 1,000 times apart
        way = best[units.nearest([cells.read(mark).values for mark in best], like.size)]
    elif kind == "number" and separator != ";":
        way = "."
    else:
        return None, others
    return way, others


def _settled(table: Table, name: str, kind: str, like: Convention | None) -> Parsed:
    cells = table.cells[name]
    best, (option, asked) = cells.best_ways(kind), _asked(table, name, kind)
    expected = like and len(best) == 1 and {asked, like.way} <= {None, best[0]}
    if not best:
        way, others = None, None if like else table.way_of_others(name, kind)
    elif expected and table.agrees_so_far(name, kind, best[0]):
        way, others = best[0], None  # the usual batch, for which no other column need be read
    else:
        way, others = _way(table, name, kind, like, whole=None)
        if best != (way,) or not table.agrees_so_far(name, kind, best[0]):
            whole = table.whole_column(name, kind)
            if whole and whole.best_ways:
                way, others = _way(table, name, kind, like, whole)
    if best and way is None:
        first, second = (cells.read(way).values for way in WAYS[kind])
        row = np.flatnonzero(~np.isclose(first, second, rtol=0, atol=0, equal_nan=True))[0]
        cell = cells.column.iloc[row]
        raise InputError(f"In {table.name}, column {name!r}, {cell!r} could {_QUESTIONS[kind]}.")
    values, found = cells.read(way or WAYS[kind][0])
    remark = "overruled_option" if way and asked == option and option not in (None, way) else None
    return Parsed(table.own(values), Convention(way, others, table.separator or ",", found), remark)


def _converted(
    table: Table, name: str, values: np.ndarray, own: Convention, like: Convention
) -> np.ndarray:
    """The values in the unit of ``like``. Where sizes decide, they are the whole column's."""
    unit, wanted, rows = own.units[0], like.units[0], len(values)
    sized = units.depends_on_size(unit, wanted) and not np.isnan(values).all()
    whole = table.whole_column(name, "number") if sized else None
    if whole:
        sample, sample_units = whole.sample.read(own.way or ".")
        if sample_units[0] == unit:  # its typical size outnumbers this batch's values
            values = np.append(values, np.full(2 * rows, units.typical_size(sample)))
    return table.cells[name].converted(values, unit, wanted, like.size)[:rows]


def numbers_of(table: Table, name: str, like: Convention | None = None) -> Parsed:
    """A column as floats, in the unit of the column that it is ``like``."""
    values, convention, remark = _settled(table, name, "number", like)
    if like and convention.units != like.units:
        found = _converted(table, name, values, convention, like)
        if units.is_money(convention.units[0]) and units.is_money(like.units[0]):
            unconverted = not set(convention.units) <= set(like.units)
        else:
            unconverted = bool(np.isnan(found).all() and not np.isnan(values).all())
        if unconverted:
            remark = "other_unit"
        values = found
    size = like.size if like else units.typical_size(values)  # only a context's binds anything
    return Parsed(values, replace(convention, size=size), remark)


def _has_short_year(cells: Cells) -> np.ndarray:
    if cells.native:
        return np.zeros(len(cells.column), bool)
    return ~cells.spellings.str.contains(r"\d{4}").to_numpy(bool)[cells.codes]


def dates_of(table: Table, name: str, like: Convention | None = None) -> Parsed:
    """A column in seconds since 1970."""
    cells = table.cells[name]
    if cells.holds("number"):
        values = dates.counted_dates(numbers_of(table, name).values)
        counted = cells.kind == "number" and not np.isnan(values).all()
        return Parsed(values, Convention(), "counted_dates" if counted else None)
    values, convention, remark = _settled(table, name, "date", like)
    short, past = table.own(_has_short_year(cells)), like.past if like else None
    if past is None and (values[short] > time.time()).any():
        whole = table.whole_column(name, "date")
        if whole:
            sample = whole.sample.read(convention.way or dates.ORDERS[0]).values
            past = dates.in_their_century(sample, _has_short_year(whole.sample), name, None)[1]
    values, past = dates.in_their_century(values, short, name, past)
    return Parsed(values, replace(convention, past=past), remark)
