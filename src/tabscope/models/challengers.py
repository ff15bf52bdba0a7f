"""Two classical models, which show whether a model earns its place and help to judge it."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample, in_parts
from tabscope.models.cutting import Cut
from tabscope.models.protocol import Identity, Model, Predictor
from tabscope.models.reference import Fold, Reference, Validated, validate
from tabscope.models.scaling import Scaling

# Enough for a fair showing, and few enough for the fits to take less time than the model does.
_MOST_ROWS, _MOST_LEVELS, _TREES = 4096, 20, 40
_TREES_OUT_OF_BAG = 64  # each row is left out of 37% of them


@dataclass(frozen=True)
class Challenger(Model):
    """A random forest, or else a linear model."""

    forest: bool
    classify: bool

    @property
    def name(self) -> str:
        if self.forest:
            return "random forest"
        return "logistic regression" if self.classify else "ridge regression"

    def validated(self, context: Sample, folds: list[Fold], seed: int) -> Validated:
        """A forest of unrelated rows needs no folds: the trees that lack a row predict it."""
        if not self.forest or context.structure.name != "random":
            return validate(self, context, folds, seed)
        fitted = self.condition(context, seed, _TREES_OUT_OF_BAG)
        prediction = fitted.out_of_bag(context, np.concatenate([fold.held for fold in folds]))
        return Validated(self, fitted, [], Reference.of_folds(context, folds, prediction))

    def condition(self, context: Sample, seed: int, trees: int = _TREES) -> "_Fitted":
        """Fit it."""
        from sklearn import ensemble, linear_model

        if not self.forest and context.classes:
            estimator = linear_model.LogisticRegression(max_iter=200)
        elif not self.forest:
            estimator = linear_model.Ridge()
        elif context.classes > 2:
            estimator = ensemble.RandomForestClassifier(trees, random_state=seed)
        else:  # on 0 and 1, squared error chooses the splits that Gini's index does, and sooner
            tried = "sqrt" if context.classes else 1 / 3
            estimator = ensemble.RandomForestRegressor(trees, max_features=tried, random_state=seed)
        return _Fitted(estimator, self.forest, context, seed)


class _Fitted(Predictor):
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
        from sklearn import config_context

        # Its advice is not about the audit, and its checks are repeated for every tree.
        unchecked = config_context(assume_finite=True, skip_parameter_validation=True)
        with warnings.catch_warnings(action="ignore"), unchecked:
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
        of = self._of_trees if self._forest else self._of_line
        return Prediction.joined([of(self._design(x), query.classes) for x in in_parts(query.x)])

    def _of_line(self, design: np.ndarray, classes: int) -> Prediction:
        predict = self._estimator.predict_proba if classes else self._estimator.predict
        return self._prediction(predict(design), classes)

    def out_of_bag(self, context: Sample, rows: np.ndarray) -> Prediction:
        """These rows of the forest's own context, each by the trees that were grown without it."""
        unseen = np.ones((len(self._estimator), len(context.y)), bool)
        for tree, drawn in enumerate(self._estimator.estimators_samples_):
            unseen[tree, self._cut.rows[drawn]] = False
        unseen = unseen[:, rows] | ~unseen[:, rows].any(0)
        return self._of_trees(self._design(context.x[rows]), context.classes, unseen)

    def _of_trees(
        self, design: np.ndarray, classes: int, heard: np.ndarray | None = None
    ) -> Prediction:
        """The mean of the trees, or for each row of those ``heard`` (trees, rows)."""
        trees, design = [own.tree_ for own in self._estimator], design.astype(np.float32)
        heard = np.ones((len(trees), 1), bool) if heard is None else heard
        total = sum(
            tree.predict(design) * own[:, None] for tree, own in zip(trees, heard, strict=True)
        )
        outputs = total / heard.sum(0)[:, None]
        if classes == 2:
            return Prediction(self._cut.corrected(np.hstack([1 - outputs, outputs])))
        return self._prediction(outputs if classes else outputs[:, 0], classes)

    def _prediction(self, outputs: np.ndarray, classes: int) -> Prediction:
        if not classes:
            return Prediction.of_values(outputs)
        probabilities = np.zeros((len(outputs), classes))
        probabilities[:, self._estimator.classes_] = outputs
        return Prediction(self._cut.corrected(probabilities))
