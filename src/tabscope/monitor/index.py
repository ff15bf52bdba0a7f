"""An index in SQLite from ids to whole numbers, which takes and gives arrays."""

import json
import sqlite3
from collections.abc import Iterator

import numpy as np
import pandas as pd

from tabscope.tables.ids import whole_numbers
from tabscope.tables.labels import lookup_keys

_AT_ONCE = 50_000  # entries that are Python objects at any time


def table_for(name: str) -> str:
    """The SQL that makes an index."""
    return f"""CREATE TABLE {name} (
    code INTEGER NOT NULL, found INTEGER NOT NULL, PRIMARY KEY (code, found)) WITHOUT ROWID;"""


def lots(count: int) -> Iterator[slice]:
    """Cut so many entries into lots that are short enough to be Python objects."""
    return (slice(start, start + _AT_ONCE) for start in range(0, count, _AT_ONCE))


def codes_of(keys: pd.Series) -> np.ndarray:
    """A number from 0 up, shared by the ids that may be one row's.

    A whole number is its own code, so ids that rise lie together in the file. Text is hashed.
    """
    codes = whole_numbers(keys)
    others = np.flatnonzero(codes < 0)
    for lot in lots(len(others)):
        lookups = lookup_keys(keys.iloc[others[lot]])
        own = whole_numbers(lookups)
        hashes = pd.util.hash_array(lookups[own < 0].to_numpy(object), categorize=False)
        own[own < 0] = hashes >> np.uint64(1)
        codes[others[lot]] = own
    return codes


class Index:
    """One such table. A code may lead to several numbers."""

    def __init__(self, connection: sqlite3.Connection, name: str) -> None:
        self._connection, self._name = connection, name

    def add(self, codes: np.ndarray, found: np.ndarray) -> None:
        """Let each code lead to the number beside it."""
        order = codes.argsort(kind="stable")
        for lot in lots(len(order)):
            pairs = zip(codes[order[lot]].tolist(), found[order[lot]].tolist(), strict=True)
            self._connection.executemany(f"INSERT OR IGNORE INTO {self._name} VALUES (?, ?)", pairs)

    def remove(self, codes: np.ndarray, found: int) -> None:
        """Let these codes no longer lead to a number."""
        query = f"""DELETE FROM {self._name}
            WHERE code IN (SELECT value FROM json_each(?)) AND found = ?"""
        for lot in lots(len(codes)):
            self._connection.execute(query, (json.dumps(codes[lot].tolist()), found))

    def find(self, codes: np.ndarray) -> np.ndarray:
        """The numbers that any of these codes lead to, in order and each once."""
        ends = f"SELECT (SELECT min(code) FROM {self._name}), (SELECT max(code) FROM {self._name})"
        lowest, highest = self._connection.execute(ends).fetchone()
        found = [np.empty(0, int)]
        if lowest is None:
            return found[0]
        codes = np.sort(codes[(codes >= lowest) & (codes <= highest)])
        query = (
            f"SELECT group_concat(found) FROM json_each(?) CROSS JOIN {self._name} ON code = value"
        )
        for lot in lots(len(codes)):
            (text,) = self._connection.execute(query, [json.dumps(codes[lot].tolist())]).fetchone()
            found.append(np.fromstring(text or "", int, sep=","))
        return np.sort(pd.unique(np.concatenate(found)))
