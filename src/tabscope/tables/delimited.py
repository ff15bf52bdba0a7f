"""From separated text to a grid of cells: the separator, and rows of the wrong length."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from pyarrow import compute

from tabscope.core.errors import InputError, counted, listed
from tabscope.tables.footers import without_footer
from tabscope.tables.grid import SAMPLE_ROWS, as_grid, from_grid, is_blank, rows_of
from tabscope.tables.limits import MAX_BYTES, check_size
from tabscope.tables.options import ReadOptions
from tabscope.tables.table import Table

_SEPARATORS = ("\t", ";", "|", ",", " ")


def _rows(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    lines = (line.strip() for line in lines) if separator == " " else lines
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _layout(data: bytes) -> tuple[str, int]:
    """The separator under which most rows have one length of two or more, and that length."""
    head = data[:2_000_000].decode(errors="ignore")
    best, choice = 0.0, (",", 1)
    for separator in _SEPARATORS:
        rows = (row for row in _rows(io.StringIO(head, newline=""), separator) if not is_blank(row))
        lengths = [len(row) for row in islice(rows, SAMPLE_ROWS)]
        for width, count in Counter(lengths).most_common(1):
            # Spaces are common inside cells, so they must do much better to win.
            score = count / len(lengths) * (0.5 if separator == " " else 1)
            if width > 1 and score > best:
                best, choice = score, (separator, width)
    return choice


def _quoted_as_standard(data: bytes, separator: str) -> bool:
    """Whether each quotation mark opens or closes a cell, or is one of a pair inside it."""
    if b'"' not in data:
        return True
    text = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    outside = text.take(np.r_[quotes[0::2] - 1, quotes[1::2] + 1], mode="clip")
    return len(quotes) % 2 == 0 and bool(np.isin(outside, list(f'"\r\n{separator}'.encode())).all())


def _standard(data: bytes, separator: str, name: str) -> bytes:
    """The text as pyarrow can cut it, which knows no runs of spaces and checks no quotes."""
    if separator != " " and _quoted_as_standard(data, separator):
        return data
    text, line = io.StringIO(), 1
    rows = _rows(io.StringIO(data.decode(), newline=""), separator, strict=True)
    writer = csv.writer(text, delimiter=separator)
    try:
        for row in rows:
            writer.writerow(row)
            line = rows.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line}: {error}. Look there for a quotation mark without its partner."
        ) from error
    return text.getvalue().encode()


def _cut(
    data: bytes, separator: str, width: int, name: str
) -> tuple[pa.Table, dict[int, list[str]]]:
    """Every row, and by position those of another length."""
    odd: dict[int, list[str]] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[row.number - 1] = next(_rows([row.text], separator))
        return "skip"

    names = [str(index) for index in range(width)]
    parsing = pyarrow.csv.ParseOptions(
        delimiter=separator,
        newlines_in_values=b'"' in data,
        ignore_empty_lines=False,
        invalid_row_handler=set_aside,
    )
    as_text = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()), strings_can_be_null=True, null_values=[""]
    )

    def read(block: int) -> pa.Table:
        reading = pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=block)
        return pyarrow.csv.read_csv(pa.BufferReader(data), reading, parsing, as_text)

    try:
        grid = read(2**21)
    except pa.ArrowInvalid:  # a row is longer than a block
        grid = read(len(data) + 1)
    if not odd:
        return grid, odd
    check_size(name, len(grid) + len(odd), max(map(len, odd.values())))
    aside = as_grid([dict(enumerate(row)) for row in odd.values()])
    grid = pa.concat_tables([grid, aside], promote_options="default")
    order = np.concatenate([np.delete(np.arange(len(grid)), list(odd)), list(odd)]).argsort(
        kind="stable"
    )
    runs = np.split(order, np.flatnonzero(np.diff(order) != 1) + 1)
    if len(runs) > SAMPLE_ROWS:
        return grid.take(order), odd
    return pa.concat_tables([grid.slice(run[0], len(run)) for run in runs]), odd  # with no copy


def from_text(data: bytes, most_rows: int, name: str, options: ReadOptions) -> Table:
    """Split separated text, in UTF-8, into a table of strings."""
    data = re.sub(rb"\Asep=.(?=[\r\n])", b"", data[:8]) + data[8:] if data[:4] == b"sep=" else data
    if not (data := data.rstrip(b"\x1a")):
        raise InputError(f"{name} holds no table.")
    separator, width = _layout(data)
    check_size(name, most_rows, width)
    whole, odd = _cut(_standard(data, separator, name), separator, width, name)
    grid, notes = without_footer(whole, options)

    def lines(positions: list[int]) -> np.ndarray:
        breaks = (
            compute.count_substring(column, "\n").fill_null(0).to_numpy() for column in grid.columns
        )
        return (
            np.array(positions)
            + 1
            + np.r_[0, sum(breaks, np.zeros(len(grid), int)).cumsum()][positions]
        )

    start = titles = 0
    for row in rows_of(grid[:SAMPLE_ROWS]):
        used = max((index + 1 for index, cell in enumerate(row) if cell), default=0)
        if used and not (start in odd and (used <= max(1, width // 2) or separator == " ")):
            break
        start, titles = start + 1, titles + bool(used)
    ragged = [
        at
        for at, row in odd.items()
        if start <= at < len(grid)
        and not is_blank(row if at > start and len(row) < width else row[width:])
    ]
    # Without its first row, a table would take the second for its header.
    if ragged and (options.ragged is None or (options.ragged == "skip" and ragged[0] == start)):
        raise InputError(
            f"{name}, line {lines(ragged)[0]}: {counted(len(odd[ragged[0]]), 'cell')} where the other "
            f"rows have {width}. Mend the line (a cell that holds {separator!r} needs quotes), or pass "
            "--ragged pad to fill short rows with gaps"
            f"{', or --ragged skip to leave such lines out' * (ragged[0] > start)}."
        )
    short_header = start in odd and len(odd[start]) < width and not options.ragged
    if short_header and not is_blank(grid[width - 1][start:].drop_null().unique().to_pylist()):
        raise InputError(
            f"{name}, line {start + 1}: the header has fewer names than the rows have cells "
            f"({width}). Name every column, or pass --ragged pad if the unnamed ones are the last."
        )
    if ragged:
        fate = "padded with gaps" if options.ragged == "pad" else "left out"
        notes = [
            f"has {counted(len(ragged), 'ragged line')}, {fate}: {listed(lines(ragged))}",
            *notes,
        ]
        if options.ragged == "skip":
            grid = grid.take(np.delete(np.arange(len(grid)), ragged))
    return from_grid(grid[start:], name, options, separator, titles, notes)
