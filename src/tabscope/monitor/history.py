"""What a monitor remembers. Each question is answered from an index, however long the history."""

import json
import math
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError
from tabscope.core.schemas import Schema
from tabscope.monitor.records import About, Delivery, Label, Rows, Served, Traits
from tabscope.monitor.window import Adaptation, StoredWindow
from tabscope.tables.labels import lookup_keys

REMEDY = "Restore it, or use a new --state folder."
TABLES = """
CREATE TABLE about (only INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE windows (
    number INTEGER PRIMARY KEY, period TEXT NOT NULL, labels INTEGER NOT NULL, json TEXT NOT NULL);
CREATE INDEX windows_by_period ON windows (period);
CREATE INDEX labelled_windows ON windows (number) WHERE labels > 0;
CREATE TABLE rows (
    number INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, id TEXT, lookup TEXT, hash TEXT,
    others BLOB, period TEXT NOT NULL, in_window INTEGER, x BLOB, time REAL, local_time REAL,
    cluster REAL, prediction BLOB, adaptation INTEGER, adapted BLOB, unseen TEXT);
CREATE INDEX rows_by_window ON rows (in_window, period);
CREATE INDEX rows_by_lookup ON rows (lookup) WHERE lookup IS NOT NULL;
CREATE TABLE adaptations (number INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE served_ahead (name TEXT PRIMARY KEY, adaptation INTEGER NOT NULL, adapted BLOB);
CREATE TABLE labels (key TEXT PRIMARY KEY, y REAL, text TEXT NOT NULL, sent_as TEXT) WITHOUT ROWID;
CREATE INDEX unknown_labels ON labels (key) WHERE y IS NULL;
CREATE TABLE early_labels (
    sheet INTEGER NOT NULL, key TEXT NOT NULL, lookup TEXT NOT NULL, row INTEGER NOT NULL,
    padded INTEGER NOT NULL, y REAL, text TEXT NOT NULL, UNIQUE (lookup, key, row, text));
CREATE INDEX early_labels_by_row ON early_labels (row) WHERE row >= 0;
CREATE INDEX early_labels_by_sheet ON early_labels (sheet);
CREATE TABLE overruled (key TEXT, label TEXT, PRIMARY KEY (key, label)) WITHOUT ROWID;
CREATE TABLE deliveries (digest TEXT NOT NULL, first_row INTEGER, json TEXT NOT NULL);
CREATE INDEX deliveries_by_digest ON deliveries (digest);
CREATE INDEX deliveries_by_row ON deliveries (first_row) WHERE first_row IS NOT NULL;
"""
NOT_ADAPTED = 0  # as a row's ``adaptation``, which is None until its prediction has been fixed

_AMONG = "IN (SELECT value FROM json_each(?))"
_EARLY = ["sheet", "key", "row", "padded", "y", "text"]
_ARRAYS = ("others", "x", "prediction", "adapted")

_Stored = TypeVar("_Stored", bound=Schema)


def blobs(arrays: Sequence[np.ndarray | None] | np.ndarray) -> list[bytes | None]:
    """Each array, or each row of one, as it is stored."""
    if isinstance(arrays, np.ndarray):
        whole, size = arrays.astype("<f8").tobytes(), 8 * math.prod(arrays.shape[1:])
        return [whole[at * size : (at + 1) * size] for at in range(len(arrays))]
    return [None if values is None else values.astype("<f8").tobytes() for values in arrays]


