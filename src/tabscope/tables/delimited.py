"""From separated text, or a sheet's cells, to a frame: the separator, the title and the header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError, counted
from tabscope.tables import cells
from tabscope.tables.table import ReadOptions, Table, check_size

_SEPARATORS = ("\t", ";", "|", ",", " ")
_SAMPLE_ROWS = 200


def _records(text: str, separator: str, name: str | None = None) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, each with its line. Quotes are checked if ``name`` is given."""
    lines: Iterator[str] = io.StringIO(text, newline="")
    if separator == " ":
        lines = (line.strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=bool(name))
    line = 1
    try:
        for row in reader:
            if any(cell.strip() for cell in row):
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        if name:
            raise InputError(
                f"{name}, line {line}: {error}. Look there for a quotation mark without its partner."
            ) from error


def _layout(text: str) -> tuple[str, int]:
    """The separator under which most rows have one length of two or more, and that length."""
    head = text[:2_000_000]
    best, choice = 0.0, (",", 1)
    for separator in _SEPARATORS:
        lengths = [len(row) for _, row in islice(_records(head, separator), _SAMPLE_ROWS)]
        for width, count in Counter(lengths).most_common(1):
            # Spaces are common inside cells, so they must do much better to win.
            score = count / len(lengths) * (0.5 if separator == " " else 1)
            if width > 1 and score > best:
                best, choice = score, (separator, width)
    return choice


def from_text(text: str, name: str, options: ReadOptions) -> Table:
    """Split separated text into a table of strings."""
    text = re.sub(r"\Asep=.(?=[\r\n])", "", text).rstrip("\x1a")
    separator, width = _layout(text)
    rows: list[list[str]] = []
    titles, short_header = 0, None
    for line, row in _records(text, separator, name):
        if len(row) != width:
            used = max(index for index, cell in enumerate(row) if cell.strip()) + 1
            if not rows and (used <= max(1, width // 2) or separator == " "):
                titles += 1
                continue
            if used > width or (rows and len(row) < width):
                raise InputError(
                    f"{name}, line {line}: {counted(len(row), 'cell')} where the other rows have "
                    f"{width}. Mend or remove the line; a cell that holds {separator!r} needs quotes."
                )
            if len(row) < width:
                short_header = line
            row = [*row, *[""] * width][:width]
        rows.append(row)
        if len(rows) % 4096 == 1:
            check_size(name, len(rows) - 1, width)
    grid = pd.DataFrame(rows, dtype="string[pyarrow]")
    if short_header and (grid.iloc[:, -1].str.strip() != "").any():
        raise InputError(
            f"{name}, line {short_header}: the header has fewer names than the rows have cells "
            f"({width}). Name every column."
        )
    return from_grid(grid, name, options, separator, skipped=titles)


def from_grid(
    grid: pd.DataFrame, name: str, options: ReadOptions, separator: str | None, skipped: int = 0
) -> Table:
    """Find the header in a grid of strings, and drop the empty margins around the table."""
    written = grid.apply(lambda column: column.str.strip() != "").to_numpy(bool)
    grid = grid.loc[written.any(axis=1), written.any(axis=0)]
    if grid.empty:
        raise InputError(f"{name} holds no table.")
    counts = written.sum(axis=1)[written.any(axis=1)][:_SAMPLE_ROWS]
    start = 0
    if options.header is not False:
        start = int(np.argmax(counts > np.median(counts) / 2))
    skipped, grid = skipped + start, grid.iloc[start:]
    notes = [f"was read without {counted(skipped, 'line')} above its header"] if skipped else []

    names = [""] * grid.shape[1]
    if _has_header(grid.iloc[:_SAMPLE_ROWS]) if options.header is None else options.header:
        header, grid = grid.iloc[0], grid.iloc[1:]
        names = [cell.strip() for cell in header]
        if (again := (grid == header).all(axis=1)).any():
            notes.append(f"was read without {counted(again.sum(), 'repeat')} of its header")
            grid = grid[~again]
    else:
        notes.append("has no header, so its columns are column0, column1 and so on")
    names = [given or f"column{index}" for index, given in enumerate(names)]
    frame = grid.set_axis(names, axis=1).reset_index(drop=True)
    return Table(frame, name, options, tuple(notes), separator)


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
