"""From separated text to a grid of cells: the separator, and rows of the wrong length."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from pyarrow import compute

from tabscope.core.errors import InputError, counted
from tabscope.tables import blocks, footers
from tabscope.tables.blocks import Block, Text
from tabscope.tables.grid import SAMPLE_ROWS, Pass, as_grid, is_blank, rows_of, stacked
from tabscope.tables.limits import check_columns, check_size
from tabscope.tables.options import ReadOptions

LAYOUT_BYTES = 2_000_000

_SEPARATORS = ("\t", ";", "|", ",", " ")
_LINES_LISTED = 8


class _Odd(NamedTuple):
    """A row of another length than the others."""

    cells: list[str]
    line: int


class _Stretch(NamedTuple):
    """Rows that follow each other, and by position those that are odd."""

    grid: pa.Table
    odd: dict[int, _Odd]

    def between(self, start: int, stop: int) -> "_Stretch":
        odd = {at - start: row for at, row in self.odd.items() if start <= at < stop}
        return _Stretch(self.grid[start:stop], odd)

    def followed_by(self, other: "_Stretch") -> "_Stretch":
        odd = {at + len(self.grid): row for at, row in other.odd.items()}
        return _Stretch(stacked([self.grid, other.grid]), self.odd | odd)


def layout(data: bytes) -> tuple[str, int]:
    """The separator under which most rows have one length of two or more, and that length."""
    head = data[:LAYOUT_BYTES].decode(errors="ignore")
    best, choice = 0.0, (",", 1)
    for separator in _SEPARATORS:
        rows = blocks.split_rows(io.StringIO(head, newline=""), separator)
        lengths = [len(row) for row in islice((r for r in rows if not is_blank(r)), SAMPLE_ROWS)]
        for width, count in Counter(lengths).most_common(1):
            # Spaces are common inside cells, so they must do much better to win.
            score = count / len(lengths) * (0.5 if separator == " " else 1)
            if width > 1 and score > best:
                best, choice = score, (separator, width)
    return choice


def _cut(block: Block, separator: str, width: int, name: str) -> _Stretch:
    data, odd = block.data, dict[int, list[str]]()
    if block.line > 1 and data.startswith(codecs.BOM_UTF8):  # pyarrow drops one from any start
        data = codecs.BOM_UTF8 + data

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[row.number - 1] = next(blocks.split_rows([row.text], separator))
        return "skip"

    names = [str(index) for index in range(width)]
    parsing = pyarrow.csv.ParseOptions(
        delimiter=separator,
        newlines_in_values=b'"' in data,
        ignore_empty_lines=False,
        invalid_row_handler=set_aside,
    )
    as_text = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()),
        strings_can_be_null=True,
        null_values=[""],
        check_utf8=False,  # it was decoded already
    )
    reading = pyarrow.csv.ReadOptions(
        column_names=names, use_threads=False, block_size=len(data) + 1
    )
    grid = pyarrow.csv.read_csv(pa.BufferReader(data), reading, parsing, as_text)
    if not odd:
        return _Stretch(grid, {})
    grid = _with_rows(grid, odd, name)
    breaks = np.zeros(len(grid), int)
    for column in grid.columns if b'"' in data else ():
        breaks += compute.count_substring_regex(column, r"\r\n?|\n").fill_null(0).to_numpy()
    lines = block.line + np.arange(len(grid)) + breaks.cumsum() - breaks
    return _Stretch(grid, {at: _Odd(cells, int(lines[at])) for at, cells in odd.items()})


def _with_rows(grid: pa.Table, odd: dict[int, list[str]], name: str) -> pa.Table:
    """The grid with these rows put back in their positions."""
    check_size(name, len(grid) + len(odd), max(map(len, odd.values())))
    grid = stacked([grid, as_grid([dict(enumerate(row)) for row in odd.values()])])
    order = np.concatenate([np.delete(np.arange(len(grid)), list(odd)), list(odd)]).argsort(
        kind="stable"
    )
    runs = np.split(order, np.flatnonzero(np.diff(order) != 1) + 1)
    if len(runs) > SAMPLE_ROWS:
        return grid.take(order)
    return pa.concat_tables([grid.slice(run[0], len(run)) for run in runs])  # with no copy


class Delimited:
    """Separated text of any length. What one pass finds out about the whole serves the next."""

    def __init__(self, text: Text, options: ReadOptions) -> None:
        self._text, self._options, self._name = text, options, text.name
        self._separator, self._width = "", 0
        self._sums = footers.Sums()

    def grids(self, state: Pass) -> Iterator[pa.Table]:
        """Its rows between the title and the footer, a stretch at a time."""
        top: int | None = None  # the position of the first row below the title
        lines, count, short_header = list[int](), 0, None
        for grid, odd in self._above_footer(state):
            if top is None:
                state.separator = self._separator
                top, state.title_lines = self._title(grid, odd)
                short = top in odd and len(odd[top].cells) < self._width
                short_header = odd[top] if short and not self._options.ragged else None
            start = max(0, top)
            ragged = self._ragged(odd, top)
            if short_header:
                self._check_unnamed(grid[self._width - 1][start:], short_header.line)
            lines += [odd[at].line for at in ragged[: _LINES_LISTED - len(lines)]]
            count += len(ragged)
            if ragged and self._options.ragged == "skip":
                grid = grid.take(np.delete(np.arange(len(grid)), ragged))
            yield grid[start:]
            top = -1
        if count:
            fate = "padded with gaps" if self._options.ragged == "pad" else "left out"
            more = f" and {count - len(lines)} more" if count > len(lines) else ""
            where = f"{', '.join(map(str, lines))}{more}"
            state.notes.insert(0, f"has {counted(count, 'ragged line')}, {fate}: {where}")

    def _blocks(self, on_read: Callable[[int], None] = lambda _: None) -> Iterator[Block]:
        chunks, head = self._text.chunks(on_read), b""
        for chunk in chunks:
            head += chunk
            if len(head) >= LAYOUT_BYTES + 8:
                break
        head = re.sub(rb"\Asep=.(?=[\r\n])", b"", head[:8]) + head[8:]
        if not self._width:
            self._separator, self._width = layout(head.rstrip(b"\x1a"))
        check_columns(self._name, self._width)
        size = blocks.BLOCK_BYTES
        starts = [head[start : start + size] for start in range(0, len(head), size)]
        return blocks.blocks_of(chain(starts, chunks), self._separator, self._name)

    @cached_property
    def _is_standard(self) -> bool:
        return not any(block.rewritten for block in self._blocks())

    def _stretches(self, on_read: Callable[[int], None] = lambda _: None) -> Iterator[_Stretch]:
        for block in self._blocks(on_read):
            separator = self._separator
            spaced = not block.rewritten and blocks.has_leading_spaces(block.data, separator)
            if spaced and not self._is_standard:  # its cells lose their spaces, as the others' do
                block = blocks.rewritten(block.data, separator, self._name, block.line)[0]
            yield _cut(block, separator, self._width, self._name)

    def _above_footer(self, state: Pass) -> Iterator[_Stretch]:
        """The last rows wait until it is known whether they are the text's last."""
        held, given = _Stretch(pa.table({}), {}), 0
        for stretch in self._stretches(state.set_bytes_read):
            held = held.followed_by(stretch)
            if held.grid.nbytes < 2 * blocks.BLOCK_BYTES:
                continue
            safe = footers.filled_length(held.grid) - SAMPLE_ROWS
            if safe >= SAMPLE_ROWS:
                yield held.between(0, safe)
                held, given = held.between(safe, len(held.grid)), given + safe
        earlier = partial(self._sums.of, self._first_rows, given) if given else None
        grid, state.notes = footers.without_footer(held.grid, self._options, earlier)
        yield held.between(0, len(grid))

    def _first_rows(self, count: int) -> Iterator[pa.Table]:
        """The first stretch is long enough to find the header in."""
        held, first = pa.table({}), True
        for grid, _ in self._stretches():
            held = stacked([held, grid[:count]])
            count -= min(count, len(grid))
            if not first or len(held) >= SAMPLE_ROWS:
                yield held
                held, first = pa.table({}), False
            if not count:
                return

    def _title(self, grid: pa.Table, odd: dict[int, _Odd]) -> tuple[int, int]:
        """How many rows stand above the table, and how many of those hold anything."""
        start = titles = 0
        for row in rows_of(grid[:SAMPLE_ROWS]):
            used = max((index + 1 for index, cell in enumerate(row) if cell), default=0)
            short = used <= max(1, self._width // 2) or self._separator == " "
            if used and not (start in odd and short):
                break
            start, titles = start + 1, titles + bool(used)
        return start, titles

    def _ragged(self, odd: dict[int, _Odd], top: int) -> list[int]:
        """The rows that lack or add cells. They are an error unless the options deal with them."""
        width, choice = self._width, self._options.ragged
        ragged = [
            at
            for at, (cells, _) in odd.items()
            if at >= top
            and not is_blank(cells if at > top and len(cells) < width else cells[width:])
        ]
        # Without its first row, a table would take the second for its header.
        if ragged and (choice is None or (choice == "skip" and ragged[0] == top)):
            cells, line = odd[ragged[0]]
            skip = ", or --ragged skip to leave such lines out" if ragged[0] > top else ""
            raise InputError(
                f"{self._name}, line {line}: {counted(len(cells), 'cell')} where the other rows "
                f"have {width}. Mend the line (a cell that holds {self._separator!r} needs "
                f"quotes), or pass --ragged pad to fill short rows with gaps{skip}."
            )
        return ragged

    def _check_unnamed(self, last_column: pa.ChunkedArray, line: int) -> None:
        if not is_blank(last_column.drop_null().unique().to_pylist()):
            raise InputError(
                f"{self._name}, line {line}: the header has fewer names than the rows have cells "
                f"({self._width}). Name every column, or pass --ragged pad if the unnamed ones are "
                "the last."
            )
