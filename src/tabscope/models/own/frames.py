"""A table's rows as the user has them, for a model that does its own encoding."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError
from tabscope.models.own import text_files
from tabscope.models.own.boosters import is_text
from tabscope.tables import Preparation, Table
from tabscope.tables.conventions import dates_of, numbers_of
from tabscope.tables.dates import as_dates


def own_names(table: Table) -> dict[str, Any]:
    """For each of the table's columns, what the user's frame calls it."""
    own = table.cells if table.original is None else table.original.columns
    return dict(zip(table.cells, own, strict=False))


def given_frame(table: Table) -> pd.DataFrame:
    """The table's rows of the frame that the user gave."""
    assert table.original is not None
    frame = table.original.iloc[table.own(np.arange(len(table.original)))]
    if table.as_given in (pd.DataFrame, pd.DataFrame.to_numpy):
        return frame
    # Polars' whole numbers with gaps are Python objects here, and a part may have nothing but gaps.
    objects = frame.select_dtypes(exclude="number").items()
    whole = [name for name, column in objects if pd.api.types.infer_dtype(column) == "integer"]
    return frame.astype(dict.fromkeys(whole, "Int64"))


def with_one_label_per_class(frame: pd.DataFrame, label: object, y: np.ndarray) -> pd.DataFrame:
    """Each class in its commonest spelling, and in the type that the labels have without gaps."""
    labels = frame[label].reset_index(drop=True)
    commonest = labels.groupby(y).transform(lambda spellings: spellings.mode().iloc[0])
    frame = frame.copy(deep=False)
    frame[label] = commonest.infer_objects().array
    return frame


def class_labels(table: Table, target: str, y: np.ndarray) -> np.ndarray:
    """Each class's label in the user's own spelling and type. ``y`` numbers the class of each row."""
    if table.original is None:
        file = text_files.whole(table)
        column = text_files.read_column(file, target)[text_files.Reading(text="tabscope")]
        column = column.iloc[table.own(np.arange(len(column)))]
    else:
        column = given_frame(table).iloc[:, list(table.cells).index(target)]
    labels = with_one_label_per_class(column.to_frame("label"), "label", y)["label"]
    return pd.Series(labels.iloc[np.unique(y, return_index=True)[1]].tolist()).to_numpy()


def as_categories(column: pd.Series, like: pd.CategoricalDtype) -> pd.Series:
    """With those of ``like`` first, so that each keeps its code."""
    places, distinct = pd.factorize(column)
    distinct = pd.Index(np.asarray(distinct, object))
    new = distinct.difference(like.categories, sort=False)
    categories = pd.Index([*like.categories, *new]) if len(new) else like.categories
    codes = np.append(categories.get_indexer(distinct), -1)[places]
    values = pd.Categorical.from_codes(codes, categories, like.ordered)
    return pd.Series(values, column.index, name=column.name)


def _as_numbers(values: pd.Series, like: Any) -> pd.Series:
    """In the type ``like`` if no value is changed by that, beyond a float's rounding."""
    if like.kind == "f":
        return values.astype(like)
    nullable = isinstance(like, pd.api.extensions.ExtensionDtype)
    if not ((values.dropna() if nullable else values) % 1 == 0).all():
        return values
    # CatBoost, for one, takes whole numbers as categories and refuses floats.
    return values.astype("Int64" if nullable else int)


@dataclass(frozen=True)
class QueryFrames:
    """Makes each query's frame like the context's, where its source leaves that open."""

    context: pd.DataFrame
    names: Mapping[str, Any]  # as ``own_names`` gives them, of the columns that the model gets
    preparation: Preparation
    text: text_files.Text  # what was done to the text of the context's file
    known: Mapping[Any, list[Any]]  # by column, the categories that the model has learned

    def __call__(self, query: Table) -> pd.DataFrame:
        """A query's columns under the context's names."""
        found = {name: own for name in self.names if (own := query.find(name))}
        if query.original is None:
            file = text_files.whole(query)
            read = {self.names[name]: self._read(file, own, name) for name, own in found.items()}
            frame = pd.DataFrame(read, index=file.frame.index)
            frame = frame.iloc[query.own(np.arange(len(frame)))]
        else:
            places = {name: place for place, name in enumerate(own_names(query))}
            found = {name: own for name, own in found.items() if own in places}
            frame = given_frame(query).iloc[:, [places[own] for own in found.values()]]
            frame = frame.set_axis([self.names[name] for name in found], axis=1)
        for name, column in list(frame.items()):
            frame[name] = self._conformed(column, self.context[name].dtype, query)
        return frame

    def _conformed(self, column: pd.Series, like: Any, query: Table) -> pd.Series:
        """The user's own types stay. An array has one for all its columns, and polars has others."""
        from_pandas = query.as_given is pd.DataFrame
        if like == "category":
            own_codes = from_pandas and column.dtype == "category"
            return column if own_codes else as_categories(column, like)
        if from_pandas or column.dtype == like:
            return column
        if like.kind in "iuf" and not is_text(column) and column.dtype != "category":
            return _as_numbers(column.astype("Float64").astype(float), like)
        return column.infer_objects()

    def _read(self, file: Table, own: str, name: str) -> pd.Series:
        """A column of a text file, as what the context's column holds."""
        like = self.context[self.names[name]]
        values = like.cat.categories if like.dtype == "category" else like.dropna()
        held = pd.api.types.infer_dtype(values)
        convention = next(c.convention for c in self.preparation.columns if c.name == name)
        if held in ("integer", "floating", "mixed-integer-float", "decimal"):
            numbers = pd.Series(numbers_of(file, own, convention).values)
            return _as_numbers(numbers, values.infer_objects().dtype)
        if held in ("datetime64", "datetime", "date") or values.dtype.kind == "M":
            times = pd.Series(as_dates(dates_of(file, own, convention).values))
            if held == "date":
                return times.dt.date
            return _in_zone(times, text_files.offsets_of(file, own), values.array[0].tzinfo)
        if held == "boolean":
            text = text_files.as_text(file, own, "tabscope").replace({"1": "true", "0": "false"})
            flags = text_files.as_flags(text)
            return text if flags is None else flags
        if held != "string":
            return text_files.read_column(file, own)[text_files.Reading()]
        known = {*values.unique(), *self.known.get(self.names[name], ())}
        text = text_files.as_text(file, own, self.text, known)
        stripped = text_files.as_text(file, own, "tabscope")
        if not text.isin(known).any() and stripped.isin(known).any():
            raise InputError(
                f"The cells of {own!r} in {file.name} have spaces around them, and the context's "
                "have none, so it cannot be told which the model is given. Read the file as you "
                "would for the model, and pass that frame."
            )
        return text


def _in_zone(times: pd.Series, offsets: pd.Series, zone: Any) -> pd.Series:
    """Times that were written with an offset are in UTC, and the others on the zone's own clock."""
    if zone is None:
        return times
    if offsets.notna().any():
        return times.dt.tz_localize("UTC").dt.tz_convert(zone)
    summer = np.ones(len(times), bool)  # either choice keeps the hour that is on the clock
    return times.dt.tz_localize(zone, ambiguous=summer, nonexistent="shift_forward")
