"""Tables that come with types: frames, Parquet, JSON and ARFF."""

import io
import json
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import arff
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from tabscope.core.errors import InputError
from tabscope.core.results import Kind
from tabscope.tables.cells import LARGEST_EXACT
from tabscope.tables.limits import check_bytes, check_size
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


def _tidy(column: pd.Series) -> pd.Series:
    """Python objects as numbers if no digit is lost by that, and as text if they are bytes or lists."""
    kind = pd.api.types.infer_dtype(column)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
        if kind == "floating" or not any(abs(v) >= LARGEST_EXACT for v in column.dropna()):
            values = column.map(float, na_action="ignore").to_numpy(float, na_value=np.nan)
            return pd.Series(
                values.astype(int) if kind == "integer" and column.notna().all() else values
            )
    elif kind == "string" or (inferred := column.infer_objects()).dtype != object:
        return column if kind == "string" else inferred
    cells = [
        c.decode(errors="backslashreplace") if isinstance(c, bytes) else str(c) for c in column
    ]
    return pd.Series(cells, dtype=object).mask(column.isna())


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
        source = source.to_arrow() if hasattr(source, "to_arrow") else source
        exact = {"integer_object_nulls": True} if isinstance(source, pa.Table) else {}
        source = source.to_pandas(**exact)
    if not isinstance(source, pd.DataFrame):
        raise InputError(
            f"Give {name} as a path, a frame or a 2-D array, not as {type(source).__name__}."
        )
    check_size(name, *source.shape)
    named = list(source.columns) != list(range(source.shape[1]))
    names = [str(column) if named else f"column{column}" for column in source.columns]
    frame = source.set_axis(names, axis=1)
    wanted = {loose(n) for n in options.wanted if n is not None} - set(map(loose, names))
    for place, level in enumerate(source.index.names):
        if level is not None and loose(level) in wanted:
            frame = frame.assign(**{str(level): source.index.get_level_values(place)})
    frame = frame.reset_index(drop=True)
    for place, dtype in enumerate(frame.dtypes):
        if dtype.kind in "OSV" and not isinstance(dtype, pd.StringDtype | pd.CategoricalDtype):
            frame.isetitem(place, _tidy(frame.iloc[:, place].astype(object)))
    return Table(
        frame, name, options, named=named, original=source if keep else None, as_given=as_given
    )


def from_parquet(data: bytes, name: str, options: ReadOptions) -> Table:
    """An index with a name becomes a column."""
    file = parquet.ParquetFile(pa.BufferReader(data))
    check_size(name, file.metadata.num_rows, file.metadata.num_columns)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    check_bytes(name, sum(group.total_byte_size for group in groups))
    frame = file.read().to_pandas(integer_object_nulls=True)
    levels = [level for level in frame.index.names if level is not None and level not in frame]
    return from_object(frame.reset_index(levels), name, options)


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
