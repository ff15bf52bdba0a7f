"""One way in for every table: files of each format, standard input, frames and arrays."""

import codecs
import gzip
import io
import os
import re
import sys
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import TypeAlias, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa
from bs4 import UnicodeDammit

from tabscope.core.errors import InputError, quoted
from tabscope.core.storage import PathLike
from tabscope.tables import columns, delimited, formats, limits
from tabscope.tables.grid import NO_HEADER
from tabscope.tables.options import ReadKeywords, ReadOptions
from tabscope.tables.table import Table
from tabscope.tables.workbook import from_workbook

TableLike: TypeAlias = PathLike | pd.DataFrame | np.ndarray | Table

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ENCODINGS = [
    "utf-8",
    "windows-1252",
]  # tried in this order, after any that a byte order mark names
_EMPTY = (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_SUFFIXES = (
    ".csv",
    ".tsv",
    ".txt",
    ".data",
    ".parquet",
    ".arff",
    ".jsonl",
    ".ndjson",
    ".xlsx",
    ".xlsm",
    ".xlsb",
    ".xls",
    ".ods",
)


def read_table(path: PathLike, **reading: Unpack[ReadKeywords]) -> pd.DataFrame:
    """Read a file into a frame whose columns hold numbers, dates or text, with gaps missing.

    It warns of any line that it leaves out, such as a title or a row of totals.

    Args:
        path: A file in any format of docs/tables.md, or ``-`` for standard input.
        **reading: Answers to what the file leaves open, such as ``decimal=","``.

    Example:
        >>> import pathlib, tempfile, tabscope
        >>> path = pathlib.Path(tempfile.mkdtemp(), "prices.csv")
        >>> _ = path.write_text("item;price\\ntea;1.250,50\\nrye;3,20")
        >>> tabscope.read_table(path)["price"].tolist()
        [1250.5, 3.2]
    """
    table = load(path, "the table", ReadOptions(**reading))
    for note in table.notes:
        if note != NO_HEADER:
            warnings.warn(f"{table.name} {note}.", stacklevel=2)
    return pd.DataFrame({name: columns.typed(table, name) for name in table.cells}, copy=False)


def load(source: TableLike, role: str, options: ReadOptions | None = None) -> Table:
    """Take in a table of any kind. Messages call a file by its path and a frame by its ``role``."""
    options = options or ReadOptions()
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        table = _from_file(Path(source), options)
    else:
        table = formats.from_object(source, role, options, keep=True)
    if table.frame.empty:
        raise InputError(f"{table.name} has no rows of data.")
    return table.with_distinct_names()


def table_files(paths: list[Path]) -> list[Path]:
    """The files given, with each folder replaced by the tables anywhere under it."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
        elif found := sorted(file for file in path.rglob("[!.~]*") if _suffix(file) in _SUFFIXES):
            files += found
        else:
            raise InputError(f"{path} holds no tables: files ending in {quoted(_SUFFIXES)}.")
    return files


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _from_file(path: Path, options: ReadOptions) -> Table:
    name = "standard input" if str(path) == "-" else str(path)
    try:
        data = _contents(path, name)
        if data.startswith(b"PAR1") or _suffix(path) == ".parquet":
            return formats.from_parquet(data, name, options)
        if data.startswith(_WORKBOOK_MARKS):
            return from_workbook(data, name, options)
        limits.check_size(name, rows := data.count(b"\n") - 1, 1)
        data = _in_utf8(data, name)
        # Standard input has no suffix, so ARFF and JSON are also known by how they start.
        if _suffix(path) == ".arff" or re.match(rb"(?i)(?:\s*+%.*+)*+\s*+@relation\s", data):
            return formats.from_arff(data.decode(), name, options)
        if _suffix(path) in (".jsonl", ".ndjson") or re.match(rb'[\s\[]*\{\s*"', data):
            return formats.from_json(data.decode(), name, options)
        return delimited.from_text(data, rows, name, options)
    except FileNotFoundError as error:
        raise InputError(f"{name} does not exist. Check the path.") from error
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException) as error:
        raise InputError(f"Cannot read {name}: {getattr(error, 'strerror', 0) or error}") from error


def _contents(path: Path, name: str) -> bytes:
    if str(path) == "-":
        data = sys.stdin.buffer.read(limits.MAX_BYTES + 1)
    else:
        limits.check_bytes(name, path.stat().st_size)
        with path.open("rb") as stream:
            data = stream.read(path.stat().st_size or limits.MAX_BYTES + 1)  # a pipe has no size
    if data.startswith(b"\x1f\x8b"):
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limits.MAX_BYTES + 1)
    limits.check_bytes(name, len(data))
    return data


def _in_utf8(data: bytes, name: str) -> bytes:
    if data in _EMPTY:
        raise InputError(f"{name} holds no table.")
    decoded = UnicodeDammit(data, user_encodings=_ENCODINGS)
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding
    known = encoding in (decoded.detector.sniffed_encoding, *_ENCODINGS)
    if not known or decoded.contains_replacement_characters or "\0" in text:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it so.")
    return decoded.markup if encoding == "utf-8" else text.encode()
