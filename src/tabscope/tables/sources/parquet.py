"""Parquet files, whose footers give their rows and types before any data are read."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from tabscope.core.errors import InputError
from tabscope.tables import formats
from tabscope.tables.cells import Cells
from tabscope.tables.options import ReadOptions
from tabscope.tables.sources import base, schemas
from tabscope.tables.sources.base import Part, Size
from tabscope.tables.sources.files import File
from tabscope.tables.table import Table

_BUFFER_BYTES = 2**16  # for each column; with none, a row group of any length is read at once
_CODED_BYTES = 3  # text that is stored in fewer to a row has few values, and a dictionary of them
_UNNAMED_INDEX = "__index_level_"


@dataclass
class ParquetPart(Part):
    """A file, or a run of its row groups."""

    file: File
    options: ReadOptions
    schema: pa.Schema  # as its batches have it
    groups: dict[int, int]  # the rows of each row group
    unpacked_bytes: int
    gapped: frozenset[str]  # the columns with a gap anywhere in the table
    empty: frozenset[str]  # and those with nothing else in this file
    coded: list[str]  # the columns of text that are best read as dictionaries
    index: pd.RangeIndex  # of its rows in the frame that pandas would read
    key: pd.RangeIndex | None  # a named index that pandas stored in the footer alone

    def __post_init__(self) -> None:
        self.rows = sum(self.groups.values())

    def size(self) -> Size:
        return Size(len(self.index), len(self.schema), self.unpacked_bytes)

    def pieces(self) -> list[Part]:
        pieces: list[Part] = []
        run: dict[int, int] = {}
        start = stop = 0
        for group, rows in self.groups.items():
            run[group] = rows
            stop += rows
            if stop - start >= base.batch_rows(len(self.schema)) or stop == self.rows:
                piece = replace(
                    self,
                    groups=run,
                    unpacked_bytes=self.unpacked_bytes * (stop - start) // len(self.index),
                    index=self.index[start:stop],
                    key=None if self.key is None else self.key[start:stop],
                )
                pieces.append(piece)
                run, start = {}, stop
        return pieces

    def batches(self, columns: Collection[str] | None = None) -> Iterator[Table]:
        schema = schemas.narrowed(self.schema, columns, also=_index_columns(self.schema))
        fitting = base.MOST_BATCH_BYTES * len(self.index) // max(1, self.unpacked_bytes)
        size, start = max(1, min(base.batch_rows(len(schema)), fitting)), 0
        with self.file.in_use(), _opened(self.file, self.coded) as file:
            stored = file.schema_arrow.names
            wanted = None if stored == schema.names else [n for n in schema.names if n in stored]
            threads = pa.cpu_count() > 1
            batches = file.iter_batches(size, list(self.groups), wanted, use_threads=threads)
            for table in base.rebatched(pa.Table.from_batches([batch]) for batch in batches):
                rows = slice(start, start + len(table))
                if self.key is not None:
                    table = table.append_column(self.key.name, pa.array(np.asarray(self.key[rows])))
                yield self._as_batch(table, schema, self.index[rows])
                start = rows.stop
        if start != self.rows:
            raise InputError(f"Cannot read {self.file.name}: it has fewer rows than it says.")

    def _as_batch(self, stored: pa.Table, schema: pa.Schema, index: pd.RangeIndex) -> Table:
        coded = {
            field.name: stored[field.name].combine_chunks()
            for field in schema
            if field.name in self.coded and schemas.is_text(field.type)
        }
        wide = [
            f.with_type(pa.large_string()) if f.name in coded else f for f in schema
        ]  # as in pandas
        table = schemas.conformed(stored, pa.schema(wide, schema.metadata))
        batch = formats.from_arrow(table, self.file.name, self.options, self.gapped, index)
        for name in coded.keys() & batch.cells.keys():
            batch.cells[name] = Cells(batch.cells[name].column, coded[name])
        return batch


def parquet_parts(files: Sequence[File], options: ReadOptions) -> list[ParquetPart]:
    """The files that have rows, under one schema. Every footer is checked first."""
    parts = [part for file in files if (part := _from_footer(file, options)).rows]
    if len(parts) <= 1:
        return parts
    schema = schemas.common_schema(
        (part.file.name, _without_unnamed_index(part.schema), part.empty) for part in parts
    )
    gapped = frozenset[str]().union(*(part.gapped for part in parts))
    ends = accumulate(len(part.index) for part in parts)
    for part, end in zip(parts, ends, strict=True):
        part.schema, part.gapped = schema, gapped
        part.index = pd.RangeIndex(end - len(part.index), end)
    return parts


def _opened(file: File, coded: Sequence[str] = ()) -> parquet.ParquetFile:
    return parquet.ParquetFile(
        pa.OSFile(bytes(file.path)),
        read_dictionary=list(coded),
        buffer_size=_BUFFER_BYTES,
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
    )


def _from_footer(file: File, options: ReadOptions) -> ParquetPart:
    if file.packed:  # the footer is at the end
        with file.opened() as stream:
            file = File.copy_of(stream, file.name)
    with file.in_use(), _opened(file) as opened:
        footer, schema = opened.metadata, opened.schema_arrow
        groups = [footer.row_group(place) for place in range(footer.num_row_groups)]
    rows = sum(group.num_rows for group in groups)
    gaps, sizes = dict.fromkeys(schema.names, 0), Counter[str]()
    for group in groups:
        for chunk in map(group.column, range(group.num_columns)):
            sizes[chunk.path_in_schema] += chunk.total_uncompressed_size
            if chunk.path_in_schema in gaps and chunk.is_stats_set:
                gaps[chunk.path_in_schema] += chunk.statistics.null_count or 0
    text = [field.name for field in schema if schemas.is_text(field.type)]
    distinct = len(gaps) == len(schema)
    with formats.converting(file.name):
        schema, index = _with_range_index(schema, rows)
    return ParquetPart(
        file,
        options,
        schema,
        groups={place: group.num_rows for place, group in enumerate(groups) if group.num_rows},
        unpacked_bytes=sum(group.total_byte_size for group in groups),
        gapped=frozenset(name for name, count in gaps.items() if count),
        empty=frozenset(name for name, count in gaps.items() if count == rows),
        coded=[name for name in text if distinct and sizes[name] < _CODED_BYTES * rows],
        index=index if index.name is None else pd.RangeIndex(rows),
        key=None if index.name is None else index,
    )


def _index_columns(schema: pa.Schema) -> list[str]:
    levels = (schema.pandas_metadata or {}).get("index_columns", [])
    return [level for level in levels if isinstance(level, str)]


def _with_range_index(schema: pa.Schema, rows: int) -> tuple[pa.Schema, pd.RangeIndex]:
    """The range that pandas noted as the index. If it has a name, it becomes a stored index."""
    described = schema.pandas_metadata or {}
    level = next(iter(described.get("index_columns", [])), None)
    if not isinstance(level, dict):
        return schema, pd.RangeIndex(rows)
    index = pd.RangeIndex(level["start"], level["stop"], level["step"])
    if len(index) != rows:
        return schema, pd.RangeIndex(rows)
    name = level["name"]
    if name is None or str(name) in schema.names:
        return schema, index
    column = {"name": name, "field_name": str(name), "pandas_type": "int64", "numpy_type": "int64"}
    described["columns"].append(column | {"metadata": None})
    described["index_columns"] = [str(name)]
    schema = schema.append(pa.field(str(name), pa.int64()))
    return schema.with_metadata({"pandas": json.dumps(described)}), index.rename(str(name))


def _without_unnamed_index(schema: pa.Schema) -> pa.Schema:
    fields = [field for field in schema if not field.name.startswith(_UNNAMED_INDEX)]
    return pa.schema(fields, schema.metadata)
