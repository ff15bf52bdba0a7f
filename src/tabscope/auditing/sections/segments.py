"""The segments of a query, and every metric for each."""

import numpy as np
import pandas as pd

from tabscope.tables import Table
from tabscope.tables.categories import Spelling
from tabscope.tables.conventions import numbers_of
from tabscope.tables.prepared import Prepared

_MOST_EXACT_SEGMENTS = 12


def segments(query: Table, prepared: Prepared, name: str) -> tuple[pd.Series, pd.Series | None]:
    """The segment of each row of the query and, if it has that column, of the context.

    That is the row's value or, in a column of many numbers, its quarter of the query's.
    """
    own, ours = query.require(name, "the segment"), prepared.table.find(name)
    feature = next((column for column in prepared.preparation.used if column.name == ours), None)
    sides = [(query, own), *([(prepared.table, ours)] if ours else [])]
    if query.kind(own) == "number":
        values = [
            pd.Series(numbers_of(*side, feature.convention if feature else None).values).replace(
                [np.inf, -np.inf], np.nan
            )
            for side in sides
        ]
        if values[0].nunique() > _MOST_EXACT_SEGMENTS:
            cuts = values[0].quantile([0.25, 0.5, 0.75]).unique()
            keys = [pd.Series(np.searchsorted(cuts, side)).mask(side.isna()) for side in values]
            ends = values[0].groupby(keys[0]).agg(["min", "max"])
            names = {key: f"{low:g} to {high:g}" for key, (low, high) in ends.iterrows()}
            return _named(keys, names)
    spelling = feature.spelling if feature else Spelling.of(query, own)
    keys = [spelling.keys(*side) for side in sides]
    return _named(keys, spelling.text(query, own).groupby(keys[0]).first().to_dict())


def _named(keys: list[pd.Series], names: dict[object, str]) -> tuple[pd.Series, pd.Series | None]:
    named = [side.astype(object).map(names).fillna("").mask(side.isna(), "(gap)") for side in keys]
    return named[0], named[1] if len(named) > 1 else None
