"""Rows of the stream as columns of an Arrow table, with no Python object for each row.

A row has its ``number`` in the stream, and any of these. What is not known is null or left out.

- ``key``, its id as it is compared, and ``id``, as it was written where that differs.
- ``hash``, of its features, and a column ``other ...`` for each cell that they do not show.
- ``time``, ``local_time``, ``group`` and ``weight``.
- ``prediction``, of the model as it was given: the answer, and then its distribution.
- ``adaptation``, the number of what the model had learned, once the row has been served; and
  ``adapted``, that model's prediction.
- Its values: the features ``x``, and as JSON the ``unseen`` categories that are gaps among them.
- For each column of segments, the key and the name of its own: see ``segment_keys``.
- ``marks``, which count the block of rows that it begins: see ``stretches``.
- Its label, as ``y`` and ``text``; and ``sent_as``, that label's id if a later row may claim it.
  That is empty where it is the row's own key.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from tabscope.monitor.categories import Unseen
from tabscope.monitor.window import Adaptation
from tabscope.tables.ids import TEXT

NOT_ADAPTED = 0  # as a row's ``adaptation``
OTHER = "other "
VALUES = ("x", "unseen")
_VECTOR = pa.list_(pa.float64())


def _as_column(values: Any) -> pa.Array | pa.ChunkedArray:
    """A matrix becomes a list for each row, and all text is of one type."""
    if isinstance(values, np.ndarray) and values.ndim == 2:
        offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
        return pa.ListArray.from_arrays(offsets, values.astype(float, copy=False).ravel())
    column = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values)
    return column.cast(pa.large_string()) if column.type == pa.string() else column


def vectors(arrays: Sequence[np.ndarray | None]) -> pa.Array:
    """A column of lists, from an array or None for each row."""
    return pa.array(arrays, _VECTOR)


def to_bytes(table: pa.Table) -> bytes:
    """A table as it is stored: an Arrow stream, compressed."""
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, table.schema, options=options) as writer:
        writer.write_table(table.combine_chunks())
    return stream.getvalue().to_pybytes()


def from_bytes(data: bytes) -> pa.Table:
    """The inverse of ``to_bytes``."""
    return pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


@dataclass(frozen=True)
class Rows:
    """``adaptations`` has, by number, at least those that the rows were served by."""

    table: pa.Table
    adaptations: Mapping[int, Adaptation] = field(default_factory=dict)

    @classmethod
    def of(cls, **columns: Any) -> "Rows":
        """From arrays, series and matrices. A column that is None is left out."""
        given = {name: values for name, values in columns.items() if values is not None}
        return cls(pa.table({name: _as_column(values) for name, values in given.items()}))

    @classmethod
    def joined(cls, parts: Iterable["Rows"]) -> "Rows":
        """The rows of each part in turn."""
        parts = list(parts) or [cls.of(number=np.empty(0, int))]
        table = pa.concat_tables([part.table for part in parts], promote_options="default")
        return cls(table, {n: own for part in parts for n, own in part.adaptations.items()})

    def __len__(self) -> int:
        return self.table.num_rows

    def take(self, rows: np.ndarray) -> "Rows":
        """The rows at these positions, or those that are marked."""
        if rows.dtype != bool:
            return replace(self, table=self.table.take(rows))
        return self if rows.all() else replace(self, table=self.table.filter(rows))

    def only(self, names: Iterable[str]) -> "Rows":
        """With their numbers, and those of these columns that they have."""
        wanted = {"number", *names}
        kept = [name for name in self.table.column_names if name in wanted]
        return replace(self, table=self.table.select(kept))

    def with_columns(self, **columns: Any) -> "Rows":
        """With these columns added or replaced."""
        own = dict(zip(self.table.column_names, self.table.columns, strict=True))
        return replace(self, table=Rows.of(**own | columns).table)

    def updated(self, places: np.ndarray, changes: "Rows") -> "Rows":
        """With the cells of ``changes`` in the rows at these ``places``. Other columns stay."""
        names = [name for name in changes.table.column_names if name != "number"]
        sources = np.arange(len(self))
        sources[places] = len(self) + np.arange(len(places))
        both = Rows.joined([self.only(names), changes])
        columns = {name: both.table[name].take(sources) for name in names}
        return replace(self.with_columns(**columns), adaptations=both.adaptations)

    def with_values_of(self, kept: np.ndarray) -> "Rows":
        """With the values of only the rows that are marked."""
        sources = pa.array(np.arange(len(self)), mask=~kept)
        names = [name for name in VALUES if name in self.table.column_names]
        return self.with_columns(**{name: self.table[name].take(sources) for name in names})

    def column(self, name: str, kind: pa.DataType) -> pa.ChunkedArray:
        """One column in this type, which is all null if the rows lack it."""
        if name in self.table.column_names:
            return self.table[name].cast(kind)
        return pa.chunked_array([pa.nulls(len(self), kind)])

    def has(self, name: str) -> np.ndarray:
        """Mark the rows of which a column is known."""
        if name not in self.table.column_names:
            return np.zeros(len(self), bool)
        return self.table[name].is_valid().to_numpy()

    def floats(self, name: str) -> np.ndarray:
        """A column of numbers, with NaN where it is not known."""
        return self.column(name, pa.float64()).to_numpy()

    @property
    def importance(self) -> np.ndarray | None:
        """The user's weights, if the stream has any."""
        return self.floats("weight").copy() if "weight" in self.table.column_names else None

    def texts(self, name: str) -> pd.Series:
        """A column of text."""
        return pd.Series(pd.arrays.ArrowStringArray(self.column(name, pa.large_string())))

    def lengths(self, name: str) -> np.ndarray:
        """How many numbers each row has in a column of lists."""
        return compute.list_value_length(self.column(name, _VECTOR)).fill_null(0).to_numpy()

    def matrix(self, name: str, width: int = 0) -> np.ndarray:
        """A column of lists, at least so wide. NaN fills what a row lacks. It must not be changed."""
        lengths = self.lengths(name)
        width = lengths.max(initial=width)
        values = compute.list_flatten(self.column(name, _VECTOR)).to_numpy()
        if len(values) == len(self) * width:
            return values.reshape(len(self), width)
        filled = np.full((len(self), width), np.nan)
        filled[np.arange(width) < lengths[:, None]] = values
        return filled

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each row's, from the start of the stream."""
        return self.table["number"].to_numpy()

    @property
    def keys(self) -> pd.Series:
        """A row's key is its id or, in a stream without any, its number."""
        return self.texts("key" if "key" in self.table.column_names else "number")

    @property
    def ids(self) -> pd.Series:
        """The keys as they were written."""
        return self.texts("id").fillna(self.keys)

    @property
    def hashes(self) -> np.ndarray:
        """That of each row's features, or 0."""
        return self.column("hash", pa.uint64()).fill_null(0).to_numpy()

    @property
    def unseen(self) -> list[Unseen]:
        """Each row's categories that the reference lacks."""
        written = self.column("unseen", pa.large_string()).to_pylist()
        return [json.loads(cells) if cells else {} for cells in written]

    @cached_property
    def labels(self) -> pd.DataFrame:
        """As in ``tables.labels``."""
        return pd.DataFrame({"y": self.floats("y"), "text": self.texts("text").astype(TEXT)})

    def by_adaptation(self) -> list[tuple[Adaptation | None, np.ndarray]]:
        """What served the rows, with the positions of those that it did. The latest comes last."""
        numbers = self.column("adaptation", pa.int64()).fill_null(NOT_ADAPTED).to_numpy()
        found = pd.unique(numbers[::-1])[::-1].tolist()
        return [(self.adaptations.get(n), np.flatnonzero(numbers == n)) for n in found]
