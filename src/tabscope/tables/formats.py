"""Tables that come with types: frames, Parquet, JSON and ARFF."""

import io
import json
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import arff
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from tabscope.core.errors import InputError
from tabscope.core.results import Kind
from tabscope.tables.cells import LARGEST_EXACT
from tabscope.tables.limits import check_columns, check_size
from tabscope.tables.options import ReadOptions
from tabscope.tables.table import Table, loose

_ATTRIBUTE = re.compile(
    r"""(?im)^\s*@attribute\s+("[^"]*"|'[^']*'|[^\s{]+)\s*(?:(numeric|real|integer|date)\b(.*))?"""
)
_JAVA_DATES = {"yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "H": "%H"}
_JAVA_DATES |= {
    "h": "%I",
    "m": "%M",
    "s": "%S",
    "S": "%f",
    "a": "%p",
    "E": "%a",
    "Z": "%z",
    "X": "%z",
}
_UNCONVERTIBLE = (pa.ArrowException, ValueError, OverflowError)


def _tidy(column: pd.Series) -> pd.Series:
    """Python objects as numbers if no digit is lost by that, and as text if they are bytes or lists."""
    kind = pd.api.types.infer_dtype(column)
    if kind == "integer":
        for whole in (pa.int64(), pa.uint64()):
            with suppress(*_UNCONVERTIBLE):
                exact = pa.array(column, whole, from_pandas=True)
                return pd.Series(pd.arrays.ArrowExtensionArray(exact))
    elif kind in ("floating", "mixed-integer-float", "decimal"):
        if kind == "floating" or not any(abs(v) >= LARGEST_EXACT for v in column.dropna()):
            return pd.Series(column.map(float, na_action="ignore").to_numpy(float, na_value=np.nan))
    elif kind == "string" or (inferred := column.infer_objects()).dtype != object:
        return column if kind == "string" else inferred
    cells = [
        c.decode(errors="backslashreplace") if isinstance(c, bytes) else str(c) for c in column
    ]
    return pd.Series(cells, dtype=object).mask(column.isna())


def _plain(column: pd.Series) -> pd.Series:
    """A column of any type as numbers, times, categories or text."""
    dtype = column.dtype
    if isinstance(dtype, pd.DatetimeTZDtype) and column.dt.year.isin([0, 10_000]).any():
        return column.dt.tz_convert("UTC")  # in its own zone, Python could not write it
    if isinstance(dtype, pd.ArrowDtype) and dtype.kind not in "biufU":
        if dtype.kind in "Mm":
            return _plain(pa.array(column).to_pandas(date_as_object=False))
        return _tidy(pd.Series(pa.array(column).to_pylist(), dtype=object))
    if dtype.kind in "OSV" and not isinstance(dtype, pd.StringDtype | pd.CategoricalDtype):
        return _tidy(column.astype(object))
    return column


def _to_pandas(table: pa.Table, **options: bool) -> pd.DataFrame:
    """Times of day lose their nanoseconds, which Python's times cannot hold."""
    for place, field in enumerate(table.schema):
        if field.type == pa.time64("ns"):
            table = table.set_column(place, field.name, table[place].cast("time64[us]", safe=False))
    return table.to_pandas(**options)


@contextmanager
def converting(name: str) -> Iterator[None]:
    """Turn a type that pandas cannot hold into a message."""
    try:
        yield
    except _UNCONVERTIBLE as error:
        raise InputError(
            f"Cannot read a column of {name}: {error}. Cast it to text, or to numbers of 64 bits."
        ) from error


def _as_polars(schema: dict[str, Any], frame: pd.DataFrame) -> Any:
    """pandas has one type where polars has dates and times, or categories and enums."""
    rows = sys.modules["polars"].from_pandas(frame)
    return rows.cast({n: t for n, t in schema.items() if n in frame and not t.is_numeric()})


def _as_given(source: Any) -> Callable[[pd.DataFrame], Any]:
    if isinstance(source, np.ndarray) and not source.dtype.names:
        return pd.DataFrame.to_numpy
    if type(source).__module__.startswith("polars.dataframe"):
        return partial(_as_polars, dict(source.schema))
    return pd.DataFrame


def from_object(source: Any, name: str, options: ReadOptions, keep: bool = False) -> Table:
    """A frame or an array. A named index becomes a column if it is ``wanted``.

    With ``keep``, the table also holds the frame as it was given.
    """
    as_given = _as_given(source)
    if isinstance(source, np.ndarray) and source.ndim == (1 if source.dtype.names else 2):
        source = pd.DataFrame(source)
    elif hasattr(source, "to_pandas"):
        with converting(name):
            source = source.to_arrow() if hasattr(source, "to_arrow") else source
            if isinstance(source, pa.Table):
                source = _to_pandas(source, integer_object_nulls=True)
            else:
                source = source.to_pandas()
    if not isinstance(source, pd.DataFrame):
        raise InputError(
            f"Give {name} as a path, a frame or a 2-D array, not as {type(source).__name__}."
        )
    check_columns(name, source.shape[1])
    named = list(source.columns) != list(range(source.shape[1]))
    names = [str(column) if named else f"column{column}" for column in source.columns]
    frame = source.set_axis(names, axis=1)
    wanted = {loose(n) for n in options.wanted if n is not None} - set(map(loose, names))
    for place, level in enumerate(source.index.names):
        if level is not None and loose(level) in wanted:
            frame = frame.assign(**{str(level): source.index.get_level_values(place)})
    frame = frame.reset_index(drop=True)
    with converting(name):
        for place, dtype in enumerate(frame.dtypes):
            if dtype.kind not in "biuf" and not isinstance(dtype, pd.StringDtype):
                frame.isetitem(place, _plain(frame.iloc[:, place]))
    return Table(
        frame, name, options, named=named, original=source if keep else None, as_given=as_given
    )


def from_arrow(
    stored: pa.Table,
    name: str,
    options: ReadOptions,
    gapped: Collection[str] = (),
    index: Iterable[int] | None = None,
) -> Table:
    """Its ``original`` is what ``pandas.read_parquet`` gives, with any named index as a column.

    A batch's ``gapped`` columns get the types that gaps elsewhere give the whole table, and it gets
    its stretch of the table's ``index``, unless it stores one.
    """
    with converting(name):
        original = _to_pandas(stored, split_blocks=True)
    levels = [n for n in original.index.names if n is not None and n not in original]
    if levels:
        original = original.reset_index(levels)
    if index is not None and isinstance(original.index, pd.RangeIndex):
        original.index = pd.Index(index)
    frame = original.copy(deep=False)
    for place, (column, dtype) in enumerate(original.dtypes.items()):
        found = stored.schema.get_field_index(str(column))
        if found < 0 or not isinstance(dtype, np.dtype):
            continue
        if str(column) in gapped and dtype.kind in "biu":
            dtype = np.dtype(object if dtype.kind == "b" else float)
            original.isetitem(place, original.iloc[:, place].astype(dtype))
        # pandas makes floats of whole numbers with gaps, and so rounds the long ones.
        if dtype.kind == "f" and pa.types.is_integer(stored[found].type):
            frame.isetitem(place, pd.arrays.ArrowExtensionArray(stored[found]))
        elif dtype.kind == "O" and (plain := _without_objects(stored[found])) is not None:
            frame.isetitem(place, plain)
    return replace(from_object(frame, name, options), original=original).with_distinct_names()


def _without_objects(column: pa.ChunkedArray) -> Any:
    """What ``_tidy`` makes of dates, of booleans with gaps and of decimals, in a tenth of the time."""
    if pa.types.is_date32(column.type):
        coded = column.combine_chunks().dictionary_encode()
        return pd.array(coded.dictionary.cast(pa.string()).take(coded.indices), "string[pyarrow]")
    if pa.types.is_boolean(column.type):
        return pd.array(compute.if_else(column, "True", "False"), "string[pyarrow]")
    if pa.types.is_decimal(column.type):
        values = (
            column.cast(pa.string()).cast(pa.float64()).to_numpy()
        )  # a direct cast rounds badly
        return None if (np.abs(values) >= LARGEST_EXACT).any() else values
    return None


def from_json(text: str, name: str, options: ReadOptions) -> Table:
    """One object to a line, or one array of them."""
    try:
        lines = (json.loads(line) for line in text.split("\n") if line.strip())
        rows = json.loads(text) if text.lstrip().startswith("[") else list(lines)
        names = {key for row in rows for key in dict.keys(row)}
        if re.search(r"(?i)\\ud[89a-f]", text):  # half of a surrogate pair is no character
            json.dumps(rows, ensure_ascii=False).encode()
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(
            f"Cannot read {name} as JSON Lines, an object to a row: {error}"
        ) from error
    check_size(name, len(rows), len(names))
    return from_object(pd.DataFrame(rows, dtype=object), name, options)


def _strptime(java: str) -> str:
    def field(found: re.Match[str]) -> str:
        return found[1] or _JAVA_DATES.get(found[0]) or _JAVA_DATES.get(found[2], found[0])

    java = re.sub(r"""^(["'])(.*)\1$""", r"\2", java.strip()).replace("\\'", "'")
    return re.sub(r"'([^']+)'|([A-Za-z])\2*", field, java) or "ISO8601"


def from_arff(text: str, name: str, options: ReadOptions) -> Table:
    """Weka's format. The library is asked for text, since it rounds long numbers and knows no dates."""
    types: list[tuple[str, str]] = []

    def as_text(found: re.Match[str]) -> str:
        types.append(((found[2] or "").lower(), found[3]))
        return "\n" * found[0].count("\n") + f"@attribute {found[1]} {'string' if found[2] else ''}"

    text = re.sub(r"(?im)^[ \t]*@relation\s.*", "@relation r", _ATTRIBUTE.sub(as_text, text))
    declared: dict[str, Kind] = {}
    try:
        content = arff.load(io.StringIO(text, newline=None), return_type=arff.DENSE_GEN)
        attributes = dict(content["attributes"])
        check_size(name, text.count("\n") - len(attributes), len(attributes))
        frame = pd.DataFrame(content["data"], columns=list(attributes), dtype="string[pyarrow]")
        for (column, values), (kind, form) in zip(attributes.items(), types, strict=True):
            if kind == "date":
                dates = pd.to_datetime(frame[column], format=_strptime(form), utc=True)
                frame[column] = dates.dt.tz_localize(None).dt.as_unit("us")
            elif kind or isinstance(values, list):
                declared[column] = "number" if kind else "category"
            if declared.get(column) == "number":
                pa.array(frame[column]).cast(pa.float64())  # which refuses a word
    except (arff.ArffException, ValueError) as error:
        raise InputError(f"Cannot read {name} as ARFF: {str(error).splitlines()[0]}") from error
    return replace(from_object(frame, name, options), declared=declared)
