"""Stored predictions that are classes alone."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError, quoted
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.models.protocol import OWN_LICENCE, Identity
from tabscope.models.stored import Stored, require_valid
from tabscope.tables import Table, Target
from tabscope.tables.conventions import numbers_of
from tabscope.tables.distinct import distinct_cells

_MOSTLY = 0.9  # of the cells. If so many are classes, the others are mistakes


def _classes_in(table: Table, column: str, target: Target) -> np.ndarray:
    """The number of the class in each cell, or NaN."""
    name = table.require(column, "the predictions")
    codes, distinct = distinct_cells(table, name)
    numbers = replace(target, name=name).encode(distinct)[codes]
    return np.where(numbers >= 0, numbers, np.nan)


@dataclass(frozen=True)
class StoredClasses(Stored):
    """Each answer stands with the true classes' shares among the reference's rows that had it."""

    column: str
    target: Target
    shares: np.ndarray  # (answer, true class)
    sha256: str

    gives_scores = False
    scores_are_calibrated = True

    @classmethod
    def found(
        cls,
        columns: dict[object, str],
        table: Table,
        target: Target,
        y: np.ndarray,
        threshold: float | None,
    ) -> "StoredClasses | None":
        """The model, if a lone column of the context holds the target's labels."""
        classes = len(target.classes)
        if list(columns) != [None] or not classes:
            return None
        name = columns[None]
        answers = _classes_in(table, name, target)
        known = ~np.isnan(answers)
        if known.mean() < _MOSTLY:
            return None
        if classes == 2 and not known.all() and target.kind == "number":
            others = numbers_of(table, name).values[~known]
            if ((others >= 0) & (others <= 1)).any():  # a tree's probabilities are mostly 0 and 1
                return None
        require_valid(table, name, known, f"one of {quoted(target.classes)}")
        if threshold is not None:
            raise InputError(f"A threshold needs scores, and column {name!r} holds classes alone.")
        # One imagined row is shared out, so that no class is ruled out by an answer.
        counts = np.tile(np.bincount(y, minlength=classes) / len(y), (classes, 1))
        np.add.at(counts, (answers.astype(int), y), 1)
        shares = counts / counts.sum(1, keepdims=True)
        return cls(name, target, shares, hashlib.sha256(answers.tobytes()).hexdigest())

    def read(self, table: Table) -> pd.DataFrame:
        """The number of each row's class. Anything but a class of the context is missing."""
        return pd.DataFrame(_classes_in(table, self.column, self.target))

    def identity(self) -> Identity:
        """A hash of the context's predictions."""
        note = (
            f"The predictions were read from {self.column!r} as classes, so the metrics that need "
            "scores are left out."
        )
        return Identity(self.sha256, OWN_LICENCE, (note,))

    def predict(self, query: Sample) -> Prediction:
        """What was stored for these rows."""
        assert query.frame is not None
        answers = query.frame.to_numpy(float)
        decided = np.nan_to_num(answers[:, 0]).astype(int)
        shares = np.where(np.isnan(answers), np.nan, self.shares[decided])
        return Prediction(shares, decided=decided, probabilistic=False)
