"""A batch of rows, and which of them a history has not had before."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tabscope.auditing.checks import row_hashes
from tabscope.auditing.verdict import MIN_DISTINCT
from tabscope.core.errors import InputError
from tabscope.monitor.cutting import Cutting
from tabscope.monitor.history import Delivery, History, Label
from tabscope.monitor.rows import TIME


@dataclass(frozen=True)
class Released:
    """A batch as release 0.1.0 encoded and hashed it."""

    x: np.ndarray
    digest: str


@dataclass(frozen=True)
class Batch:
    """``digest`` is of the user's rows less their labels; or empty, if no batch can be a repeat."""

    name: str
    x: np.ndarray
    extras: np.ndarray
    digest: str = ""
    ids: list[str] | None = None
    labels: Mapping[int, Label] = field(default_factory=dict)  # by position
    released: Released | None = None


def repeated(history: History, batch: Batch) -> tuple[int | None, Delivery | None]:
    """The number and the record of the delivery that this batch repeats, if there is one."""
    if not batch.digest:
        return None, None
    # A few rows with no ids can be like earlier ones by chance. Other labels then show them new.
    by_chance = not batch.ids and len(np.unique(row_hashes(batch.x))) < MIN_DISTINCT["query"]
    for number, delivery in history.deliveries(batch.digest).items():
        if not (by_chance and _contradicts(history, batch, delivery)):
            return number, delivery
    for delivery in history.deliveries(batch.released.digest).values() if batch.released else ():
        return None, delivery
    return None, None


def _contradicts(history: History, batch: Batch, delivery: Delivery) -> bool:
    for at, label in batch.labels.items():
        standing = history.label(key := str((delivery.first_row or 0) + at))
        real = label.y is not None and standing is not None and standing.y is not None
        if real and standing and standing.y != label.y and not history.is_overruled(key, label):
            return True
    return False


def take_rows(
    history: History, batch: Batch, cutting: Cutting, first_row: int | None, again: bool
) -> tuple[list[str], np.ndarray]:
    """Let the new rows wait. Gives each row's key, if those are known, and which rows are new."""
    about, count = history.about, len(batch.x)
    digests = [f"{number:x}" for number in row_hashes(batch.x)]
    if batch.ids is None:
        keys = [] if first_row is None else [str(first_row + at) for at in range(count)]
        fresh = np.full(count, not again)
    else:
        keys, fresh = batch.ids, _unseen(history, batch, batch.ids, digests)
    new, x = np.flatnonzero(fresh), list(batch.x[fresh])
    if about.first_rules and batch.released and isinstance(size := cutting.size, int):
        # The window that release 0.1.0 began is finished in its encoding.
        begun = history.count * size < about.released_rows
        lacking = ((history.count + 1) * size - about.rows) * begun
        x[:lacking] = batch.released.x[new[:lacking]]
    history.add_rows(
        about.rows,
        [keys[at] for at in new],
        [digests[at] for at in new],
        cutting.periods(batch.extras[fresh, TIME]),
        x,
        batch.extras[fresh],
    )
    history.about = about.model_copy(update={"rows": about.rows + len(new)})
    return keys, fresh


def _unseen(history: History, batch: Batch, ids: list[str], digests: list[str]) -> np.ndarray:
    earlier = (
        [f"{number:x}" for number in row_hashes(batch.released.x)] if batch.released else digests
    )
    fresh, own = np.zeros(len(ids), bool), dict[str, str]()
    for at, key in enumerate(ids):
        if (known := own.get(key) or history.digest_of(key)) is None:
            own[key], fresh[at] = digests[at], True
        elif known not in (digests[at], earlier[at]):
            raise InputError(
                f"The id {key!r} has already been given to a row with other values. Labels are "
                "joined on the id, so each row needs its own."
            )
    return fresh
