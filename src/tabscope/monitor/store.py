"""The SQLite file of a monitor. Every change is whole or absent, whatever stops the process."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tabscope.core.errors import InputError
from tabscope.core.locks import locked
from tabscope.core.results import Record
from tabscope.core.storage import check_format, make_folder, write_files
from tabscope.monitor.history import REMEDY, TABLES, History

FORMAT = 3
STATE = "state.db"

_PATIENCE = 24 * 3600  # seconds that a reader waits for a writer


def connect(path: Path) -> closing[sqlite3.Connection]:
    """Open a state's file for one ``with`` block."""
    return closing(sqlite3.connect(path, _PATIENCE, isolation_level=None))


class Store:
    """A history in memory or, given a folder, on disk.

    ``begin`` fills a history where the folder has none in today's format. That one stays in memory
    until the first change, so a folder that is only shown is only read.
    """

    def __init__(self, folder: Path | None, begin: Callable[[History], None]) -> None:
        self.folder = folder
        self._path = (folder or Path()) / STATE
        self._begin = begin
        self._turn = threading.RLock()
        self._memory: sqlite3.Connection | None = None
        self._begun_at: int | None = None  # when the file that it was begun from had last changed
        if folder:
            make_folder(folder)
        with self.reading():
            pass

    def __getstate__(self) -> Record:
        """A copy shares the folder. One of a history in memory has a history of its own."""
        with self._turn:
            return vars(self) | {
                "_turn": None,
                "_memory": self._memory and self._memory.serialize(),
            }

    def __setstate__(self, state: Record) -> None:
        vars(self).update(state, _turn=threading.RLock())
        if state["_memory"]:
            self._memory = _in_memory()
            self._memory.deserialize(state["_memory"])

    @contextmanager
    def reading(self) -> Iterator[History]:
        """The latest history, which another process may have written."""
        with self._explained(), self._connection() as connection, connection:
            connection.execute("BEGIN")
            yield History(connection, self._path)

    @contextmanager
    def changing(self) -> Iterator[History]:
        """Change the history wholly or not at all. Another process waits its turn."""
        if self.folder is None:
            with self.reading() as history:
                yield history
            return
        with locked(self.folder, "lock", wait=True), self._explained():
            if not self._path.exists():  # written whole, so that an empty file can only be damage
                with self._connection() as memory:
                    write_files({self._path: memory.serialize()})
            elif not self._is_on_disk():
                with self._connection() as memory, connect(self._path) as file:
                    memory.backup(file)  # in one transaction
            with connect(self._path) as file, file:
                file.execute("BEGIN IMMEDIATE")
                yield History(file, self._path)

    def _is_on_disk(self) -> bool:
        if self.folder is None or not self._path.exists():
            return False
        with connect(self._path) as file:
            version = file.execute("PRAGMA user_version").fetchone()[0]
        check_format(version, self._path, FORMAT)
        return version == FORMAT

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        if self._is_on_disk():
            self._memory = None
            with connect(self._path) as file:
                yield file
            return
        with self._turn:
            changed_at = (
                self._path.stat().st_mtime_ns if self.folder and self._path.exists() else None
            )
            if self._memory is None or changed_at != self._begun_at:
                memory = _in_memory()
                memory.executescript(f"{TABLES} PRAGMA user_version = {FORMAT};")
                with memory:
                    memory.execute("BEGIN")
                    self._begin(History(memory, self._path))
                self._memory, self._begun_at = memory, changed_at
            yield self._memory

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            name = getattr(error, "sqlite_errorname", "")
            if any(cause in name for cause in ("FULL", "IOERR", "READONLY", "CANTOPEN", "BUSY")):
                raise InputError(f"Cannot use {self._path}: {error}. It is as it was.") from error
            raise InputError(f"{self._path} is damaged: {error}. {REMEDY}") from error


def _in_memory() -> sqlite3.Connection:
    return sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
