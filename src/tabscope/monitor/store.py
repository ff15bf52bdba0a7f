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
from tabscope.monitor.records import About

FORMAT = 4
STATE = "state.db"

# The file shrinks when values are dropped, or early labels meet their rows.
_SETTINGS = f"PRAGMA auto_vacuum = FULL; PRAGMA user_version = {FORMAT};"
_KILOBYTES_IN_MEMORY = 32_000  # of a temporary history
_PATIENCE = 24 * 3600  # seconds that a reader waits for a writer


def connect(path: Path, patience: float = _PATIENCE) -> closing[sqlite3.Connection]:
    """Open a state's file for one ``with`` block."""
    return closing(sqlite3.connect(path, patience, isolation_level=None))


def format_of(path: Path) -> int:
    """That of a state's file, which must be one that this release knows."""
    with connect(path) as file:
        return format_in(file, path)


def format_in(file: sqlite3.Connection, path: Path) -> int:
    """The same for a file that is open."""
    version = file.execute("PRAGMA user_version").fetchone()[0]
    check_format(version, path, FORMAT)
    return version


def about_of(folder: Path | None) -> About | None:
    """What holds for the history in a folder, if it has one in today's format."""
    if folder is None or not (folder / STATE).exists():
        return None
    path = folder / STATE
    with explained(path), connect(path) as file:
        return History(file, path).about if format_in(file, path) == FORMAT else None


class Store:
    """A history in a folder or, without one, in a temporary database.

    ``begin`` fills a history where the folder has none in today's format. That one stays temporary
    until the first change, so a folder that is only shown is only read.
    """

    def __init__(self, folder: Path | None, begin: Callable[[History], None]) -> None:
        self.folder = folder
        self._path = (folder or Path()) / STATE
        self._begin = begin
        self._turn = threading.RLock()
        self._begun: sqlite3.Connection | None = None
        self._begun_at: int | None = None  # when the file that it was begun from had last changed
        if folder:
            make_folder(folder)
        with self.reading():
            pass

    def __getstate__(self) -> Record:
        """A copy shares the folder. One of a temporary history has a history of its own."""
        with self._turn:
            return vars(self) | {
                "_turn": None,
                "_begun": self._begun and self._begun.serialize(),
            }

    def __setstate__(self, state: Record) -> None:
        vars(self).update(state, _turn=threading.RLock())
        if state["_begun"]:
            self._begun = _temporary()
            self._begun.deserialize(state["_begun"])

    @contextmanager
    def reading(self) -> Iterator[History]:
        """The latest history, which another process may have written."""
        with explained(self._path), self._connection() as connection, connection:
            connection.execute("BEGIN")
            yield History(connection, self._path)

    @contextmanager
    def changing(self) -> Iterator[History]:
        """Change the history wholly or not at all. Another process waits its turn."""
        if self.folder is None:
            with self.reading() as history:
                yield history
            return
        with locked(self.folder, "lock", wait=True), explained(self._path):
            if not self._path.exists():  # written whole, so that an empty file can only be damage
                with self._connection() as begun:
                    write_files({self._path: begun.serialize()})
            elif not self._is_on_disk():
                with self._connection() as begun, connect(self._path) as file:
                    begun.backup(file)  # in one transaction
            with connect(self._path) as file, file:
                file.execute("BEGIN IMMEDIATE")
                yield History(file, self._path)

    def _is_on_disk(self) -> bool:
        return bool(self.folder) and self._path.exists() and format_of(self._path) == FORMAT

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        if self._is_on_disk():
            self._begun = None
            with connect(self._path) as file:
                yield file
            return
        with self._turn:
            changed_at = (
                self._path.stat().st_mtime_ns if self.folder and self._path.exists() else None
            )
            if self._begun is None or changed_at != self._begun_at:
                begun = _temporary()
                begun.executescript(f"{_SETTINGS} {TABLES}")
                with begun:
                    begun.execute("BEGIN")
                    self._begin(History(begun, self._path))
                self._begun, self._begun_at = begun, changed_at
            yield self._begun


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn an error of SQLite into a message that names the state."""
    try:
        yield
    except sqlite3.Error as error:
        name = getattr(error, "sqlite_errorname", "")
        if any(cause in name for cause in ("FULL", "IOERR", "READONLY", "CANTOPEN", "BUSY")):
            raise InputError(f"Cannot use {path}: {error}. It is as it was.") from error
        raise InputError(f"{path} is damaged: {error}. {REMEDY}") from error


def _temporary() -> sqlite3.Connection:
    """SQLite holds it in memory until it is long, and then in a file that no other process sees."""
    connection = sqlite3.connect("", isolation_level=None, check_same_thread=False)
    connection.execute(f"PRAGMA cache_size = -{_KILOBYTES_IN_MEMORY}")
    return connection
