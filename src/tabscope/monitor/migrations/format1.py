"""The ``state.json`` of release 0.1.0. The file itself is never changed."""

from pathlib import Path
from typing import Self

import numpy as np
from pydantic import ConfigDict, model_validator

from tabscope.core import audit_schema as schema
from tabscope.core.results import Record
from tabscope.core.schemas import Count, Positive, Schema
from tabscope.monitor.history import REMEDY
from tabscope.monitor.migrations.readings import FIRST
from tabscope.monitor.migrations.state import ROW_FIELDS, EarlierState, Label, WordedWindow
from tabscope.monitor.records import About, Delivery
from tabscope.monitor.setup import chosen
from tabscope.monitor.window import StoredWindow

STATE = "state.json"

_SHIPPED = {
    "aed5818aca784af5b619bc1159db1a16364698bbab790bc9b7ff92a9b3084acb": "builtin",
    "709425783816083e8f8cb54ddb5a76e781fcfa1ddda5a868735c0680e8b0db07": "builtin-cell",
}


class _Window(WordedWindow):
    index: Count
    rows: Positive


class _State(Schema):
    """Ids, hashes and points were kept only with an id column."""

    model_config = ConfigDict(extra="forbid")

    format: int
    setup: Record
    windows: list[_Window]
    waiting: list[list[float | None]]
    batches: dict[str, list[Count]]
    ids: list[str]
    row_hashes: list[str]
    points: list[float]
    labels: dict[str, float]

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        indices, judged = range(len(self.windows)), sum(window.rows for window in self.windows)
        if [window.index for window in self.windows] != list(indices) or any(
            index not in indices for completed in self.batches.values() for index in completed
        ):
            raise ValueError("a window is missing")
        if len(set(map(len, self.waiting))) > 1:
            raise ValueError("the waiting rows differ in length")
        taken = judged + len(self.waiting)
        expected = (0, 0, 0) if self.setup.get("id") is None else (taken, taken, judged)
        if (len(set(self.ids)), len(self.row_hashes), len(self.points)) != expected:
            raise ValueError("ids, row_hashes and points do not match the rows taken in")
        if not isinstance(self.setup.get("setting"), dict) or not isinstance(
            self.setup.get("model"), str
        ):
            raise ValueError("the setup lacks its model or its settings")
        return self


def read(path: Path) -> EarlierState:
    """All that the file holds. Of a window's rows, that release kept no features."""
    state = _State.model_validate(_State.read(path, 1, REMEDY))
    weights, classify = state.setup["model"], bool(state.setup.get("classes"))
    setup = {"model": _SHIPPED.get(weights, weights), "setting": chosen(state.setup["setting"])}
    in_window = [window.index for window in state.windows for _ in range(window.rows)]
    judged, count = len(in_window), len(in_window) + len(state.waiting)
    rows = []
    for number in range(0 if state.ids else judged, count):
        row: Record = dict.fromkeys(ROW_FIELDS) | {"number": number, "period": ""}
        row["key"] = state.ids[number] if state.ids else str(number)
        row["hash"] = state.row_hashes[number] if state.ids else None
        if number < judged:
            row["in_window"] = in_window[number]
            row["prediction"] = np.array([state.points[number]])
        else:
            row["x"] = np.array(state.waiting[number - judged], float)
        rows.append(row)
    return EarlierState(
        release=FIRST,
        about=About(setup=state.setup | setup, weights=weights, rows=count),
        windows=[("", _window(window, state, path)) for window in state.windows],
        rows=rows,
        labels={
            key: Label(None, "(no class)") if classify and y < 0 else Label(y, f"{y:g}")
            for key, y in state.labels.items()
        },
        overruled=[],
        deliveries=[
            Delivery(digest=f"{FIRST} {digest}", windows=completed, may_correct=False)
            for digest, completed in state.batches.items()
        ],
    )


def _window(worded: _Window, state: _State, path: Path) -> StoredWindow:
    """That release worked out ``observed`` each time that it was asked."""
    difference = worded.reason
    if worded.kind == "performance":
        difference = "The window differs from the reference."
    window = worded.stored(path, difference if worded.alarm else None, remarks=[])
    own = slice(window.first_row, window.first_row + window.rows)
    pairs = zip(state.ids[own], state.points[own], strict=False)
    misses = np.abs([state.labels[key] - answer for key, answer in pairs if key in state.labels])
    if misses.size:
        value = (misses > 0 if state.setup.get("classes") else misses).mean()
        metric = window.estimate.metric
        window.observed = schema.Observed(metric=metric, value=value, rows=len(misses))
        window.labels = len(misses)
    return window
