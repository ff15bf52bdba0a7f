"""A model that has learned from labelled rows beyond its context, and never from a row's own label."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.models import condition
from tabscope.models.adapting import adapt, row_keys
from tabscope.models.protocol import Network, Predictor

FOLDS = 5
_MOSTLY_DISTINCT = (
    0.9  # the share of rows with no twin, from which equal rows are taken for one row
)


@dataclass
class Learner:
    """``x`` and ``y`` are the labelled rows, and ``keys`` their ids, or "" where that is not known.

    Each is in a fold, and equal rows share one. A row in the fold ``FOLDS`` has the use of them all.
    """

    network: Network
    context: Sample
    x: np.ndarray
    y: np.ndarray
    keys: pd.Series
    seed: int
    _predictors: dict[int, Predictor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._hashes = pd.Series(row_keys(self.x))
        self.folds = np.unique(self._hashes, return_inverse=True)[1] % FOLDS

    def folds_of(self, x: np.ndarray, keys: pd.Series | None, among: int) -> np.ndarray:
        """The fold of each row of a query that is also ``among`` so many of the first labelled rows.

        A row is known again by its id or, without ids, by its values, unless many rows share theirs.
        """
        ours, theirs = self._hashes[:among], pd.Series(row_keys(x))
        if keys is not None and (self.keys[:among] != "").all():
            ours, theirs = self.keys[:among], keys
        elif ours.nunique() < _MOSTLY_DISTINCT * among:
            ours = ours[:0]
        folds = pd.Series(self.folds[: len(ours)], ours.to_numpy())
        return theirs.map(folds[~folds.index.duplicated()]).fillna(FOLDS).to_numpy(int, copy=True)

    def predictor(self, fold: int) -> Predictor:
        """That for the rows of one fold."""
        if fold not in self._predictors:
            given = self.folds != fold
            if given.any():
                own: Predictor = adapt(
                    self.network, self.context, self.x[given], self.y[given], self.seed
                )
            else:
                own = condition(self.network, self.context, self.seed)
            self._predictors = {fold: own}  # only the last is kept, since each may be large
        return self._predictors[fold]

    @property
    def notes(self) -> list[str]:
        """The model's own, once it has predicted."""
        return [note for own in self._predictors.values() for note in own.identity().notes]

    def predict(self, x: np.ndarray, folds: np.ndarray) -> Prediction:
        """Predict each row without the labels of its fold."""
        parts = [
            self.predictor(fold).predict(self.context.query(x[folds == fold]))
            for fold in np.unique(folds).tolist()
        ]
        return Prediction.joined(parts)[folds.argsort(kind="stable").argsort()]
