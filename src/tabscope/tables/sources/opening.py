"""From whatever the user gives as a table to a ``Source``."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from tabscope.core import paths
from tabscope.core.errors import InputError
from tabscope.core.progress import track
from tabscope.core.storage import PathLike
from tabscope.tables import formats
from tabscope.tables.options import ReadOptions
from tabscope.tables.sources import cluster, databases, folders, streams, text
from tabscope.tables.sources.base import Held, Part, Source
from tabscope.tables.sources.files import File
from tabscope.tables.sources.parquet import parquet_parts
from tabscope.tables.table import Table

TableLike: TypeAlias = PathLike | pd.DataFrame | np.ndarray | Table | Source


def open_source(given: TableLike, role: str, options: ReadOptions) -> Source:
    """Messages call a file by its path, and anything else by its ``role``."""
    if isinstance(given, Source):
        return given
    if isinstance(given, Table):
        return Source(given.name, [Held(given)])
    if isinstance(given, str | os.PathLike):
        source = _from_path(Path(given), options)
    elif type(given).__module__.startswith("dask") and hasattr(type(given), "columns"):
        source = cluster.DaskFrame.of(given, role, options)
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
    if any(paths.suffix(each) == ".sql" for each in files):
        raise InputError(
            f"{path} matches queries. Give one .sql file, which may join them by UNION."
        )
    root = paths.split_pattern(path)[0]
    stored = [file for each, file in files.items() if _is_parquet(file, each)]
    parts: dict[Path, Part]
    if not stored:
        first = folders.FirstFile()
        opened = {each: text.part_of(file, each, options, first) for each, file in files.items()}
        parts = {each: part for each, part in opened.items() if part is not None}
    elif len(stored) == len(files):
        first = None
        parts = {Path(part.file.name): part for part in parquet_parts(stored, options)}
    else:
        other = next(file for file in files.values() if file not in stored)
        raise InputError(
            f"{stored[0].name} is Parquet, and {other.name} is not. Choose among them with a "
            f"pattern, such as {str(root / '**' / '*.parquet')!r}."
        )
    members = folders.members(parts, root, first) if parts else []
    return _of_files(str(path), members, options, files.values())


def _of_files(
    name: str, parts: Sequence[Part], options: ReadOptions, files: Iterable[File]
) -> Source:
    """Workers cannot see a temporary copy, as is made of a pipe or of gzipped Parquet."""
    copied = any(file.spool or (file.packed and file.start(4) == b"PAR1") for file in files)
    if options.scheduler is None or copied:
        return Source(name, parts)
    return cluster.SharedFiles(name, parts, options.scheduler)


def _is_parquet(file: File, path: Path) -> bool:
    return paths.suffix(path) == ".parquet" or file.start(4) == b"PAR1"


def _from_file(file: File, path: Path, options: ReadOptions) -> Source:
    if _is_parquet(file, path):
        return _of_files(file.name, parquet_parts([file], options), options, [file])
    if paths.suffix(path) == ".sql":
        query = text.decoded(file.contents(), file.name)
        return Source(file.name, databases.queried_parts(query, file.name, options))
    part = text.part_of(file, path, options)
    if part is None:
        raise InputError(f"{file.name} holds no table.")
    if isinstance(part, text.TextPart):
        return _of_files(file.name, [part], options, [file])
    table = part.table()
    return Source(file.name, [] if table.frame.empty else [Held(table)])
