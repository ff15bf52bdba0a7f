"""A table as it was given, before any column is interpreted."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError, quoted
from tabscope.tables import cells
from tabscope.tables.limits import check_size
from tabscope.tables.options import ReadOptions


def _loose(name: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split())


@dataclass(frozen=True)
class Table:
    """A frame indexed by row position, with the name that messages call it by."""

    frame: pd.DataFrame
    name: str
    options: ReadOptions = field(default_factory=ReadOptions)
    notes: tuple[str, ...] = ()  # on how it was read; each completes "The table ..."
    separator: str | None = None
    named: bool = True  # False if the columns came without names, and were numbered

    def __post_init__(self) -> None:
        check_size(self.name, *self.frame.shape)

    def with_distinct_names(self) -> "Table":
        """The table with its second ``age`` called ``age_2``, if the options allow that."""
        repeated = [name for name, count in Counter(self.frame.columns).items() if count > 1]
        if not repeated:
            return self
        if not self.options.rename_repeats:
            raise InputError(
                f"{self.name} has more than one column named {quoted(repeated)}. Pass "
                "--rename-repeats to number them, or --no-header if the first row is data."
            )
        names, taken, last = [], set(self.frame.columns), Counter[str]()
        for name in self.frame.columns:
            last[name] += 1
            while last[name] > 1 and f"{name}_{last[name]}" in taken:
                last[name] += 1
            names.append(name if last[name] == 1 else f"{name}_{last[name]}")
            taken.add(names[-1])
        return self.renamed(names, f"repeats {quoted(repeated)}, so the later ones were numbered")

    def renamed(self, names: list[str], note: str) -> "Table":
        """The table under other column names, with a note that says why."""
        return replace(self, frame=self.frame.set_axis(names, axis=1), notes=(*self.notes, note))

    def find(self, name: object) -> str | None:
        """The column of this name, or else the only one that differs in case or spacing alone."""
        if isinstance(name, int) and f"column{name}" in self.frame.columns:
            return f"column{name}"  # a frame's numbered columns are renamed on the way in
        if str(name) in self.frame.columns:
            return str(name)
        matches = self._by_loose_name.get(_loose(name), [])
        return matches[0] if len(matches) == 1 else None

    def require(self, name: object, role: str) -> str:
        """Like ``find``, but a missing column is an error."""
        if (found := self.find(name)) is not None:
            return found
        close = difflib.get_close_matches(str(name), list(self.frame.columns), n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It has {quoted(self.frame.columns)}."
        raise InputError(f"{self.name} has no column {str(name)!r} ({role}). {hint}")

    def take(self, rows: np.ndarray) -> "Table":
        """The rows at these positions, which keep their numbers."""
        return replace(self, frame=self.frame.iloc[rows])

    def without(self, columns: Iterable[str]) -> "Table":
        """The table less these columns."""
        return replace(self, frame=self.frame.drop(columns=list(columns)))

    def holds_numbers(self, column: str) -> bool:
        """Whether enough cells are numbers, under either decimal mark."""
        return cells.parses(self.frame[column], next(iter(self._number_readings(column).values())))

    def holds_compact_dates(self, column: str) -> bool:
        """Whether its numbers are all dates written like 20240325."""
        return cells.compact_dates(next(iter(self._number_readings(column).values()))) is not None

    def numbers(self, column: str) -> np.ndarray:
        """The column as floats, NaN where a cell is a gap or no number."""
        readings = self._number_readings(column)
        if len(readings) == 1:
            return next(iter(readings.values())).copy()
        if mark := self.options.decimal or self._decimal_mark:
            return readings[mark].copy()
        raise self._ambiguous(column, readings, "use either decimal mark", "--decimal . or ,")

    def dates(self, column: str, order: str | None = None) -> tuple[np.ndarray, str | None]:
        """The column in seconds since 1970, and the order of day and month that it was read in.

        ``order`` settles a column that can be read both ways.
        """
        if self.holds_numbers(column):
            return cells.counted_dates(self.numbers(column)), None
        readings = cells.date_readings(self.frame[column])
        if len(readings) > 1:
            order = self.options.dates or order or self._date_order
            if order is None:
                option = "--dates day-first or month-first"
                raise self._ambiguous(column, readings, "have the day or the month first", option)
            return readings[order], order
        order, seconds = readings.popitem()
        return seconds, order or None

    def _number_readings(self, column: str) -> dict[str, np.ndarray]:
        if column not in self._parsed:
            self._parsed[column] = cells.number_readings(self.frame[column])
        return self._parsed[column]

    @cached_property
    def _parsed(self) -> dict[str, dict[str, np.ndarray]]:
        return {}

    @cached_property
    def _by_loose_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for column in self.frame.columns:
            names.setdefault(_loose(column), []).append(column)
        return names

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The mark of the columns that leave no doubt. Only semicolons suggest a comma."""
        marks: set[str] = set()
        for column in self.frame.columns:
            readings = self._number_readings(column)
            if len(readings) == 1 and self.holds_numbers(column):
                marks |= readings.keys() - {""}
        if len(marks) == 1:
            return marks.pop()
        return None if self.separator == ";" else "."

    @cached_property
    def _date_order(self) -> str | None:
        readings = (cells.date_readings(self.frame[column]) for column in self.frame.columns)
        orders = {order for found in readings if len(found) == 1 for order in found} - {""}
        return orders.pop() if len(orders) == 1 else None

    def _ambiguous(
        self, column: str, readings: dict[str, np.ndarray], doubt: str, option: str
    ) -> InputError:
        first, second = readings.values()
        row = np.flatnonzero(~np.isclose(first, second, rtol=0, atol=0, equal_nan=True))[0]
        return InputError(
            f"In {self.name}, column {column!r}, {self.frame[column].iloc[row]!r} could {doubt}. "
            f"Say which with {option}."
        )
