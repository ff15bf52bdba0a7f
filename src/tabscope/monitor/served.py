"""The predictions that rows were served, between their stored form and a ``Prediction``."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tabscope.core.prediction import Prediction
from tabscope.monitor.records import Served
from tabscope.monitor.window import Adaptation
from tabscope.tables import Table
from tabscope.tables.predictions import prediction_record


def packed(prediction: Prediction) -> np.ndarray:
    """Per row, the answer and then its distribution."""
    return np.column_stack([prediction.point, prediction.distribution])


def unpacked(values: np.ndarray, like: Prediction) -> Prediction:
    """The inverse of ``packed``, for the model that made ``like``."""
    answers, distribution = values[:, 0], values[:, 1:]
    if like.mean is not None:
        return Prediction(distribution, answers, None, probabilistic=distribution.shape[1] > 1)
    likeliest = like.decided is None and np.array_equal(answers, distribution.argmax(1))
    decided = None if likeliest else answers.astype(int)
    return Prediction(distribution, None, decided, like.probabilistic)


def as_given(served: Sequence[Served], predict: Callable[[], Prediction]) -> np.ndarray:
    """The packed predictions of the model as it was given. ``predict`` supplies what is not stored."""
    stored = [row.prediction for row in served]
    if all(values is not None and len(values) > 1 for values in stored):
        return np.array(stored)
    fresh = packed(predict())
    for row, values in zip(fresh, stored, strict=True):
        if values is not None:
            row[: len(values)] = values
    return fresh


def as_judged(served: Sequence[Served], given: np.ndarray, pooled: int) -> np.ndarray:
    """Packed predictions in which an adapted one replaces the ``given``, where that is judged.

    The metrics know only the reference's classes, so any new ones are ``pooled`` with one of those.
    """
    judged, width = given.copy(), given.shape[1]
    for row, own in zip(judged, served, strict=True):
        if own.adaptation and own.adaptation.judged and own.adapted is not None:
            row[:] = own.adapted[:width]
            if own.adaptation.new_classes:
                row[1 + pooled] += own.adapted[width:].sum()
                row[0] = pooled if row[0] >= width - 1 else row[0]
    return judged


def adaptation_of(served: Sequence[Served]) -> Adaptation | None:
    """What the model had learned for a window's rows, which may have been predicted at several times."""
    adaptations = [row.adaptation for row in served if row.adaptation]
    if not adaptations:
        return None
    latest = adaptations[-1]
    learned_for_all = [
        name
        for name in latest.faults
        if all(row.adaptation and name in row.adaptation.faults for row in served)
    ]
    return Adaptation(
        model=latest.model,
        labels=latest.labels,
        judged=any(adaptation.judged for adaptation in adaptations),
        new_classes=sorted({name for adaptation in adaptations for name in adaptation.new_classes}),
        faults=learned_for_all,
    )


def adapted_answers(
    served: Sequence[Served], given: np.ndarray, classes: int, new_classes: list[str]
) -> np.ndarray:
    """Each row's adapted answer, or else its ``given`` one. ``new_classes`` follow the reference's."""
    answers = given.copy()
    for place, row in enumerate(served):
        if row.adaptation and row.adapted is not None:
            answers[place] = row.adapted[0]
            if classes and row.adapted[0] >= classes:
                name = row.adaptation.new_classes[int(row.adapted[0]) - classes]
                answers[place] = classes + new_classes.index(name)
    return answers


def as_frame(
    served: Sequence[Served], fresh: Prediction, classes: list[str], rows: Table, id: str | None
) -> pd.DataFrame:
    """The predictions of a batch's ``rows``, adapted wherever they were. ``fresh`` is today's."""
    given = as_given(served, lambda: fresh)
    by_model: dict[tuple[str, ...] | None, list[int]] = {}
    for at, row in enumerate(served):
        new_classes = tuple(row.adaptation.new_classes) if row.adaptation else None
        by_model.setdefault(new_classes, []).append(at)
    parts = []
    for new_classes, places in by_model.items():
        if new_classes is None:
            prediction = unpacked(given[places], fresh)
        else:
            adapted = np.array([served[at].adapted for at in places])
            prediction = unpacked(adapted, replace(fresh, probabilistic=True))
        names = [*classes, *(new_classes or ())]
        record = prediction_record(prediction, names, rows.take(np.array(places)), id)
        parts.append(pd.DataFrame(record, places))
    return pd.concat(parts).sort_index().reset_index(drop=True)
