"""What a monitor remembers. Each question is answered from an index, however long the history."""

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
from tabscope.monitor.window import Entry

REMEDY = "Restore it, or use a new --state folder."
TABLES = """
CREATE TABLE about (only INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE windows (
    number INTEGER PRIMARY KEY, period TEXT NOT NULL, labels INTEGER NOT NULL, json TEXT NOT NULL);
CREATE INDEX windows_by_period ON windows (period);
CREATE INDEX labelled_windows ON windows (number) WHERE labels > 0;
CREATE TABLE rows (
    number INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, digest TEXT NOT NULL,
    period TEXT NOT NULL, in_window INTEGER, x BLOB, extras BLOB, answer REAL, adapted BLOB);
CREATE INDEX rows_by_window ON rows (in_window, period);
CREATE TABLE labels (key TEXT PRIMARY KEY, y REAL, text TEXT NOT NULL) WITHOUT ROWID;
CREATE INDEX strange_labels ON labels (key) WHERE y IS NULL;
CREATE TABLE overruled (key TEXT, label TEXT, PRIMARY KEY (key, label)) WITHOUT ROWID;
CREATE TABLE deliveries (digest TEXT NOT NULL, json TEXT NOT NULL);
CREATE INDEX deliveries_by_digest ON deliveries (digest);
"""

_Stored = TypeVar("_Stored", bound=Schema)


class About(Schema):
    """What holds for the whole history."""

    setup: Record  # what the windows depend on
    weights: str  # the hash of those that judged the latest window
    rows: Count = 0  # how many have been taken in
    new_labels: Literal["class", "placeholder"] | None = None
    released_rows: Count = 0  # how many release 0.1.0 took in
    first_rules: bool = False  # whether it encoded them in another way


class Delivery(Schema):
    """A batch or a table of labels that has been taken in, and the windows that it bore on."""

    first_row: Count | None = None
    completed: list[Count] = Field(default_factory=list)
    changed: list[Count] = Field(default_factory=list)


class Label(NamedTuple):
    """``y`` is None for one that is no class of the reference, or a word among numbers."""

    y: float | None
    text: str

    @property
    def meaning(self) -> str:
        """Equal for labels that say the same."""
        return self.text if self.y is None else repr(self.y)


@dataclass(frozen=True)
class Rows:
    """Those of one window. Release 0.1.0 kept only their keys and answers, so ``x`` may be None."""

    numbers: list[int]
    keys: list[str]
    x: np.ndarray | None
    extras: np.ndarray | None
    answers: np.ndarray  # of the model as it was given
    adapted: np.ndarray | None
    labels: pd.DataFrame  # ``text``, and ``y`` with -1 for a class that the reference lacks


def _blobs(values: Iterable[np.ndarray]) -> list[bytes]:
    return [row.astype("<f8").tobytes() for row in values]


