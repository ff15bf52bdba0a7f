"""A user's own metric: their function, scored against labels or a belief as any other metric is."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from tabscope.core.errors import InputError
from tabscope.core.prediction import Prediction
from tabscope.core.sample import NO_WEIGHT
from tabscope.metrics import METRICS
from tabscope.metrics.base import LEAST_WEIGHT, DecisionRule, Metric, Outcomes
from tabscope.metrics.tally import Tally

_TRIAL_ROWS = 2000
_ROWS_OF_A_BELIEF = 20_000  # that stand for it, before a function that takes no weights


@dataclass(frozen=True, eq=False)
class OwnMetric:
    """What ``make_metric`` gives."""

    function: Callable[..., Any]
    higher_is_better: bool
    response: str

    @cached_property
    def takes_weights(self) -> bool:
        """Whether the function can be called with ``sample_weight``."""
        try:
            inspect.signature(self.function).bind_partial(sample_weight=None)
        except (TypeError, ValueError):
            return False
        return True

    def named(self, name: str, score: "OwnScore | None" = None) -> Metric:
        """As a metric. Without a ``score`` it can only be given limits."""
        return Metric(
            name=name,
            task=None,
            score=score or _no_score,
            higher_is_better=self.higher_is_better,
            lowest=-np.inf,
            highest=np.inf,
            counted_by="rows",
        )


def _no_score(prediction: Prediction, outcomes: Outcomes, rule: DecisionRule) -> np.ndarray:
    return np.full_like(outcomes.total, np.nan)


def make_metric(
    function: Callable[..., Any],
    higher_is_better: bool = True,
    response: Literal["prediction", "probability"] = "prediction",
) -> OwnMetric:
    """Make a metric for the ``metrics`` of an audit or a monitor, from a function of your own.

    Args:
        function: Called as ``function(y_true, y_pred, sample_weight=w)``, with arrays of your own
            labels. It gives one number, which may be a mean or a total.
        higher_is_better: Whether a requirement on it is a floor, or else a ceiling.
        response: ``"probability"`` gives it probabilities in place of ``y_pred``: a column for each
            class in sorted order or, of two classes, that of ``positive`` or else of the last.

    Example:
        >>> import tabscope
        >>> from sklearn.datasets import load_breast_cancer
        >>> def missed(y_true, y_pred, sample_weight):
        ...     return sample_weight @ ((y_true == 0) & (y_pred == 1))
        >>> metrics = {"missed": tabscope.make_metric(missed, higher_is_better=False)}
        >>> table = load_breast_cancer(as_frame=True).frame
        >>> result = tabscope.audit(table, "target", metrics=metrics, require=["missed<=20"])
        >>> result.metrics["missed"]["state"]
        'met'
    """
    if not callable(function):
        raise InputError(f"make_metric needs a function, not {function!r}.")
    if higher_is_better not in (True, False):
        raise InputError(f"higher_is_better is True or False, not {higher_is_better!r}.")
    if response not in ("prediction", "probability"):
        raise InputError(f"response is 'prediction' or 'probability', not {response!r}.")
    return OwnMetric(function, bool(higher_is_better), response)


def check_own(metrics: object) -> None:
    """Refuse anything but a mapping from new names to what ``make_metric`` gives."""
    example = "as in metrics={'profit': tabscope.make_metric(f)}"
    if not isinstance(metrics, Mapping):
        raise InputError(f"Give each metric a name, {example}.")
    for name, metric in metrics.items():
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"A metric's name is text, {example}, and not {name!r}.")
        if name.strip().lower() in METRICS:
            raise InputError(f"{name!r} is the name of one of tabscope's metrics. Choose another.")
        if not isinstance(metric, OwnMetric):
            raise InputError(f"Make the metric {name!r} with make_metric, {example}.")


@dataclass(frozen=True, eq=False)
class OwnScore:
    """Calls the function once for each draw. Where it raises or gives no number, the score is NaN.

    A belief reaches it as a row for each outcome, with that outcome's weight. A function that does
    not count a weight of 2 as two rows gets repeated rows instead.
    """

    own: OwnMetric
    labels: np.ndarray  # by class number, as the user has them; empty in a regression
    positive: int | None = None  # the class that the user named
    weight_unit: float = 1.0  # what turns weights back into the user's
    weighs: bool = True
    is_total: bool = False  # whether it doubles with the rows; needed only if it does not weigh
    total: float | None = None  # the weight that any rows are made to stand for

    def __call__(
        self, prediction: Prediction, outcomes: Outcomes, rule: DecisionRule
    ) -> np.ndarray:
        """One score for each draw."""
        weights, values = outcomes.weights, outcomes.values
        if values is None:  # a class that the context lacks has no label to be given by
            weights, values = weights[..., :-1], self.labels
        shape = np.broadcast_shapes(weights.shape, values.shape)
        weights, values = np.broadcast_to(weights, shape), np.broadcast_to(values, shape)
        answers, scores = self._answers(prediction, rule), np.full(shape[:-2], np.nan)
        wholes = np.broadcast_to(outcomes.total, shape[:-2])
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            for draw in np.ndindex(shape[:-2]):
                cells = np.nonzero(weights[draw])
                try:
                    scores[draw] = self._of_rows(
                        y=values[draw][cells],
                        answers=answers[cells[0]],
                        weights=weights[draw][cells],
                        rows=len(answers),
                        whole=float(wholes[draw]),
                    )
                except Exception:  # as many of scikit-learn's do on rows of one class
                    continue
        return np.where(np.isfinite(scores), scores, np.nan)

    def _answers(self, prediction: Prediction, rule: DecisionRule) -> np.ndarray:
        """What the function gets as ``y_pred``."""
        if prediction.mean is not None:
            return prediction.mean
        if self.own.response == "probability":
            in_order = np.argsort(self.labels)
            if len(in_order) > 2:
                return prediction.distribution[:, in_order]
            return prediction.distribution[
                :, in_order[1] if self.positive is None else self.positive
            ]
        if rule.threshold is None or rule.positive is None:
            return self.labels[prediction.point]
        chosen = rule.chosen(prediction, rule.positive)
        if len(self.labels) == 2:
            return self.labels[np.where(chosen, rule.positive, 1 - rule.positive)]
        scores = prediction.distribution.copy()
        scores[:, rule.positive] = np.where(chosen, np.inf, -np.inf)
        return self.labels[scores.argmax(1)]

    def _of_rows(
        self, y: np.ndarray, answers: np.ndarray, weights: np.ndarray, rows: int, whole: float
    ) -> float:
        """``rows`` counts those of the table, of which each may be here with several outcomes.

        Their weight is ``whole``, with that of any whose class the function cannot be given.
        """
        found = total = float(weights.sum())
        if found <= LEAST_WEIGHT:
            return np.nan
        if self.total is not None and not np.isclose(self.total, whole, 1e-9):
            total = found * self.total / whole
        if self.weighs:
            weights = np.where(weights > NO_WEIGHT, weights, 0.0)
            return self._call(y, answers, weights * (total / found * self.weight_unit))
        count = _ROWS_OF_A_BELIEF if len(y) > rows else len(y)
        rounding = np.random.default_rng(0).random(len(y))
        taken = np.arange(len(y)).repeat((weights * (count / found) + rounding).astype(int))
        score = self._call(y[taken], answers[taken], np.ones(len(taken)))
        return score * (total / len(taken)) if self.is_total else score

    def _call(self, y: np.ndarray, answers: np.ndarray, weights: np.ndarray) -> float:
        keywords = {"sample_weight": weights} if self.own.takes_weights else {}
        return float(self.own.function(y, answers, **keywords))

    def tried(
        self,
        name: str,
        prediction: Prediction,
        y: np.ndarray,
        rule: DecisionRule,
        is_weighted: bool,
    ) -> Metric:
        """The metric, once a trial on the reference's rows has shown how the function counts rows."""
        is_classification = prediction.mean is None
        if self.own.response == "probability" and not (
            is_classification and prediction.probabilistic
        ):
            raise InputError(f"The metric {name!r} needs probabilities, and this model gives none.")
        rng = np.random.default_rng(0)
        rows = rng.permutation(len(y))[:_TRIAL_ROWS]
        given = y
        if is_classification:
            rows = np.union1d(rows, np.unique(y, return_index=True)[1])
            given = self.labels[y]
        answers, times = self._answers(prediction, rule), rng.integers(1, 6, len(rows))

        def on(rows: np.ndarray, weights: np.ndarray | float = 1.0) -> float:
            return self._call(given[rows], answers[rows], weights * np.ones(len(rows)))

        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                once, twice = on(rows), on(rows.repeat(2))
                weighted, repeated = on(rows, times), on(rows.repeat(times))
        except Exception as error:
            raise InputError(
                f"The metric {name!r} fails on the context's rows: {type(error).__name__}: {error}. "
                "It is called as f(y_true, y_pred, sample_weight=w), and must give one number."
            ) from error
        # A weighted quantile need not be the very same number as that of repeated rows.
        slack = 0.1 * abs(repeated - once) + 1e-9 * abs(repeated)
        weighs = self.own.takes_weights and not abs(weighted - repeated) > slack
        if is_weighted and not weighs and (weighted == once or not self.own.takes_weights):
            raise InputError(
                f"The metric {name!r} does not use its sample_weight, so it cannot be weighted."
            )
        is_total = abs(twice - 2 * once) < abs(twice - once)
        score = replace(self, weighs=weighs or is_weighted, is_total=is_total)
        metric = self.own.named(name, score)
        return replace(metric, of_decisions=score._is_of_decisions(prediction[rows], y[rows], rule))

    def _is_of_decisions(self, prediction: Prediction, y: np.ndarray, rule: DecisionRule) -> bool:
        """Whether the confusion counts of these rows give the same score as the rows do."""
        # Of more classes, the counts do not say what a row that the threshold passes over is called.
        is_counted = len(self.labels) == 2 or (len(self.labels) > 2 and rule.threshold is None)
        if not (is_counted and self.weighs and self.own.response == "prediction"):
            return False
        on_rows = self(prediction, Outcomes.of_labels(y, len(self.labels)), rule)
        on_counts = self(*Tally.of([], prediction, y, rule).confusion_as_rows(), rule)
        return bool(np.isclose(on_counts, on_rows, rtol=1e-9, atol=0))


def standing_for(metric: Metric, total: float) -> Metric:
    """The metric as it would be on rows of this ``total`` weight. That changes only a user's total."""
    if not isinstance(metric.score, OwnScore):
        return metric
    return replace(metric, score=replace(metric.score, total=total))
