"""Labels whose rows have not come, in compressed blocks until they do."""

import sqlite3
import zlib
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa

from tabscope.core.errors import InputError
from tabscope.monitor import index
from tabscope.monitor.blocks import checked_table
from tabscope.monitor.rows import to_bytes
from tabscope.tables.ids import TEXT, shared_codes
from tabscope.tables.labels import NO_ID

TABLES = f"""
CREATE TABLE early_labels (
    number INTEGER PRIMARY KEY, last_sheet INTEGER NOT NULL,
    checksum INTEGER NOT NULL, data BLOB NOT NULL);
CREATE INDEX early_labels_by_sheet ON early_labels (last_sheet);
{index.table_for("early_ids")}
"""
# ``sheet`` counts the tables of labels, and ``code`` is the key's in the index.
_COLUMNS = {
    "sheet": int,
    "key": TEXT,
    "code": int,
    "row": int,
    "padded": bool,
    "y": float,
    "text": TEXT,
}


def _row_codes(numbers: np.ndarray) -> np.ndarray:
    """Row numbers have the negative codes, which no id has."""
    return -1 - numbers


def _codes(labels: pd.DataFrame) -> np.ndarray:
    """All by which these labels can be found."""
    rows = labels["row"].to_numpy()
    return np.r_[labels["code"][labels["key"] != NO_ID], _row_codes(rows[rows >= 0])]


class EarlyLabels:
    """Each has its ``addresses``, as in ``tables.labels``."""

    def __init__(
        self, connection: sqlite3.Connection, damaged: Callable[[str], InputError]
    ) -> None:
        self._run, self._damaged = connection.execute, damaged
        self._index = index.Index(connection, "early_ids")

    def _read(self, block: int) -> pd.DataFrame:
        query = "SELECT checksum, data FROM early_labels WHERE number = ?"
        checksum, data = self._run(query, [block]).fetchone() or (0, b"?")
        return checked_table(checksum, data, self._damaged).to_pandas().astype(_COLUMNS)

    def _write(self, block: int | None, labels: pd.DataFrame) -> int:
        table = pa.Table.from_pandas(labels, preserve_index=False, nthreads=1)
        data = to_bytes(table.replace_schema_metadata())
        stored = (block, int(labels["sheet"].max()), zlib.crc32(data), data)
        return self._run("REPLACE INTO early_labels VALUES (?, ?, ?, ?)", stored).lastrowid or 0

    def add(self, labels: pd.DataFrame) -> None:
        """Keep labels, each with the number of its ``sheet``. One that comes again is kept once."""
        labels = labels.assign(code=index.codes_of(labels["key"]))[list(_COLUMNS)].astype(_COLUMNS)
        before = self._take(_codes(labels))
        if len(before):
            labels = pd.concat([before, labels], ignore_index=True)
            labels = labels.drop_duplicates(["key", "row", "text"], keep="last")
        order = labels["code"].to_numpy().argsort(kind="stable")
        for lot in index.lots(len(order)):
            own = labels.iloc[order[lot]]
            codes = _codes(own)
            self._index.add(codes, np.full(len(codes), self._write(None, own)))

    def take(self, keys: pd.Series, numbers: np.ndarray) -> pd.DataFrame:
        """Remove and give those that may be for the rows of these keys and numbers."""
        return self._take(np.r_[index.codes_of(keys), _row_codes(numbers)])

    def _take(self, codes: np.ndarray) -> pd.DataFrame:
        taken = [pd.DataFrame(columns=list(_COLUMNS)).astype(_COLUMNS)]
        for block in self._index.find(codes).tolist():
            labels = self._read(block)
            by_id = labels["code"].isin(codes) & (labels["key"] != NO_ID)
            by_row = (labels["row"] >= 0) & np.isin(_row_codes(labels["row"].to_numpy()), codes)
            marks = (by_id | by_row).to_numpy(bool)
            taken.append(labels[marks])
            self._index.remove(np.setdiff1d(_codes(labels[marks]), _codes(labels[~marks])), block)
            if marks.all():
                self._run("DELETE FROM early_labels WHERE number = ?", [block])
            else:
                self._write(block, labels[~marks])
        return pd.concat(taken, ignore_index=True)

    def count(self, first_sheet: int) -> int:
        """How many rows have labels, from this table of labels on, and have not come."""
        query = "SELECT number FROM early_labels WHERE last_sheet >= ?"
        parts = [self._read(block) for (block,) in self._run(query, [first_sheet]).fetchall()]
        if not parts:
            return 0
        labels = pd.concat([part[part["sheet"] >= first_sheet][["key", "row"]] for part in parts])
        return int((~labels.assign(key=shared_codes(labels["key"])[0]).duplicated()).sum())
