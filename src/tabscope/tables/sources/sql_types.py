"""The types that databases send in Arrow, as the numbers, times and text that pandas holds well."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
from pyarrow import compute, types

from tabscope.core.errors import InputError

_SENT_AS_TEXT = ("citext", "xml", "ltree")
_CALENDAR = np.array(["0001-01-01", "9999-12-31T23:59:59.999999"], "datetime64[us]")
_INTERVAL = np.dtype([("months", "<i4"), ("days", "<i4"), ("nanoseconds", "<i8")])
_DAYS_IN_A_MONTH, _MICROSECONDS_IN_A_DAY = 30, 86_400_000_000


def simplified(table: pa.Table, name: str) -> pa.Table:
    """Decimals become numbers, intervals durations, and UUIDs and JSON text."""
    columns = [_simplified(*pair, name) for pair in zip(table.schema, table.columns, strict=True)]
    return pa.table(columns, names=table.column_names, metadata=table.schema.metadata)


def _simplified(field: pa.Field, column: pa.ChunkedArray, name: str) -> pa.ChunkedArray | pa.Array:
    kind, sql_type = field.type, (field.metadata or {}).get(b"POSTGRESQL:type", b"").decode()
    if types.is_decimal(kind):
        return _numbers(column.cast(pa.string()))
    if isinstance(kind, pa.OpaqueType) and kind.type_name == "numeric":
        return _numbers(column.combine_chunks().storage)
    if isinstance(kind, pa.UuidType):
        return _uuids(column.combine_chunks().storage)
    if isinstance(kind, pa.JsonType) or getattr(kind, "type_name", "") in _SENT_AS_TEXT:
        return column.combine_chunks().storage.cast(pa.string())
    if isinstance(kind, pa.OpaqueType) or sql_type == "money":  # which comes without its scale
        raise InputError(
            f"In {name}, {field.name!r} has the type {sql_type or kind}, which cannot be read. "
            "Cast it to text or to numeric in the query."
        )
    if types.is_interval(kind):
        return _durations(column.combine_chunks())
    if types.is_date32(kind) or (types.is_timestamp(kind) and kind.unit == "us"):
        return _finite(column)
    return column


def _numbers(text: pa.ChunkedArray | pa.Array) -> pa.ChunkedArray | pa.Array:
    """Whole numbers keep every digit: those too long for 64 bits stay text."""
    if text.null_count == len(text):
        return pa.nulls(len(text))
    if compute.any(compute.match_substring_regex(text, "[.a-zA-Z]")).as_py():
        return text.cast(pa.float64())
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.int64())
    return text


def _uuids(stored: pa.Array) -> pa.Array:
    data = stored.buffers()[1].to_pybytes()[16 * stored.offset :][: 16 * len(stored)]
    digits = np.frombuffer(data.hex().encode(), np.uint8).reshape(-1, 32)
    written = np.ascontiguousarray(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1))
    return pa.array(written.view("S36")[:, 0], mask=np.asarray(stored.is_null())).cast(pa.string())


def _durations(intervals: pa.Array) -> pa.Array:
    fields = np.frombuffer(intervals.buffers()[1], _INTERVAL, len(intervals), 16 * intervals.offset)
    days = fields["months"].astype(np.int64) * _DAYS_IN_A_MONTH + fields["days"]
    length = days * _MICROSECONDS_IN_A_DAY + fields["nanoseconds"] // 1000
    return pa.array(length, pa.duration("us"), mask=np.asarray(intervals.is_null()))


def _finite(times: pa.ChunkedArray) -> pa.ChunkedArray:
    """The date ``infinity`` is a gap."""
    in_days = types.is_date32(times.type)
    first, last = _CALENDAR.astype("datetime64[D]" if in_days else "datetime64[us]").view(np.int64)
    counts = times.cast(pa.int32() if in_days else pa.int64())
    beyond = compute.or_(compute.less(counts, first), compute.greater(counts, last))
    return compute.if_else(beyond, None, times) if compute.any(beyond).as_py() else times
