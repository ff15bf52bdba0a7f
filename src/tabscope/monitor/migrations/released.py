"""The ``state.json`` of release 0.1.0, read into a history. The file itself is never changed."""

from collections.abc import Callable
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import ConfigDict, model_validator

from tabscope.core import audit_schema as schema
from tabscope.core.results import Record
from tabscope.core.schemas import Count, Schema
from tabscope.monitor.cutting import BY_ROWS
from tabscope.monitor.history import REMEDY, About, Delivery, History, Label
from tabscope.monitor.setup import chosen
from tabscope.monitor.window import Entry, Judged, Look

STATE = "state.json"

_SHIPPED = {
    "aed5818aca784af5b619bc1159db1a16364698bbab790bc9b7ff92a9b3084acb": "builtin",
    "709425783816083e8f8cb54ddb5a76e781fcfa1ddda5a868735c0680e8b0db07": "builtin-cell",
}


class ReleasedState(Schema):
    """Ids, hashes and points were kept only with an id column."""

    model_config = ConfigDict(extra="forbid")

    format: int
    setup: Record
    windows: list[Judged]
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


def migrate(
    path: Path,
    history: History,
    classify: bool,
    renumber: Callable[[ReleasedState], bool],
) -> None:
    """``renumber`` brings a state to today's encoding of the reference, and says if it had to."""
    state = ReleasedState.model_validate(ReleasedState.read(path, 1, REMEDY))
    first_rules, weights = renumber(state), state.setup["model"]
    judged = sum(window.rows for window in state.windows)
    rows = judged + len(state.waiting)
    history.about = About(
        setup=state.setup
        | {"model": _SHIPPED.get(weights, weights), "setting": chosen(state.setup["setting"])},
        weights=weights,
        rows=rows,
        released_rows=rows,
        first_rules=first_rules,
    )
    for digest, completed in state.batches.items():
        history.put_delivery(f"0.1.0 {digest}", Delivery(completed=completed))
    for key, y in state.labels.items():
        history.put_label(
            key, Label(None, "(no class)") if classify and y < 0 else Label(y, f"{y:g}")
        )
    for window in state.windows:
        if state.ids:
            own = slice(window.first_row, window.first_row + window.rows)
            periods = [BY_ROWS] * len(state.ids[own])
            history.add_rows(window.first_row, state.ids[own], state.row_hashes[own], periods)
            history.place(BY_ROWS, window.rows, window.index)
            history.put_answers(range(rows)[own], np.array(state.points[own]))
            _observe(window, history, classify)
        history.put_entry(Entry(judged=window, look=_look(window)))
    count = len(state.waiting)
    history.add_rows(
        judged,
        state.ids[judged:] or [str(number) for number in range(judged, rows)],
        state.row_hashes[judged:] or [""] * count,
        [BY_ROWS] * count,
        np.array(state.waiting, float),
        np.full((count, 2), np.nan),
    )


def _look(window: Judged) -> Look:
    difference = (
        window.reason if window.kind == "input" else "The window differs from the reference."
    )
    return Look(
        p_value=window.p_value,
        difference=difference if window.alarm else None,
        remarks=[],
        topology=window.topology,
    )


def _observe(window: Judged, history: History, classify: bool) -> None:
    """That release worked out ``observed`` each time that it was asked."""
    rows = history.rows(window.index)
    misses = np.abs(rows.labels["y"].to_numpy() - rows.answers)
    if (misses := misses[~np.isnan(misses)]).size:
        value = (misses > 0 if classify else misses).mean()
        window.observed = schema.Observed(
            metric=window.estimate.metric, value=value, rows=len(misses)
        )
