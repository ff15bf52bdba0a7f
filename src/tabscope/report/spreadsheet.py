"""Tables for other programs to open."""

import io
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import compute, parquet

from tabscope.core.errors import InputError
from tabscope.report.words import printable

_FORMULA = re.compile(r"[=@]|[+-](?!\d*\.?\d+(?:[eE][+-]?\d+)?$)")


def _inert(value: object) -> object:
    if not isinstance(value, str):
        return value
    return ("'" if _FORMULA.match(value.lstrip()) else "") + printable(value)


def _parquet_bytes(frame: pd.DataFrame, types: Mapping[str, pa.DataType]) -> bytes:
    table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
    for name, kind in types.items():
        if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
            with suppress(pa.ArrowException):  # batches of several types stay text
                typed = compute.if_else(compute.equal(table[name], ""), None, table[name]).cast(
                    kind
                )
                table = table.set_column(table.column_names.index(name), name, typed)
    file = io.BytesIO()
    parquet.write_table(table, file)
    return file.getvalue()


def table_bytes(
    frame: pd.DataFrame, path: Path, types: Mapping[str, pa.DataType] | None = None
) -> bytes:
    """Parquet or CSV, by the name. In CSV, text that would run as a formula gets an apostrophe.

    ``types`` are those that Parquet should give to columns of ids, which the frame holds as text.
    """
    if path.suffix.lower() == ".parquet":
        return _parquet_bytes(frame, types or {})
    safe = frame.rename(columns=_inert)
    for name in safe.select_dtypes(exclude="number"):
        safe[name] = safe[name].map(_inert)
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    return safe.to_csv(index=False, sep=separator, lineterminator="\n").encode()


def check_table_name(path: Path) -> None:
    """Refuse a name that promises a format which ``table_bytes`` does not write."""
    if path.suffix.lower() not in ("", ".csv", ".tsv", ".txt", ".parquet"):
        raise InputError(f"Cannot write a {path.suffix} table. Name a .csv, .tsv or .parquet file.")
