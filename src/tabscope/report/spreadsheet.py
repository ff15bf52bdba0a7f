"""Tables for other programs to open."""

import io
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, parquet

from tabscope.core.errors import InputError
from tabscope.core.storage import naming, staged
from tabscope.report.words import printable

Types = Mapping[str, pa.DataType]

_FORMULA = re.compile(r"[=@]|[+-](?!\d*\.?\d+(?:[eE][+-]?\d+)?$)")
_HARMLESS = r"^[0-9A-Za-z][ -~]*$"  # text that ``_inert`` leaves as it is
_PLAIN_FLOATS = (1e-4, 1e9)  # between these sizes, neither Arrow nor Python writes an exponent


def _inert(value: object) -> object:
    if not isinstance(value, str):
        return value
    return ("'" if _FORMULA.match(value.lstrip()) else "") + printable(value)


def _with_others(text: pa.Array, rows: pa.Array, write: Callable[[str], object]) -> pa.Array:
    """The text with these rows written again in Python, once for each distinct value."""
    coded = text.filter(rows).dictionary_encode()
    if not len(coded):
        return text
    written = pa.array(map(write, coded.dictionary.to_pylist()), text.type)
    return compute.replace_with_mask(text, rows, written.take(coded.indices))


def _float_cells(values: np.ndarray) -> pa.Array:
    """As Python writes them. Arrow finds the same digits in a fifth of the time."""
    text = pa.array(values, from_pandas=True).cast(pa.string())
    sizes = np.abs(values)
    plain = (sizes == 0) | ((sizes >= _PLAIN_FLOATS[0]) & (sizes < _PLAIN_FLOATS[1]))
    whole = plain & (values == np.trunc(values))
    if whole.any():
        text = compute.if_else(whole, compute.binary_join_element_wise(text, ".0", ""), text)
    return _with_others(text, pa.array(~plain & ~np.isnan(values)), lambda cell: repr(float(cell)))


def _as_text(column: pd.Series) -> pa.Array:
    return pa.table({"": column})[0].cast(pa.string()).combine_chunks()


def _cells(column: pd.Series, separator: str) -> pa.Array:
    """A column as the cells of a text file, quoted where they need it."""
    if column.dtype == np.float64:
        return _float_cells(column.to_numpy()).fill_null("")
    if column.dtype.kind in "iu":
        return _as_text(column).fill_null("")
    if pd.api.types.infer_dtype(column) == "string":
        text = _as_text(column)
        harmless = compute.match_substring_regex(text, _HARMLESS).fill_null(True)
        text = _with_others(text, compute.invert(harmless), _inert)
    else:
        safe = column if column.dtype.kind == "f" else column.map(_inert, na_action="ignore")
        text = pa.array(safe.astype(str).astype(object).mask(column.isna()), pa.string())
    special = compute.match_substring_regex(text, f'["{separator}]').fill_null(False)
    return _with_others(text, special, lambda cell: '"' + cell.replace('"', '""') + '"').fill_null(
        ""
    )


class _TextWriter:
    def __init__(self, stream: BinaryIO, separator: str) -> None:
        self._stream, self._separator, self._started = stream, separator, False

    def write(self, frame: pd.DataFrame) -> None:
        if not self._started:
            self._write_rows(pd.DataFrame([list(frame.columns)], dtype=object))
            self._started = True
        if len(frame):
            self._write_rows(frame)

    def _write_rows(self, frame: pd.DataFrame) -> None:
        cells = [_cells(column, self._separator) for _, column in frame.items()]
        if len(cells) == 1:  # an empty line would be no row
            cells[0] = compute.if_else(compute.equal(cells[0], ""), '""', cells[0])
        cells[-1] = compute.binary_join_element_wise(cells[-1], "\n", "")
        lines = compute.binary_join_element_wise(*cells, self._separator)
        self._stream.write(lines.buffers()[2][: compute.sum(compute.binary_length(lines)).as_py()])

    def close(self) -> None:
        """Nothing follows the rows."""


class _ParquetWriter:
    """The first rows decide each column's type, so rows wait while a column has only gaps."""

    _MOST_WAITING = 1_000_000

    def __init__(self, stream: BinaryIO, types: Types) -> None:
        self._stream, self._types = stream, types
        self._waiting: list[pa.Table] = []
        self._file: parquet.ParquetWriter | None = None

    def write(self, frame: pd.DataFrame) -> None:
        self._waiting.append(pa.Table.from_pandas(frame, preserve_index=False))
        table = self._joined()
        if self._file or pa.null() not in table.schema.types:
            self._flush(table)
        elif len(table) > self._MOST_WAITING:
            kinds = {f.name: pa.string() if f.type == pa.null() else f.type for f in table.schema}
            self._flush(table.cast(pa.schema(kinds)))

    def close(self) -> None:
        if self._waiting:
            self._flush(self._joined())
        if self._file:
            self._file.close()

    def _joined(self) -> pa.Table:
        tables = [table.replace_schema_metadata() for table in self._waiting]
        return pa.concat_tables(tables, promote_options="permissive")

    def _flush(self, table: pa.Table) -> None:
        self._waiting = []
        for name, kind in self._types.items():
            if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
                with suppress(pa.ArrowException):  # batches of several types stay text
                    ids = compute.if_else(compute.equal(table[name], ""), None, table[name])
                    table = table.set_column(table.column_names.index(name), name, ids.cast(kind))
                if self._file is None and table[name].type != kind:
                    self._types = {n: t for n, t in self._types.items() if n != name}
        if self._file is None:
            # A dictionary of floats that all differ costs more time than all the rest.
            repeating = [f.name for f in table.schema if not pa.types.is_floating(f.type)]
            self._file = parquet.ParquetWriter(self._stream, table.schema, use_dictionary=repeating)
        try:
            table = table.cast(self._file.schema)
        except pa.ArrowException as error:
            raise InputError(
                f"A column changes its type among the rows, which Parquet cannot hold: {error}. "
                "Write a CSV file."
            ) from error
        self._file.write_table(table)


def _writer(stream: BinaryIO, path: Path, types: Types | None) -> _TextWriter | _ParquetWriter:
    if path.suffix.lower() == ".parquet":
        return _ParquetWriter(stream, types or {})
    return _TextWriter(stream, "\t" if path.suffix.lower() == ".tsv" else ",")


def table_bytes(frame: pd.DataFrame, path: Path, types: Types | None = None) -> bytes:
    """Parquet or CSV, by the name. In CSV, text that would run as a formula gets an apostrophe.

    ``types`` are those that Parquet should give to columns of ids, which the frame holds as text.
    """
    stream = io.BytesIO()
    with closing(_writer(stream, path, types)) as writer:
        writer.write(frame)
    return stream.getvalue()


@contextmanager
def table_writer(
    path: Path, types: Types | None = None
) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Give a ``write(frame)`` that adds rows to the table that ``table_bytes`` would make of all.

    The file is moved into place when the block ends, and only if it ends well.
    """
    with staged(path) as stream:
        writer = _writer(stream, path, types)

        def write(frame: pd.DataFrame) -> None:
            with naming(path):
                writer.write(frame)

        try:
            yield write
        except BaseException:
            with suppress(OSError):  # it must not finish the file later, when that is closed
                writer.close()
            raise
        with naming(path):
            writer.close()


def check_table_name(path: Path) -> None:
    """Refuse a name that promises a format which ``table_bytes`` does not write."""
    if path.suffix.lower() not in ("", ".csv", ".tsv", ".txt", ".parquet"):
        raise InputError(f"Cannot write a {path.suffix} table. Name a .csv, .tsv or .parquet file.")
