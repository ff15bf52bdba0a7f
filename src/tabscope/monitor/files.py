"""The tables that a monitor writes: its predictions, and its sheet of rows to label."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa

from tabscope.core.storage import writing_to
from tabscope.monitor.history import History
from tabscope.monitor.rows import Rows, from_bytes, to_bytes
from tabscope.monitor.window import Window
from tabscope.report.spreadsheet import check_table_name, table_writer
from tabscope.tables import Table
from tabscope.tables.ids import ROW, id_type, keys_of, places_of
from tabscope.tables.sheets import check_unfilled

_SPOOLED_BYTES = 2**24  # that stay in memory


class Spool:
    """Rows that wait in a temporary file until their predictions are fixed, and can be written."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._sizes: list[int] = []

    def add(self, rows: Rows) -> None:
        """Keep further rows."""
        with writing_to(Path(tempfile.gettempdir())):
            self._sizes.append(self._file.write(to_bytes(rows.table)))

    def __iter__(self) -> Iterator[pa.Table]:
        self._file.seek(0)
        return (from_bytes(self._file.read(size)) for size in self._sizes)


@contextmanager
def spool() -> Iterator[Spool]:
    """An empty one, for one ``with`` block."""
    with tempfile.SpooledTemporaryFile(_SPOOLED_BYTES) as file:
        yield Spool(file)


def keep_id_type(rows: Table, id: str, history: History) -> None:
    """Remember the type of a batch's ids, which they are to have again in Parquet."""
    schema = pa.schema({"id": id_type(rows, id)})
    history.change_about(id_type=schema.serialize().to_pybytes().hex())


@contextmanager
def writer(
    path: Path, id: str | None, history: History
) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Write frames as one CSV or Parquet file, in which the column ``id`` has the batches' type."""
    check_table_name(path)
    types, stored = {}, history.about.id_type
    if id is not None and stored is not None:
        types[id] = pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(stored))).types[0]
    with table_writer(path, types) as write:
        yield write


def check_sheet(path: Path, target: str, id: str | None) -> None:
    """Refuse a path to which a sheet of rows to label cannot or must not be written."""
    check_table_name(path)
    check_unfilled(path, target, ["window", ROW, id or ROW])


def write_sheet(
    path: Path, windows: Sequence[Window], history: History, target: str, id: str | None
) -> int:
    """Write the rows that these windows ask for, if there are any, and count them."""
    check_sheet(path, target, id)
    names = [str(name) for window in windows for name in window.to_label]
    if not names:
        return 0
    keys = keys_of(names)
    known = history.rows.keys_like(keys)
    indices = [window.index for window in windows for _ in window.to_label]
    sheet = pd.DataFrame({"window": indices, ROW: known.index[places_of(keys, known)]})
    if id is not None:
        sheet[id] = names
    sheet[target] = None
    with writer(path, id, history) as write:
        write(sheet)
    return len(sheet)
