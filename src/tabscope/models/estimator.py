"""Any scikit-learn-style estimator or pipeline. It is given the user's own frame."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from tabscope.core.errors import InputError
from tabscope.core.prediction import Prediction
from tabscope.core.results import TaskName
from tabscope.core.sample import Sample
from tabscope.models.protocol import Identity
from tabscope.tables import Target

OWN_LICENCE = "your own model"


@dataclass(frozen=True)
class Columns:
    """What the columns of a sample's frame are to a model."""

    target: Target
    label: object  # the frame's name for the target
    features: list[object]  # those with no other role


def task_of(estimator: Any) -> TaskName | None:
    """The task that an estimator says it is for."""
    if hasattr(estimator, "predict_proba") or hasattr(estimator, "classes_"):
        return "classification"
    tags = estimator.__sklearn_tags__() if hasattr(estimator, "__sklearn_tags__") else None
    tasks: dict[Any, TaskName] = {"classifier": "classification", "regressor": "regression"}
    return tasks.get(getattr(tags, "estimator_type", None))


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


@contextmanager
def _explained(name: str, doing: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the user's code can raise anything
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"The {name} failed to {doing}: {reason}") from error


@dataclass(frozen=True)
class EstimatorModel:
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
        return (
            EstimatorModel(self.estimator, self.columns, False)
            if hasattr(self.estimator, "get_params")
            else None
        )

    def condition(self, context: Sample, seed: int) -> "EstimatorPredictor":
        """The estimator, or a copy fitted on the context."""
        assert context.frame is not None
        inputs, estimator = self._inputs(context.frame), self.estimator
        if not self.frozen:
            with _explained(self.name, "fit the context"):
                estimator = clone(estimator)
                unset = [
                    n
                    for n, v in estimator.get_params().items()
                    if n.endswith("random_state") and v is None
                ]
                estimator.set_params(**dict.fromkeys(unset, seed))
                estimator.fit(context.frame[inputs], context.frame[self.columns.label])
        return EstimatorPredictor(self, estimator, inputs, context)

    def _inputs(self, frame: pd.DataFrame) -> list[Any]:
        """The columns that it was fitted on, in that order; or else the features."""
        others = [name for name in frame.columns if name != self.columns.label]
        names = getattr(
            self.estimator, "feature_names_in_", getattr(self.estimator, "feature_names_", None)
        )
        # LightGBM puts underscores for spaces.
        by_name = {str(name).replace(" ", "_"): name for name in others} | {
            str(n): n for n in others
        }
        if names is not None and all(name in by_name for name in names):
            return [by_name[name] for name in names]
        if getattr(self.estimator, "n_features_in_", None) == len(others):
            return others
        return self.columns.features


@dataclass(frozen=True)
class EstimatorPredictor:
    """A fitted estimator."""

    model: EstimatorModel
    estimator: Any
    inputs: list[Any]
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
        if absent := [name for name in self.inputs if name not in query.frame]:
            raise InputError(
                f"The {self.model.name} needs the column {absent[0]!r} in the query too."
            )
        rows, estimator = query.frame[self.inputs], self.estimator
        with _explained(self.model.name, "predict"):
            points = np.asarray(estimator.predict(rows)).reshape(len(rows))
            if not query.classes:
                return Prediction.of_values(np.asarray_chkfinite(points, float))
            decided, probabilistic = self._numbers(points), hasattr(estimator, "predict_proba")
            if probabilistic:
                scores = np.asarray_chkfinite(estimator.predict_proba(rows), float)
            elif hasattr(estimator, "decision_function"):
                margins = np.asarray_chkfinite(estimator.decision_function(rows), float)
                scores = special.softmax(
                    np.c_[0 * margins, margins] if margins.ndim == 1 else margins, 1
                )
            else:
                return Prediction(np.eye(query.classes)[decided], probabilistic=False)
            numbers = self.model.columns.target.numbers_of(
                getattr(estimator, "classes_", self.model.columns.target.classes)
            )
            distribution = scores @ (numbers[:, None] == np.arange(query.classes))
        return Prediction(distribution, None, decided, probabilistic)

    def _numbers(self, labels: np.ndarray) -> np.ndarray:
        numbers = self.model.columns.target.numbers_of(labels)
        if (numbers < 0).any():
            raise InputError(
                f"The {self.model.name} predicts {str(labels[numbers < 0][0])!r}, which is no class of "
                "the context. Give the context the labels that the model was fitted on."
            )
        return numbers
