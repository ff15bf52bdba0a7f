"""The tables that a monitor writes: its predictions, and its sheet of rows to label."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from tabscope.core.storage import write_files
from tabscope.monitor.history import History
from tabscope.monitor.window import Window
from tabscope.report.spreadsheet import check_table_name, table_bytes
from tabscope.tables import Table
from tabscope.tables.ids import ROW, id_type, keys_of
from tabscope.tables.sheets import check_unfilled


def keep_id_type(rows: Table, id: str, history: History) -> None:
    """Remember the type of a batch's ids, which they are to have again in Parquet."""
    schema = pa.schema({"id": id_type(rows, id)})
    history.change_about(id_type=schema.serialize().to_pybytes().hex())


def _write(path: Path, table: pd.DataFrame, id: str | None, history: History) -> None:
    types, stored = {}, history.about.id_type
    if id is not None and stored is not None:
        types[id] = pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(stored))).types[0]
    write_files({path: table_bytes(table, path, types)})


def write_predictions(path: Path, predictions: pd.DataFrame, history: History) -> None:
    """Write predictions as CSV or Parquet."""
    check_table_name(path)
    _write(path, predictions, "id", history)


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
    keys = keys_of(names).tolist()
    known = history.traits(keys, scored=False)
    indices = [window.index for window in windows for _ in window.to_label]
    sheet = pd.DataFrame({"window": indices, ROW: [known[key][0] for key in keys]})
    if id is not None:
        sheet[id] = names
    sheet[target] = None
    _write(path, sheet, id, history)
    return len(sheet)
