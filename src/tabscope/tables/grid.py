"""From a grid of written cells to a table: its margins, title, header, units and totals."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError, counted
from tabscope.tables import cells
from tabscope.tables.options import ReadOptions
from tabscope.tables.table import Table

NO_HEADER = "has no header, so its columns are column0, column1 and so on"

_SAMPLE_ROWS = 200
_TOTAL = re.compile(r"(?i)(grand )?(totals?|totale|totaal|sum|summe|gesamt)\b")


def from_grid(
    grid: pd.DataFrame,
    name: str,
    options: ReadOptions,
    separator: str | None,
    skipped: int = 0,
    notes: Sequence[str] = (),
) -> Table:
    """Find the header in a grid of strings, and drop the empty margins around the table."""
    written = grid.apply(lambda column: column.str.strip() != "").to_numpy(bool)
    if not written.any():
        raise InputError(f"{name} holds no table.")
    grid, written = grid[written.any(axis=1)], written[written.any(axis=1)]
    counts = written.sum(axis=1)[:_SAMPLE_ROWS]
    start = 0
    if options.header is not False:
        start = int(np.argmax(counts > np.median(counts) / 2))
    skipped, grid = skipped + start, grid.iloc[start:]
    notes = [
        *notes,
        *[f"was read without {counted(skipped, 'line')} above its header"] * bool(skipped),
    ]

    used = np.flatnonzero(written[start:].any(axis=0))
    named = (
        _has_header(grid.iloc[:_SAMPLE_ROWS, used]) if options.header is None else options.header
    )
    if named:
        header, grid = grid.iloc[0, used], grid.iloc[1:, used]
        names = [cell.strip() for cell in header]
        if (again := (grid == header).all(axis=1)).any():
            notes.append(f"was read without {counted(again.sum(), 'repeat')} of its header")
            grid = grid[~again]
        if _starts_with_units(grid.iloc[:_SAMPLE_ROWS]):
            grid = grid.iloc[1:]
            notes.append("was read without the row below its header, which holds units")
    else:  # columns are known by position, so an empty one keeps its place
        grid = grid.iloc[:, (0 if separator else used[0]) : used[-1] + 1]
        names = [""] * grid.shape[1]
        notes.append(NO_HEADER)
    if _ends_in_totals(grid):
        grid = grid.iloc[:-1]
        notes.append("was read without its last row, which holds totals")
    names = [given or f"column{index}" for index, given in enumerate(names)]
    frame = grid.set_axis(names, axis=1).reset_index(drop=True)
    return Table(frame, name, options, tuple(notes), separator, named)


def _has_header(grid: pd.DataFrame) -> bool:
    """Whether some cell of the first row is unlike the cells below it."""
    first = grid.iloc[0].str.strip().tolist()
    if len(grid) == 1 or first == [str(index) for index in range(len(first))]:
        return True
    grid = pd.concat([grid.iloc[:1], grid[~(grid == grid.iloc[0]).all(axis=1)]])  # files joined
    like_data = False
    for _, column in grid.items():
        if not cells.filled(column.iloc[:1])[0]:
            continue
        for read in (cells.number_readings, cells.date_readings):
            values = next(iter(read(column).values()))
            if cells.parses(column.iloc[1:], values[1:]):
                if np.isnan(values[0]):
                    return True
                like_data = True
                break
    if like_data and not _rises(first):
        return False
    keys = grid.apply(cells.category_keys)
    return bool((keys.iloc[1:] == keys.iloc[0]).any().mean() < 0.6)


def _rises(first: list[str]) -> bool:
    """Whether the numbers in a row run in even steps, as years or wavelengths in a header do."""
    steps = np.diff([int(cell) for cell in first if cell.isdecimal()])
    return bool(len(steps) >= 2 and steps[0] > 0 and (steps == steps[0]).all())


def _starts_with_units(grid: pd.DataFrame) -> bool:
    """Whether the first row has no number, but words above columns that hold nothing else."""
    if len(grid) < 3 or grid.iloc[0].str.contains(r"^\W*\d").any():
        return False
    worded = 0
    for _, column in grid.items():
        values, written = next(iter(cells.number_readings(column).values())), cells.filled(column)
        if written[1:].any() and np.array_equal(np.isnan(values[1:]), ~written[1:]):
            worded += bool(cells.text(column[:1]).notna().all() and np.isnan(values[0]))
    return worded >= 2


def _ends_in_totals(grid: pd.DataFrame) -> bool:
    """Whether the last row says that it is a total, and some cell of it is its column's sum."""
    if len(grid) < 3 or not any(_TOTAL.match(cell.strip()) for cell in grid.iloc[-1]):
        return False
    return any(
        np.count_nonzero(np.nan_to_num(values)) > 2
        and np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-3, atol=0)
        for _, column in grid.items()
        for values in cells.number_readings(column).values()
    )
