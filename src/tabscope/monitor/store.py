"""The SQLite file of a monitor. Every change is whole or absent, whatever stops the process."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tabscope.core.errors import InputError
from tabscope.core.locks import locked
from tabscope.core.storage import check_format, make_folder, write_files
from tabscope.monitor.history import REMEDY, TABLES, History

FORMAT = 2
STATE = "state.db"

_PATIENCE = 24 * 3600  # seconds that a reader waits for a writer


class Store:
    """A history in memory or, given a folder, on disk. ``begin`` fills one that is new.

    Until the first change the folder is only read, so a read-only one can be shown.
    """

    def __init__(self, folder: Path | None, begin: Callable[[History], None]) -> None:
        self.folder, self._path = folder, (folder or Path()) / STATE
        self._turn = threading.RLock()
        self._memory = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        if folder:
            make_folder(folder)
        if not self._on_disk:
            self._memory.executescript(f"{TABLES} PRAGMA user_version = {FORMAT};")
            with self._transaction("BEGIN") as history:
                begin(history)

    def __reduce__(self) -> tuple[Callable[..., "Store"], tuple[Path | None, bytes]]:
        """A copy shares the folder. One of a history in memory has a history of its own."""
        with self._turn:
            return _copied, (self.folder, self._memory.serialize() if not self._on_disk else b"")

    @property
    def _on_disk(self) -> bool:
        return self.folder is not None and self._path.exists()

    @contextmanager
    def reading(self) -> Iterator[History]:
        """The latest history, which another process may have written."""
        with self._transaction("BEGIN") as history:
            yield history

    @contextmanager
    def changing(self) -> Iterator[History]:
        """Change the history wholly or not at all. Another process waits its turn."""
        if self.folder is None:
            with self._transaction("BEGIN") as history:
                yield history
            return
        with locked(self.folder, "lock", wait=True):
            if not self._on_disk:  # written whole, so that an empty file can only be damage
                write_files({self._path: self._memory.serialize()})
            with self._transaction("BEGIN IMMEDIATE") as history:
                yield history

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        if self._on_disk:
            with closing(sqlite3.connect(self._path, _PATIENCE, isolation_level=None)) as file:
                yield file
        else:
            with self._turn:
                yield self._memory

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[History]:
        try:
            with self._connection() as connection, connection:
                connection.execute(begin)
                version = connection.execute("PRAGMA user_version").fetchone()[0]
                check_format(version, self._path, FORMAT)
                yield History(connection, self._path)
        except sqlite3.Error as error:
            name = getattr(error, "sqlite_errorname", "")
            if any(cause in name for cause in ("FULL", "IOERR", "READONLY", "CANTOPEN", "BUSY")):
                raise InputError(f"Cannot use {self._path}: {error}. It is as it was.") from error
            raise InputError(f"{self._path} is damaged: {error}. {REMEDY}") from error


def _copied(folder: Path | None, content: bytes) -> Store:
    store = Store(folder, lambda _: None)
    if content:
        store._memory.deserialize(content)
    return store
