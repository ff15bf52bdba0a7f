"""A table of any length, as parts that can each be read again, in any process."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from tabscope.core.errors import InputError
from tabscope.core.progress import announce
from tabscope.tables import limits
from tabscope.tables.survey import Survey
from tabscope.tables.table import Table

Result = TypeVar("Result")
BATCH_CELLS, MOST_BATCH_ROWS = 3_000_000, 131_072  # some 25 MB of numbers
MOST_BATCH_BYTES = 2**26  # which only rows of long text reach


def batch_rows(columns: int) -> int:
    """How many rows of so many columns are read at a time."""
    return max(1, min(MOST_BATCH_ROWS, BATCH_CELLS // max(1, columns)))


def rebatched(tables: Iterable[pa.Table], spare: int = 0) -> Iterator[pa.Table]:
    """The same rows in batches of the usual length. ``spare`` rows wait for ``tables`` to end."""
    held: list[pa.Table] = []
    rows = size = 0
    for table in filter(len, tables):
        if held and (size >= MOST_BATCH_BYTES or table.schema != held[0].schema):
            yield pa.concat_tables(held)
            held, rows, size = [], 0, 0
        held.append(table)
        rows, size = rows + len(table), size + _bytes_of(table)
        length = batch_rows(table.num_columns)
        while rows >= length + spare:
            joined = pa.concat_tables(held)
            held = [joined[length:]] if rows > length else []
            rows, size = rows - length, size * (rows - length) // rows
            yield joined[:length]
    if held:
        yield pa.concat_tables(held)


def _bytes_of(table: pa.Table) -> int:
    try:
        return table.nbytes
    except pa.ArrowTypeError:  # pyarrow 23 cannot measure views of strings, but only their buffers
        return table.get_total_buffer_size()


class Size(NamedTuple):
    """What holding a part would take, as far as that can be told quickly."""

    rows: int = 0
    columns: int = 0
    unpacked_bytes: int = 0


class Part(ABC):
    """One file, or one partition of a frame."""

    rows: int | None = None  # if that is known without reading it
    stored_bytes = 1  # its weight in the progress, if the rows are not known
    share_read = 0.0  # of those bytes, in the pass that is under way

    @abstractmethod
    def batches(self, columns: Collection[str] | None = None) -> Iterator[Table]:
        """Its rows in order. Each batch is named as messages should call this part.

        A batch has at least those of the ``columns`` that the part has.
        """

    def count(self) -> int:
        """How many rows it has, even if that takes reading them."""
        if self.rows is None:
            return sum(len(batch.frame) for batch in self.batches())
        return self.rows

    def size(self) -> Size:
        """What the stated limits are checked against before it is read whole."""
        return Size(self.rows or 0)

    def pieces(self) -> Sequence["Part"]:
        """The same rows as shorter parts, which can be skipped or shared among workers."""
        return [self]


class Held(Part):
    """A table that is already in memory."""

    def __init__(self, table: Table) -> None:
        self.table, self.rows = table, len(table.frame)

    def batches(self, columns: Collection[str] | None = None) -> Iterator[Table]:
        size = batch_rows(self.table.frame.shape[1])
        if len(self.table.frame) <= size:
            yield self.table
            return
        for start in range(0, len(self.table.frame), size):
            yield self.table.sliced(slice(start, start + size))


@dataclass(frozen=True)
class Source:
    """Its rows are numbered from 0 through all the parts, but one held table keeps its numbers.

    What was left out of a text file is known at its end, so its last batch has the full notes.
    """

    name: str
    parts: Sequence[Part]

    @property
    def rows(self) -> int | None:
        """How many it has, if that is known without reading them."""
        lengths = [part.rows for part in self.parts]
        return None if None in lengths else sum(filter(None, lengths))

    def batches(
        self, columns: Collection[str] | None = None, stage: str = "Reading"
    ) -> Iterator[Table]:
        """Every row, a batch at a time, while ``stage`` is announced with its progress."""
        rows, stored = self.rows, sum(part.stored_bytes for part in self.parts)
        rows_read = bytes_read = 0
        for part in self.parts:
            start = rows_read
            for batch in self.batches_of(part, start, columns):
                share = (bytes_read + part.share_read * part.stored_bytes) / max(1, stored)
                announce(f"{stage} {self.name}", rows_read / rows if rows else share)
                rows_read += len(batch.frame)
                yield batch
            part.rows = rows_read - start
            bytes_read += part.stored_bytes
        if not rows_read:
            raise self.without_rows()

    def whole(self) -> Table:
        """All of it at once. The stated limits apply."""
        if self._held is not None:
            limits.check_size(self.name, *self._held.frame.shape)
            return self._held
        rows = unpacked_bytes = 0
        for part in self.parts:
            size = part.size()
            rows, unpacked_bytes = rows + size.rows, unpacked_bytes + size.unpacked_bytes
            limits.check_bytes(self.name, unpacked_bytes)
            limits.check_size(self.name, rows, size.columns)
        table = self.if_short(limits.MAX_ROWS, limits.MAX_CELLS)
        if table is None:
            raise limits.too_large(self.name)
        return table

    def if_short(self, rows: int, cells: int) -> Table | None:
        """``whole()``, unless it has more rows or cells than these. That is found out quickly."""
        if self._held is not None:
            frame = self._held.frame
            return self._held if len(frame) <= rows and frame.size <= cells else None
        known = sum(part.rows or 0 for part in self.parts)
        if known > rows:
            return None
        found, count = [], 0
        for batch in self.batches():
            found.append(_with_its_file(batch) if len(self.parts) > 1 else batch)
            count += len(batch.frame)
            if count > rows or max(count, known) * batch.frame.shape[1] > cells:
                return None
        table = Table.joined(found)
        return replace(table, name=self.name, survey=None)

    def head(self) -> Table:
        """Its first batch."""
        return next(self.batches())

    def take(self, numbers: np.ndarray) -> Table:
        """The rows of these numbers, which are in order, read again."""
        if self._held is not None:
            rows = self._held.take(self._held.frame.index.get_indexer(numbers)).detached()
            return replace(rows, survey=self._survey, surveyed_as={})
        if not len(numbers):
            return self.head().take(np.arange(0)).detached()
        found, start = [], 0
        for piece in self.pieces:
            if start > numbers[-1]:
                break
            if piece.rows is not None and not within(numbers, start, piece.rows).size:
                start += piece.rows
                continue
            for batch in self.batches_of(piece, start):
                announce(f"Reading {self.name}", numbers.searchsorted(start) / len(numbers))
                own = within(numbers, start, len(batch.frame))
                if own.size:
                    found.append(batch.take(own - start).detached())
                start += len(batch.frame)
                if start > numbers[-1]:
                    break
        return replace(Table.joined(found), name=self.name)

    def reduce(
        self,
        summarise: Callable[[Iterator[Table]], Result],
        merge: Callable[[Result, Result], Result],
        columns: Collection[str] | None = None,
        stage: str = "Counting",
    ) -> Result:
        """Summarise all the rows: here, or on a cluster, where each worker takes whole parts.

        ``summarise`` is given one or more batches that follow each other, and ``merge`` the results
        for neighbouring rows, the earlier first. Both must pickle. Rows have the same numbers
        on a cluster as here.
        """
        return summarise(self.batches(columns, stage))

    def without_rows(self) -> InputError:
        """The error for a source that turns out to be empty."""
        return InputError(f"{self.name} has no rows of data.")

    @property
    def _held(self) -> Table | None:
        only = self.parts[0] if len(self.parts) == 1 else None
        return only.table if isinstance(only, Held) else None

    @cached_property
    def pieces(self) -> list[Part]:
        """The parts, cut as short as they can be read."""
        return [piece for part in self.parts for piece in part.pieces()]

    def batches_of(
        self, part: Part, start: int, columns: Collection[str] | None = None
    ) -> Iterator[Table]:
        """The batches of one part or piece, whose first row has the number ``start``."""
        for batch in part.batches(columns):
            if batch is not self._held:
                batch = replace(batch, survey=self._survey, surveyed_as={})
            if self._held is None:
                batch = batch.numbered(pd.RangeIndex(start, start + len(batch.frame)))
            start += len(batch.frame)
            yield batch

    @cached_property
    def _survey(self) -> Survey:
        return Survey(self)

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def _with_its_file(batch: Table) -> Table:
    """Among many files, a note that numbers lines needs the name of its own."""
    notes = (f"{note}, in {batch.name}" if "ragged line" in note else note for note in batch.notes)
    return replace(batch, notes=tuple(notes))


def within(numbers: np.ndarray, start: int, rows: int) -> np.ndarray:
    """Those of the sorted numbers that belong to so many rows from ``start``."""
    return numbers[slice(*numbers.searchsorted([start, start + rows]))]
