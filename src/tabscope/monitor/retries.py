"""Which rows of a batch a history has had before."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from tabscope.auditing.verdict import MIN_DISTINCT
from tabscope.monitor.batch import Batch
from tabscope.monitor.history import History, blobs
from tabscope.monitor.labels import labels_of
from tabscope.monitor.records import Delivery, Traits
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

    known, own = history.traits(batch.keys, batch.has_stored_scores), _traits(batch)
    scores = batch.prediction.distribution
    noise = _NOISE * float(np.abs(scores[np.isfinite(scores)]).sum()) / scores.size
    found, is_new, conflicts = [], np.zeros(count, bool), {}
    for at, (key, traits) in enumerate(zip(batch.keys, own, strict=True)):
        number, before = known.get(key, (None, None))
        if before is not None and before != traits:
            difference = _difference(before, traits, batch, at, noise)
            if difference:
                conflicts[at] = difference
        if number is None or at in conflicts:
            number = first_new
            first_new += 1
            is_new[at] = True
            known.setdefault(key, (number, traits))
        found.append(number)
    return Arrival(np.array(found), is_new, repeats, conflicts)


def _traits(batch: Batch) -> Iterator[Traits]:
    """Those of each row of a batch with ids. A masked number becomes None."""
    own = batch.fingerprints[0]
    time, group = (np.ma.masked_invalid(key).tolist() for key in (own.time, batch.group))
    scores = blobs(packed(batch.prediction)) if batch.has_stored_scores else repeat(None)
    others = repeat(None) if batch.others is None else blobs(batch.others)
    return map(Traits, own.hashes, time, group, scores, others)


def _may_repeat(history: History, batch: Batch, delivery: Delivery) -> bool:
    """A few rows with no ids can be like earlier ones by chance. Other labels then show them new."""
    if batch.keys or len(set(batch.fingerprints[0].hashes)) >= MIN_DISTINCT["query"]:
        return True
    keys = [str((delivery.first_row or 0) + at) for at in batch.labels.index]
    standing, overruled = history.labels(keys), history.overruled(keys)
    for key, label in zip(keys, labels_of(batch.labels, history), strict=True):
        if (
            key in standing
            and _both_differ(standing[key].y, label.y)
            and (key, label.meaning) not in overruled
        ):
            return False
    return True


def _difference(before: Traits, now: Traits, batch: Batch, at: int, noise: float) -> str | None:
    """What differs between two rows of one id, of which the later is ``at`` a place in a batch.

    Its time and its hash may be those of any reading.
    """
    readings = batch.fingerprints
    if _both_differ(before.time, now.time) and all(r.time[at] != before.time for r in readings):
        return "another time"
    if _both_differ(before.group, now.group):
        return "another group"
    if before.prediction is not None and now.prediction is not None:
        scores = zip(_numbers(before.prediction)[1:], _numbers(now.prediction)[1:], strict=False)
        for earlier, later in scores:
            both_missing = math.isnan(earlier) and math.isnan(later)
            if not (both_missing or math.isclose(earlier, later, rel_tol=_NOISE, abs_tol=noise)):
                return "another score"
    if before.hash is not None and all(r.hashes[at] != before.hash for r in readings):
        return "other values"
    if before.others and now.others and _other_cells_differ(before.others, now.others):
        return "other values"
    return None


def _both_differ(first: float | None, second: float | None) -> bool:
    """Whether both are known, and are not the same."""
    return first is not None and second is not None and first != second


def _numbers(blob: bytes) -> list[float]:
    return np.frombuffer(blob, "<f8").tolist()


def _by_column(others: bytes) -> dict[float, float]:
    numbers = _numbers(others)
    return dict(zip(numbers[::2], numbers[1::2], strict=False))


def _other_cells_differ(before: bytes, now: bytes) -> bool:
    """A column that only one of the rows has, or has filled in, makes no difference."""
    earlier = _by_column(before)
    for column, value in _by_column(now).items():
        noise = min(_NOISE * max(abs(value), 1), _LARGEST_NOISE)
        if abs(earlier.get(column, value) - value) > noise:
            return True
    return False
