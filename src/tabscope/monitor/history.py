"""What a monitor remembers. Each question is answered from an index, however long the history."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import repeat
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError
from tabscope.core.schemas import Schema
from tabscope.monitor import blocks, early
from tabscope.monitor.index import lots
from tabscope.monitor.outbox import Notice, Outbox
from tabscope.monitor.records import About, Delivery
from tabscope.monitor.rows import NOT_ADAPTED, Rows, vectors
from tabscope.monitor.window import Adaptation, StoredWindow
from tabscope.report.standing import RECENT, RECENT_LABELLED

REMEDY = "Restore it, or use a new --state folder."
TABLES = f"""
CREATE TABLE about (only INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE windows (
    number INTEGER PRIMARY KEY, period TEXT NOT NULL, labels INTEGER NOT NULL, json TEXT NOT NULL);
CREATE INDEX windows_by_period ON windows (period);
CREATE INDEX labelled_windows ON windows (number) WHERE labels > 0;
CREATE TABLE adaptations (number INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE served_ahead (name TEXT PRIMARY KEY, adaptation INTEGER NOT NULL, adapted BLOB);
CREATE TABLE overruled (key TEXT, label TEXT, PRIMARY KEY (key, label)) WITHOUT ROWID;
CREATE TABLE deliveries (digest TEXT NOT NULL, first_row INTEGER, head TEXT, json TEXT NOT NULL);
CREATE INDEX deliveries_by_digest ON deliveries (digest);
CREATE INDEX deliveries_by_row ON deliveries (first_row) WHERE first_row IS NOT NULL;
CREATE INDEX deliveries_by_head ON deliveries (head) WHERE head IS NOT NULL;
{blocks.TABLES}
{early.TABLES}
"""

_AMONG = "IN (SELECT value FROM json_each(?))"

# A window without its segments and its other long parts, which are most of its size.
_IN_BRIEF = """json_replace(json_remove(json, '$.segments', '$.bets', '$.miss'),
    '$.topology', NULL, '$.estimate.signals', json('[]'))"""

_Stored = TypeVar("_Stored", bound=Schema)


class History:
    """The history within one transaction.

    Rows are numbered from the start of the stream. A row's key is its id, or else its number.
    """

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection = connection
        self._run = connection.execute
        self._run_many = connection.executemany
        self._about: About | None = None
        self.path = path
        self.early_labels = early.EarlyLabels(connection, self.damaged)
        self.outbox = Outbox(connection, partial(self._parsed, Notice))

    def _one(self, query: str, *values: object) -> Any:
        found = self._run(query, values).fetchone()
        return found and found[0]

    def _among(self, query: str, *lists: Iterable[object]) -> list[Any]:
        return self._run(query, [json.dumps(list(values)) for values in lists]).fetchall()

    def _parsed(self, kind: type[_Stored], text: str | None) -> _Stored:
        return kind.parse(text or "", self.path, REMEDY)

    def numbers_in(self, blob: object) -> np.ndarray | None:
        """The floats that a cell holds, if it is not null."""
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

    def copy_table(self, name: str, source: sqlite3.Connection) -> None:
        """Add the rows of the same table in another state."""
        found = source.execute(f"SELECT * FROM {name}")
        self._run_many(
            f"INSERT INTO {name} VALUES ({', '.join('?' * len(found.description))})", found
        )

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

    def deliveries_that_begin(self, head: str) -> list[Delivery]:
        """The batches without ids whose first row had this hash."""
        query = "SELECT rowid, json FROM deliveries WHERE head = ? ORDER BY rowid"
        return self._deliveries(self._run(query, [head]))

    def deliveries_of_rows(self, numbers: np.ndarray) -> list[Delivery]:
        """The batches that brought these rows."""
        query = """SELECT rowid, json FROM deliveries WHERE first_row BETWEEN
            (SELECT coalesce(max(first_row), 0) FROM deliveries WHERE first_row <= ?) AND ?
            ORDER BY first_row"""
        found = self._deliveries(self._run(query, (int(numbers.min()), int(numbers.max()))))
        firsts = [delivery.first_row or 0 for delivery in found]
        places = pd.unique(np.searchsorted(firsts, numbers, "right")) - 1
        return [found[place] for place in places if place >= 0]

    def put_delivery(self, delivery: Delivery, windows: Iterable[int] = ()) -> list[int]:
        """Store a delivery with these further windows, and give all that it has."""
        delivery.windows = sorted({*delivery.windows, *windows})
        query = """REPLACE INTO deliveries (rowid, digest, first_row, head, json)
            VALUES (?, ?, ?, ?, ?)"""
        keys = (delivery.number, delivery.digest, delivery.first_row, delivery.head)
        self._run(query, (*keys, delivery.model_dump_json()))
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

    def latest_windows(
        self,
        up_to: int | None = None,
        in_full: bool = True,
        parse: Callable[[str], StoredWindow] | None = None,
    ) -> list[StoredWindow]:
        """The last few by their periods, and the last few with labels, as they stood ``up_to`` one.

        Unless ``in_full``, they lack what no summary shows. ``parse`` reads one of an earlier format.
        """
        last = (
            "SELECT number FROM windows WHERE number <= ?1 AND {} ORDER BY period DESC, number DESC"
        )
        query = f"""SELECT {"json" if in_full else _IN_BRIEF}
            FROM windows WHERE number IN ({last.format("1")} LIMIT ?2)
            OR number IN ({last.format("labels > 0")} LIMIT ?3) ORDER BY number"""
        found = self._run(query, (self.count if up_to is None else up_to, RECENT, RECENT_LABELLED))
        parse = parse or partial(self._parsed, StoredWindow)
        return [parse(text) for (text,) in found.fetchall()]

    def came_late(self, index: int) -> bool:
        """Whether a window of a later period had ended before this one."""
        query = """SELECT 1 FROM windows INDEXED BY windows_by_period
            WHERE period > (SELECT period FROM windows WHERE number = ?1) AND number < ?1"""
        return bool(self._one(query, index))

    # ---- Rows and their predictions

    @cached_property
    def rows(self) -> blocks.Blocks:
        """Every row that has been taken in, with its label."""
        has_ids = self.about.setup.get("id") is not None
        return blocks.Blocks(self._connection, has_ids, self.adaptation, self.damaged)

    def adaptation(self, number: int) -> Adaptation:
        """What a model had learned when it predicted some rows."""
        query = "SELECT json FROM adaptations WHERE number = ?"
        return self._parsed(Adaptation, self._one(query, number))

    def add_adaptation(self, adaptation: Adaptation | None) -> int:
        """Store one, and give its number."""
        if adaptation is None:
            return NOT_ADAPTED
        query = "INSERT INTO adaptations (json) VALUES (?)"
        return self._run(query, [adaptation.model_dump_json()]).lastrowid or NOT_ADAPTED

    @property
    def has_served_ahead(self) -> bool:
        """Whether any row has been served, and has not come."""
        return bool(self._one("SELECT 1 FROM served_ahead LIMIT 1"))

    def serve_ahead(self, names: Sequence[str], served: Rows) -> None:
        """Keep the ``adaptation`` and ``adapted`` of rows that have not come yet, until they do."""
        adapted: Iterable[bytes | None] = repeat(None)
        if served.has("adapted").any():
            adapted = (row.tobytes() for row in served.matrix("adapted").astype("<f8"))
        rows = zip(names, served.table["adaptation"].to_pylist(), adapted, strict=False)
        self._run_many("REPLACE INTO served_ahead VALUES (?, ?, ?)", rows)

    def take_served_ahead(self, names: Sequence[str]) -> tuple[np.ndarray, Rows]:
        """Remove what was kept for any of these rows, and give their positions and that."""
        query = f"DELETE FROM served_ahead WHERE name {_AMONG} RETURNING *"
        found = {name: served for name, *served in self._among(query, names)}
        places = [place for place, name in enumerate(names) if name in found]
        served = [found[names[place]] for place in places]
        return np.array(places, int), Rows.of(
            adaptation=np.array([adaptation for adaptation, _ in served], int),
            adapted=vectors([self.numbers_in(adapted) for _, adapted in served]),
        )

    # ---- Labels that do not stand

    def overrule(self, labels: Iterable[tuple[str, str]]) -> None:
        """Remember, as a row's key and a label's meaning, labels that were given and do not stand."""
        self._run_many("REPLACE INTO overruled VALUES (?, ?)", labels)

    def overruled(self, keys: pd.Series) -> set[tuple[str, str]]:
        """All those of these rows."""
        found: set[tuple[str, str]] = set()
        if self._one("SELECT 1 FROM overruled LIMIT 1"):
            query = f"SELECT key, label FROM overruled WHERE key {_AMONG}"
            for lot in lots(len(keys)):
                found.update(self._among(query, keys.iloc[lot].tolist()))
        return found
