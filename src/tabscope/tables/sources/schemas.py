"""One set of columns and types for the many files of a table, or the many batches of a stream."""

import json
from collections.abc import Collection, Iterable, Sequence

import pyarrow as pa
from pyarrow import types

from tabscope.core.errors import InputError, quoted
from tabscope.tables.table import loose

_REMEDY = "Mend it, or leave it out with a pattern."


def check_columns(name: str, columns: Sequence[str], first: str, expected: Sequence[str]) -> None:
    """Refuse a file whose columns are not those of the ``first``, in whatever order."""
    own, known, changes = set(columns), set(expected), []
    missing = [column for column in expected if column not in own]
    added = [column for column in columns if column not in known]
    if missing:
        changes.append(f"lacks {quoted(missing)}")
    if added:
        changes.append(f"adds {quoted(added)}")
    if changes or len(columns) != len(expected):
        change = " and ".join(changes) or "repeats a name"
        raise InputError(f"{name} has other columns than {first}: it {change}. {_REMEDY}")


def common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """The type that holds both, if they are the same kind of thing stored in two ways."""
    if first == second or types.is_null(second):
        return first
    if types.is_null(first):
        return second
    if types.is_dictionary(first) and types.is_dictionary(second):
        values = common_type(first.value_type, second.value_type)
        return values and pa.dictionary(pa.int32(), values, first.ordered and second.ordered)
    first, second = (t.value_type if types.is_dictionary(t) else t for t in (first, second))
    if is_text(first) and is_text(second):
        return pa.large_string()
    if types.is_timestamp(first) and types.is_timestamp(second):  # with no zone, it is in UTC
        second = pa.timestamp(second.unit, first.tz)
    if {types.is_date(first), types.is_date(second)} == {True, False}:
        return next(filter(types.is_timestamp, (first, second)), None)
    try:
        schemas = [pa.schema({"": kind}) for kind in (first, second)]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return None


def common_schema(files: Iterable[tuple[str, pa.Schema, Collection[str]]]) -> pa.Schema:
    """From each file's name, schema and empty columns, whose types mean nothing."""
    (first, schema, first_empty), *others = files
    kinds = dict(zip(schema.names, schema.types, strict=True))
    shown_by = {column: first for column in kinds if column not in first_empty}
    for name, other, empty in others:
        check_columns(name, other.names, first, schema.names)
        for field in other:
            if field.name in empty:
                continue
            if field.name not in shown_by:
                kinds[field.name], shown_by[field.name] = field.type, name
            kind = common_type(kinds[field.name], field.type)
            if kind is None:
                raise InputError(
                    f"In {name}, {field.name!r} is {field.type}, but in {shown_by[field.name]} it "
                    f"is {kinds[field.name]}. {_REMEDY}"
                )
            kinds[field.name] = kind
    if all(other.equals(schema) for _, other, _ in others):
        return schema
    described = schema.pandas_metadata
    if described is None:
        return pa.schema(kinds)
    for column in described["columns"]:  # pandas' note on the first file's type may no longer fit
        name = column.get("field_name")
        if name in kinds and kinds[name] != schema.field(name).type:
            is_still_text = is_text(kinds[name]) and is_text(schema.field(name).type)
            column["numpy_type"] = column["numpy_type"] if is_still_text else "object"
    return pa.schema(kinds, {"pandas": json.dumps(described)})


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """A table with these columns, in these types."""
    if table.column_names != schema.names:
        table = table.select(schema.names)
    columns = []
    for column, kind in zip(table.columns, schema.types, strict=True):
        if column.type != kind and column.null_count == len(column):
            column = pa.nulls(len(column), kind)
        elif column.type != kind:
            column = column.cast(kind, safe=not types.is_floating(kind))
        columns.append(column)
    return pa.table(columns, names=schema.names, metadata=schema.metadata)


def narrowed(
    schema: pa.Schema, columns: Collection[str] | None, also: Collection[str] = ()
) -> pa.Schema:
    """Only the columns that these names would find, unless the others help to name them."""
    by_position = len(set(schema.names)) < len(schema) or "0" in schema.names
    wanted = {loose(column) for column in columns or ()}
    if by_position or not wanted & set(map(loose, schema.names)):
        return schema
    fields = [field for field in schema if loose(field.name) in wanted or field.name in also]
    return pa.schema(fields, schema.metadata)


def is_text(kind: pa.DataType) -> bool:
    """Whether this is one of Arrow's types for strings."""
    return kind in (pa.string(), pa.large_string(), pa.string_view())
