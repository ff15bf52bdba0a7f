"""A column's numbers or dates under one convention: the user's, the context's, or its own."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tabscope.core.errors import InputError
from tabscope.tables import dates, units
from tabscope.tables.cells import WAYS, Cells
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


def _bears(cells: Cells, kind: str, way: str, option: bool) -> bool:
    """Whether no more than a few strays need the other way."""
    if not (lost := cells.lost(way)).any():
        return True
    (other,) = set(WAYS[kind]) - {way}
    ours, theirs = cells.read(way).values, cells.read(other).values
    strays, read = np.count_nonzero(lost & ~np.isnan(theirs)), ~np.isnan(ours)
    if option:
        return bool(strays < read.sum() and strays <= max(1, _STRAYS_AGAINST_OPTION * read.sum()))
    return bool(strays <= _STRAYS_AGAINST_CONTEXT * np.count_nonzero(read & (ours != theirs)))


def _settled(table: Table, name: str, kind: str, like: Convention | None) -> Parsed:
    cells, separator = table.cells[name], table.separator or ","
    best = cells.best_ways(kind)
    others = None if like and not best else table.way_of_others(name, kind)
    option = table.options.decimal if kind == "number" else table.options.dates
    asked = "." if kind == table.declared.get(name) == "number" else option
    other_file = like is not None and kind == "number" and like.separator != separator
    saved_alike = like and not other_file and {others, like.others} != set(WAYS[kind])
    bound = like if like and saved_alike else Convention()
    if not best:
        way = None
    elif asked and _bears(cells, kind, asked, option=True):
        way = asked
    elif bound.way and _bears(cells, kind, bound.way, option=False):
        way = bound.way
    elif len(best) == 1 or others or bound.others:
        way = best[0] if len(best) == 1 else others or bound.others
    elif like and other_file and np.isfinite(like.size):  # the readings are 1,000 times apart
        way = best[units.nearest([cells.read(mark).values for mark in best], like.size)]
    elif kind == "number" and separator != ";":
        way = "."
    else:
        first, second = (cells.read(way).values for way in best)
        row = np.flatnonzero(~np.isclose(first, second, rtol=0, atol=0, equal_nan=True))[0]
        cell = cells.column.iloc[row]
        raise InputError(f"In {table.name}, column {name!r}, {cell!r} could {_QUESTIONS[kind]}.")
    values, found = cells.read(way or WAYS[kind][0])
    remark = "overruled_option" if way and asked == option and option not in (None, way) else None
    return Parsed(table.own(values), Convention(way, others, separator, found), remark)


def numbers_of(table: Table, name: str, like: Convention | None = None) -> Parsed:
    """A column as floats, in the unit of the column that it is ``like``."""
    values, convention, remark = _settled(table, name, "number", like)
    if like:
        unit, wanted = convention.units[0], like.units[0]
        found = table.cells[name].converted(values, unit, wanted, like.size)
        if units.is_money(unit) and units.is_money(wanted):
            unconverted = not set(convention.units) <= set(like.units)
        else:
            unconverted = bool(np.isnan(found).all() and not np.isnan(values).all())
        if unconverted:
            remark = "other_unit"
        values = found
    return Parsed(values, replace(convention, size=units.typical_size(values)), remark)


def dates_of(table: Table, name: str, like: Convention | None = None) -> Parsed:
    """A column in seconds since 1970."""
    cells = table.cells[name]
    if cells.holds("number"):
        values = dates.counted_dates(numbers_of(table, name).values)
        counted = cells.kind == "number" and not np.isnan(values).all()
        return Parsed(values, Convention(), "counted_dates" if counted else None)
    values, convention, remark = _settled(table, name, "date", like)
    short = np.zeros(len(values), bool)
    if not cells.native:
        short = ~cells.spellings.str.contains(r"\d{4}").to_numpy(bool)[table.own(cells.codes)]
    values, past = dates.in_their_century(values, short, name, like.past if like else None)
    return Parsed(values, replace(convention, past=past), remark)
