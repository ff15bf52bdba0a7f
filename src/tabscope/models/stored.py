"""Predictions that some other program made, and stored in columns of the tables."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError, listed, quoted
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.models.estimator import OWN_LICENCE
from tabscope.models.protocol import Identity, Model, Predictor
from tabscope.tables import Table, Target
from tabscope.tables.conventions import Convention, numbers_of

PredictionColumns = str | Sequence[str] | Mapping[object, str]

_ROUNDING = 0.015  # how far from 1 a row may sum, times the root of the classes: two decimals pass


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


@dataclass(frozen=True)
class StoredModel(Model, Predictor):
    """It is its own predictor: it reads the frame that ``read`` made of a table."""

    columns: dict[int, str]  # by class number; a regression has one
    classes: list[str]
    like: dict[str, Convention]
    sha256: str
    name = "stored predictions"
    frozen = True

    @classmethod
    def of(
        cls,
        columns: dict[object, str],
        table: Table,
        target: Target,
        y: np.ndarray,
        positive: int | None,
    ) -> "StoredModel":
        """Check the columns that ``by_class`` found against the target, whose labels are ``y``.

        Unless ``positive`` says whose probability a lone column is, it is that of the class on whose
        rows it is higher.
        """
        count = len(target.classes)
        if list(columns) == [None] and count <= 2:
            if count and positive is None:
                positive = int(
                    pd.Series(numbers_of(table, columns[None]).values)
                    .groupby(y)
                    .mean()
                    .fillna(0)
                    .idxmax()
                )
            numbered = {positive or 0: columns[None]}
        else:
            numbers = target.numbers_of(list(map(str, columns))).tolist() if count else [-1]
            numbered = dict(zip(numbers, columns.values(), strict=False))
            if min(numbers, default=-1) < 0 or len(numbered) < max(
                len(columns), count if count > 2 else 1
            ):
                raise InputError(
                    f"Give the predictions as CLASS=COLUMN for each of {quoted(target.classes)}."
                    + " If they are values, pass --task regression." * (target.kind == "number")
                    if count
                    else "The target is a regression, so give one column of predicted values."
                )
        parsed = {name: numbers_of(table, name) for name in numbered.values()}
        digest = hashlib.sha256(np.array([p.values for p in parsed.values()]).tobytes())
        return cls(
            numbered,
            target.classes,
            {n: p.convention for n, p in parsed.items()},
            digest.hexdigest(),
        )

    def read(self, table: Table) -> pd.DataFrame:
        """A table's predictions, checked: a column for each class, or one of values."""
        values = np.zeros((len(table.frame), max(1, len(self.classes))))
        for number, name in self.columns.items():
            found = table.require(name, "the predictions")
            values[:, number] = column = numbers_of(table, found, self.like[name]).values
            valid = (column >= 0) & (column <= 1) if self.classes else np.isfinite(column)
            if not valid.all():
                wanted = "a probability from 0 to 1" if self.classes else "a number"
                raise InputError(
                    f"Column {found!r} of {table.name} needs {wanted} in every row, and row "
                    f"{table.frame.index[~valid][0]} has {str(table.frame[found][~valid].iloc[0])!r}."
                )
        if len(self.classes) == 2 and len(self.columns) == 1:
            values[:, 1 - next(iter(self.columns))] = 1 - values.sum(1)
        if (
            self.classes
            and (off := np.abs(values.sum(1) - 1) > _ROUNDING * np.sqrt(values.shape[1])).any()
        ):
            raise InputError(
                f"The probabilities in row {table.frame.index[off][0]} of {table.name} sum to "
                f"{values[off][0].sum():.3g}, not 1. Check the columns {quoted(self.columns.values())}."
            )
        return pd.DataFrame(values / values.sum(1, keepdims=True) if self.classes else values)

    def condition(self, context: Sample, seed: int) -> "StoredModel":
        """There is nothing to learn."""
        return self

    def identity(self) -> Identity:
        """A hash of the context's predictions."""
        said = (
            f"{name!r}" + (f" as the probability of {self.classes[n]!r}" if self.classes else "")
            for n, name in self.columns.items()
        )
        note = f"The predictions were read from {listed(said)}."
        return Identity(self.sha256, OWN_LICENCE, (note,))

    def predict(self, query: Sample) -> Prediction:
        """What was stored for these rows."""
        assert query.frame is not None
        values = query.frame.to_numpy(float)
        return Prediction(values) if self.classes else Prediction.of_values(values[:, 0])
