"""Predictions as a table."""

from typing import Any

import numpy as np
import pandas as pd

from tabscope.core.errors import counted, quoted
from tabscope.core.prediction import Prediction
from tabscope.core.progress import announce
from tabscope.core.sample import Sample
from tabscope.models import condition, load_model
from tabscope.models.adapting import adapt, row_keys, with_new_categories
from tabscope.models.protocol import Network, Predictor
from tabscope.report.flags import sentences
from tabscope.tables import ReadOptions, Table, labels
from tabscope.tables.labels import LabelTables, settled
from tabscope.tables.pair import table_notes
from tabscope.tables.predictions import prediction_record
from tabscope.tables.prepared import Prepared
from tabscope.tables.roles import Roles

_FOLDS = 5


def _learned_labels(
    query: Table,
    prepared: Prepared,
    label_tables: LabelTables | None,
    new_labels: str | None,
    id: str | None,
    reading: ReadOptions,
) -> tuple[np.ndarray, list[str], list[str]]:
    """The query's labels to adapt on with NaN for the other rows, the classes with any new, and notes."""
    target, classes, notes = prepared.target, prepared.target.classes, []
    own = len(prepared.without_labels(query).frame.columns) < len(query.frame.columns)
    if own:
        y = settled(labels.as_written(query, target), bool(classes), new_labels)[0]
        if not np.isnan(y).any():
            own = False
            notes.append(
                f"Every row of the query has a label in {target.name!r}, so it was taken as a test "
                "table, and that column was not learned from."
            )
    written, join_notes = labels.gather(query, own, label_tables, target, id, reading, new_labels)
    y, unknown, label_notes = settled(written, bool(classes), new_labels)
    notes += join_notes + label_notes
    if unknown:
        notes.append(
            f"{quoted(unknown)} is no class of the context, and was not learned. "
            "Pass --new-labels class if it is one."
        )
    if classes and (y < 0).any():
        numbers, names = pd.factorize(written["text"][y < 0])
        y[y < 0] = len(classes) + numbers
        classes = [*classes, *names]
    return y, classes, notes


def _cross_fitted(
    network: Network, context: Sample, x: np.ndarray, y: np.ndarray, seed: int
) -> tuple[Prediction, Predictor]:
    """Predict each row from the context and the labels ``y`` of other rows, never from its own.

    A row without a label has the use of them all. Equal rows share a fold.
    """
    known = ~np.isnan(y)
    fold = np.full(len(y), _FOLDS)
    fold[known] = np.unique(row_keys(x[known]), return_inverse=True)[1] % _FOLDS
    parts = []
    for index in np.unique(fold):
        given = known & (fold != index)
        predictor: Predictor
        if given.any():
            predictor = adapt(network, context, x[given], y[given], seed)
        else:
            predictor = condition(network, context, seed)
        parts.append(predictor.predict(context.query(x[fold == index])))
    return Prediction.joined(parts)[fold.argsort(kind="stable").argsort()], predictor


def predict(
    context: Table,
    target: str,
    query: Table,
    model: Any,
    seed: int,
    task: str | None,
    roles: Roles,
    label_tables: LabelTables | None = None,
    new_labels: str | None = None,
) -> tuple[pd.DataFrame, list[str]]:
    """Predict the query from the context, and from those of its own rows that have labels.

    The labels are in its target column, or in ``label_tables``. Returns the predictions, and notes
    on what was done.
    """
    prepared = Prepared.of(context, target, task, roles.of_context(context).left_out())
    rows = prepared.without_labels(query)
    if roles.id is not None:
        rows.require(roles.id, "the id")
    y, classes, notes = _learned_labels(
        query, prepared, label_tables, new_labels, roles.id, context.options
    )
    preparation, sample = prepared.preparation, prepared.context
    labelled = np.flatnonzero(~np.isnan(y))
    if labelled.size:
        preparation, sample = with_new_categories(preparation, sample, rows.take(labelled))
        notes.append(
            f"{counted(labelled.size, 'labelled row')} of the query joined the context. No row "
            "was predicted from its own label."
        )
    encoded = preparation.encode(rows)
    announce("Predicting the query")
    prediction, predictor = _cross_fitted(
        load_model(model), sample.with_classes(len(classes)), encoded.x, y, seed
    )
    unused = [column for column in preparation.columns if not column.used]
    return pd.DataFrame(prediction_record(prediction, classes, rows, roles.id)), [
        *table_notes(context=context, query=rows),
        *(f"{column.name!r} was left out: {column.note}." for column in unused),
        *prepared.doubts,
        *sentences(prepared.flags + encoded.flags).values(),
        *notes,
        *predictor.identity().notes,
    ]
