"""Any scikit-learn-style estimator or pipeline. It is given the user's own frame."""

import copy
import hashlib
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from tabscope.core.errors import InputError, quoted
from tabscope.core.prediction import Prediction
from tabscope.core.results import TaskName
from tabscope.core.sample import Sample
from tabscope.models.protocol import Identity, Model, Predictor
from tabscope.tables import Target
from tabscope.tables.table import loose

OWN_LICENCE = "your own model"
_NO_TEXT = ("lightgbm", "xgboost")  # these take categories, which no text file can declare


@dataclass(frozen=True)
class Columns:
    """What the columns of a sample's frame are to a model."""

    target: Target
    label: object  # the frame's name for the target
    features: list[object]  # those with no other role
    as_given: Callable[[pd.DataFrame], Any]  # makes rows the kind of table that the user gave


def task_of(estimator: Any) -> TaskName | None:
    """The task that an estimator says it is for."""
    tasks: dict[Any, TaskName] = {"classifier": "classification", "regressor": "regression"}
    try:
        kind = estimator.__sklearn_tags__().estimator_type
    except (AttributeError, TypeError):
        kind = getattr(estimator, "_estimator_type", None)
    return tasks.get(kind, "classification" if hasattr(estimator, "predict_proba") else None)


def is_fitted(estimator: Any) -> bool:
    """One that scikit-learn cannot copy can only be used as it is."""
    if not (hasattr(estimator, "fit") and hasattr(estimator, "get_params")):
        return True
    if hasattr(estimator, "is_fitted"):  # CatBoost
        return bool(estimator.is_fitted())
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def _fresh(estimator: Any, seed: int) -> Any:
    """A copy to fit, with the seed wherever the user left the choice to chance."""
    try:
        fresh = clone(estimator)
    except RuntimeError:  # its constructor changes a parameter, as CatBoost's does
        fresh = copy.deepcopy(estimator)
    parameters = fresh.get_params().items()
    if unset := [
        name for name, value in parameters if name.endswith("random_state") and value is None
    ]:
        fresh.set_params(**dict.fromkeys(unset, seed))
    return fresh


@contextmanager
def _explained(name: str, doing: str, advice: str = "") -> Iterator[None]:
    try:
        with warnings.catch_warnings():  # ``_inputs`` has matched the columns
            warnings.filterwarnings("ignore", "X (has|does not have valid) feature names")
            yield
    except InputError:
        raise
    except Exception as error:  # the user's code can raise anything
        reason = " ".join(str(error).split())[:400].rstrip(".") or type(error).__name__
        raise InputError(f"The {name} failed to {doing}: {reason}.{advice}") from error


@dataclass(frozen=True)
class EstimatorModel(Model):
    """A ``frozen`` one is used as it is. Otherwise a copy is fitted on each context."""

    estimator: Any
    columns: Columns
    frozen: bool

    @property
    def name(self) -> str:
        """The class of the estimator and, of a pipeline, of its last step."""
        steps = getattr(self.estimator, "steps", None)
        return type(self.estimator).__name__ + (
            f" ({type(steps[-1][1]).__name__})" if steps else ""
        )

    def refittable(self) -> "EstimatorModel | None":
        """The same recipe, to be fitted afresh, if the estimator can be copied."""
        recipe = self.estimator
        recipe = recipe.estimator if isinstance(recipe, FrozenEstimator) else recipe
        if not hasattr(recipe, "get_params"):
            return None
        frozen_part = any(
            isinstance(part, FrozenEstimator) for part in recipe.get_params().values()
        )
        return None if frozen_part else replace(self, estimator=recipe, frozen=False)

    def condition(self, context: Sample, seed: int) -> "EstimatorPredictor":
        """The estimator, or a copy fitted on the context."""
        assert context.frame is not None
        inputs, estimator = self._inputs(context.frame), self.estimator
        if not self.frozen:
            with _explained(self.name, "fit the context"):
                # CatBoost may have been told of its categories by ``fit``.
                told = hasattr(estimator, "get_cat_feature_indices") and is_fitted(estimator)
                told = told and "cat_features" not in estimator.get_params()
                extra = {"cat_features": estimator.get_cat_feature_indices()} if told else {}
                estimator = _fresh(estimator, seed)
                labels = context.frame[self.columns.label]
                estimator.fit(self.shown(context.frame, inputs), labels, **extra)
        return EstimatorPredictor(self, estimator, inputs, context)

    def shown(self, frame: pd.DataFrame, inputs: dict[Any, Any]) -> Any:
        """A copy of those of the ``inputs`` that the frame has, as the estimator takes them."""
        rows = frame[[name for name in inputs if name in frame]].rename(columns=inputs).copy()
        if type(self.estimator).__module__.startswith(_NO_TEXT):
            text = [
                name for name, dtype in rows.dtypes.items() if pd.api.types.is_string_dtype(dtype)
            ]
            rows = rows.astype(dict.fromkeys(text, "category"))
        return self.columns.as_given(rows)

    def _inputs(self, frame: pd.DataFrame) -> dict[Any, Any]:
        """The columns that it was fitted on, in order, each with its name then; or the features."""
        others = [name for name in frame.columns if name != self.columns.label]
        names = self.fitted_names
        numbered = names == list(map(str, range(len(names))))  # CatBoost's names for an array's
        # A name may differ in case or spacing: LightGBM itself puts underscores for spaces.
        ours = {loose(name): name for name in others} | {str(name): name for name in others}
        found = {own: n for n in names if (own := ours.get(n, ours.get(loose(n)))) is not None}
        if found and (len(found) == len(names) or not numbered):
            return found
        every = getattr(self.estimator, "n_features_in_", None) == len(others)
        inputs = others if every else self.columns.features
        return dict(
            zip(inputs, names if numbered and len(names) == len(inputs) else inputs, strict=True)
        )

    @property
    def fitted_names(self) -> list[str]:
        """Those of the columns that it was fitted on, if it knows them."""
        names = getattr(self.estimator, "feature_names_in_", None)
        names = getattr(self.estimator, "feature_names_", None) if names is None else names
        return [] if names is None else list(names)


