"""Which rows of a batch a history has had before."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from tabscope.auditing.verdict import MIN_DISTINCT
from tabscope.monitor.batch import Batch, head_of
from tabscope.monitor.history import History
from tabscope.monitor.labels import is_overruled, standing_labels
from tabscope.monitor.records import Delivery
from tabscope.monitor.rows import OTHER, Rows
from tabscope.tables.ids import keys_of_numbers, places_of
from tabscope.tables.labels import is_real

_NOISE = 1e-5  # by which a model that is run again may miss its own output, relative to its size
_LARGEST_NOISE = 0.05  # in a column that is no score, so that no two times or amounts are confused


@dataclass(frozen=True)
class Arrival:
    """A batch beside the history."""

    numbers: np.ndarray  # each row's in the stream, or -1 for a retry whose rows were not kept
    is_new: np.ndarray
    repeats: Delivery | None  # the batch of which this is a retry
    # The position of the first row whose id has come before with other values, and what differs.
    conflict: tuple[int, str] | None = None


@dataclass
class Recogniser:
    """Numbers the rows of one table, batch after batch. A row that has come before keeps its number.

    Two equal batches of one table are two sets of rows, so an earlier batch is repeated only once.
    """

    history: History
    _repeated: set[int | None] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._next = self.history.about.rows

    def recognise(self, batch: Batch) -> Arrival:
        """Number the next batch."""
        digests = [digest for reading in batch.fingerprints for digest in reading.digests]
        earlier = (d for d in self.history.deliveries(digests) if d.number not in self._repeated)
        repeats = next((found for found in earlier if self._may_repeat(batch, found)), None)
        if repeats:
            self._repeated.add(repeats.number)
        if batch.has_ids:
            arrival = self._by_id(batch, repeats)
        else:
            count, first = len(batch.rows), self._next if repeats is None else repeats.first_row
            numbers = np.full(count, -1) if first is None else first + np.arange(count)
            arrival = Arrival(numbers, np.full(count, repeats is None), repeats)
        self._next += int(arrival.is_new.sum())
        return arrival

    def _by_id(self, batch: Batch, repeats: Delivery | None) -> Arrival:
        own, blocks = batch.rows, self.history.rows
        traits = ["key", "hash", "time", "group", "prediction", *_other_columns(own)]
        known = blocks.numbered(blocks.numbers_like(own.keys), traits)
        both = Rows.joined([known, own.only(traits)])
        first_seen = places_of(own.keys, both.keys)
        is_new = first_seen == len(known) + np.arange(len(own))
        again, conflict = np.flatnonzero(~is_new), None
        if len(again):
            differences = _differences(both.take(first_seen[again]), batch, again)
            differs = np.any(list(differences.values()), 0)
            is_new[again[differs]] = True
            if differs.any():
                at = differs.argmax()
                conflict = int(again[at]), next(w for w, marks in differences.items() if marks[at])
        numbers = self._next + is_new.cumsum() - 1
        numbers = np.where(is_new, numbers, np.r_[known.numbers, numbers][first_seen])
        return Arrival(numbers, is_new, repeats, conflict)

    def _may_repeat(self, batch: Batch, delivery: Delivery) -> bool:
        """A few rows with no ids can be like earlier ones by chance. Other labels then show them new."""
        if batch.has_ids or batch.continues or _are_many(batch.fingerprints[0].hashes):
            return True
        labels, classify = batch.labels.reset_index(drop=True), self.history.about.classify
        numbers = (delivery.first_row or 0) + batch.labels.index.to_numpy(int)
        standing = standing_labels(self.history, numbers)
        differs = is_real(standing, classify, None) & is_real(labels, classify, None)
        differs &= standing["y"] != labels["y"]
        labels = labels.assign(joined=keys_of_numbers(numbers))[differs]
        return bool(is_overruled(labels, self.history).all())


def _are_many(hashes: np.ndarray) -> bool:
    return len(pd.unique(hashes)) >= MIN_DISTINCT["query"]


def earlier_stretches(
    history: History, hashes: np.ndarray, digest_of: Callable[[slice], str]
) -> Iterator[slice]:
    """Cut rows without ids where the earlier batches end that they begin with, as a grown log does.

    ``hashes`` are those of the rows, and ``digest_of`` gives that of a stretch of them.
    """
    start = 0
    while start < len(hashes):
        earlier = history.deliveries_that_begin(head_of(hashes[start:]))
        end = len(hashes)
        for rows in sorted({delivery.rows for delivery in earlier}, reverse=True):
            stretch = slice(start, start + rows)
            if stretch.stop > len(hashes) or not (start or _are_many(hashes[stretch])):
                continue
            if digest_of(stretch) in (delivery.digest for delivery in earlier):
                end = stretch.stop
                break
        yield slice(start, end)
        start = end


def _other_columns(rows: Rows) -> list[str]:
    return [name for name in rows.table.column_names if name.startswith(OTHER)]


def _differences(before: Rows, batch: Batch, places: np.ndarray) -> dict[str, np.ndarray]:
    """Mark what differs between the rows of a batch at some ``places``, and those of their ids.

    What only one of them has makes no difference. A time and a hash may be those of any reading.
    """
    now, readings = batch.rows.take(places), batch.fingerprints
    time, hashes = before.floats("time"), before.hashes
    other_time = np.abs(time - now.floats("time")) > 0
    other_values = before.has("hash")
    for reading in readings:
        other_time &= reading.time[places] != time
        other_values &= reading.hashes[places] != hashes
    for name in _other_columns(now):
        values = now.floats(name)
        noise = (_NOISE * np.abs(values).clip(1)).clip(max=_LARGEST_NOISE)
        other_values |= np.abs(before.floats(name) - values) > noise
    return {
        "another time": other_time,
        "another group": np.abs(before.floats("group") - now.floats("group")) > 0,
        "another score": _other_scores(before, now, batch.rows),
        "other values": other_values,
    }


def _other_scores(before: Rows, now: Rows, batch: Rows) -> np.ndarray:
    """Only stored scores come with a ``batch``. The noise allowed follows their usual size in it."""
    if not batch.has("prediction").any():
        return np.zeros(len(now), bool)
    usual = np.nan_to_num(np.abs(batch.matrix("prediction")[:, 1:])).mean()
    later = now.matrix("prediction")
    earlier = before.matrix("prediction", later.shape[1])[:, : later.shape[1]]
    allowed = _NOISE * np.maximum(np.abs(earlier), np.abs(later)).clip(usual)
    same = (np.abs(earlier - later) <= allowed) | (np.isnan(earlier) & np.isnan(later))
    return ~same[:, 1:].all(1) & (before.lengths("prediction") > 1)
