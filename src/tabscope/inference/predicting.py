"""Predictions as a table."""

from typing import Any

import numpy as np
import pandas as pd

from tabscope.core.errors import counted, quoted
from tabscope.core.progress import announce
from tabscope.models import condition, load_model
from tabscope.models.adapting import adapt
from tabscope.models.protocol import Predictor
from tabscope.report.flags import sentences
from tabscope.tables import Table, labels
from tabscope.tables.labels import LabelTables, settled
from tabscope.tables.pair import table_notes
from tabscope.tables.predictions import prediction_record
from tabscope.tables.prepared import Prepared
from tabscope.tables.roles import Roles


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
    """Predict the query from the context, and from any of its rows that ``label_tables`` label.

    Returns the predictions, and notes on what was done.
    """
    prepared = Prepared.of(context, target, task, roles.of_context(context).left_out())
    query, classes, sample = (
        prepared.without_labels(query),
        prepared.target.classes,
        prepared.context,
    )
    encoded = prepared.preparation.encode(query)
    if roles.id is not None:
        query.require(roles.id, "the id")
    written, notes = labels.gather(
        query, False, label_tables, prepared.target, roles.id, context.options
    )
    y, strangers, more = settled(written, bool(classes), new_labels)
    if strangers:
        more.append(
            f"{quoted(strangers)} is no class of the context, and was not learned. "
            "Pass --new-labels class if it is one."
        )
    if classes and (y < 0).any():
        numbers, names = pd.factorize(written["text"][y < 0])
        y[y < 0], classes = len(classes) + numbers, [*classes, *names]
    announce("Predicting the query")
    predictor: Predictor
    if (known := ~np.isnan(y)).any():
        predictor = adapt(
            load_model(model), sample.with_classes(len(classes)), encoded.x[known], y[known], seed
        )
        more.append(f"{counted(known.sum(), 'labelled row')} of the query joined the context.")
    else:
        predictor = condition(load_model(model), sample, seed)
    record = prediction_record(predictor.predict(sample.query(encoded.x)), classes, query, roles.id)
    unused = [column for column in prepared.preparation.columns if not column.used]
    return pd.DataFrame(record), [
        *table_notes(context=context, query=query),
        *(f"{column.name!r} was left out: {column.note}." for column in unused),
        *prepared.doubts,
        *sentences(prepared.flags + encoded.flags).values(),
        *notes,
        *more,
        *predictor.identity().notes,
    ]