@dataclass(frozen=True)
class EstimatorPredictor(Predictor):
    """A fitted estimator."""

    model: EstimatorModel
    estimator: Any
    inputs: dict[Any, Any]
    context: Sample

    def identity(self) -> Identity:
        """A pickle's bytes vary, so the estimator is known by what it predicts of the context."""
        answers = self.predict(self.context.take(np.arange(min(200, len(self.context.y)))))
        digest = hashlib.sha256(
            answers.distribution.astype(np.float16).tobytes()
            if answers.mean is None
            else np.char.mod("%.4g", answers.mean).tobytes()
        )
        note = (
            f"The {self.model.name} was audited as it was fitted, and the context is its reference."
            if self.model.frozen
            else f"Copies of the {self.model.name} were fitted on the context, and cross-validated."
        )
        return Identity(digest.hexdigest(), OWN_LICENCE, (note,))

    def predict(self, query: Sample) -> Prediction:
        """Its own classes or values, with its probabilities or else its scores."""
        assert query.frame is not None
        estimator, target = self.estimator, self.model.columns.target
        advice = ""
        if absent := [name for name in self.inputs if name not in query.frame]:
            advice = f" The query lacks the context's {quoted(absent)}."
        elif lacking := [n for n in self.model.fitted_names if n not in self.inputs.values()]:
            advice = f" It was fitted on {quoted(lacking)}, which the context lacks."

        def ask(method: str) -> np.ndarray:
            return np.asarray(
                getattr(estimator, method)(self.model.shown(query.frame, self.inputs))
            )

        with _explained(self.model.name, "predict", advice):
            points = ask("predict").reshape(len(query.x)) if hasattr(estimator, "predict") else None
            if not query.classes:
                return Prediction.of_values(np.asarray_chkfinite(points, float))
            decided = None if points is None else self._numbers(points)
            if probabilistic := hasattr(estimator, "predict_proba"):
                scores = np.asarray_chkfinite(ask("predict_proba"), float)
                scores = np.c_[1 - scores, scores] if scores.ndim == 1 else scores
            elif hasattr(estimator, "decision_function"):
                margins = np.asarray_chkfinite(ask("decision_function"), float)
                scores = special.softmax(
                    np.c_[0 * margins, margins] if margins.ndim == 1 else margins, 1
                )
            else:
                return Prediction(np.eye(query.classes)[decided], probabilistic=False)
            numbers = target.numbers_of(getattr(estimator, "classes_", target.classes))
            if scores.shape != (len(query.x), len(numbers)) or scores.min() < 0:
                raise ValueError(f"it gave no probability for each of {len(numbers)} classes")
            distribution = scores @ (numbers[:, None] == np.arange(query.classes))
            if (numbers < 0).any():  # the share of a class that the context lacks goes to the rest
                distribution /= distribution.sum(1, keepdims=True)
        return Prediction(distribution, None, decided, probabilistic)

    def _numbers(self, labels: np.ndarray) -> np.ndarray:
        numbers = self.model.columns.target.numbers_of(labels)
        if (numbers < 0).any():
            raise InputError(
                f"The {self.model.name} predicts {str(labels[numbers < 0][0])!r}, which is no class of "
                "the context. Give the context the labels that the model was fitted on or, if that is "
                "a probability, store it in a column and pass predictions=."
            )
        return numbers
