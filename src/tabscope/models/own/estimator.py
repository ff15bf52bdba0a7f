"""Any scikit-learn-style estimator or pipeline. It is given the user's own frame."""

import copy
import hashlib
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tabscope.core.errors import InputError, quoted
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.models.own import copies, parts
from tabscope.models.protocol import OWN_LICENCE, Identity, Model, Predictor
from tabscope.tables import Target

_IDENTIFYING_ROWS = 200


@dataclass(frozen=True)
class Columns:
    """What the columns of a sample's frame are to a model."""

    target: Target
    label: object  # the frame's name for the target
    inputs: Mapping[Any, Any]  # the columns that it gets, in order, each with its own name for it
    as_given: Callable[[pd.DataFrame], Any]  # makes rows the kind of table that the user gave

    def shown(self, frame: pd.DataFrame) -> Any:
        """A copy of those of the inputs that the frame has, as the model takes them."""
        rows = frame[[name for name in self.inputs if name in frame]]
        return self.as_given(rows.rename(columns=self.inputs).copy())


@contextmanager
def explained(name: str, doing: str, advice: str = "") -> Iterator[None]:
    """Turn whatever the user's model raises into one message."""
    try:
        with warnings.catch_warnings():  # the columns have been matched
            warnings.filterwarnings("ignore", "X (has|does not have valid) feature names")
            yield
    except InputError:
        raise
    except Exception as error:  # the user's code can raise anything
        reason = " ".join(str(error).split())[:400].rstrip(".") or type(error).__name__
        raise InputError(f"The {name} failed to {doing}: {reason}.{advice}") from error


@dataclass(frozen=True)
class EstimatorModel(Model):
    """A ``frozen`` one is used as it is. Otherwise ``learn`` makes a copy for each context."""

    estimator: Any
    columns: Columns
    frozen: bool
    learn: Callable[..., Any] = copies.fitted_copy
    notes: tuple[str, ...] = ()
    in_context: bool = False

    @property
    def name(self) -> str:
        """The class of the estimator and, of a pipeline, of its last step."""
        name = type(getattr(self.estimator, "native", self.estimator)).__name__
        steps = getattr(self.estimator, "steps", None)
        return f"{name} ({type(steps[-1][1]).__name__})" if steps else name

    def refittable(self) -> Model | None:
        """The same estimator, with the models in it learned afresh from each context."""
        if not copies.learners_in(self.estimator):
            return None
        return replace(self, frozen=False, learn=copies.relearned)

    def condition(self, context: Sample, seed: int) -> "EstimatorPredictor":
        """The estimator, or a copy fitted on the context."""
        assert context.frame is not None
        estimator = self.estimator
        if not self.frozen:
            with explained(self.name, "fit the context"):
                rows, labels = self.columns.shown(context.frame), context.frame[self.columns.label]
                estimator = self.learn(estimator, rows, labels, context.structure.group, seed)
        return EstimatorPredictor(self, _with_a_margin_per_class(estimator), context)


def _is_pairwise(estimator: Any) -> bool:
    """Whether its margins are one for each pair of classes. Three classes make three of either."""
    shape = getattr(estimator, "decision_function_shape", None)
    return shape == "ovo" and len(getattr(estimator, "classes_", ())) > 2


def _with_a_margin_per_class(estimator: Any) -> Any:
    if _is_pairwise(parts.final_step(estimator)):
        estimator = copy.deepcopy(estimator)
        parts.final_step(estimator).decision_function_shape = "ovr"
    return estimator


