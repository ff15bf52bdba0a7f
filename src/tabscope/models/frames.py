"""A table's rows as the user has them, for a model that does its own encoding."""

import pandas as pd

from tabscope.tables import Preparation, Table, columns
from tabscope.tables.conventions import dates_of, numbers_of
from tabscope.tables.dates import as_dates


def own_frame(table: Table) -> pd.DataFrame:
    """The frame that was given, or a file as ``read_table`` gives it."""
    if table.original is not None:
        return table.original.iloc[table.frame.index]
    frame = pd.DataFrame({name: columns.typed(table, name) for name in table.frame.columns})
    return frame.iloc[table.frame.index]


def own_names(table: Table, frame: pd.DataFrame) -> dict[str, object]:
    """For each of the table's columns, what its ``own_frame`` calls it."""
    return dict(zip(table.cells, frame.columns, strict=False))


def query_frame(
    query: Table, names: dict[str, object], context: pd.DataFrame, preparation: Preparation
) -> pd.DataFrame:
    """A query's columns under the context's names. A file is read as the context's was."""
    found = {name: own for name in names if (own := query.find(name))}
    if query.original is not None:
        places = {
            name: place for place, name in enumerate(query.cells) if place < query.original.shape[1]
        }
        found = {name: own for name, own in found.items() if own in places}
        frame = query.original.iloc[query.frame.index, [places[own] for own in found.values()]]
        return frame.set_axis([names[name] for name in found], axis=1)
    conventions, parts = {c.name: c.convention for c in preparation.columns}, {}
    for name, own in found.items():
        dtype = context[names[name]].dtype
        if dtype.kind in "iuf":
            part = pd.Series(numbers_of(query, own, conventions.get(name)).values)
        elif dtype.kind == "M":
            part = pd.Series(as_dates(dates_of(query, own, conventions.get(name)).values))
        else:
            part = columns.typed(query, own).iloc[query.frame.index].reset_index(drop=True)
        parts[names[name]] = part.astype("category") if dtype == "category" else part
    return pd.DataFrame(parts)
