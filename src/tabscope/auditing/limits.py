"""What a model must keep to, and the one rule that says whether it does."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy import special

from tabscope.core.errors import InputError, quoted
from tabscope.core.results import State, above
from tabscope.core.sample import Sample
from tabscope.estimation.estimates import Estimate
from tabscope.estimation.label_free import Z
from tabscope.estimation.tuning import TUNED
from tabscope.metrics import METRICS, DecisionRule, Metric
from tabscope.metrics.own import OwnMetric

_RISE_IN_RATE = 0.05
_RISE_IN_MAE = 0.15  # a share of the reference's
_RARE = 0.1  # the error rate can stay within its tolerance while most of such a class is missed
_FEWEST_OF_A_CLASS = 10  # a class of fewer rows has no score that could be seen to fall
# The loss that is allowed in what is watched for a rare class. Recall rests on few rows.
_ALLOWED_LOSS = {"auc": 0.05, "recall": 0.1, "balanced_error": 0.1}

_NUMBER = r"[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?\s*%?"
# What a metric needs, where that is not probabilities or an interval.
_NEEDS = {
    "mape": "a target of amounts, and the context's has negative values",
    "calibration_ratio": "a target of amounts, which are not negative, or else the probabilities of "
    "one positive class",
}


class Limit(NamedTuple):
    """A metric must stay on its good side of ``value``. A ``tolerance`` is set by the reference."""

    metric: Metric
    value: float
    tolerance: bool = False
    is_floor: bool = False  # says which side that is, for a metric that can be too high and too low

    @property
    def at_least(self) -> bool:
        """Whether the metric must stay above the value."""
        return self.is_floor or bool(self.metric.higher_is_better)

    @classmethod
    def parse(cls, text: str, metrics: Mapping[str, Metric] = METRICS) -> list["Limit"]:
        """Read a requirement such as ``auc>=0.75``, or the two in ``-1<=bias<=1``."""
        pattern = rf"(?s)\s*(?:({_NUMBER})\s*<=?(?=.*<))?(.+?)([<>])=?\s*({_NUMBER})\s*"
        found = re.fullmatch(pattern, str(text))
        name = found[2].strip() if found else ""
        by_name = {own.strip(): metric for own, metric in metrics.items()}
        metric = by_name.get(name) or METRICS.get(name.lower())
        if not found or metric is None:
            raise InputError(
                f"Cannot read the requirement {text!r}. Write one such as 'auc>=0.75' or "
                f"'error_rate<=0.2', on one of {quoted(metrics, len(metrics))}."
            )
        floor, _, sign, number = found.groups()
        limit = cls._of(metric, number, at_least=sign == ">")
        return [cls._of(metric, floor, at_least=True), limit] if floor else [limit]

    @classmethod
    def _of(cls, metric: Metric, number: str, at_least: bool) -> "Limit":
        name, number = metric.name, number.strip()
        value = float(number.rstrip("%")) / (100 if number.endswith("%") else 1)
        if metric.higher_is_better not in (None, at_least):
            better, right_sign = ("higher", ">=") if metric.higher_is_better else ("lower", "<=")
            raise InputError(f"A {better} {name} is better, so write {name}{right_sign}{number}.")
        if not (metric.lowest <= value <= metric.highest and np.isfinite(value)):
            raise InputError(
                f"{name} runs from {metric.lowest:g} to {metric.highest:g}, so it cannot be held "
                f"to {value:g}."
            )
        return cls(metric, value, is_floor=at_least)

    def __str__(self) -> str:
        return f"{self.metric.name}{'>=' if self.at_least else '<='}{self.value:.6g}"

    def chance_broken(self, estimate: Estimate) -> float:
        """The chance that the metric is past the limit, by the side of the interval that faces it."""
        excess = above(estimate.value, self.value)
        side = estimate.value - estimate.low if excess > 0 else estimate.high - estimate.value
        standard_error = np.hypot(side / Z, estimate.chance) + 1e-12
        if self.at_least:
            excess = -excess
        return float(special.ndtr(excess / standard_error))

    def state(self, estimate: Estimate, labels: int, differs: bool, any_labels: bool) -> State:
        """Judge the limit. An estimate that is past it is never ``met``.

        ``labels`` counts the query's own, and ``any_labels`` includes those of earlier windows.
        ``differs`` says that the query's rows or predictions are not like the reference's.
        """
        weight = labels / (labels + TUNED.halfway_labels)

        def bar(ends: tuple[float, float]) -> float:
            return ends[0] + weight * (ends[1] - ends[0])

        if not self.tolerance:
            broken_from = bar(TUNED.own_limit_broken_from)
        elif differs or any_labels:
            broken_from = bar(TUNED.tolerance_broken_from)
        else:
            broken_from = TUNED.unchanged_broken_from
        met_under = bar(TUNED.met_under) if differs else 0.5

        chance = self.chance_broken(estimate)
        if chance > broken_from:
            return "broken"
        return "in_doubt" if chance > met_under else "met"


@dataclass(frozen=True)
class Limits:
    """What the user asked for. ``tolerance`` is a rise in the rate, or a share of the MAE."""

    tolerance: float | None = None
    max_error: float | None = None
    require: Sequence[str] = ()
    watch_recall: bool = False  # as it is once the user has chosen a threshold
    own: Mapping[str, OwnMetric] = field(default_factory=dict)

    def check_values(self) -> None:
        """Refuse what cannot be asked of any target."""
        for name, value in self._of_the_error().items():
            if not 0 <= value < float("inf"):
                raise InputError(f"{name} must be a number of at least 0, not {value}.")
        self.required()

    def _of_the_error(self) -> dict[str, float]:
        given = {"tolerance": self.tolerance, "max_error": self.max_error}
        return {name: value for name, value in given.items() if value is not None}

    def required(self) -> list[Limit]:
        """The limits in ``require``."""
        texts = [self.require] if isinstance(self.require, str) else self.require or ()
        metrics = METRICS | {name: metric.named(name) for name, metric in self.own.items()}
        limits = [limit for text in texts for limit in Limit.parse(text, metrics)]
        for floor, ceiling in permutations(limits, 2):
            are_ends = floor.metric is ceiling.metric and floor.at_least and not ceiling.at_least
            if are_ends and floor.value > ceiling.value:
                raise InputError(f"No model can meet both {floor} and {ceiling}.")
        return limits

    def check(self, context: Sample, decision: DecisionRule) -> None:
        """Refuse, before any long work, what cannot be asked of this target."""
        for name, value in self._of_the_error().items():
            if context.classes and value > 1:
                raise InputError(
                    f"{name} is a rate from 0 to 1: for {value:g}%, give {value / 100:g}."
                )
        for metric in (limit.metric for limit in self.required()):
            if metric.task not in (context.task, None):
                raise InputError(
                    f"{metric.name} is a metric of a {metric.task}, and this is a {context.task}."
                )
            if metric.name == "cost" and decision.costs is None:
                raise InputError(
                    "A requirement on cost needs the cost of each mistake: see --cost."
                )

    def watched(self, context: Sample, reference: dict[str, float | None]) -> list[Limit]:
        """All that the verdict watches, the error's tolerance first. ``reference`` is by metric."""
        limits = [self._error_tolerance(context, reference)]
        if self.max_error is not None:
            limits.append(Limit(limits[0].metric, self.max_error))
        for limit in self.required():
            if limit.metric.name not in reference:
                needs = _NEEDS.get(
                    limit.metric.name, "probabilities or an interval, and this model gives none"
                )
                if limit.metric.counted_by == "ranks":
                    needs = "scores, and these predictions are classes alone"
                raise InputError(f"{limit.metric.name} needs {needs}.")
            limits.append(limit)
        for name in self._watched_by_default(context):
            metric, score = METRICS[name], reference.get(name)
            if score is None or any(limit.metric is metric for limit in limits):
                continue
            loss = _ALLOWED_LOSS[name]
            value = score - loss if metric.higher_is_better else score + loss
            if metric.lowest <= value <= metric.highest:  # no score could break another
                limits.append(Limit(metric, value, tolerance=True))
        return limits

    def _error_tolerance(self, context: Sample, reference: dict[str, float | None]) -> Limit:
        if context.classes:
            rise = _RISE_IN_RATE if self.tolerance is None else self.tolerance
            return Limit(METRICS["error_rate"], (reference["error_rate"] or 0) + rise, True)
        share = _RISE_IN_MAE if self.tolerance is None else self.tolerance
        # A share of an error that is only rounding would be broken by other rounding.
        error = max(reference["mae"] or 0, 1e-4 * float(context.y.std()))
        return Limit(METRICS["mae"], error + share * error, True)

    def _watched_by_default(self, context: Sample) -> list[str]:
        names = ["recall"] if self.watch_recall else []
        if not context.classes:
            return names
        counts = np.bincount(context.y)
        rare_under = _RARE * 2 / context.classes * counts.sum()
        if ((counts >= _FEWEST_OF_A_CLASS) & (counts < rare_under)).any():
            names += ["auc", "recall"] if context.classes == 2 else ["balanced_error"]
        return names