class History:
    """Rows are numbered from the start of the stream. A row's key is its id, or else its number."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._run, self._run_many, self.path = connection.execute, connection.executemany, path

    def _one(self, query: str, *values: object) -> Any:
        found = self._run(query, values).fetchone()
        return found and found[0]

    def _parsed(self, kind: type[_Stored], text: str | None) -> _Stored:
        return kind.parse(text or "", self.path, REMEDY)

    def damaged(self, how: str) -> InputError:
        """The error for parts that do not agree."""
        return InputError(f"{self.path} is damaged: {how}. {REMEDY}")

    @property
    def about(self) -> About:
        """Assign to it to change it."""
        return self._parsed(About, self._one("SELECT json FROM about"))

    @about.setter
    def about(self, about: About) -> None:
        self._run("REPLACE INTO about VALUES (0, ?)", [about.model_dump_json()])

    # ---- Deliveries

    def deliveries(self, digest: str) -> dict[int, Delivery]:
        """Those with this hash, by their numbers."""
        found = self._run("SELECT rowid, json FROM deliveries WHERE digest = ?", [digest])
        return {number: self._parsed(Delivery, text) for number, text in found}

    def put_delivery(self, digest: str, delivery: Delivery, number: int | None = None) -> None:
        """Add one, or replace that of this number."""
        query = "REPLACE INTO deliveries (rowid, digest, json) VALUES (?, ?, ?)"
        self._run(query, (number, digest, delivery.model_dump_json()))

    # ---- Windows

    @property
    def count(self) -> int:
        """How many windows there are."""
        return self._one("SELECT coalesce(max(number) + 1, 0) FROM windows")

    def entry(self, index: int) -> Entry:
        """One window."""
        if (text := self._one("SELECT json FROM windows WHERE number = ?", index)) is None:
            raise self.damaged(f"window {index} is missing")
        return self._parsed(Entry, text)

    def put_entry(self, entry: Entry, period: str = "") -> None:
        """Add a window of this period, or replace one."""
        query = """INSERT INTO windows VALUES (?, ?, ?, ?)
            ON CONFLICT (number) DO UPDATE SET labels = excluded.labels, json = excluded.json"""
        text = entry.model_dump_json(exclude_unset=True)
        self._run(query, (entry.judged.index, period, entry.labels, text))

    def window_of_period(self, period: str) -> int | None:
        """Its index, if it has been closed."""
        return self._one("SELECT number FROM windows WHERE period = ?", period)

    def labelled_before(self, index: int, most: int) -> Iterator[Entry]:
        """The windows that have labels, the latest first."""
        query = """SELECT json FROM windows WHERE labels > 0 AND number < ?
            ORDER BY number DESC LIMIT ?"""
        found = self._run(query, (index, most)).fetchall()
        return (self._parsed(Entry, text) for (text,) in found)

    # ---- Rows

    def digest_of(self, key: str) -> str | None:
        """The hash of the row with this key, if it has come."""
        return self._one("SELECT digest FROM rows WHERE key = ?", key)

    def key_of(self, number: int) -> str | None:
        """That of the row with this number, if it has come."""
        return self._one("SELECT key FROM rows WHERE number = ?", number)

    def number_of(self, key: str) -> int | None:
        """The inverse of ``key_of``."""
        return self._one("SELECT number FROM rows WHERE key = ?", key)

    def add_rows(
        self,
        first: int,
        keys: Sequence[str],
        digests: Sequence[str],
        periods: Sequence[str],
        *values: Iterable[np.ndarray],
    ) -> None:
        """Let rows wait. ``values`` are their features and their extras, where those are known."""
        columns = [*map(_blobs, values), [None] * len(keys), [None] * len(keys)][:2]
        rows = zip(range(first, first + len(keys)), keys, digests, periods, *columns, strict=True)
        self._run_many("INSERT INTO rows VALUES (?, ?, ?, ?, NULL, ?, ?, NULL, NULL)", rows)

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
        """Those of a window, with their labels."""
        query = """SELECT number, key, x, extras, answer, adapted, y, text
            FROM rows LEFT JOIN labels USING (key) WHERE in_window = ? ORDER BY number"""
        found = self._run(query, [index]).fetchall()
        numbers, keys, x, extras, answers, adapted, y, text = (
            zip(*found, strict=True) if found else [()] * 8
        )
        try:
            labels = pd.DataFrame({"y": np.array(y, float), "text": pd.Series(text, dtype=object)})
            if self.about.setup.get("classes"):
                labels.loc[labels["y"].isna() & labels["text"].notna(), "y"] = -1
            return Rows(
                list(numbers),
                list(keys),
                self._array(x),
                self._array(extras),
                np.array(answers, float),
                self._array(adapted),
                labels,
            )
        except (TypeError, ValueError) as error:
            raise self.damaged(f"the rows of window {index} are not numbers") from error

    @staticmethod
    def _array(blobs: Sequence[bytes | None]) -> np.ndarray | None:
        if not blobs or None in blobs:
            return None
        return np.array([np.frombuffer(blob or b"", "<f8") for blob in blobs])

    def put_answers(
        self, numbers: Sequence[int], answers: np.ndarray, adapted: np.ndarray | None = None
    ) -> None:
        """Keep what the model answered, and what it predicted once adapted."""
        blobs: Sequence[bytes | None] = (
            [None] * len(numbers) if adapted is None else _blobs(adapted)
        )
        rows = zip(answers.astype(float).tolist(), blobs, numbers, strict=True)
        self._run_many("UPDATE rows SET answer = ?, adapted = ? WHERE number = ?", rows)

    def forget_features(self, index: int) -> None:
        """Of a window whose rows are in an encoding that is no longer used."""
        self._run("UPDATE rows SET x = NULL WHERE in_window = ?", [index])

    # ---- Labels

    def label(self, key: str) -> Label | None:
        """The one that stands for this key."""
        found = self._run("SELECT y, text FROM labels WHERE key = ?", [key]).fetchone()
        return found and Label(*found)

    def put_label(self, key: str, label: Label) -> None:
        """Make it the one that stands."""
        self._run("REPLACE INTO labels VALUES (?, ?, ?)", (key, *label))

    def overrule(self, key: str, label: Label) -> None:
        """Remember that a label was given, and does not stand."""
        self._run("REPLACE INTO overruled VALUES (?, ?)", (key, label.meaning))

    def is_overruled(self, key: str, label: Label) -> bool:
        """Whether it has ever been."""
        query = "SELECT 1 FROM overruled WHERE key = ? AND label = ?"
        return bool(self._one(query, key, label.meaning))

    def windows_of(self, keys: Iterable[str]) -> set[int]:
        """Those that hold any of these rows."""
        found = {self._one("SELECT in_window FROM rows WHERE key = ?", key) for key in keys}
        return found - {None}

    def strangely_labelled(self) -> list[str]:
        """The keys whose label is no class of the reference."""
        return [key for (key,) in self._run("SELECT key FROM labels WHERE y IS NULL")]
