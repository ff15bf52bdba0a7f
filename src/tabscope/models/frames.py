"""A table's rows as the user has them, for a model that does its own encoding."""

import numpy as np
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


def with_one_label_per_class(frame: pd.DataFrame, label: object, y: np.ndarray) -> pd.DataFrame:
    """Each class in its commonest spelling, and in the type that the labels have without gaps."""
    labels = frame[label].reset_index(drop=True)
    commonest = labels.groupby(y).transform(lambda spellings: spellings.mode().iloc[0])
    frame = frame.copy(deep=False)
    frame[label] = commonest.infer_objects().array
    return frame


def _as_categories(column: pd.Series, like: pd.CategoricalDtype) -> pd.Series:
    """With the context's categories first, so that each keeps its code."""
    new = pd.Index(column.dropna().unique()).difference(like.categories, sort=False)
    categories = like.categories.append(new) if len(new) else like.categories
    return column.astype(pd.CategoricalDtype(categories, like.ordered))


def query_frame(
    query: Table, names: dict[str, object], context: pd.DataFrame, preparation: Preparation
) -> pd.DataFrame:
    """A query's columns under the context's names, with categories where the context has them."""
    frame = _matched(query, names, context, preparation)
    for name, dtype in frame.dtypes.items():
        if context[name].dtype == "category" and dtype != "category":
            frame[name] = _as_categories(frame[name], context[name].dtype)
    return frame


def _matched(
    query: Table, names: dict[str, object], context: pd.DataFrame, preparation: Preparation
) -> pd.DataFrame:
    """A file is read as the context's was."""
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
        dtype = dtype.categories.dtype if dtype == "category" else dtype
        held = pd.api.types.infer_dtype(context[names[name]].dropna().head(1).tolist())
        if dtype.kind in "iuf":
            part = pd.Series(numbers_of(query, own, conventions.get(name)).values)
            # CatBoost, for one, takes whole numbers as categories and refuses floats.
            part = part.astype(int) if dtype.kind != "f" and (part % 1 == 0).all() else part
        elif dtype.kind == "M":
            part = pd.Series(as_dates(dates_of(query, own, conventions.get(name)).values))
        elif held == "boolean":
            part = _as_flags(query, own)
        elif held == "string":
            part = _as_text(query, own)
        else:
            part = columns.typed(query, own).iloc[query.frame.index]
        parts[names[name]] = part.reset_index(drop=True)
    return pd.DataFrame(parts)


def _as_flags(query: Table, name: str) -> pd.Series:
    """True and False, unless the column holds anything else."""
    text = _as_text(query, name)
    flags = text.str.lower().map({"true": True, "false": False, "1": True, "0": False})
    return flags if flags.count() == text.count() else text


def _as_text(query: Table, name: str) -> pd.Series:
    """Text stays text in a batch in which it happens to be all digits, or all gaps."""
    typed = columns.typed(query, name).iloc[query.frame.index]
    if pd.api.types.is_string_dtype(typed.dtype):
        return typed
    return query.frame[name].astype(str).str.strip().astype(object).where(typed.notna())
