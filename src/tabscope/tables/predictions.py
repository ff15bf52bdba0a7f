"""A model's predictions as the columns of a table."""

from typing import Any

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.tables.ids import ids
from tabscope.tables.table import Table

_QUANTILES = {"q05": 0.05, "q50": 0.5, "q95": 0.95}


def prediction_record(
    prediction: Prediction, classes: list[str], query: Table, id_column: str | None
) -> dict[str, list[Any]]:
    """The query's predictions, one list per column. Mere scores and values have no further ones."""
    record: dict[str, list[Any]] = {"row": query.frame.index.tolist()}
    if id_column is not None:
        record["id"] = ids(query, id_column)
    missing = ~np.isfinite(prediction.distribution).all(1) | prediction.impossible_rows()
    columns = {
        "prediction": np.array(classes, object)[prediction.point] if classes else prediction.point
    }
    if prediction.probabilistic and classes:
        columns |= zip((f"p({name})" for name in classes), prediction.distribution.T, strict=True)
    elif prediction.probabilistic:
        columns |= zip(_QUANTILES, prediction.quantiles(list(_QUANTILES.values())).T, strict=True)
    for name, values in columns.items():
        record[name] = np.ma.masked_array(values, missing).tolist()  # None where it is masked
    return record
