"""From a grid of written cells to a table: its margins, title, header and units."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from tabscope.core.errors import InputError, counted
from tabscope.core.results import Kind
from tabscope.tables.cells import WAYS, Cells
from tabscope.tables.options import ReadOptions
from tabscope.tables.table import Table

NO_HEADER = "has no header, so its columns are column0, column1 and so on"
SAMPLE_ROWS = 200


def as_grid(rows: list[dict[int, str]], columns: Sequence[int] | None = None) -> pa.Table:
    """Rows that give their cells by position as a grid: text, with null for an empty cell."""
    columns = columns or range(max(map(len, rows)))
    return pa.table(
        {str(c): pa.array([row.get(c) or None for row in rows], pa.string()) for c in columns}
    )


def stacked(grids: Sequence[pa.Table]) -> pa.Table:
    """The rows of grids that may differ in width."""
    return pa.concat_tables(grids, promote_options="default")


def rows_of(grid: pa.Table) -> list[list[str]]:
    """A few rows as lists, without outer spaces."""
    cells = ([(cell or "").strip() for cell in column.to_pylist()] for column in grid.columns)
    return [list(row) for row in zip(*cells, strict=True)]


def is_blank(cells: Sequence[str]) -> bool:
    """Whether none of these cells holds anything."""
    return not "".join(cells).strip()


def cells_of(column: Sequence[str] | pa.ChunkedArray) -> Cells:
    """Part of a grid's column, ready to be parsed."""
    return Cells(pd.Series(column, dtype=pd.ArrowDtype(pa.string())))


def _matches(column: pa.ChunkedArray, cell: str) -> np.ndarray:
    return compute.equal(compute.utf8_trim_whitespace(column), cell).fill_null(not cell).to_numpy()


def _without(grid: pa.Table, row: Sequence[str]) -> pa.Table:
    """The grid less its copies of a row. Few rows get past the first column."""
    copies = np.flatnonzero(_matches(grid[0], row[0]))
    for column, cell in zip(grid.columns[1:], row[1:], strict=True):
        if not copies.size:
            break
        copies = copies[_matches(column.take(copies), cell)]
    return grid.take(np.delete(np.arange(len(grid)), copies)) if copies.size else grid


def header_row(rows: list[list[str]]) -> int:
    """The first row that is more than half as full as most are. Those above it are a title."""
    counts = np.array([sum(map(bool, row)) for row in rows])
    return int(np.argmax(counts > np.median(counts[counts > 0]) / 2)) if counts.any() else 0


@dataclass
class Pass:
    """What one reading of a grid has met so far."""

    separator: str | None = None
    bytes_read: int = 0
    title_lines: int = 0
    notes: list[str] = field(default_factory=list)  # on ragged lines and the footer
    named: bool = True
    repeats: int = 0  # of the header
    has_units: bool = False
    declared: dict[str, Kind] = field(default_factory=dict)

    def set_bytes_read(self, count: int) -> None:
        """Note how far the file has been read."""
        self.bytes_read = count

    def all_notes(self) -> tuple[str, ...]:
        """Each completes "The table ..."."""
        notes = list(self.notes)
        if self.title_lines:
            notes.append(f"was read without {counted(self.title_lines, 'line')} above its header")
        if self.repeats:
            notes.append(f"was read without {counted(self.repeats, 'repeat')} of its header")
        if self.has_units:
            notes.append("was read without the row below its header, which holds units")
        if not self.named:
            notes.append(NO_HEADER)
        return tuple(notes)


