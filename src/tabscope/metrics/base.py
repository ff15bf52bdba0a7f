"""What a metric is, and what it is scored against."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.core.results import TaskName

T = TypeVar("T")

LEAST_WEIGHT = 1e-20  # rows that weigh no more than this together have no score


@dataclass(frozen=True)
class Outcomes:
    """Labels, or a belief about them: for each row some outcomes, each with a weight.

    The arrays are (..., rows, outcomes). Leading axes are draws, and give one score each. In a
    classification the outcomes are the classes in order, then any class that the context lacks.
    numpy is slow along so short a last axis, so in memory each outcome's weights lie together.
    """

    weights: np.ndarray
    values: np.ndarray | None = None  # of a regression
    _shared: dict[object, Any] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of_labels(cls, y: np.ndarray, classes: int) -> "Outcomes":
        """From labels (..., rows), with -1 for a class that the context lacks."""
        if classes:
            codes = np.r_[:classes, -1]
            return cls(np.moveaxis(np.equal.outer(codes, y).astype(float), 0, -1))
        return cls(np.ones((*y.shape, 1)), y[..., None])

    @classmethod
    def of_belief(cls, belief: Prediction) -> "Outcomes":
        """From probabilities, or from quantiles at even levels."""
        if belief.mean is None:
            return cls(np.pad(belief.distribution, ((0, 0), (0, 1))))
        shape = belief.distribution.shape
        return cls(np.full(shape, 1 / shape[1]), belief.distribution)

    def weighted(self, rows: np.ndarray) -> "Outcomes":
        """With each row's weights multiplied by its entry in ``rows`` (..., rows)."""
        weights = np.multiply(self.weights.mT, rows[..., None, :], order="C")
        return Outcomes(weights.mT, self.values)

    def once(self, prediction: Prediction, key: object, work: Callable[[], T]) -> T:
        """Do some work on a prediction that several metrics need, the first time that it is asked for."""
        key = (id(prediction), key)
        if key not in self._shared:
            self._shared[key] = (work(), prediction)  # held, so that no other gets its id
        return self._shared[key][0]

    def mean(self, losses: np.ndarray) -> np.ndarray:
        """Of a loss for each row and outcome."""
        return ratio(self.sums(losses).sum(-1), self.total)

    def sums(self, losses: np.ndarray) -> np.ndarray:
        """For each outcome, the weighted sum of its losses over the rows."""
        if self.weights.ndim > losses.ndim:  # every draw has the same losses
            return np.vecdot(self.weights.mT, np.ascontiguousarray(losses.mT, float))
        return np.einsum("...ro,...ro->...o", self.weights, losses, dtype=float)

    @cached_property
    def by_row(self) -> np.ndarray:
        """The weights summed over the outcomes."""
        return self.weights.sum(-1)

    @cached_property
    def by_outcome(self) -> np.ndarray:
        """The weights summed over the rows."""
        return self.weights.sum(-2)

    @cached_property
    def total(self) -> np.ndarray:
        """Of all the weights."""
        return self.by_outcome.sum(-1)


@dataclass(frozen=True)
class DecisionRule:
    """How probabilities become decisions, what each mistake costs, and what can be measured."""

    positive: int | None = None  # without one, a metric of one class is averaged over all
    threshold: float | None = None  # None leaves the decision to the model
    costs: np.ndarray | None = None  # (true class, decided class)
    has_scores: bool = True  # False if the predictions are classes alone
    of_amounts: bool = False  # whether a regression's values are amounts, which are not negative

    def chosen(self, prediction: Prediction, number: int) -> np.ndarray:
        """The rows that are called this class."""
        if self.threshold is None:
            return prediction.point == number
        return prediction.distribution[:, number] >= self.threshold


Score = Callable[[Prediction, Outcomes, DecisionRule], np.ndarray]


@dataclass(frozen=True)
class Quotient:
    """A score that is one sum over the rows divided by another."""

    sums: Callable[[Prediction, Outcomes, DecisionRule], tuple[np.ndarray, np.ndarray]]

    def __call__(
        self, prediction: Prediction, outcomes: Outcomes, rule: DecisionRule
    ) -> np.ndarray:
        """NaN unless the second sum is positive."""
        above, below = self.sums(prediction, outcomes, rule)
        return above / np.where((below > 0) & (outcomes.total > LEAST_WEIGHT), below, np.nan)


def _always(prediction: Prediction, decision: DecisionRule) -> bool:
    return True


@dataclass(frozen=True)
class Metric:
    """``score`` is NaN where the metric is undefined, as precision is if no row is chosen."""

    name: str
    task: TaskName | None  # None if it serves both
    score: Score
    higher_is_better: bool | None  # None if it can be too high and too low
    lowest: float = 0.0
    highest: float = 1.0
    applies: Callable[[Prediction, DecisionRule], bool] = _always
    # What must be counted of a long table to give its score: see ``tally.py``.
    counted_by: Literal["mean", "sums", "confusion", "ranks", "moments", "median", "rows"] = "mean"
    of_decisions: bool = False  # whether the confusion counts can stand for the "rows"

    def __reduce__(self) -> tuple[object, ...]:
        """A worker looks it up by its name."""
        return _registered, (self.name,)


def _registered(name: str) -> Metric:
    from tabscope.metrics import METRICS

    return METRICS[name]


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """NaN where there is next to nothing to divide by."""
    return part / np.where(whole > LEAST_WEIGHT, whole, np.nan)


def over_classes(
    of_class: Callable[[Prediction, Outcomes, int, DecisionRule], np.ndarray],
) -> Score:
    """The score of the positive class, or its mean over the classes that occur."""

    def score(prediction: Prediction, outcomes: Outcomes, decision: DecisionRule) -> np.ndarray:
        if decision.positive is not None:
            return of_class(prediction, outcomes, decision.positive, decision)
        classes = range(outcomes.weights.shape[-1] - 1)
        scores = np.stack([of_class(prediction, outcomes, c, decision) for c in classes], -1)
        occurs = outcomes.by_outcome[..., :-1] > LEAST_WEIGHT
        return ratio((np.nan_to_num(scores) * occurs).sum(-1), occurs.sum(-1))

    return score
