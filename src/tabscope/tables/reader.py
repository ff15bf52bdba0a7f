"""A table of any kind, read whole."""

import warnings
from pathlib import Path
from typing import Unpack

import pandas as pd

from tabscope.core.errors import InputError, quoted
from tabscope.core.paths import TABLE_SUFFIXES, suffix
from tabscope.tables import columns
from tabscope.tables.grid import NO_HEADER
from tabscope.tables.options import ReadKeywords, ReadOptions
from tabscope.tables.sources import TableLike, open_source
from tabscope.tables.table import Table


def read_table(path: TableLike, **reading: Unpack[ReadKeywords]) -> pd.DataFrame:
    """Read a table into a frame whose columns hold numbers, dates or text, with gaps missing.

    It warns of any line that it leaves out, such as a title or a row of totals.

    Args:
        path: A file in any format of docs/tables.md, ``-`` for standard input, or any other
            source of docs/sources.md: a folder, a pattern, a ``.sql`` file or an Arrow stream.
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
    if isinstance(source, Table):
        return source
    return open_source(source, role, options or ReadOptions()).whole()


def table_files(paths: list[Path]) -> list[Path]:
    """The files given, with each folder replaced by the tables anywhere under it."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
        elif found := sorted(
            file for file in path.rglob("[!.~]*") if suffix(file) in TABLE_SUFFIXES
        ):
            files += found
        else:
            raise InputError(f"{path} holds no tables: files ending in {quoted(TABLE_SUFFIXES)}.")
    return files
