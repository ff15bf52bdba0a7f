"""The stream's rows in SQLite, in compressed blocks. All rows of a block are of one window."""

import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from tabscope.core.errors import InputError
from tabscope.monitor import index
from tabscope.monitor.rows import NOT_ADAPTED, Rows, from_bytes, to_bytes
from tabscope.monitor.window import Adaptation
from tabscope.tables.ids import TEXT

TABLES = f"""
CREATE TABLE blocks (
    number INTEGER PRIMARY KEY, period TEXT NOT NULL, in_window INTEGER,
    first_row INTEGER NOT NULL, last_row INTEGER NOT NULL, rows INTEGER NOT NULL,
    with_values INTEGER NOT NULL, unserved INTEGER NOT NULL, unknown_labels INTEGER NOT NULL,
    checksum INTEGER NOT NULL, data BLOB NOT NULL);
CREATE INDEX blocks_by_window ON blocks (in_window, period, first_row);
CREATE INDEX blocks_by_row ON blocks (last_row, first_row, in_window);
CREATE INDEX blocks_with_unknown_labels ON blocks (in_window) WHERE unknown_labels > 0;
{index.table_for("row_ids")}
"""
_SMALL_BYTES = 2**15  # a block under this size takes in the next rows of its period
_BLOCK_BYTES = 2**25  # before compression. Smaller ones are read together, up to this size


class Size(NamedTuple):
    """How many rows a window has so far, and of how many the values are kept."""

    rows: int
    with_values: int


class Place(NamedTuple):
    """The rows of a window or, where that is None, those that wait: of one period, or of any."""

    window: int | None
    period: str | None = None


def checked_table(checksum: int, data: bytes, damaged: Callable[[str], InputError]) -> pa.Table:
    """A stored table, unless it is not what was written."""
    if not isinstance(data, bytes) or zlib.crc32(data) != checksum:
        raise damaged("its rows are not as they were written")
    return from_bytes(data)


