"""Arrow batches that can be read only once, kept so that they can be read again."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from tabscope.core.progress import announce
from tabscope.tables import formats
from tabscope.tables.options import ReadOptions
from tabscope.tables.sources import base, schemas, sql_types
from tabscope.tables.sources.base import Part, Size
from tabscope.tables.sources.files import Spool, reading
from tabscope.tables.table import Table


@dataclass
class _Stream:
    """What the batches of one stream share. The schema is final once all have come."""

    name: str
    options: ReadOptions
    schema: pa.Schema
    gapped: set[str]
    spool: Spool


class _Kept(Part):
    """One batch, at its place in the spool."""

    def __init__(self, stream: _Stream, table: pa.Table, start: int) -> None:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        data = sink.getvalue()
        self.stream, self.start, self.rows = stream, start, len(table)
        self.offset, self.stored_bytes = stream.spool.append(data), len(data)

    def size(self) -> Size:
        return Size(self.rows or 0, len(self.stream.schema))

    def batches(self, columns: Collection[str] | None = None) -> Iterator[Table]:
        stream = self.stream
        with reading(stream.name), pa.OSFile(bytes(stream.spool.path)) as file:
            file.seek(self.offset)
            table = pa.ipc.open_stream(file.read_buffer(self.stored_bytes)).read_all()
            table = schemas.conformed(table, schemas.narrowed(stream.schema, columns))
        index = range(self.start, self.start + len(table))
        yield formats.from_arrow(table, stream.name, stream.options, stream.gapped, index)


def kept_parts(tables: Iterable[pa.Table], name: str, options: ReadOptions) -> list[Part]:
    """Read a stream to its end. A column that changes its kind on the way becomes text."""
    stream = _Stream(name, options, pa.schema([]), set(), Spool(name))
    parts: list[Part] = []
    start = 0
    with stream.spool.filling():
        for table in base.rebatched(tables):
            table = sql_types.simplified(table, name)
            announce(f"Fetching {name}")
            stream.schema = _widened(stream.schema, table.schema) if parts else table.schema
            columns = zip(table.column_names, table.columns, strict=True)
            stream.gapped.update(column for column, values in columns if values.null_count)
            parts.append(_Kept(stream, table, start))
            start += len(table)
    return parts


def _widened(schema: pa.Schema, other: pa.Schema) -> pa.Schema:
    fields = [
        field.with_type(schemas.common_type(field.type, kind) or pa.string())
        for field, kind in zip(schema, other.types, strict=True)
    ]
    return pa.schema(fields, schema.metadata)


def tables_of(stream: object, name: str) -> Iterator[pa.Table]:
    """The batches of anything with ``__arrow_c_stream__``."""
    with reading(name), pa.RecordBatchReader.from_stream(stream) as reader:
        for batch in reader:
            yield pa.Table.from_batches([batch])
