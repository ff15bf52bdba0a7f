"""Which rows of a batch a history has had before."""

from dataclasses import dataclass

import numpy as np

from tabscope.auditing.verdict import MIN_DISTINCT
from tabscope.core.results import Record
from tabscope.monitor.batch import Batch
from tabscope.monitor.history import Delivery, History
from tabscope.monitor.labels import labels_of
from tabscope.monitor.served import packed

_NOISE = 1e-5  # by which a model that is run again may miss its own output, relative to its size
_LARGEST_NOISE = 0.05  # in a column that is no score, so that no two times or amounts are confused


@dataclass(frozen=True)
class Arrival:
    """A batch beside the history."""

    numbers: np.ndarray  # each row's in the stream, or -1 for a retry whose rows were not kept
    is_new: np.ndarray
    repeats: Delivery | None  # the batch of which this is a retry
    conflicts: dict[int, str]  # by position, what differs in a row whose id has come before


def recognise(history: History, batch: Batch) -> Arrival:
    """Number the rows of a batch. One that has come before keeps its number."""
    count, first_new = len(batch.sample.x), history.about.rows
    digests = [digest for reading in batch.fingerprints for digest in reading.digests]
    earlier = [found for found in history.deliveries(digests) if _may_repeat(history, batch, found)]
    repeats = earlier[0] if earlier else None
    if batch.keys is None:
        first = first_new if repeats is None else repeats.first_row
        numbers = np.full(count, -1) if first is None else first + np.arange(count)
        return Arrival(numbers, np.full(count, repeats is None), repeats, {})

    numbers, is_new, conflicts = np.zeros(count, int), np.zeros(count, bool), {}
    known, predictions, groups = (
        history.stored_rows(batch.keys),
        packed(batch.prediction),
        batch.group,
    )
    size = np.abs(predictions[np.isfinite(predictions)]).mean() if batch.has_stored_scores else 0.0
    for at, key in enumerate(batch.keys):
        row = {
            "number": first_new,
            "hash": batch.fingerprints[0].hashes[at],
            "time": batch.fingerprints[0].time[at],
            "cluster": groups[at],
            "prediction": predictions[at] if batch.has_stored_scores else None,
            "others": None if batch.others is None else batch.others[at],
        }
        before = known.setdefault(key, row)
        if before is not row and (difference := _difference(before, row, batch, at, size)):
            conflicts[at] = difference
        is_new[at] = before is row or at in conflicts
        numbers[at] = first_new if is_new[at] else before["number"]
        first_new += int(is_new[at])
    return Arrival(numbers, is_new, repeats, conflicts)


def _may_repeat(history: History, batch: Batch, delivery: Delivery) -> bool:
    """A few rows with no ids can be like earlier ones by chance. Other labels then show them new."""
    if batch.keys or len(set(batch.fingerprints[0].hashes)) >= MIN_DISTINCT["query"]:
        return True
    for at, label in zip(batch.labels.index, labels_of(batch.labels, history), strict=True):
        key = str((delivery.first_row or 0) + at)
        standing = history.label(key)
        both_real = standing is not None and None not in (standing.y, label.y)
        if (
            standing
            and both_real
            and standing.y != label.y
            and not history.is_overruled(key, label)
        ):
            return False
    return True


def _difference(before: Record, row: Record, batch: Batch, at: int, size: float) -> str | None:
    """What differs between two rows of one id, as far as both are known. ``size`` is a score's."""

    def differs(stored: float | None, values: list[float]) -> bool:
        return (
            stored is not None and not np.isnan([stored, values[0]]).any() and stored not in values
        )

    if differs(before["time"], [reading.time[at] for reading in batch.fingerprints]):
        return "another time"
    if differs(before["cluster"], [row["cluster"]]):
        return "another group"
    if row["prediction"] is not None and before["prediction"] is not None:
        scores = before["prediction"][1:], row["prediction"][1:]
        if not np.allclose(*scores, rtol=_NOISE, atol=_NOISE * size, equal_nan=True):
            return "another score"
    if before["hash"] not in (None, *(reading.hashes[at] for reading in batch.fingerprints)):
        return "other values"
    if before["others"] is not None and _other_cells_differ(before["others"], row["others"]):
        return "other values"
    return None


def _other_cells_differ(before: np.ndarray, now: np.ndarray) -> bool:
    """A column that only one of the rows has, or has filled in, makes no difference."""
    earlier = dict(before.reshape(-1, 2).tolist())
    for column, value in now.tolist():
        noise = min(_NOISE * max(abs(value), 1), _LARGEST_NOISE)
        if abs(earlier.get(column, value) - value) > noise:
            return True
    return False
