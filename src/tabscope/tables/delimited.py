"""From separated text to a grid of cells: the separator, and rows of the wrong length."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import pandas as pd

from tabscope.core.errors import InputError, counted, listed
from tabscope.tables.grid import from_grid
from tabscope.tables.limits import check_size
from tabscope.tables.options import ReadOptions
from tabscope.tables.table import Table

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
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    separator, width = _layout(text)
    most_rows = text.count("\n") - 1
    check_size(name, most_rows, width)
    rows: list[list[str]] = []
    titles, short_header, ragged = 0, None, list[int]()
    for line, row in _records(text, separator, name):
        if len(row) != width:
            used = max(index for index, cell in enumerate(row) if cell.strip()) + 1
            if not rows and (used <= max(1, width // 2) or separator == " "):
                titles += 1
                continue
            if used > width or (rows and len(row) < width):
                # Without its first row, a table would take the second for its header.
                if options.ragged is None or (options.ragged == "skip" and not rows):
                    raise _ragged(name, line, len(row), width, separator, bool(rows))
                ragged.append(line)
                if options.ragged == "skip":
                    continue
                check_size(name, most_rows, used)
            elif len(row) < width:
                short_header = line
            row = [*row, *[""] * width][: max(width, used)]
        rows.append(row)
    if ragged:
        widest = max(map(len, rows))
        rows = [row + [""] * (widest - len(row)) for row in rows]
    grid = pd.DataFrame(rows, dtype="string[pyarrow]")
    if short_header and not options.ragged and (grid.iloc[:, -1].str.strip() != "").any():
        raise InputError(
            f"{name}, line {short_header}: the header has fewer names than the rows have cells "
            f"({width}). Name every column, or pass --ragged pad if the unnamed ones are the last."
        )
    notes = []
    if ragged:
        fate = "padded with gaps" if options.ragged == "pad" else "left out"
        notes = [f"has {counted(len(ragged), 'ragged line')}, {fate}: {listed(ragged)}"]
    return from_grid(grid, name, options, separator, titles, notes)


def _ragged(
    name: str, line: int, cells: int, width: int, separator: str, can_skip: bool
) -> InputError:
    return InputError(
        f"{name}, line {line}: {counted(cells, 'cell')} where the other rows have {width}. Mend the "
        f"line (a cell that holds {separator!r} needs quotes), or pass --ragged pad to fill short "
        f"rows with gaps{', or --ragged skip to leave such lines out' * can_skip}."
    )
