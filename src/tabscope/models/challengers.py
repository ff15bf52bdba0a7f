"""Two classical models, which show whether a model earns its place and help to judge it."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.models.cutting import Cut
from tabscope.models.protocol import Identity
from tabscope.models.scaling import Scaling

# Enough for a fair showing, and few enough for six fits to take no longer than the model does.
_MOST_ROWS, _MOST_LEVELS, _TREES = 4096, 20, 40


@dataclass(frozen=True)
class Challenger:
    """A random forest, or else a linear model."""

    name: str
    forest: bool
    frozen = False

    def condition(self, context: Sample, seed: int) -> "_Fitted":
        """Fit it."""
        from sklearn import ensemble, linear_model

        if context.classes:
            linear = linear_model.LogisticRegression(max_iter=200)
            forest = ensemble.RandomForestClassifier(_TREES, random_state=seed)
        else:
            linear = linear_model.Ridge()
            forest = ensemble.RandomForestRegressor(_TREES, max_features=1 / 3, random_state=seed)
        return _Fitted(forest if self.forest else linear, self.forest, context, seed)


def challengers(classify: bool) -> tuple[Challenger, Challenger]:
    """The linear model, and the forest."""
    linear = "logistic regression" if classify else "ridge regression"
    return Challenger(linear, False), Challenger("random forest", True)


class _Fitted:
    def __init__(self, estimator: Any, forest: bool, context: Sample, seed: int) -> None:
        self._estimator, self._forest, self._cut = (
            estimator,
            forest,
            Cut.of(context, _MOST_ROWS, seed),
        )
        x, self._categorical = context.x[self._cut.rows], context.categorical
        self._scaling = Scaling.fit(x)
        self._spread = np.nan_to_num(self._scaling.apply(x)).std(0) + 1e-9
        self._levels = []
        for column in x[:, self._categorical].T:
            levels, counts = np.unique(column, return_counts=True)
            self._levels.append(levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]])
        # Filling the gaps would leave nothing of a column that has one value besides.
        self._ticks = (np.fmin.reduce(x) == np.fmax.reduce(x)) & np.isnan(x).any(0)
        with warnings.catch_warnings(action="ignore"):  # its advice is not about the audit
            estimator.fit(self._design(x), context.y[self._cut.rows])

    def _design(self, x: np.ndarray) -> np.ndarray:
        numbers, ticks = np.nan_to_num(self._scaling.apply(x)), np.isnan(x[:, self._ticks])
        if self._forest:
            return np.hstack([numbers, ticks])
        plain = (numbers / self._spread)[:, ~self._categorical].clip(-10, 10)
        marks = (
            c[:, None] == levels
            for c, levels in zip(x[:, self._categorical].T, self._levels, strict=True)
        )
        return np.hstack([plain, *marks, ticks]).astype(float)

    def identity(self) -> Identity:
        return Identity("", "BSD-3-Clause")

    def predict(self, query: Sample) -> Prediction:
        design = self._design(query.x)
        if not query.classes:
            return Prediction.of_values(self._estimator.predict(design))
        probabilities = np.zeros((len(design), query.classes))
        probabilities[:, self._estimator.classes_] = self._estimator.predict_proba(design)
        return Prediction(self._cut.corrected(probabilities))