class Blocks:
    """Without ``has_ids`` a row's key is its number, and needs no index."""

    def __init__(
        self,
        connection: sqlite3.Connection,
        has_ids: bool,
        adaptation: Callable[[int], Adaptation],
        damaged: Callable[[str], InputError],
    ) -> None:
        self._run = connection.execute
        self._ids = index.Index(connection, "row_ids") if has_ids else None
        self._adaptation, self._damaged = adaptation, damaged

    # ---- Whole blocks

    def _read(self, block: int) -> Rows:
        stored = self._run("SELECT checksum, data FROM blocks WHERE number = ?", [block]).fetchone()
        return self.as_rows(checked_table(stored[0], stored[1], self._damaged))

    def as_rows(self, table: pa.Table) -> Rows:
        """A table of rows, with the adaptations that it names."""
        rows = Rows(table)
        served_by = pd.unique(rows.floats("adaptation"))
        numbers = served_by[served_by > NOT_ADAPTED].astype(int).tolist()
        return replace(rows, adaptations={number: self._adaptation(number) for number in numbers})

    def _write(self, block: int, rows: Rows) -> None:
        data = to_bytes(rows.table)
        unknown = rows.has("text") & ~(rows.floats("y") >= 0)
        counts = [rows.numbers[0], rows.numbers[-1], len(rows), rows.has("x").sum()]
        counts += [(~rows.has("adaptation")).sum(), unknown.sum()]
        query = """UPDATE blocks SET first_row = ?, last_row = ?, rows = ?, with_values = ?,
            unserved = ?, unknown_labels = ?, checksum = ?, data = ? WHERE number = ?"""
        self._run(query, [*map(int, counts), zlib.crc32(data), data, block])

    def _blocks_at(self, place: Place, condition: str = "1") -> list[int]:
        query = f"""SELECT number FROM blocks WHERE in_window IS ?1 AND {condition}
            AND (?2 IS NULL OR period = ?2) ORDER BY first_row"""
        return [block for (block,) in self._run(query, place)]

    def _together(self, parts: Iterable[Rows]) -> Iterator[Rows]:
        held: list[Rows] = []
        size = 0
        for part in parts:
            if held and size + part.table.nbytes > _BLOCK_BYTES:
                yield Rows.joined(held)
                held, size = [], 0
            held.append(part)
            size += part.table.nbytes
        if held:
            yield Rows.joined(held)

    def add(self, rows: Rows, place: Place) -> None:
        """Add rows, which come after all that their ``place`` has."""
        if self._ids:
            self._ids.add(index.codes_of(rows.keys), rows.numbers)
        query = """SELECT number, length(data) FROM blocks WHERE in_window IS ? AND period = ?
            ORDER BY first_row DESC LIMIT 1"""
        last = self._run(query, place).fetchone()
        if last and last[1] < _SMALL_BYTES and rows.table.nbytes < _BLOCK_BYTES:
            self._write(last[0], Rows.joined([self._read(last[0]), rows]))
            return
        query = "INSERT INTO blocks VALUES (NULL, ?2, ?1, 0, 0, 0, 0, 0, 0, 0, '') RETURNING number"
        count = min(len(rows), 1 + rows.table.nbytes // _BLOCK_BYTES)
        for own in np.array_split(np.arange(len(rows)), count):
            self._write(self._run(query, place).fetchall()[0][0], rows.take(own))

    # ---- By window

    def waiting(self) -> dict[str, Size]:
        """The rows of each period that are in no window yet, the earliest period first."""
        query = """SELECT period, sum(rows), sum(with_values) FROM blocks WHERE in_window IS NULL
            GROUP BY period ORDER BY period"""
        return {period: Size(rows, kept) for period, rows, kept in self._run(query)}

    def size(self, window: int) -> Size:
        """That of a window."""
        query = "SELECT total(rows), total(with_values) FROM blocks WHERE in_window = ?"
        return Size(*map(int, self._run(query, [window]).fetchone()))

    def put_in_window(self, period: str, window: int) -> None:
        """Give the waiting rows of a period their window."""
        query = "UPDATE blocks SET in_window = ? WHERE in_window IS NULL AND period = ?"
        self._run(query, (window, period))

    def parts(self, place: Place) -> Iterator[Rows]:
        """The rows of one window or period in their order, some megabytes at a time."""
        return self._together(map(self._read, self._blocks_at(place)))

    def unserved(self, place: Place) -> Iterator[Rows]:
        """The same for those rows whose prediction is yet to be fixed."""
        blocks = map(self._read, self._blocks_at(place, "unserved > 0"))
        for rows in self._together(rows.take(~rows.has("adaptation")) for rows in blocks):
            yield rows.take(rows.numbers.argsort())

    def drop_values(self, place: Place, kept: np.ndarray, first_row: int) -> None:
        """Drop the values of a place's rows from ``first_row`` on, but for the numbers ``kept``."""
        for block in self._blocks_at(place, f"with_values > 0 AND last_row >= {first_row}"):
            rows = self._read(block)
            marks = np.isin(rows.numbers, kept) | (rows.numbers < first_row)
            if (rows.has("x") & ~marks).any():
                self._write(block, rows.with_values_of(marks))

    def windows_with_unknown_labels(self) -> set[int]:
        """Those in which a label is no class of the reference."""
        query = "SELECT in_window FROM blocks WHERE unknown_labels > 0 AND in_window IS NOT NULL"
        return {window for (window,) in self._run(query)}

    # ---- By number and by id

    def _holding(self, numbers: np.ndarray) -> Iterator[tuple[int, int | None, Rows, np.ndarray]]:
        """Each block that has any of these rows, its window, and the rows' places in ``numbers``."""
        if not len(numbers):
            return
        order = numbers.argsort(kind="stable")
        ordered = numbers[order]
        query = """SELECT number, in_window, first_row, last_row FROM blocks INDEXED BY blocks_by_row
            WHERE last_row >= ? AND first_row <= ?"""
        found = self._run(query, (int(ordered[0]), int(ordered[-1]))).fetchall()
        for block, window, first, last in found:
            start, end = ordered.searchsorted([first, last + 1])
            if start < end:
                rows = self._read(block)
                own = order[start:end][np.isin(ordered[start:end], rows.numbers)]
                if len(own):
                    yield block, window, rows, own

    def numbered(self, numbers: np.ndarray, columns: Iterable[str] | None = None) -> Rows:
        """Those of these rows that have come, in the order of ``numbers``, with these ``columns``."""
        parts, places = [], [np.empty(0, int)]
        for _, _, rows, own in self._holding(numbers):
            rows = rows if columns is None else rows.only(columns)
            parts.append(rows.take(rows.numbers.searchsorted(numbers[own])))
            places.append(own)
        return Rows.joined(parts).take(np.concatenate(places).argsort())

    def change(self, changes: Rows) -> set[int | None]:
        """Put these cells in the rows of their numbers. Gives the windows that hold them."""
        windows = set()
        for block, window, rows, own in self._holding(changes.numbers):
            places = rows.numbers.searchsorted(changes.numbers[own])
            self._write(block, rows.updated(places, changes.take(own)))
            windows.add(window)
        return windows

    def numbers_like(self, keys: pd.Series) -> np.ndarray:
        """The numbers of the rows whose keys may be these, however they are spelt."""
        codes = index.codes_of(keys)
        return self._ids.find(codes) if self._ids else np.sort(pd.unique(codes))

    def keys_like(self, keys: pd.Series, numbers: np.ndarray | None = None) -> pd.Series:
        """By number, the keys of those rows, and of the rows of any further ``numbers``."""
        found = self.numbers_like(keys)
        if numbers is not None and len(numbers):
            found = pd.unique(np.r_[found, numbers])
        rows = self.numbered(found, ["key"])
        return pd.Series(rows.keys.array, rows.numbers, TEXT)
