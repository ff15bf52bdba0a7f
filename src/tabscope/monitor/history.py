"""What a monitor remembers. Each question is answered from an index, however long the history."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from pydantic import Field

from tabscope.core.errors import InputError
from tabscope.core.results import Record
from tabscope.core.schemas import Count, Schema
from tabscope.monitor.categories import Unseen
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
# A row's ``id`` and ``lookup`` are only stored where they differ from its key.
_ROW = [
    *("number", "key", "id", "lookup", "hash", "others", "period", "in_window", "x", "time"),
    *("local_time", "cluster", "prediction", "adaptation", "adapted"),
]
_ARRAYS = ("others", "x", "prediction", "adapted")

_Stored = TypeVar("_Stored", bound=Schema)


class About(Schema):
    """What holds for the whole history."""

    setup: Record  # what the windows depend on
    weights: str  # the hash of those that judged the latest window
    rows: Count = 0  # how many have been taken in
    sheets: Count = 0  # how many tables of labels have been
    new_labels: Literal["class", "placeholder"] | None = None
    id_type: str | None = None  # the Arrow schema of the latest batch's ids, in hexadecimal
    cut_in_utc: bool = False  # whether periods are cut in UTC, whatever zone the times are in
    readings: list[str] = Field(default_factory=list)  # other rules by which batches were read

    @property
    def classify(self) -> bool:
        """Whether the target has classes."""
        return bool(self.setup["classes"])


class Delivery(Schema):
    """A batch, a table of labels or a closing, and the windows that a retry of it must give."""

    digest: str
    windows: list[Count] = Field(default_factory=list)
    first_row: Count | None = None  # the number of the first row that it brought, if that is known
    may_correct: bool = True  # False if it is not known which labels it brought
    number: int | None = Field(
        default=None, exclude=True
    )  # its place in the history, once it is stored


class Label(NamedTuple):
    """``y`` is None for one that is no class of the reference, or a word among numbers."""

    y: float | None
    text: str

    @property
    def meaning(self) -> str:
        """Equal for labels that say the same."""
        return self.text if self.y is None else repr(self.y)


class Served(NamedTuple):
    """A row's predictions, each as its answer and then its distribution.

    ``prediction`` is that of the model as it was given. Of some rows only the answer is known.
    """

    prediction: np.ndarray | None
    adaptation: Adaptation | None = None
    adapted: np.ndarray | None = None


@dataclass(frozen=True)
class Rows:
    """Some rows of the stream. ``x`` is None if their features are not known."""

    numbers: list[int]
    ids: list[str]
    x: np.ndarray | None
    unseen: list[Unseen]
    time: np.ndarray  # NaN where it is not known, as are the next two
    local_time: np.ndarray
    group: np.ndarray
    served: list[Served]
    labels: pd.DataFrame  # as in ``tables.labels``


def _blob(values: np.ndarray | None) -> bytes | None:
    return None if values is None else values.astype("<f8").tobytes()


class History:
    """Rows are numbered from the start of the stream. A row's key is its id, or else its number."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._run = connection.execute
        self._run_many = connection.executemany
        self.path = path

    def _one(self, query: str, *values: object) -> Any:
        found = self._run(query, values).fetchone()
        return found and found[0]

    def _among(self, query: str, *lists: Iterable[object]) -> list[Any]:
        return self._run(query, [json.dumps(list(values)) for values in lists]).fetchall()

    def _parsed(self, kind: type[_Stored], text: str | None) -> _Stored:
        return kind.parse(text or "", self.path, REMEDY)

    def _array(self, blob: bytes | None) -> np.ndarray | None:
        if blob is None:
            return None
        if not isinstance(blob, bytes) or len(blob) % 8:
            raise self.damaged("its rows are not numbers")
        return np.frombuffer(blob, "<f8")

    def damaged(self, how: str) -> InputError:
        """The error for parts that do not agree."""
        return InputError(f"{self.path} is damaged: {how}. {REMEDY}")

    @property
    def about(self) -> About:
        """What holds for the whole history. Assign to it to replace it."""
        return self._parsed(About, self._one("SELECT json FROM about"))

    @about.setter
    def about(self, about: About) -> None:
        self._run("REPLACE INTO about VALUES (0, ?)", [about.model_dump_json()])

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
        for name, texts in (("id", columns.get("id", keys)), ("lookup", lookups)):
            columns[name] = [None if a == b else a for a, b in zip(texts, keys, strict=True)]
        if "unseen" in columns:
            columns["unseen"] = [json.dumps(row) if row else None for row in columns["unseen"]]
        cells = [
            map(_blob, values) if name in _ARRAYS else np.asarray(values, object).tolist()
            for name, values in columns.items()
        ]
        query = f"INSERT INTO rows ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        self._run_many(query, zip(*cells, strict=True))

    def stored_rows(self, keys: Iterable[str]) -> dict[str, Record]:
        """By key, all that is stored of those of these rows that have come."""
        found = self._among(f"SELECT {', '.join(_ROW)} FROM rows WHERE key {_AMONG}", keys)
        rows = [dict(zip(_ROW, row, strict=True)) for row in found]
        return {
            row["key"]: row | {name: self._array(row[name]) for name in _ARRAYS} for row in rows
        }

    def keys_like(self, lookups: Iterable[str], numbers: Iterable[int] = ()) -> pd.Series:
        """By number, the keys of the rows that have one of these ``lookup_keys`` or numbers."""
        select, lookups = "SELECT number, key FROM rows WHERE", list(lookups)
        query = (
            f"{select} key {_AMONG} UNION {select} lookup {_AMONG} UNION {select} number {_AMONG}"
        )
        found = dict(self._among(query, lookups, lookups, numbers))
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

    def unserved_rows(self, index: int | None) -> Rows:
        """The rows of a window, or with None of no window, whose prediction is yet to be fixed."""
        return self._rows("in_window IS ? AND adaptation IS NULL", index)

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
        adaptation = self.add_adaptation(served[0].adaptation)
        rows = [
            (_blob(row.prediction), adaptation, _blob(row.adapted), number)
            for number, row in zip(numbers, served, strict=True)
        ]
        query = "UPDATE rows SET prediction = ?, adaptation = ?, adapted = ? WHERE number = ?"
        self._run_many(query, rows)

    def serve_ahead(self, names: Sequence[str], served: Sequence[Served]) -> None:
        """Keep the same for rows that have not come yet, until they do."""
        adaptation = self.add_adaptation(served[0].adaptation)
        rows = [(n, adaptation, _blob(row.adapted)) for n, row in zip(names, served, strict=True)]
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

    def label(self, key: str) -> Label | None:
        """The label that stands for this row."""
        found = self._run("SELECT y, text FROM labels WHERE key = ?", [key]).fetchone()
        return found and Label(*found)

    def put_label(self, key: str, label: Label, sent_as: str | None = None) -> None:
        """Make it the one that stands. It was ``sent_as`` an id that a later row may claim too."""
        self._run("REPLACE INTO labels VALUES (?, ?, ?, ?)", (key, *label, sent_as))

    def take_back_labels(self, keys: Iterable[str]) -> list[tuple[str, str, Label]]:
        """Remove those of these rows' labels that have a ``sent_as``, and give key, that and label."""
        query = f"""DELETE FROM labels WHERE key {_AMONG} AND sent_as IS NOT NULL
            RETURNING key, sent_as, y, text"""
        return [
            (key, sent_as, Label(y, text)) for key, sent_as, y, text in self._among(query, keys)
        ]

    def overrule(self, key: str, meaning: str) -> None:
        """Remember that a label with this meaning was given for a row, and does not stand."""
        self._run("REPLACE INTO overruled VALUES (?, ?)", (key, meaning))

    def is_overruled(self, key: str, label: Label) -> bool:
        """Whether this label has ever been overruled for this row."""
        query = "SELECT 1 FROM overruled WHERE key = ? AND label = ?"
        return bool(self._one(query, key, label.meaning))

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
