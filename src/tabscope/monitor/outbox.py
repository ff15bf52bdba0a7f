"""The notices of a history, and how far each recipient has been sent them.

A notice is stored in the transaction that raises its alarm, so a kill loses neither. A recipient is
known by a slow, salted hash of its URL, from which no token can be read.
"""

import sqlite3
from collections.abc import Callable, Collection
from typing import Any, Literal

from tabscope.core.schemas import Schema

# A state may have been made before these, so they are added when they are first needed.
_TABLES = (
    "CREATE TABLE IF NOT EXISTS notices (number INTEGER PRIMARY KEY, json TEXT NOT NULL)",
    # ``sent`` is the number of the last notice that it has had. ``owed`` is null while it is among the
    # URLs that were last given, and then that of the last notice which was meant for it.
    """CREATE TABLE IF NOT EXISTS recipients (
        digest TEXT PRIMARY KEY, sent INTEGER NOT NULL, owed INTEGER)""",
)


class Notice(Schema):
    """Of a window's performance alarm, or of the end of the alarms."""

    kind: Literal["alarm", "end"]
    title: str
    body: str


class Outbox:
    """Notices are numbered from 1, and each recipient gets them in that order."""

    def __init__(self, connection: sqlite3.Connection, parse: Callable[[str], Notice]) -> None:
        self._run, self._parse = connection.execute, parse

    def _read(self, query: str, *values: object) -> list[Any]:
        exists = self._run("SELECT 1 FROM sqlite_master WHERE name = 'recipients'").fetchone()
        return self._run(query, values).fetchall() if exists else []

    def _write(self, query: str, *values: object) -> None:
        for table in _TABLES:
            self._run(table)
        self._run(query, values)

    @property
    def _last(self) -> tuple[int, Notice | None]:
        for number, text in self._read("SELECT * FROM notices ORDER BY number DESC LIMIT 1"):
            return number, self._parse(text)
        return 0, None

    @property
    def alarm_stands(self) -> bool:
        """Whether an alarm has been raised, and its end has not."""
        notice = self._last[1]
        return notice is not None and notice.kind == "alarm"

    def add(self, notice: Notice) -> None:
        """Keep a further notice."""
        self._write("INSERT INTO notices (json) VALUES (?)", notice.model_dump_json())

    def is_addressed_to(self, digests: Collection[str]) -> bool:
        """Whether these are the recipients that were last given."""
        current = self._read("SELECT digest FROM recipients WHERE owed IS NULL")
        return {digest for (digest,) in current} == set(digests)

    def address(self, digests: Collection[str]) -> None:
        """Make these the recipients. One that has been one before carries on where it stopped.

        A new one starts with the alarm that stands, if any. It also takes over what is owed to those
        that are no longer given, since a URL that fails is mended by giving another.
        """
        last = self._last[0]
        self._write("UPDATE recipients SET owed = ? WHERE owed IS NULL", last)
        for digest in digests:
            self._write("UPDATE recipients SET owed = NULL WHERE digest = ?", digest)
        new = set(digests) - {digest for (digest,) in self._read("SELECT digest FROM recipients")}
        if not new:
            return
        behind = [sent for (sent,) in self._read("SELECT sent FROM recipients WHERE sent < owed")]
        start = min([last - 1 if self.alarm_stands else last, *behind])
        self._write("UPDATE recipients SET owed = sent WHERE sent < owed")
        for digest in sorted(new):
            self._write("INSERT INTO recipients VALUES (?, ?, NULL)", digest, start)

    def unsent_to(self, digest: str) -> list[tuple[int, Notice]]:
        """With their numbers."""
        query = """SELECT number, json FROM notices
            WHERE number > (SELECT sent FROM recipients WHERE digest = ?) ORDER BY number"""
        return [(number, self._parse(text)) for number, text in self._read(query, digest)]

    def mark_sent(self, digest: str, number: int) -> None:
        """Remember that a recipient has had the notices up to this one."""
        self._write("UPDATE recipients SET sent = ? WHERE digest = ?", number, digest)

    @property
    def unsent(self) -> int:
        """How many notices some recipient has yet to be sent."""
        query = """SELECT count(*) FROM notices
            WHERE number > (SELECT min(sent) FROM recipients WHERE owed IS NULL)"""
        return sum(count for (count,) in self._read(query))
