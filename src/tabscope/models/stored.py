"""Predictions that some other program made, and stored in columns of the tables."""

import hashlib
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError, listed, quoted
from tabscope.core.prediction import Prediction
from tabscope.core.results import Flag
from tabscope.core.sample import Sample
from tabscope.core.threads import one_blas_thread
from tabscope.models.protocol import OWN_LICENCE, Identity, Model, Predictor
from tabscope.tables import Table, Target
from tabscope.tables.conventions import Convention, numbers_of

PredictionColumns = str | Sequence[str] | Mapping[object, str]


def by_class(asked: PredictionColumns, table: Table) -> dict[object, str]:
    """The columns named, by their class. A lone column has the class None."""
    if not isinstance(asked, Mapping):
        pairs = []
        for entry in [asked] if isinstance(asked, str | int) else asked:
            name, equals, column = str(entry).rpartition("=")
            pairs.append((name, column) if equals and not table.find(entry) else (None, entry))
        if len(asked := dict(pairs)) < len(pairs) or (None in asked and len(pairs) > 1):
            raise InputError("Give one column of predictions, or CLASS=COLUMN once for each class.")
    return {name: table.require(column, "the predictions") for name, column in asked.items()}


def rows_with_predictions(table: Table, columns: dict[object, str]) -> tuple[Table, list[Flag]]:
    """A context less its rows with an empty cell of predictions, and a flag if there are any."""
    names = list(columns.values())
    filled = np.all([table.filled(name) for name in names], 0)
    if np.all(filled) or not np.any(filled):
        return table, []
    flag = Flag(code="no_prediction", columns=names, rows=table.frame.index[~filled].tolist())
    return table.take(np.flatnonzero(filled)), [flag]


def _numbered(
    columns: dict[object, str], table: Table, target: Target, y: np.ndarray, positive: int | None
) -> dict[int, str]:
    """The columns by class number. A class that the context lacks gets a number after the others."""
    classes = len(target.classes)
    if not classes:
        if list(columns) != [None]:
            raise InputError("The target is a regression, so give one column of predicted values.")
        return {0: columns[None]}
    if list(columns) == [None] and classes == 2:
        if positive is None:
            scores = pd.Series(numbers_of(table, columns[None]).values)
            positive = int(scores.groupby(y).mean().fillna(0).idxmax())
        return {positive: columns[None]}

    numbers = target.numbers_of(list(map(str, columns)))
    known = numbers[numbers >= 0].tolist()
    every_class = sorted(known) == list(range(classes))
    one_of_two = classes == 2 and len(known) == len(columns) == 1
    if None in columns or not (every_class or one_of_two):
        advice = " If they are values, pass --task regression." if target.kind == "number" else ""
        raise InputError(
            f"Give the predictions as CLASS=COLUMN for each of {quoted(target.classes)}.{advice}"
        )
    numbers[numbers < 0] = classes + np.arange(len(numbers) - len(known))
    return dict(zip(numbers.tolist(), columns.values(), strict=True))


def require_valid(table: Table, name: str, valid: np.ndarray, wanted: str) -> None:
    """Refuse a context's column of predictions unless every cell is ``valid``."""
    if not valid.all():
        raise InputError(
            f"Column {name!r} of {table.name} needs {wanted} in every row, and row "
            f"{table.frame.index[~valid][0]} has {str(table.frame[name][~valid].iloc[0])!r}."
        )


class Stored(Model, Predictor):
    """It is its own predictor, and predicts from the frame that ``read`` made of a table."""

    name = "stored predictions"
    frozen = True

    @abstractmethod
    def read(self, table: Table) -> pd.DataFrame:
        """A table's predictions as numbers. A missing one is NaN."""

    def condition(self, context: Sample, seed: int) -> Self:
        """There is nothing to learn."""
        return self

    def threads(self) -> AbstractContextManager[object]:
        """It runs nobody else's code, so BLAS is held to one thread."""
        return one_blas_thread()


@dataclass(frozen=True)
class StoredModel(Stored):
    """Probabilities, or a regression's values."""

    columns: dict[int, str]  # by class number; a regression has one
    classes: list[str]
    like: dict[str, Convention]
    sha256: str
    scored_class: int | None = None

    @classmethod
    def of(
        cls,
        columns: dict[object, str],
        table: Table,
        target: Target,
        y: np.ndarray,
        positive: int | None,
    ) -> "StoredModel":
        """Check the context's columns that ``by_class`` found. Its labels are ``y``.

        Unless ``positive`` says whose probability a lone column is, it is that of the class on whose
        rows it is higher.
        """
        numbered = _numbered(columns, table, target, y, positive)
        parsed = {name: numbers_of(table, name) for name in numbered.values()}
        values = np.array([column.values for column in parsed.values()])
        model = cls(
            columns=numbered,
            classes=target.classes,
            like={name: column.convention for name, column in parsed.items()},
            sha256=hashlib.sha256(values.tobytes()).hexdigest(),
            scored_class=min(numbered) if target.classes and len(numbered) == 1 else None,
        )
        model._check(table)
        return model

    def _values(self, table: Table) -> np.ndarray:
        """The numbers as they were stored, with a column for each class that has one."""
        values = np.zeros((len(table.frame), max(len(self.classes), len(self.columns))))
        for number, name in self.columns.items():
            found = table.require(name, "the predictions")
            values[:, number] = numbers_of(table, found, self.like[name]).values
        if self.scored_class is not None:
            values[:, 1 - self.scored_class] = 1 - values[:, self.scored_class]
        return np.where(np.isfinite(values), values, np.nan)

    def _check(self, context: Table) -> None:
        """What is wrong in the context is an error. In a query, it is a finding."""
        values, rows = self._values(context), context.frame.index
        for number, name in self.columns.items():
            column = values[:, number]
            valid = (column >= 0) & (column <= 1) if self.classes else np.isfinite(column)
            wanted = "a probability from 0 to 1" if self.classes else "a number"
            require_valid(context, name, valid, wanted)
        if self.classes and (wrong := Prediction(values).impossible_rows()).any():
            raise InputError(
                f"The probabilities in row {rows[wrong][0]} of {context.name} sum to "
                f"{values[wrong][0].sum():.3g}, not 1. Check the columns {quoted(self.columns.values())}."
            )

    def read(self, table: Table) -> pd.DataFrame:
        """A table's predictions: a column for each class, or one of values. A missing one is NaN.

        They are not rescaled to sum to 1, so that a threshold meets the very numbers that were stored.
        """
        values, classes = self._values(table), len(self.classes)
        if classes and values.shape[1] > classes:
            # The share of a class that the context lacks goes to the rest.
            known = values[:, :classes] + 1e-12
            values = known * values.sum(1, keepdims=True) / known.sum(1, keepdims=True)
        return pd.DataFrame(values)

    def identity(self) -> Identity:
        """A hash of the context's predictions."""
        said = [
            f"{name!r} as the probability of {self.classes[number]!r}"
            if number < len(self.classes)
            else repr(name)
            for number, name in self.columns.items()
        ]
        note = f"The predictions were read from {listed(said)}."
        return Identity(self.sha256, OWN_LICENCE, (note,))

    def predict(self, query: Sample) -> Prediction:
        """What was stored for these rows."""
        assert query.frame is not None
        values = query.frame.to_numpy(float)
        return Prediction(values) if self.classes else Prediction.of_values(values[:, 0])
