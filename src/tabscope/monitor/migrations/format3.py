"""The ``state.db`` that had a row of SQLite for each row. Only its layout differs from today's."""

import sqlite3
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tabscope.monitor import store
from tabscope.monitor.batch import other_column
from tabscope.monitor.history import REMEDY, History
from tabscope.monitor.migrations.writing import as_y, write_deliveries, write_rows
from tabscope.monitor.records import About, Delivery
from tabscope.monitor.window import StoredWindow

FORMAT = 3

_ROWS = """SELECT number, key, id, hash, others, period, in_window, x, unseen, time, local_time,
    cluster AS "group", prediction, adaptation, adapted, y, text, sent_as
    FROM rows LEFT JOIN labels USING (key) ORDER BY number"""
_EARLY = ["sheet", "key", "row", "padded", "y", "text"]
_ROWS_AT_ONCE = 50_000


def copy(path: Path, history: History, features: int) -> None:
    """Fill a history from all that the file holds, as it stood at one moment."""
    piece_rows, reference = history.about.piece_rows or 1, history.about.setup["reference"]
    with store.connect(path) as file, file:
        file.execute("BEGIN")
        (text,) = file.execute("SELECT json FROM about").fetchone() or [""]
        history.about = About.parse(text, path, REMEDY)
        if history.about.setup.get("reference") != reference:  # it will be refused
            return
        for period, text in file.execute("SELECT period, json FROM windows ORDER BY number"):
            history.put_window(StoredWindow.parse(text, path, REMEDY), period)
        for table in ("adaptations", "served_ahead", "overruled"):
            history.copy_table(table, file)
        _copy_rows(file, history, features)
        found = file.execute(f"SELECT {', '.join(_EARLY)} FROM early_labels").fetchall()
        early = pd.DataFrame(found, columns=_EARLY)
        early["y"] = as_y(early["y"], early["text"], history.about.classify)
        history.early_labels.add(early)
        texts = file.execute("SELECT json FROM deliveries ORDER BY rowid")
        deliveries = [Delivery.parse(text, path, REMEDY) for (text,) in texts]
        write_deliveries(history, deliveries, piece_rows)


def _copy_rows(file: sqlite3.Connection, history: History, features: int) -> None:
    found = file.execute(_ROWS)
    names = [name for name, *_ in found.description]
    while rows := found.fetchmany(_ROWS_AT_ONCE):
        columns: dict[str, Any] = dict(zip(names, zip(*rows, strict=True), strict=True))
        for name in ("others", "x", "prediction", "adapted"):
            columns[name] = [history.numbers_in(blob) for blob in columns[name]]
        if any(x is not None and len(x) != features for x in columns["x"]):
            raise history.damaged("its rows are not as wide as the reference's")
        if any(pairs is not None and len(pairs) % 2 for pairs in columns["others"]):
            raise history.damaged("a row's other cells are cut short")
        for place, pairs in enumerate(columns.pop("others")):
            for name_hash, value in [] if pairs is None else pairs.reshape(-1, 2).tolist():
                if other_column(name_hash) not in columns:
                    columns[other_column(name_hash)] = np.full(len(rows), np.nan)
                columns[other_column(name_hash)][place] = value
        write_rows(history, columns)
