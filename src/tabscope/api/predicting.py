"""Predictions as a table."""

from typing import Any

import numpy as np
import pandas as pd

from tabscope.api.roles import Roles, ids
from tabscope.core.progress import announce
from tabscope.core.results import Record
from tabscope.models import Prediction, condition, load_model
from tabscope.models.inputs import Prepared
from tabscope.reliability.flags import sentences
from tabscope.tables import Table

_QUANTILES = {"q05": 0.05, "q50": 0.5, "q95": 0.95}


def prediction_record(
    prediction: Prediction, prepared: Prepared, query: Table, id_column: str | None
) -> Record:
    """The query's predictions as plain data, one list per column."""
    record: Record = {"row": query.frame.index.tolist()}
    if id_column is not None:
        record["id"] = ids(query, id_column)
    if classes := prepared.target.classes:
        record["prediction"] = [classes[number] for number in prediction.point]
        columns = zip((f"p({name})" for name in classes), prediction.distribution.T, strict=True)
    else:
        record["prediction"] = prediction.point.tolist()
        columns = zip(_QUANTILES, prediction.quantiles(list(_QUANTILES.values())).T, strict=True)
    return record | {name: np.asarray(values).tolist() for name, values in columns}


def table_notes(**tables: Table) -> list[str]:
    """Sentences on how each table was read."""
    return [f"The {role} {note}." for role, table in tables.items() for note in table.notes]


def predict(
    context: Table, target: str, query: Table, model: Any, seed: int, task: str | None, roles: Roles
) -> tuple[pd.DataFrame, list[str]]:
    """Predict the query from the context. Returns the predictions, and notes on what was done."""
    prepared = Prepared.of(context, target, task, roles.left_out())
    query = prepared.without_labels(query)
    encoded = prepared.preparation.encode(query)
    if roles.id is not None:
        query.require(roles.id, "the id")
    announce("Predicting the query")
    predictor = condition(load_model(model), prepared.context, seed)
    record = prediction_record(predictor.run(encoded.x).prediction, prepared, query, roles.id)
    unused = [column for column in prepared.preparation.columns if not column.used]
    notes = [
        *table_notes(context=context, query=query),
        *(f"{column.name!r} was left out: {column.note}." for column in unused),
        *prepared.doubts,
        *sentences(prepared.flags + encoded.flags).values(),
        *predictor.identity().notes,
    ]
    return pd.DataFrame(record), notes
