"""What is counted of a window's segments, over all its rows."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tabscope.auditing.assessment import Labels
from tabscope.core.prediction import Prediction
from tabscope.counting.columns import commonest
from tabscope.counting.segments import MOST_FOLLOWED, largest
from tabscope.metrics import Tally
from tabscope.monitor import segment_keys, served
from tabscope.monitor.rows import Rows
from tabscope.monitor.segment_reference import with_lots
from tabscope.monitor.segment_test import MOST_ROWS, first_by_lot


class Scored(NamedTuple):
    """Some rows of a window, as they are judged."""

    rows: Rows
    prediction: Prediction
    y: np.ndarray  # NaN for a row that has no label, or no prediction
    missing: np.ndarray  # marks the rows that have no prediction
    labels: Labels  # as they were given


@dataclass
class SegmentCount:
    """One segment of a window."""

    rows: int = 0
    missing: int = 0  # rows without a prediction
    labels: int = 0  # of the other rows
    weight: float = 0.0  # of the other rows
    name: str | None = None  # as its first row spelt it, if the reference may not know it
    tally: Tally = field(default_factory=Tally)
    labelled: Rows | None = None  # some of its labelled rows, as a ``Pool`` takes them


def sizes_of(parts: Iterable[Rows], columns: list[str]) -> dict[str, Counter[str]]:
    """By column and key, every segment's rows. Rows that came before a column was named are in none."""
    sizes = {column: Counter[str]() for column in columns}
    for rows in parts:
        for column in columns:
            keys = rows.texts(segment_keys.key_column(column))
            sizes[column] = commonest(sizes[column] + Counter(keys.value_counts().to_dict()))
    return sizes


def counted(
    parts: Iterable[Scored],
    sizes: dict[str, Counter[str]],
    tally_of: Callable[[Prediction, np.ndarray, np.ndarray | None], Tally] | None,
    seed: int,
) -> dict[str, dict[str, SegmentCount]]:
    """By column and key, the largest of the segments that have these ``sizes``, the largest first.

    ``tally_of`` takes predictions, labels and weights. It is given only for a long window.
    """
    counts = {
        column: {key: SegmentCount() for key in largest(own, MOST_FOLLOWED)}
        for column, own in sizes.items()
    }
    for rows, prediction, y, missing, _ in parts:
        importance = rows.importance
        weights = ~missing * (1.0 if importance is None else importance)
        pooled = rows.only(["weight", "time", "group"])
        pooled = with_lots(pooled.with_columns(prediction=served.packed(prediction), y=y), seed)
        for column, by_key in counts.items():
            places = segment_keys.places(rows, column, list(by_key))
            names = rows.texts(segment_keys.name_column(column))
            ends = np.bincount(places, minlength=len(by_key) + 1).cumsum()
            segments = np.split(places.argsort(kind="stable"), ends[:-1])
            for count, own in zip(by_key.values(), segments, strict=False):
                if len(own) and not count.rows and isinstance(names.iloc[own[0]], str):
                    count.name = names.iloc[own[0]]
                known = own[~np.isnan(y[own])]
                count.rows += len(own)
                count.missing += int(missing[own].sum())
                count.labels += len(known)
                count.weight += float(weights[own].sum())
                if not len(known):
                    continue
                if tally_of:
                    own_weights = None if importance is None else importance[known]
                    count.tally += tally_of(prediction[known], y[known], own_weights)
                labelled = pooled.take(known)
                if count.labelled is not None:
                    labelled = Rows.joined([count.labelled, labelled])
                count.labelled = first_by_lot(labelled, MOST_ROWS)
    return counts