class History:
    """The history within one transaction.

    Rows are numbered from the start of the stream. A row's key is its id, or else its number.
    """

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._run = connection.execute
        self._run_many = connection.executemany
        self._about: About | None = None
        self.path = path

    def _one(self, query: str, *values: object) -> Any:
        found = self._run(query, values).fetchone()
        return found and found[0]

    def _among(self, query: str, *lists: Iterable[object]) -> list[Any]:
        return self._run(query, [json.dumps(list(values)) for values in lists]).fetchall()

    def _parsed(self, kind: type[_Stored], text: str | None) -> _Stored:
        return kind.parse(text or "", self.path, REMEDY)

    def _check(self, blob: object) -> None:
        if blob is not None and (not isinstance(blob, bytes) or len(blob) % 8):
            raise self.damaged("its rows are not numbers")

    def _array(self, blob: bytes | None) -> np.ndarray | None:
        self._check(blob)
        return None if blob is None else np.frombuffer(blob, "<f8")

    def damaged(self, how: str) -> InputError:
        """The error for parts that do not agree."""
        return InputError(f"{self.path} is damaged: {how}. {REMEDY}")

    @property
    def about(self) -> About:
        """What holds for the whole history. Assign to it to replace it."""
        if self._about is None:
            self._about = self._parsed(About, self._one("SELECT json FROM about"))
        return self._about

    @about.setter
    def about(self, about: About) -> None:
        self._run("REPLACE INTO about VALUES (0, ?)", [about.model_dump_json()])
        self._about = about

    def change_about(self, **changes: object) -> None:
        """Replace some fields of ``about``."""
        self.about = self.about.model_copy(update=changes)

    # ---- Deliveries

    def _deliveries(self, found: Iterable[tuple[int, str]]) -> list[Delivery]:
        return [
            self._parsed(Delivery, text).model_copy(update={"number": number})
            for number, text in found
        ]

    def deliveries(self, digests: Iterable[str]) -> list[Delivery]:
        """Those with any of these hashes, the oldest first."""
        query = f"SELECT rowid, json FROM deliveries WHERE digest {_AMONG} ORDER BY rowid"
        return self._deliveries(self._among(query, digests))

    def deliveries_of_rows(self, numbers: Iterable[int]) -> list[Delivery]:
        """The batches that brought these rows."""
        query = """SELECT rowid, json FROM deliveries WHERE first_row IN (SELECT
            (SELECT max(first_row) FROM deliveries WHERE first_row <= value) FROM json_each(?))"""
        return self._deliveries(self._among(query, numbers))

    def put_delivery(self, delivery: Delivery, windows: Iterable[int] = ()) -> list[int]:
        """Store a delivery with these further windows, and give all that it has."""
        delivery.windows = sorted({*delivery.windows, *windows})
        query = "REPLACE INTO deliveries (rowid, digest, first_row, json) VALUES (?, ?, ?, ?)"
        text = delivery.model_dump_json()
        self._run(query, (delivery.number, delivery.digest, delivery.first_row, text))
        return delivery.windows

    # ---- Windows

    @property
    def count(self) -> int:
        """How many windows there are."""
        return self._one("SELECT coalesce(max(number) + 1, 0) FROM windows")

    def window(self, index: int) -> StoredWindow:
        """One window."""
        text = self._one("SELECT json FROM windows WHERE number = ?", index)
        if text is None:
            raise self.damaged(f"window {index} is missing")
        return self._parsed(StoredWindow, text)

    def put_window(self, window: StoredWindow, period: str = "") -> None:
        """Add a window of this period, or replace one."""
        query = """INSERT INTO windows VALUES (?, ?, ?, ?)
            ON CONFLICT (number) DO UPDATE SET labels = excluded.labels, json = excluded.json"""
        text = window.model_dump_json(exclude_unset=True)
        self._run(query, (window.index, period, window.labels, text))

    def window_of_period(self, period: str) -> int | None:
        """The index of a period's window, if it has ended."""
        return self._one("SELECT number FROM windows WHERE period = ?", period)

    def labelled_before(self, index: int, most: int) -> Iterator[StoredWindow]:
        """The windows that have labels, the latest first."""
        query = """SELECT json FROM windows WHERE labels > 0 AND number < ?
            ORDER BY number DESC LIMIT ?"""
        found = self._run(query, (index, most)).fetchall()
        return (self._parsed(StoredWindow, text) for (text,) in found)

    def windows_of(self, keys: Iterable[str]) -> set[int]:
        """The windows that hold any of these rows."""
        found = self._among(f"SELECT DISTINCT in_window FROM rows WHERE key {_AMONG}", keys)
        return {index for (index,) in found if index is not None}

    # ---- Rows

    def add_rows(self, **columns: Sequence[Any] | np.ndarray) -> None:
        """Add rows, given by the names of the table's columns. One that is left out is not known."""
        keys = list(columns["key"])
        lookups = lookup_keys(pd.Series(keys, dtype=object)).tolist()
        # These two are only stored where they differ from the key.
        for name, texts in (("id", columns.get("id", keys)), ("lookup", lookups)):
            columns[name] = [None if a == b else a for a, b in zip(texts, keys, strict=True)]
        if "unseen" in columns:
            columns["unseen"] = [json.dumps(row) if row else None for row in columns["unseen"]]
        cells = [
            blobs(values) if name in _ARRAYS else np.asarray(values, object).tolist()
            for name, values in columns.items()
        ]
        query = f"INSERT INTO rows ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        self._run_many(query, zip(*cells, strict=True))

    def traits(self, keys: Iterable[str], scored: bool) -> dict[str, tuple[int, Traits]]:
        """By key, the number and traits of those of these rows that have come.

        A prediction is among them only if the rows came ``scored``.
        """
        query = f"""SELECT key, number, hash, time, cluster, {"prediction" if scored else "NULL"},
            others FROM rows WHERE key {_AMONG}"""
        found = self._among(query, keys)
        for blob in {*(row[-2] for row in found), *(row[-1] for row in found)}:
            self._check(blob)
        return {row[0]: (row[1], Traits._make(row[2:])) for row in found}

    def keys_like(self, lookups: Iterable[str], numbers: Iterable[int] = ()) -> pd.Series:
        """By number, the keys of the rows that have one of these ``lookup_keys`` or numbers."""
        select = (
            "SELECT rows.number, rows.key FROM json_each(?{}) CROSS JOIN rows ON rows.{} = value"
        )
        parts = (select.format(1, "key"), select.format(1, "lookup"), select.format(2, "number"))
        found = dict(self._among(" UNION ALL ".join(parts), lookups, numbers))
        return pd.Series(list(found.values()), np.array(list(found), int), "string[pyarrow]")

    def waiting(self) -> dict[str, int]:
        """How many rows of each period are in no window yet, the earliest period first."""
        query = """SELECT period, count(*) FROM rows WHERE in_window IS NULL
            GROUP BY period ORDER BY period"""
        return dict(self._run(query).fetchall())

    def place(self, period: str, count: int, index: int) -> None:
        """Put the first waiting rows of a period in a window."""
        query = """UPDATE rows SET in_window = ? WHERE number IN (SELECT number FROM rows
            WHERE in_window IS NULL AND period = ? ORDER BY number LIMIT ?)"""
        self._run(query, (index, period, count))

    def rows(self, index: int) -> Rows:
        """The rows of a window, with their labels."""
        return self._rows("in_window = ?", index)

    def rows_numbered(self, numbers: Iterable[int]) -> Rows:
        """Those of these rows that have come, in the stream's order."""
        return self._rows(f"number {_AMONG}", json.dumps(list(numbers)))

    def unserved(self, index: int | None) -> list[int]:
        """The rows of a window, or with None of no window, whose prediction is yet to be fixed."""
        query = "SELECT number FROM rows WHERE in_window IS ? AND adaptation IS NULL"
        return [number for (number,) in self._run(query, [index])]

    def _rows(self, condition: str, value: object) -> Rows:
        query = f"""SELECT number, coalesce(id, key), x, time, local_time, cluster, prediction,
            adaptation, adapted, unseen, y, text FROM rows LEFT JOIN labels USING (key)
            WHERE {condition} ORDER BY number"""
        columns = list(zip(*self._run(query, [value]).fetchall(), strict=True)) or [()] * 12
        numbers, ids, x, time, local_time, group, predictions, adaptations, adapted = columns[:9]
        by_number = {
            number: self._parsed(
                Adaptation, self._one("SELECT json FROM adaptations WHERE number = ?", number)
            )
            for number in set(adaptations) - {None, NOT_ADAPTED}
        }
        served = [
            Served(self._array(given), by_number.get(number), self._array(other))
            for given, number, other in zip(predictions, adaptations, adapted, strict=True)
        ]
        try:
            return Rows(
                numbers=list(numbers),
                ids=list(ids),
                x=None if None in x or not x else np.array([self._array(row) for row in x]),
                unseen=[json.loads(cells) if cells else {} for cells in columns[9]],
                time=np.array(time, float),
                local_time=np.array(local_time, float),
                group=np.array(group, float),
                served=served,
                labels=self._label_frame(*columns[10:]),
            )
        except ValueError as error:
            raise self.damaged("its rows are not numbers of one length") from error

    # ---- Predictions

    def add_adaptation(self, adaptation: Adaptation | None) -> int:
        """Store what a model had learned when it predicted some rows, and give its number."""
        if adaptation is None:
            return NOT_ADAPTED
        query = "INSERT INTO adaptations (json) VALUES (?)"
        return self._run(query, [adaptation.model_dump_json()]).lastrowid or NOT_ADAPTED

    def serve(self, numbers: Sequence[int], served: Sequence[Served]) -> None:
        """Fix the predictions of rows that one model has just predicted."""
        given, _, adapted = zip(*served, strict=True)
        adaptation = repeat(self.add_adaptation(served[0].adaptation))
        query = "UPDATE rows SET prediction = ?, adaptation = ?, adapted = ? WHERE number = ?"
        self._run_many(query, zip(blobs(given), adaptation, blobs(adapted), numbers, strict=False))

    def serve_ahead(self, names: Sequence[str], served: Sequence[Served]) -> None:
        """Keep the same for rows that have not come yet, until they do."""
        adaptation = repeat(self.add_adaptation(served[0].adaptation))
        rows = zip(names, adaptation, blobs([row.adapted for row in served]), strict=False)
        self._run_many("REPLACE INTO served_ahead VALUES (?, ?, ?)", rows)

    def take_served_ahead(self, names: Sequence[str]) -> dict[str, tuple[int, np.ndarray | None]]:
        """Remove and give the ``adaptation`` and ``adapted`` that were kept for any of these rows."""
        found = self._among(f"DELETE FROM served_ahead WHERE name {_AMONG} RETURNING *", names)
        return {name: (adaptation, self._array(adapted)) for name, adaptation, adapted in found}

    # ---- Labels

    def _label_frame(self, y: Sequence[float | None], text: Sequence[str | None]) -> pd.DataFrame:
        labels = pd.DataFrame({"y": np.array(y, float), "text": pd.Series(text, dtype=object)})
        if self.about.classify:
            labels.loc[labels["y"].isna() & labels["text"].notna(), "y"] = -1
        return labels

    def labels(self, keys: Iterable[str]) -> dict[str, Label]:
        """By key, the label that stands for each of these rows that has one."""
        found = self._among(f"SELECT key, y, text FROM labels WHERE key {_AMONG}", keys)
        return {key: Label(y, text) for key, y, text in found}

    def put_labels(self, labels: Iterable[tuple[str, Label, str | None]]) -> None:
        """Make each stand for its key. The third is its id as sent, if a later row may claim that."""
        rows = ((key, *label, sent_as) for key, label, sent_as in labels)
        self._run_many("REPLACE INTO labels VALUES (?, ?, ?, ?)", rows)

    def take_back_labels(self, keys: Iterable[str]) -> list[tuple[str, str, Label]]:
        """Remove those of these rows' labels that have a ``sent_as``, and give key, that and label."""
        query = f"""DELETE FROM labels WHERE key {_AMONG} AND sent_as IS NOT NULL
            RETURNING key, sent_as, y, text"""
        return [
            (key, sent_as, Label(y, text)) for key, sent_as, y, text in self._among(query, keys)
        ]

    def overrule(self, labels: Iterable[tuple[str, str]]) -> None:
        """Remember, as a row's key and a label's meaning, labels that were given and do not stand."""
        self._run_many("REPLACE INTO overruled VALUES (?, ?)", labels)

    def overruled(self, keys: Iterable[str]) -> set[tuple[str, str]]:
        """All those of these rows."""
        return set(self._among(f"SELECT key, label FROM overruled WHERE key {_AMONG}", keys))

    def with_unknown_labels(self) -> list[str]:
        """The keys of the rows whose label is no class of the reference."""
        return [key for (key,) in self._run("SELECT key FROM labels WHERE y IS NULL")]

    def add_early_labels(self, labels: pd.DataFrame, sheet: int) -> None:
        """Keep labels, with their ``addresses``, whose rows have not come."""
        labels = labels.assign(sheet=sheet, lookup=lookup_keys(labels["key"]))
        columns = [*_EARLY, "lookup"]
        query = f"REPLACE INTO early_labels ({', '.join(columns)}) VALUES (?, ?, ?, ?, ?, ?, ?)"
        self._run_many(query, zip(*(labels[name].tolist() for name in columns), strict=True))

    def take_early_labels(self, lookups: Iterable[str], numbers: Iterable[int]) -> pd.DataFrame:
        """Remove and give the early labels that may be for rows of these ``lookup_keys`` or numbers."""
        query = f"""DELETE FROM early_labels WHERE lookup {_AMONG} OR (row >= 0 AND row {_AMONG})
            RETURNING {", ".join(_EARLY)}"""
        found = pd.DataFrame(self._among(query, lookups, numbers), columns=_EARLY)
        return found.astype({"key": "string[pyarrow]", "y": float})

    def count_early_labels(self, first_sheet: int) -> int:
        """How many rows have labels, from this table of labels on, and have not come."""
        query = "SELECT count(*) FROM (SELECT DISTINCT key, row FROM early_labels WHERE sheet >= ?)"
        return self._one(query, first_sheet)
