"""Separated text, and the formats that can only be read at once."""

import io
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from tabscope.core import paths
from tabscope.tables import blocks, delimited, formats, limits
from tabscope.tables.blocks import Text
from tabscope.tables.grid import Grid, Pass
from tabscope.tables.options import ReadOptions
from tabscope.tables.sources import base
from tabscope.tables.sources.base import Held, Part, Size
from tabscope.tables.sources.files import File, reading
from tabscope.tables.sources.folders import FirstFile
from tabscope.tables.table import Table
from tabscope.tables.workbook import from_workbook

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_TELLING_BYTES = 2**17
_BLOCKS_HELD = 2  # a file of no more is read once in a pass, whatever must be looked up in it


class TextPart(Part):
    """A file of separated text. Among many, it has a header if the ``first`` has."""

    def __init__(self, file: File, options: ReadOptions, first: FirstFile | None = None) -> None:
        self.file, self.options, self.first = file, options, first
        self.stored_bytes = file.stored_bytes
        self._grid: Grid | None = None

    def size(self) -> Size:
        """Every line counts as a row."""
        limits.check_bytes(self.file.name, self.stored_bytes)
        if self._is_small:
            return Size(unpacked_bytes=self.stored_bytes)
        lines = columns = size = 0
        with self.file.opened() as stream:
            while size <= limits.MAX_BYTES and lines <= limits.MAX_ROWS + 1:
                chunk = stream.read(blocks.BLOCK_BYTES)
                if not chunk:
                    break
                columns = columns or delimited.layout(blocks.opening_words(chunk).encode())[1]
                lines, size = lines + chunk.count(b"\n"), size + len(chunk)
        return Size(max(0, lines - 1), columns, size)

    def batches(self, columns: Collection[str] | None = None) -> Iterator[Table]:
        grid, state = self._opened(), Pass()
        with reading(self.file.name):
            # A row is kept back for the last batch, whose notes are complete.
            for rows in base.rebatched(grid.rows(state), spare=1):
                self.share_read = state.bytes_read / max(1, self.stored_bytes)
                yield replace(grid.table(rows, state), options=self.options).with_distinct_names()
        self.file.check_unchanged()

    @property
    def _is_small(self) -> bool:
        return not self.file.packed and self.stored_bytes <= _BLOCKS_HELD * blocks.BLOCK_BYTES

    def _opened(self) -> Grid:
        options, name = self.options, self.file.name
        if self.first and self.first.named:
            options = replace(options, header=True)
        if self._is_small:
            text = Text(partial(io.BytesIO, self.file.start(self.stored_bytes)), name)
            return Grid(delimited.Delimited(text, options).grids, name, options)
        if self._grid is None:
            text = Text(self.file.opened, name)
            self._grid = Grid(delimited.Delimited(text, options).grids, name, options)
        return self._grid


class WholePart(Part):
    """A workbook, or a file of JSON or ARFF."""

    def __init__(self, file: File, options: ReadOptions, read: Callable[..., Table]) -> None:
        self.file, self.options, self._read = file, options, read
        self.stored_bytes = file.stored_bytes

    def batches(self, columns: Collection[str] | None = None) -> Iterator[Table]:
        table = self.table()
        if not table.frame.empty:
            yield from Held(table).batches()

    def table(self) -> Table:
        """All of it. The stated limits apply."""
        with reading(self.file.name):
            table = self._read(self.file.contents(), self.file.name, self.options)
        return table.with_distinct_names()


def part_of(
    file: File, path: Path, options: ReadOptions, first: FirstFile | None = None
) -> TextPart | WholePart | None:
    """A file that is not Parquet, or None if it is blank. A pipe's format is told by its start."""
    start = file.start(_TELLING_BYTES)
    if start.startswith(_WORKBOOK_MARKS):
        return WholePart(file, options, from_workbook)
    words, suffix = blocks.opening_words(start), paths.suffix(path)
    if len(start) < _TELLING_BYTES and re.fullmatch(r'\s*(""\s*)?', words):
        return None
    if suffix == ".arff" or re.match(r"(?i)(?:\s*+%.*+)*+\s*+@relation\s", words):
        return WholePart(file, options, partial(_from_text, formats.from_arff))
    if suffix in (".jsonl", ".ndjson") or re.match(r'[\s\[]*\{\s*"', words):
        return WholePart(file, options, partial(_from_text, formats.from_json))
    return TextPart(file, options, first)


def decoded(data: bytes, name: str) -> str:
    """A short text in any of the encodings that tables may have."""
    return b"".join(Text(partial(io.BytesIO, data), name).chunks()).decode()


def _from_text(read: Callable[..., Table], data: bytes, name: str, options: ReadOptions) -> Table:
    limits.check_size(name, data.count(b"\n") - 1, 1)
    return read(decoded(data, name), name, options)
