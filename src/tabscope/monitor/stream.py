"""Rows in, windows out: nothing is lost between batches, and nothing is counted twice."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from tabscope.assessment.checks import row_hashes
from tabscope.core.errors import InputError
from tabscope.core.progress import track
from tabscope.core.results import Record
from tabscope.monitor.state import State


@dataclass(frozen=True)
class Window:
    """The result of one window. ``kind`` is ``input`` or ``performance`` if it alarms."""

    index: int
    first_row: int
    rows: int
    alarm: bool
    kind: str | None
    reason: str | None
    p_value: float
    verdict: str
    reasons: list[str]
    estimate: Record
    baselines: Record
    drift: list[Record]
    topology: Record | None
    observed: Record | None = None
    metrics: Record = field(default_factory=dict)
    with_labels: Record | None = None


def unseen_rows(state: State, x: np.ndarray, earlier_x: np.ndarray, ids: list[str]) -> np.ndarray:
    """Record these ids, and give the positions of the new rows. A row fed again is not new.

    ``earlier_x`` is the same rows in any other encoding that the state may know them by.
    """
    known, fresh = dict(zip(state.ids, state.row_hashes, strict=True)), []
    hashes = zip(ids, row_hashes(x), row_hashes(earlier_x), strict=True)
    for row, (key, number, earlier) in enumerate(hashes):
        digest = f"{number:x}"
        if key not in known:
            known[key] = digest
            fresh.append(row)
        elif known[key] not in (digest, f"{earlier:x}"):
            raise InputError(
                f"The id {key!r} has already been given to a row with other values. Labels are "
                "joined on the id, so each row needs its own."
            )
    state.ids, state.row_hashes = list(known), list(known.values())
    return np.array(fresh, int)


def advance(
    state: State,
    x: np.ndarray,
    extras: np.ndarray,
    size: int,
    assess: Callable[[int, np.ndarray, np.ndarray], tuple[Window, np.ndarray]],
) -> list[int]:
    """Add rows, assess every window that they complete, and give those windows' indices.

    ``extras`` has whatever else is needed of each row.
    """
    if state.waiting and len(state.waiting[0]) != x.shape[1]:
        raise InputError(
            "The state is damaged: its waiting rows are not as wide as the reference's. Restore "
            "it, or use a new --state folder."
        )
    rows = np.vstack([np.array(state.waiting, float).reshape(-1, x.shape[1]), x])
    earlier = np.array(
        state.waiting_extras or [[None] * extras.shape[1]] * len(state.waiting), float
    )
    if earlier.size != len(state.waiting) * extras.shape[1]:
        raise InputError(
            "The state is damaged: its waiting_extras are of another width. Restore it."
        )
    extras = np.vstack([earlier.reshape(-1, extras.shape[1]), extras])
    first, count = len(state.windows), len(rows) // size
    for offset in track(range(count), "Assessing the windows"):
        own = slice(offset * size, (offset + 1) * size)
        window, points = assess(first + offset, rows[own], extras[own])
        state.windows.append(vars(window))
        state.points += points.tolist() if state.ids else []
    state.waiting, state.waiting_extras = (_listed(a[count * size :]) for a in (rows, extras))
    return list(range(first, first + count))


def _listed(values: np.ndarray) -> list[list[float | None]]:
    return np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]


def with_labels(state: State, index: int) -> Window:
    """A window, with the error observed on those of its labels that have arrived."""
    record = state.windows[index]
    rows = slice(record["first_row"], record["first_row"] + record["rows"])
    pairs = zip(state.ids[rows], state.points[rows], strict=True)
    misses = np.abs([state.labels[key] - point for key, point in pairs if key in state.labels])
    if not misses.size:
        return Window(**record)
    metric = record["estimate"]["metric"]
    value = (misses > 0).mean() if metric == "error_rate" else misses.mean()
    observed = {"metric": metric, "value": float(value), "rows": len(misses)}
    return replace(Window(**record), observed=observed)