@dataclass(frozen=True)
class EstimatorPredictor(Predictor):
    """A fitted estimator."""

    model: EstimatorModel
    estimator: Any
    context: Sample

    def identity(self) -> Identity:
        """A pickle's bytes vary, so the estimator is known by what it predicts of the context."""
        rows = np.arange(min(_IDENTIFYING_ROWS, len(self.context.y)))
        answers = self.predict(self.context.take(rows))
        if answers.mean is None:
            content = answers.distribution.astype(np.float16).tobytes()
        else:
            content = np.char.mod("%.4g", answers.mean).tobytes()
        name = self.model.name
        if self.model.frozen:
            note = f"The {name} was audited as it was fitted, and the context is its reference."
        else:
            note = f"Copies of the {name} were fitted on the context, and cross-validated."
        return Identity(hashlib.sha256(content).hexdigest(), OWN_LICENCE, (note, *self.model.notes))

    def predict(self, query: Sample) -> Prediction:
        """Its own classes or values, with its probabilities or else its scores.

        A query's row for which it has no answer is NaN. The context's rows all need one.
        """
        assert query.frame is not None
        with explained(self.model.name, "predict", self._advice(query.frame)):
            if query.classes:
                prediction = self._classes(query.frame)
            else:
                values = self._ask("predict", query.frame).astype(float).reshape(len(query.x))
                prediction = Prediction.of_values(np.where(np.isfinite(values), values, np.nan))
        missing = np.isnan(prediction.distribution).any(1) & ~np.isnan(query.y)
        if missing.any():
            raise InputError(
                f"The {self.model.name} gave no prediction for {missing.sum():,} of the context's "
                "rows. Its reference needs one for each: mend those rows, or leave them out."
            )
        return prediction

    def _advice(self, frame: pd.DataFrame) -> str:
        inputs = self.model.columns.inputs
        absent = [name for name in inputs if name not in frame]
        if absent:
            return f" The query lacks the context's {quoted(absent)}."
        lacking = [name for name in parts.own_names(self.estimator) if name not in inputs.values()]
        return f" It was fitted on {quoted(lacking)}, which the context lacks." if lacking else ""

    def _ask(self, method: str, frame: pd.DataFrame) -> np.ndarray:
        return np.asarray(getattr(self.estimator, method)(self.model.columns.shown(frame)))

    def _classes(self, frame: pd.DataFrame) -> Prediction:
        count = len(self.model.columns.target.classes)
        decided, missing = None, np.zeros(len(frame), bool)
        scores, labels = self._scores(frame), None
        if scores is not None and parts.takes_the_likeliest(self.estimator):
            labels = np.asarray(self.estimator.classes_)[scores.argmax(1)]  # it need not run again
        elif hasattr(self.estimator, "predict"):
            labels = self._ask("predict", frame).reshape(len(frame))
        if labels is not None:
            places, distinct = pd.factorize(labels)
            decided, missing = np.append(self._numbers(distinct), 0)[places], places < 0
        distribution = np.eye(count)[decided] if scores is None else self._by_class(scores)
        missing = missing | ~np.isfinite(distribution).all(1)
        distribution[missing] = np.nan
        if decided is not None:
            decided[missing] = 0
        probabilistic = hasattr(self.estimator, "predict_proba")
        return Prediction(distribution, decided=decided, probabilistic=probabilistic)

    def _scores(self, frame: pd.DataFrame) -> np.ndarray | None:
        """For each of its own classes, the probability or the softmax of the margins."""
        if hasattr(self.estimator, "predict_proba"):
            scores = self._ask("predict_proba", frame).astype(float)
            return np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores
        if not hasattr(self.estimator, "decision_function"):
            return None
        if any(map(_is_pairwise, parts.parts_of(self.estimator))):  # a wrapper may pass them on
            return None
        margins = self._ask("decision_function", frame).astype(float)
        if margins.ndim == 1:
            margins = np.column_stack([np.zeros(len(margins)), margins])
        return np.asarray(special.softmax(margins, 1))

    def _by_class(self, scores: np.ndarray) -> np.ndarray:
        """In the order of the context's classes. The share of one that it lacks goes to the rest."""
        target = self.model.columns.target
        numbers = target.numbers_of(getattr(self.estimator, "classes_", target.classes))
        if scores.shape[1:] != (len(numbers),) or (scores < 0).any():
            raise ValueError(f"it gave no probability for each of {len(numbers)} classes")
        distribution = scores @ (numbers[:, None] == np.arange(len(target.classes)))
        totals = distribution.sum(1, keepdims=True)
        return np.where(
            np.isclose(totals, 1, rtol=0, atol=1e-6), distribution, distribution / totals
        )

    def _numbers(self, labels: np.ndarray) -> np.ndarray:
        numbers = self.model.columns.target.numbers_of(labels)
        if (numbers < 0).any():
            raise InputError(
                f"The {self.model.name} predicts {str(labels[numbers < 0][0])!r}, which is no class of "
                "the context. Give the context the labels that the model was fitted on or, if that is "
                "a probability, store it in a column and pass predictions=."
            )
        return numbers
