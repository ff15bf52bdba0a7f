"""The ``state.db`` of release 0.2.0."""

import sqlite3
from pathlib import Path

import numpy as np

from tabscope.core.errors import InputError
from tabscope.core.results import Record
from tabscope.core.schemas import Count, Schema
from tabscope.monitor import store
from tabscope.monitor.history import REMEDY
from tabscope.monitor.migrations.readings import FIRST, SECOND
from tabscope.monitor.migrations.state import EarlierState, Label, WordedWindow, worded
from tabscope.monitor.records import About, Delivery
from tabscope.monitor.window import StoredWindow

FORMAT = 2


class _About(About):
    released_rows: Count = 0  # how many release 0.1.0 took in
    first_rules: bool = False  # whether it encoded them in another way


class _InputTest(Schema):
    difference: str | None
    remarks: list[str]


class _Window(Schema):
    judged: WordedWindow
    look: _InputTest
    miss: Record | None = None
    bets: Record | None = None
    standing: Record = {}  # noqa: RUF012
    lasting: str | None = None


class _Delivery(Schema):
    first_row: Count | None
    completed: list[Count]
    changed: list[Count]


def read(path: Path) -> EarlierState:
    """All that the file holds, as it stood at one moment."""
    with store.connect(path) as file, file:
        file.execute("BEGIN")
        (text,) = file.execute("SELECT json FROM about").fetchone() or [""]
        about = _About.parse(text, path, REMEDY)
        windows = file.execute("SELECT period, json FROM windows ORDER BY number").fetchall()
        rows = _rows(file, path)
        waiting = [row["number"] for row in rows if row["in_window"] is None]
        first_began = bool(waiting) and waiting[0] < about.released_rows
        return EarlierState(
            release=SECOND,
            about=About(**about.model_dump(include=set(About.model_fields))),
            windows=[(period, window(text, path)) for period, text in windows],
            rows=rows,
            labels={key: Label(y, text) for key, y, text in file.execute("SELECT * FROM labels")},
            overruled=file.execute("SELECT key, label FROM overruled").fetchall(),
            deliveries=[
                _delivery(digest, text, path)
                for digest, text in file.execute("SELECT * FROM deliveries ORDER BY rowid")
            ],
            rows_of_first=about.released_rows,
            first_encoding_waits=about.first_rules and first_began,
        )


def window(text: str, path: Path) -> StoredWindow:
    """One window, from its JSON."""
    stored = _Window.parse(text, path, REMEDY)
    return stored.judged.stored(
        path,
        stored.look.difference,
        stored.look.remarks,
        miss=stored.miss,
        bets=stored.bets,
        wealth=stored.standing,
        lasting=worded(stored.lasting),
    )


def _delivery(digest: str, text: str, path: Path) -> Delivery:
    delivery = _Delivery.parse(text, path, REMEDY)
    return Delivery(
        digest=digest,
        windows=delivery.completed + delivery.changed,
        first_row=delivery.first_row,
        may_correct=delivery.first_row is not None and not digest.startswith(FIRST),
    )


def _rows(file: sqlite3.Connection, path: Path) -> list[Record]:
    """A row's extras were its time, its group and, from a model that read frames, its prediction."""

    def numbers(blob: bytes | None) -> np.ndarray | None:
        if blob is not None and (not isinstance(blob, bytes) or len(blob) % 8 or not blob):
            raise InputError(f"{path} is damaged: its rows are not numbers. {REMEDY}")
        return None if blob is None else np.frombuffer(blob, "<f8")

    rows = []
    for stored in file.execute("SELECT * FROM rows ORDER BY number"):
        number, key, digest, period, in_window, x, extras, answer, adapted = stored
        extras = numbers(extras) if extras else np.full(2, np.nan)
        assert extras is not None
        prediction = None if answer is None else np.array([answer], float)
        rows.append(
            {
                "number": number,
                "key": key,
                "hash": digest or None,
                "period": period,
                "in_window": in_window,
                "x": numbers(x),
                "time": float(extras[0]),
                "group": float(extras[-1] if len(extras) < 2 else extras[1]),
                "prediction": extras[2:] if len(extras) > 2 else prediction,
                "adapted": numbers(adapted),
            }
        )
    return rows
