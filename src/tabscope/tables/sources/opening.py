"""From whatever the user gives as a table to a ``Source``."""

import codecs
import os
import re
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from bs4 import UnicodeDammit

from tabscope.core import paths
from tabscope.core.errors import InputError
from tabscope.core.progress import track
from tabscope.core.storage import PathLike
from tabscope.tables import delimited, formats, limits
from tabscope.tables.options import ReadOptions
from tabscope.tables.sources import folders, streams
from tabscope.tables.sources.base import Held, Part, Source
from tabscope.tables.sources.files import File, reading
from tabscope.tables.sources.parquet import parquet_parts
from tabscope.tables.table import Table
from tabscope.tables.workbook import from_workbook

TableLike: TypeAlias = PathLike | pd.DataFrame | np.ndarray | Table | Source

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ENCODINGS = [
    "utf-8",
    "windows-1252",
]  # tried in this order, after any that a byte order mark names
_EMPTY = (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def open_source(given: TableLike, role: str, options: ReadOptions) -> Source:
    """Messages call a file by its path, and anything else by its ``role``."""
    if isinstance(given, Source):
        return given
    if isinstance(given, Table):
        return Source(given.name, [Held(given)])
    if isinstance(given, str | os.PathLike):
        source = _from_path(Path(given), options)
    elif _is_stream(given):
        source = Source(role, streams.kept_parts(streams.tables_of(given, role), role, options))
    else:
        table = formats.from_object(given, role, options, keep=True)
        source = Source(role, [] if table.frame.empty else [Held(table.with_distinct_names())])
    if source.rows == 0:
        raise source.without_rows()
    return source


def _is_stream(given: Any) -> bool:
    """Frames have a stream too, but their owners' models expect the frame's own kind."""
    is_frame = isinstance(given, pd.DataFrame | pd.Series | pa.Table | pa.RecordBatch)
    is_polars = type(given).__module__.startswith("polars.dataframe")
    return hasattr(type(given), "__arrow_c_stream__") and not is_frame and not is_polars


def _from_path(path: Path, options: ReadOptions) -> Source:
    if str(path) == "-":
        return _from_file(File.copy_of(sys.stdin.buffer, "standard input"), path, options)
    if not paths.is_many(path):
        return _from_file(File.at(path, str(path)), path, options)
    found = track(paths.files_of(path), f"Opening {path}")
    files = {each: File.at(each, str(each)) for each in found}
    root = paths.split_pattern(path)[0]
    stored = [file for each, file in files.items() if _is_parquet(file, each)]
    parts: dict[Path, Part]
    if not stored:
        first = folders.FirstFile()
        parts = {each: _Whole(file, each, options) for each, file in files.items()}
    elif len(stored) == len(files):
        first = None
        parts = {Path(part.file.name): part for part in parquet_parts(stored, options)}
    else:
        other = next(file for file in files.values() if file not in stored)
        raise InputError(
            f"{stored[0].name} is Parquet, and {other.name} is not. Choose among them with a "
            f"pattern, such as {str(root / '**' / '*.parquet')!r}."
        )
    return Source(str(path), folders.members(parts, root, first) if parts else [])


def _is_parquet(file: File, path: Path) -> bool:
    return paths.suffix(path) == ".parquet" or file.start(4) == b"PAR1"


def _from_file(file: File, path: Path, options: ReadOptions) -> Source:
    if _is_parquet(file, path):
        return Source(file.name, parquet_parts([file], options))
    table = _Whole(file, path, options).table()
    return Source(file.name, [] if table.frame.empty else [Held(table)])


@dataclass
class _Whole(Part):
    """A file in a format that can only be read at once."""

    file: File
    path: Path
    options: ReadOptions

    def batches(self, columns: Collection[str] | None = None) -> Iterator[Table]:
        table = self.table()
        if not table.frame.empty:
            yield from Held(table).batches()

    def table(self) -> Table:
        with reading(self.file.name):
            return self._read().with_distinct_names()

    def _read(self) -> Table:
        data, name, options, path = self.file.contents(), self.file.name, self.options, self.path
        if data.startswith(_WORKBOOK_MARKS):
            return from_workbook(data, name, options)
        limits.check_size(name, rows := data.count(b"\n") - 1, 1)
        data = _in_utf8(data, name)
        # Standard input has no suffix, so ARFF and JSON are also known by how they start.
        if paths.suffix(path) == ".arff" or re.match(rb"(?i)(?:\s*+%.*+)*+\s*+@relation\s", data):
            return formats.from_arff(data.decode(), name, options)
        if paths.suffix(path) in (".jsonl", ".ndjson") or re.match(rb'[\s\[]*\{\s*"', data):
            return formats.from_json(data.decode(), name, options)
        return delimited.from_text(data, rows, name, options)


def _in_utf8(data: bytes, name: str) -> bytes:
    if data in _EMPTY:
        raise InputError(f"{name} holds no table.")
    decoded = UnicodeDammit(data, user_encodings=_ENCODINGS)
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding
    known = encoding in (decoded.detector.sniffed_encoding, *_ENCODINGS)
    if not known or decoded.contains_replacement_characters or "\0" in text:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it so.")
    return decoded.markup if encoding == "utf-8" else text.encode()
