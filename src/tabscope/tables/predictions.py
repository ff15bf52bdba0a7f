"""A model's predictions as the columns of a table."""

from typing import Any

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.tables.roles import ids
from tabscope.tables.table import Table

_QUANTILES = {"q05": 0.05, "q50": 0.5, "q95": 0.95}


def prediction_record(
    prediction: Prediction, classes: list[str], query: Table, id_column: str | None
) -> dict[str, list[Any]]:
    """The query's predictions, one list per column. Mere scores and values have no further ones."""
    record: dict[str, list[Any]] = {"row": query.frame.index.tolist()}
    if id_column is not None:
        record["id"] = ids(query, id_column)
    record["prediction"] = (
        [classes[n] for n in prediction.point] if classes else prediction.point.tolist()
    )
    if not prediction.probabilistic:
        return record
    if classes:
        columns = zip((f"p({name})" for name in classes), prediction.distribution.T, strict=True)
    else:
        columns = zip(_QUANTILES, prediction.quantiles(list(_QUANTILES.values())).T, strict=True)
    return record | {name: np.asarray(values).tolist() for name, values in columns}
