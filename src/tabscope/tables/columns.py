"""Whether a column is of use, and how its cells become numbers."""

import re
import warnings
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from tabscope.core.errors import counted, listed, quoted
from tabscope.core.results import Kind
from tabscope.tables import clues
from tabscope.tables.categories import Spelling, gap_words_meant
from tabscope.tables.cells import LARGEST_EXACT, WAYS, Cells
from tabscope.tables.conventions import Convention, Parsed, dates_of, numbers_of
from tabscope.tables.dates import as_dates
from tabscope.tables.distinct import distinct_cells
from tabscope.tables.evidence import levels, link
from tabscope.tables.table import Table
from tabscope.tables.units import SECONDS, SHORT_CLOCK, SIGNS

CONSTANT, EMPTY = "constant", "empty in the context"

_TICK = "one value, and gaps"
_ENOUGH_TO_TELL = 20  # under this many cells, all-different values are no sign of an identifier
_ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid)$|^(?:index|row)$)|[a-z]I[Dd]$|^Unnamed: 0$")
_MAYBE_ID_NAME = re.compile(r"(?i)(?:^|[\W_])(?:key|no|index)$")
_UNSEEN, _GAP = -1, -2  # in place of a category's code
_MOST_REMEMBERED = 5000
_DATE_PARTS = ("month", "day_of_week", "hour")


@dataclass(frozen=True)
class Column:
    """The decisions made on one column of the context."""

    name: str
    kind: Kind
    used: bool = True
    note: str = ""
    categories: pd.Index = field(default_factory=lambda: pd.Index([]))
    spelling: Spelling = field(default_factory=Spelling)
    convention: Convention | None = None
    parts: tuple[str, ...] = ()  # further features: those of a date, or clues in the text
    doubts: tuple[str, ...] = ()  # sentences on what the user may know better
    _remembered: dict[str, int] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def features(self) -> list[str]:
        """The names of its features. A text has none but its clues."""
        own = [self.name] * (self.kind != "text")
        return [*own, *(f"{self.name} ({part})" for part in self.parts)]

    def encode(self, table: Table, name: str) -> tuple[np.ndarray, np.ndarray, str | None]:
        """Features from column ``name``, where a written cell was lost, and the code of any flag."""
        if self.kind == "category":
            places, codes = self._codes_of(table, name)
            lost = codes == _UNSEEN
            lost = lost.take(places) if lost.any() else np.zeros(len(places), bool)
            return np.where(codes < 0, np.nan, codes).take(places)[:, None], lost, None
        if self.kind == "text":
            features = np.column_stack(clues.features(table, name, self.parts))
            return features, np.zeros(len(features), bool), None
        if self.kind == "date":
            values, _, remark = dates_of(table, name, self.convention)
            parts = [_part(values, part) for part in self.parts]
        else:
            values, _, remark = numbers_of(table, name, self.convention)
            finite = np.isfinite(values)
            if not (self.parts or self.note == _TICK) and finite.all():
                return values[:, None], ~finite, remark
            if np.isnan(values).all():  # true and false, where the context has 1 and 0
                keys = Spelling().keys(table, name)
                values = np.select([keys.isin(["0"]), keys.isin(["1"])], [0.0, 1.0], np.nan)
            values = np.where(np.isfinite(values), values, np.nan)
            parts = clues.features(table, name, self.parts)
        lost = np.isnan(values) & table.filled(name)
        if self.note == _TICK and self.convention and self.convention.size > 0:
            values = np.where(
                values == 0, np.nan, values
            )  # 1 and 0, where the context has 1 and blank
        return np.array([values, *parts]).T, lost, remark

    def _codes_of(self, table: Table, name: str) -> tuple[np.ndarray, np.ndarray]:
        """For each row the place of its cell among the different ones, and the code of each of those.

        The batches of a long table repeat the same few, so their codes are remembered.
        """
        cells = table.cells[name]
        few = not cells.native and len(cells.spellings) <= _MOST_REMEMBERED
        written = cells.spellings.tolist() if few else []
        if few and all(text in self._remembered for text in written):
            return table.own(cells.codes), np.array([self._remembered[text] for text in written])
        places, distinct = distinct_cells(table, name)
        keys = self.spelling.keys(distinct, name)
        codes = np.where(keys.isna(), _GAP, self.categories.get_indexer(pd.Index(keys)))
        if few and len(self._remembered) <= _MOST_REMEMBERED:
            self._remembered.update(zip(written, codes.tolist(), strict=True))
        return places, codes


def _part(seconds: np.ndarray, part: str) -> np.ndarray:
    return np.asarray(getattr(as_dates(seconds), part), float)


def parsed(table: Table, name: str) -> Parsed:
    """A column of numbers or dates, whichever it holds."""
    return (dates_of if table.kind(name) == "date" else numbers_of)(table, name)


def _has_words(cells: Cells, kind: str) -> bool:
    """Whether some cell is unread for more than its decimal mark, or its order of day and month."""
    first, second = WAYS[kind]
    in_neither = cells.lost(first) & cells.lost(second)
    named = {unit for way in WAYS[kind] for unit in cells.read(way).units if unit}
    return bool(in_neither.any()) or len(named) > 1


