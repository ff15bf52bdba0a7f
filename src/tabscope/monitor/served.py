"""The predictions that rows were served, between their stored form and a ``Prediction``."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from tabscope.core.prediction import Prediction
from tabscope.monitor.rows import Rows
from tabscope.monitor.window import Adaptation
from tabscope.tables import Table
from tabscope.tables.predictions import prediction_frame

SERVED = ("prediction", "adaptation", "adapted")  # the columns of ``Rows`` that say what it was


def packed(prediction: Prediction) -> np.ndarray:
    """Per row, the answer and then its distribution."""
    return np.column_stack([prediction.point, prediction.distribution])


def unpacked(values: np.ndarray, like: Prediction) -> Prediction:
    """The inverse of ``packed``, for the model that made ``like``."""
    answers, distribution = values[:, 0], values[:, 1:]
    if like.mean is not None:
        return Prediction(distribution, answers, None, probabilistic=distribution.shape[1] > 1)
    likeliest = Prediction(distribution, probabilistic=like.probabilistic)
    if like.decided is None and np.array_equal(answers, likeliest.point):
        return likeliest
    return replace(likeliest, decided=answers.astype(int))


def completed(rows: Rows, predict: Callable[[np.ndarray], Prediction]) -> Rows:
    """The rows, each with a whole ``prediction``. Where only the answer was stored, that stays.

    ``predict`` supplies the rest, for the rows at some positions.
    """
    lengths = rows.lengths("prediction")
    places = np.flatnonzero(lengths <= 1)
    if not len(places):
        return rows
    fresh, answered = packed(predict(places)), lengths[places] == 1
    fresh[answered, 0] = rows.take(places[answered]).matrix("prediction", 1)[:, 0]
    return rows.updated(places, Rows.of(prediction=fresh))


def _adapted(rows: Rows) -> list[tuple[Adaptation, np.ndarray, np.ndarray]]:
    """Each adapted model, the positions of the rows that it served, and its packed predictions."""
    found = []
    for adaptation, places in rows.by_adaptation():
        places = places[rows.has("adapted")[places]]
        if adaptation and len(places):
            found.append(
                (adaptation, places, rows.only(["adapted"]).take(places).matrix("adapted"))
            )
    return found


def as_judged(rows: Rows, pooled: int) -> np.ndarray:
    """Packed predictions in which an adapted one replaces the given one, where that is judged.

    The metrics know only the reference's classes, so any new ones are ``pooled`` with one of those.
    """
    judged = rows.matrix("prediction").copy()
    width = judged.shape[1]
    for adaptation, places, adapted in _adapted(rows):
        if adaptation.judged:
            judged[places] = adapted[:, :width]
        if adaptation.judged and adaptation.new_classes:
            judged[places, 1 + pooled] += np.nansum(adapted[:, width:], 1)
            judged[places[adapted[:, 0] >= width - 1], 0] = pooled
    return judged


def is_judged_as_adapted(rows: Rows) -> np.ndarray:
    """Mark the rows that are judged on an adapted model's predictions."""
    marks = np.zeros(len(rows), bool)
    for adaptation, places in rows.by_adaptation():
        marks[places] = adaptation is not None and adaptation.judged
    return marks


def adaptation_of(parts: Iterable[Rows]) -> Adaptation | None:
    """What the model had learned for a window's rows, which may have been predicted at several times."""
    served_by = [adaptation for rows in parts for adaptation, _ in rows.by_adaptation()]
    adaptations = [adaptation for adaptation in served_by if adaptation]
    if not adaptations:
        return None
    latest = adaptations[-1]
    learned_for_all = [
        name for name in latest.faults if all(own and name in own.faults for own in served_by)
    ]
    return Adaptation(
        model=latest.model,
        labels=latest.labels,
        judged=any(adaptation.judged for adaptation in adaptations),
        new_classes=sorted({name for adaptation in adaptations for name in adaptation.new_classes}),
        faults=learned_for_all,
    )


def adapted_answers(rows: Rows, classes: int, new_classes: list[str]) -> np.ndarray:
    """Each row's adapted answer, or else its given one. ``new_classes`` follow the reference's."""
    answers = rows.matrix("prediction")[:, 0].copy()
    for adaptation, places, adapted in _adapted(rows):
        answers[places] = adapted[:, 0]
        for number, name in enumerate(adaptation.new_classes, start=classes):
            answers[places[adapted[:, 0] == number]] = classes + new_classes.index(name)
    return answers


def as_frame(rows: Rows, classes: list[str], probabilistic: bool, has_ids: bool) -> pd.DataFrame:
    """The predictions of rows, adapted wherever they were, under the numbers in their ``row``.

    ``probabilistic`` is said of the model as it was given.
    """
    like = Prediction(np.empty((0, 0)), None if classes else np.empty(0))
    as_given = np.ones(len(rows), bool)
    groups = []
    for adaptation, places, adapted in _adapted(rows):
        as_given[places] = False
        groups.append((places, unpacked(adapted, like), adaptation.new_classes))
    if as_given.any():
        given = rows.matrix("prediction")[as_given]
        prediction = unpacked(given, replace(like, probabilistic=probabilistic))
        groups.insert(0, (np.flatnonzero(as_given), prediction, []))
    named = Table(rows.ids.to_frame("id").set_axis(rows.table["row"].to_numpy()), "the rows")
    parts = []
    for places, prediction, new_classes in groups:
        names, id = [*classes, *new_classes], "id" if has_ids else None
        parts.append(prediction_frame(prediction, names, named.take(places), id).set_axis(places))
    return pd.concat(parts).sort_index().reset_index(drop=True)
