"""From a grid of written cells to a table: its margins, title, header and units."""

import re
from collections.abc import Collection, Sequence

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


def from_grid(
    grid: pa.Table,
    name: str,
    options: ReadOptions,
    separator: str | None,
    skipped: int = 0,
    notes: Sequence[str] = (),
    numeric: Collection[str] = (),
) -> Table:
    """Find the header, and drop the empty margins. The ``numeric`` columns were stored as numbers."""
    if not grid.num_columns or not len(grid := _without(grid, [""] * grid.num_columns)):
        raise InputError(f"{name} holds no table.")
    start = 0 if options.header is False else header_row(rows_of(grid[:SAMPLE_ROWS]))
    skipped, grid = skipped + start, grid[start:]
    notes = [
        *notes,
        *[f"was read without {counted(skipped, 'line')} above its header"] * bool(skipped),
    ]
    top = rows_of(grid[:1])[0]
    used = [i for i, column in enumerate(grid.columns) if top[i] or not _matches(column, "").all()]
    head = rows_of(grid.select(used)[:SAMPLE_ROWS])
    if named := _has_header(head) if options.header is None else options.header:
        names, rows = head[0], len(grid) - 1
        grid = _without(grid.select(used)[1:], names)
        if len(grid) < rows:
            notes.append(f"was read without {counted(rows - len(grid), 'repeat')} of its header")
        if _starts_with_units([row for row in head if row != names]):
            grid = grid[1:]
            notes.append("was read without the row below its header, which holds units")
    else:  # columns are known by position, so an empty one keeps its place
        grid = grid.select(range(0 if separator else used[0], used[-1] + 1))
        names = [""] * grid.num_columns
        notes.append(NO_HEADER)
    names = [given or f"column{index}" for index, given in enumerate(names)]
    pairs = zip(names, grid.column_names, strict=True)
    declared: dict[str, Kind] = {name: "number" for name, place in pairs if place in numeric}
    frame = grid.to_pandas(types_mapper=pd.ArrowDtype).set_axis(names, axis=1)
    return Table(frame, name, options, tuple(notes), separator, named, declared)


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
