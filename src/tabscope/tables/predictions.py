"""A model's predictions as the columns of a table."""

from typing import Any

import numpy as np
import pandas as pd

from tabscope.core.prediction import Prediction
from tabscope.tables.ids import written_ids
from tabscope.tables.table import Table

_QUANTILES = {"q05": 0.05, "q50": 0.5, "q95": 0.95}


def prediction_frame(
    prediction: Prediction, classes: list[str], query: Table, id_column: str | None
) -> pd.DataFrame:
    """The query's predictions. Mere scores and values have no further columns."""
    named: dict[str, Any] = {"row": query.frame.index.to_numpy()}
    if id_column is not None:
        named["id"] = pd.Index(written_ids(query, id_column)).astype(str)
    columns = {"prediction": pd.Index(classes)[prediction.point] if classes else prediction.point}
    if prediction.probabilistic and classes:
        columns |= zip((f"p({name})" for name in classes), prediction.distribution.T, strict=True)
    elif prediction.probabilistic:
        columns |= zip(_QUANTILES, prediction.quantiles(list(_QUANTILES.values())).T, strict=True)
    frame = pd.DataFrame(named | columns)
    missing = prediction.missing_rows() | prediction.impossible_rows()
    if missing.any():
        frame.loc[missing, list(columns)] = np.nan
    return frame


def prediction_record(
    prediction: Prediction, classes: list[str], query: Table, id_column: str | None
) -> dict[str, list[Any]]:
    """The same as one list per column, with None where there is no prediction."""
    frame = prediction_frame(prediction, classes, query, id_column)
    return {name: own.to_numpy(object, na_value=None).tolist() for name, own in frame.items()}
