"""A user's estimator made ready to audit, with the context as the user holds it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError, quoted
from tabscope.core.sample import Sample
from tabscope.models.own import boosters, fitting, frames, parts, text_files
from tabscope.models.own.estimator import Columns, EstimatorModel
from tabscope.models.own.readings import Trial
from tabscope.models.own.text_files import Reading
from tabscope.tables import Table
from tabscope.tables.prepared import Prepared
from tabscope.tables.table import loose

_CLEANED = (
    "The model knows the file's text only as tabscope.read_table gives it, without outer spaces "
    "and with gaps for words such as '?', so it was given it so."
)
_GUESSED = (
    "The model keeps only the codes of the categories of {}, which were taken to be in sorted "
    "order. If it was fitted on another order, pass frames in which they have that type."
)


def _columns_of(estimator: Any, table: Table, prepared: Prepared, roles: set[str]) -> Columns:
    names, target = frames.own_names(table), prepared.target.name
    others = {name: own for name, own in names.items() if name != target}
    needed = np.ravel(getattr(estimator, "group_col", None) or []).tolist()  # TabPFN's
    features = [own for name, own in others.items() if name not in roles or own in needed]
    inputs = fitting.inputs_of(estimator, list(others.values()), features)
    return Columns(prepared.target, names.get(target, target), inputs, table.as_given)


def _file_frames(
    estimator: Any, table: Table, inputs: list[str], target: str
) -> tuple[dict[Reading, pd.DataFrame], dict[Any, list[Any]]]:
    """A text file's inputs and target under each reading, and the categories that the model knows."""
    file = text_files.whole(table)
    read = {name: text_files.read_column(file, name) for name in inputs}
    known = _known(estimator, pd.DataFrame({name: read[name][Reading()] for name in inputs}))
    read |= {name: text_files.read_column(file, name, known[name]) for name in known}
    labels, by_reading = text_files.read_column(file, target), {}
    for reading in labels:
        columns = {name: read[name][reading] for name in inputs}
        columns[target] = labels[Reading(text="tabscope")]
        frame = pd.DataFrame(columns, copy=False)
        by_reading[reading] = frame if table.places is None else frame.iloc[table.places]
    return by_reading, known


def _known(estimator: Any, frame: pd.DataFrame) -> dict[Any, list[Any]]:
    encoded = parts.known_categories(estimator)
    known = {name: encoded[loose(name)] for name in frame.columns if loose(name) in encoded}
    boosted = boosters.category_columns(estimator, frame)
    return known | {name: values for name, values in boosted.items() if values is not None}


def _with_categories(estimator: Any, frame: pd.DataFrame, inputs: list[Any]) -> pd.DataFrame:
    """With pandas' categories where a booster needs them, which a text file cannot declare."""
    wanted = boosters.category_columns(estimator, frame[inputs])
    if not wanted and boosters.takes_no_text(estimator):
        wanted = {name: None for name in inputs if boosters.is_text(frame[name])}
    frame = frame.copy(deep=False)
    for name, categories in wanted.items():
        if frame[name].dtype != "category":
            own = frame[name].astype("category").dtype
            like = pd.CategoricalDtype(categories) if categories else own
            frame[name] = frames.as_categories(frame[name], like)
    return frame


def _ready(
    model: EstimatorModel, prepared: Prepared, frame: pd.DataFrame
) -> tuple[EstimatorModel, Sample]:
    """The model and its context, with the frame and the kind of table that its boosters take."""
    estimator, columns = model.estimator, model.columns
    if prepared.target.classes:
        frame = frames.with_one_label_per_class(frame, columns.label, prepared.context.y)
    as_it_is = replace(prepared.context, frame=frame)
    cast = _with_categories(estimator, frame, list(columns.inputs))
    direct = boosters.takes_no_text(estimator)
    if columns.as_given is pd.DataFrame.to_numpy or (
        not direct and cast.dtypes.equals(frame.dtypes)
    ):
        return model, as_it_is
    kind = boosters.with_plain_numbers if direct else pd.DataFrame
    with_pandas = replace(model, columns=replace(columns, as_given=kind))
    context = replace(as_it_is, frame=cast)
    try:
        if not direct:
            fitting.first_answers(with_pandas, context)
    except InputError:  # an earlier step makes the categories, out of something else
        return model, as_it_is
    return with_pandas, context


def _file_reading(
    model: EstimatorModel, prepared: Prepared, table: Table, read: Mapping[Reading, pd.DataFrame]
) -> Reading:
    def answer(frame: pd.DataFrame) -> np.ndarray:
        ready, context = _ready(model, prepared, frame)
        named = fitting.with_named_classes(ready, context)
        return named.condition(context, 0).predict(context).distribution

    written = table.frame[read[Reading()].columns]
    return Trial(answer, parts.vocabulary(model.estimator), written, table.name).choose(read)


def prepare_estimator(
    estimator: Any, table: Table, prepared: Prepared, roles: set[str]
) -> tuple[EstimatorModel, Sample, frames.QueryFrames]:
    """The model, the context with its frame for it, and what makes a query's frame.

    Args:
        table: The context's labelled rows, with the target.
        roles: The columns that are not features.
    """
    estimator, target = boosters.as_estimator(estimator), prepared.target.name
    columns = _columns_of(estimator, table, prepared, roles)
    reading = Reading()
    if table.original is None:
        read, known = _file_frames(estimator, table, list(columns.inputs), target)
    else:
        frame = frames.given_frame(table)
        if target not in frames.own_names(table):  # it was the frame's index
            frame = frame.assign(**{target: table.frame[target].to_numpy()})
        read, known = {reading: frame}, _known(estimator, frame)

    model = EstimatorModel(estimator, columns, frozen=True)
    frozen = fitting.is_fitted(*_ready(model, prepared, read[reading]))
    if frozen and table.original is None:
        reading = _file_reading(model, prepared, table, read)
    model, context = _ready(model, prepared, read[reading])
    notes = [_CLEANED] if reading.text == "tabscope" else []
    guessed = boosters.guessed_codes(estimator, read[reading]) if frozen else []
    if guessed:
        notes.append(_GUESSED.format(quoted(guessed)))
    model = replace(model, frozen=frozen, notes=tuple(notes))

    assert context.frame is not None
    names = {name: own for name, own in frames.own_names(table).items() if own in columns.inputs}
    queries = frames.QueryFrames(context.frame, names, prepared.preparation, reading.text, known)
    return fitting.with_named_classes(model, context), context, queries
