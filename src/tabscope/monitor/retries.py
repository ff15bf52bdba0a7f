"""Which rows of a batch a history has had before."""

import math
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
    known, rows = history.stored_rows(batch.keys), _as_stored(batch)
    scores = batch.prediction.distribution
    noise = _NOISE * float(np.abs(scores[np.isfinite(scores)]).sum()) / scores.size
    for at, (key, row) in enumerate(zip(batch.keys, rows, strict=True)):
        before = known.setdefault(key, row)
        difference = None if before is row else _difference(before, row, noise)
        if difference:
            conflicts[at] = difference
        if before is row or difference:
            is_new[at] = True
            row["number"] = first_new
            first_new += 1
        numbers[at] = row["number"] if is_new[at] else before["number"]
    return Arrival(numbers, is_new, repeats, conflicts)


def _as_stored(batch: Batch) -> list[Record]:
    """What is compared of each row, with its ``hashes`` and ``times`` under every reading."""
    count = len(batch.sample.x)
    columns = {
        "hash": batch.fingerprints[0].hashes,
        "time": batch.fingerprints[0].time.tolist(),
        "hashes": zip(*(reading.hashes for reading in batch.fingerprints), strict=True),
        "times": zip(*(reading.time.tolist() for reading in batch.fingerprints), strict=True),
        "cluster": batch.group.tolist(),
        "prediction": packed(batch.prediction) if batch.has_stored_scores else [None] * count,
        "others": [None] * count if batch.others is None else batch.others,
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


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


def _difference(before: Record, row: Record, noise: float) -> str | None:
    """What differs between two rows of one id, as far as both are known."""
    if _are_known(before["time"], row["time"]) and before["time"] not in row["times"]:
        return "another time"
    if _are_known(before["cluster"], row["cluster"]) and before["cluster"] != row["cluster"]:
        return "another group"
    if row["prediction"] is not None and before["prediction"] is not None:
        scores = zip(
            before["prediction"][1:].tolist(), row["prediction"][1:].tolist(), strict=False
        )
        for then, now in scores:
            both_missing = math.isnan(then) and math.isnan(now)
            if not (both_missing or math.isclose(then, now, rel_tol=_NOISE, abs_tol=noise)):
                return "another score"
    if before["hash"] is not None and before["hash"] not in row["hashes"]:
        return "other values"
    if before["others"] is not None and _other_cells_differ(before["others"], row["others"]):
        return "other values"
    return None


def _are_known(stored: float | None, now: float) -> bool:
    return stored is not None and not math.isnan(stored + now)


def _other_cells_differ(before: np.ndarray, now: np.ndarray) -> bool:
    """A column that only one of the rows has, or has filled in, makes no difference."""
    earlier = dict(before.reshape(-1, 2).tolist())
    for column, value in now.tolist():
        noise = min(_NOISE * max(abs(value), 1), _LARGEST_NOISE)
        if abs(earlier.get(column, value) - value) > noise:
            return True
    return False