@dataclass
class Grid:
    """Written cells, which come a stretch at a time. The ``numeric`` columns were stored as numbers."""

    stretches: Callable[[Pass], Iterable[pa.Table]]
    name: str
    options: ReadOptions
    numeric: Collection[str] = ()

    def rows(self, state: Pass) -> Iterator[pa.Table]:
        """The rows of data under their columns' names, without the empty margins."""
        first, later = self._split(state)
        if not len(first):
            raise InputError(f"{self.name} holds no table.")
        start = 0 if self.options.header is False else header_row(rows_of(first[:SAMPLE_ROWS]))
        state.title_lines += start
        first, following = first[start:], list(islice(later, 1))
        used = _filled_columns(first)
        if following and (len(used) < first.num_columns or self.options.ragged == "pad"):
            used = sorted({*used, *self._filled_later})
        head = rows_of(_columns(first[:SAMPLE_ROWS], used))
        state.named = _has_header(head) if self.options.header is None else self.options.header
        if state.named:
            first, header = first[1:], head[0]
            state.has_units = _starts_with_units([row for row in head if row != header])
        else:  # columns are known by position, so an empty one keeps its place
            used = list(range(0 if state.separator else used[0], used[-1] + 1))
            header = [""] * len(used)
        names = [given or f"column{index}" for index, given in enumerate(header)]
        places = _columns(first, used).column_names
        stored = [name for name, place in zip(names, places, strict=True) if place in self.numeric]
        state.declared = dict.fromkeys(stored, "number")
        repeats = 0
        for stretch in chain([first], following, later):
            rows = _columns(stretch, used)
            if state.named:
                rows = _without(rows, header)
                repeats += len(stretch) - len(rows)
            yield rows[1 if state.has_units and stretch is first else 0 :].rename_columns(names)
        state.repeats = repeats

    def table(self, rows: pa.Table, state: Pass) -> Table:
        """Some of the ``rows`` as a table of strings."""
        unique = rows.rename_columns([str(place) for place in range(rows.num_columns)])
        frame = unique.to_pandas(types_mapper=pd.ArrowDtype, use_threads=False)
        return Table(
            frame.set_axis(rows.column_names, axis=1),
            self.name,
            self.options,
            notes=state.all_notes(),
            separator=state.separator,
            named=state.named,
            declared=state.declared,
        )

    def _split(self, state: Pass) -> tuple[pa.Table, Iterator[pa.Table]]:
        """Enough rows to find the header in, and the later stretches. Blank rows are left out."""
        grids = (grid for grid in self.stretches(state) if grid.num_columns)
        later = (_without(grid, [""] * grid.num_columns) for grid in grids)
        first = pa.table({})
        for grid in later:
            first = stacked([first, grid])
            if len(first) >= 2 * SAMPLE_ROWS:
                break
        return first, later

    @cached_property
    def _filled_later(self) -> set[int]:
        """It takes a pass of its own to know that a column without a name is empty."""
        return {place for grid in self._split(Pass())[1] for place in _filled_columns(grid)}


def _filled_columns(grid: pa.Table) -> list[int]:
    def is_filled(column: pa.ChunkedArray) -> bool:
        return not (_matches(column[:SAMPLE_ROWS], "").all() and _matches(column, "").all())

    return [place for place, column in enumerate(grid.columns) if is_filled(column)]


def _columns(grid: pa.Table, places: Sequence[int]) -> pa.Table:
    """A stretch with no ragged line is narrower than one that has some."""
    for place in range(grid.num_columns, places[-1] + 1):
        grid = grid.append_column(str(place), pa.nulls(len(grid), pa.string()))
    return grid.select(places)


def _has_header(rows: list[list[str]]) -> bool:
    """Whether some cell of the first row is unlike the cells below it."""
    first = rows[0]
    if first == [str(index) for index in range(len(first))]:
        return True
    if not (below := [row for row in rows if row != first]):  # joined files repeat their header
        return True
    columns, like_data = list(zip(*below, strict=True)), False
    for cell, column in zip(first, columns, strict=True):
        whole, rest = cells_of([cell, *column]), cells_of(column)
        if whole.filled[0] and (kind := next(filter(rest.holds, WAYS), None)):
            values, units = whole.fullest(kind)
            if np.isnan(values[0]) or units != rest.fullest(kind).units:
                return True
            like_data = True
    if like_data and not _rises(first):
        return False
    pairs = zip(first, columns, strict=True)
    return bool(np.mean([cell.casefold() in map(str.casefold, rest) for cell, rest in pairs]) < 0.6)


def _rises(first: list[str]) -> bool:
    """Whether the numbers in a row run in even steps, as years or wavelengths in a header do."""
    steps = np.diff([int(cell) for cell in first if cell.isdecimal()])
    return bool(len(steps) >= 2 and steps[0] > 0 and (steps == steps[0]).all())


def _starts_with_units(rows: list[list[str]]) -> bool:
    """Whether the first row has no number, but words above columns that hold nothing else."""
    if len(rows) < 3 or any(re.match(r"\W*\d", cell) for cell in rows[0]):
        return False
    worded = 0
    for cells in map(cells_of, zip(*rows, strict=True)):
        lost = np.isnan(cells.fullest("number").values) & cells.filled
        if cells.filled[1:].any() and not lost[1:].any():
            worded += not cells.gaps[cells.codes[0]] and np.isnan(cells.fullest("number").values[0])
    return bool(worded >= 2)