def typed(table: Table, name: str) -> pd.Series:
    """The column in its own type. If a word, a digit or a currency would be lost, it stays text."""
    cells, kind = table.cells[name], table.kind(name)
    dtype = cells.column.dtype
    exact = isinstance(dtype, pd.ArrowDtype) and dtype.kind in "iu"  # the reader's own choice
    if not (exact or pd.api.types.is_string_dtype(dtype)):
        return cells.column
    if kind != "category" and not (kind == "number" and cells.has_code_digits):
        values, convention, remark = parsed(table, name)
        lost = np.isnan(values) & cells.filled
        words = lost.any() and _has_words(cells, kind)
        if not words and len(convention.units) == 1:
            if lost.any() or remark:
                fate = (
                    f"became gaps: {quoted(cells.column[lost])}" if lost.any() else "overruled it"
                )
                warnings.warn(f"Cells of {name!r} contradict its format, and {fate}.", stacklevel=3)
            if kind == "date":
                return pd.Series(as_dates(values))
            whole = convention.way is None and convention.units == ("",)
            whole = (
                whole
                and bool((np.abs(values) < LARGEST_EXACT).all())
                and (values == np.rint(values)).all()
            )
            return pd.Series(values.astype(np.int64) if whole else values, copy=False)
    text = Spelling(values=gap_words_meant(table, name)[0]).text(table, name)
    text = pa.array(text).to_pandas()
    misleading = kind != cells.kind or (name in table.declared and (text == "NA").any())
    return text.astype("category") if misleading else text


def decide(table: Table, name: str, outcome: np.ndarray | None = None) -> Column:
    """Decide what to do with a column of the context. ``outcome`` is the levels of its target."""
    kind, cells = table.kind(name), table.cells[name]
    if kind == "category":
        return decide_text(table, name, outcome)
    values, convention, _ = parsed(table, name)
    distinct = np.unique(values[np.isfinite(values)])
    rounded = np.abs(distinct).max(initial=0) >= LARGEST_EXACT and cells.has_code_digits
    if rounded and Spelling().keys(table, name).nunique() > len(distinct):
        return decide_text(table, name, outcome)
    column = Column(name, kind, convention=convention)
    if len(distinct) <= 1:
        return _single_valued(column, np.isfinite(values))
    if kind == "date":
        parts = tuple(part for part in _DATE_PARTS if np.ptp(_part(distinct, part)))
        words = ["time", *(part.replace("day_of_week", "weekday") for part in parts)]
        return replace(column, note=f"used as {', '.join(words)}", parts=parts)
    if (units := convention.units) != ("",):
        shown = "seconds" if units[0] in (SECONDS, SHORT_CLOCK) else listed(units)
        note = "" if len(units) == 1 and units[0] in SIGNS else f"in {shown}"
        return replace(column, note=note, parts=tuple(map(clues.word, units[1:])))
    if len(distinct) == len(values) >= _ENOUGH_TO_TELL and not (distinct % 1).any():
        named = _ID_NAME.search(name) or _MAYBE_ID_NAME.search(name)
        if named or np.ptp(distinct) < 2 * len(distinct):
            note = "an identifier: a different whole number in every row"
            if outcome is None or not link(levels(values, False), outcome):
                return replace(column, used=False, note=note)
            if _ID_NAME.search(name) or (
                (named or name == "column0") and _counts_rows(table, values)
            ):
                return replace(column, used=False, note=note, doubts=(_left_out(name),))
            return replace(column, doubts=(_kept(name),))
    return column


def _counts_rows(table: Table, values: np.ndarray) -> bool:
    return bool((np.diff(values[table.frame.index.argsort()]) > 0).all())


def _left_out(name: str) -> str:
    return (
        f"{name!r} goes with the target, but was left out as an identifier: the rows may just be "
        "sorted. If it is a measurement, give it another name, or make it a number."
    )


def _kept(name: str) -> str:
    return (
        f"{name!r} differs in nearly every row, but goes with the target, so it was used. If it "
        "only names the rows, pass --id or --ignore."
    )


def _single_valued(column: Column, filled: np.ndarray) -> Column:
    if filled.all() or filled.sum() < 2:
        note = CONSTANT if filled.all() else "filled in one row" if filled.any() else EMPTY
        return replace(column, used=False, note=note)
    return replace(column, note=_TICK)


def decide_text(table: Table, name: str, outcome: np.ndarray | None = None) -> Column:
    """The same for a column that is taken as text."""
    spelling = Spelling.of(
        table, name, lambda rows, kinds: outcome is not None and bool(link(kinds, outcome[rows]))
    )
    keys = spelling.keys(table, name)
    categories = pd.Index(keys.dropna().unique()).sort_values()
    count, note = keys.count(), counted(len(categories), "value")
    column = Column(name, "category", True, note, categories, spelling, doubts=spelling.doubts)
    if len(categories) <= 1:
        return _single_valued(column, keys.notna().to_numpy())
    if count < _ENOUGH_TO_TELL or len(categories) <= count / 2:
        return column
    prose = keys.str.count(" ").mean() >= 2
    if not prose and len(categories) < 0.9 * count:
        return column
    note = "free text" if prose else "an identifier: nearly every value is different"
    found = [] if outcome is None else clues.predictive(table, name, outcome)
    counters = [
        clue
        for clue, values in zip(found, clues.features(table, name, tuple(found)), strict=True)
        if clue in clues.NUMBERS and (_ID_NAME.search(name) or _counts_rows(table, values))
    ]
    if parts := tuple(clue for clue in found if clue not in counters):
        return Column(
            name, "text", True, f"used as: {listed(parts)}", parts=parts, doubts=(_kept(name),)
        )
    return Column(name, "text", False, note, doubts=(_left_out(name),) * bool(counters))
