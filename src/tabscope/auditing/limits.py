"""What a model must keep to: the tolerance, the user's requirements, and a rare class's default."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tabscope.core.errors import InputError, quoted
from tabscope.core.sample import Sample
from tabscope.metrics import METRICS, DecisionRule, Metric

_RISE_IN_RATE, _RISE_IN_MAE = 0.05, 0.15  # the second is a share of the reference's
_RARE = 0.1  # the error rate can stay within its tolerance while most of such a class is missed
# The fall that is allowed in what is watched for a rare class. Recall rests on few rows.
_FALLS = {"auc": 0.05, "recall": 0.1, "balanced_error": 0.1}


class Requirement(NamedTuple):
    """A metric must stay on its good side of ``limit``. One that is ``relative`` is a tolerance."""

    metric: Metric
    limit: float
    relative: bool = False

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        """From words such as ``auc>=0.75``."""
        found = re.fullmatch(
            r"\s*(\w+)\s*([<>])=?\s*(-?\d*\.?\d+(?:e-?\d+)?)\s*(%?)\s*", str(text).lower()
        )
        if not found or found[1] not in METRICS:
            raise InputError(
                f"Cannot read the requirement {text!r}. Write one such as 'auc>=0.75' or "
                f"'error_rate<=0.2', on one of {quoted(METRICS, len(METRICS))}."
            )
        metric, limit = METRICS[found[1]], float(found[3]) / (100 if found[4] else 1)
        if (found[2] == ">") != metric.higher_is_better:
            better, sign = ("higher", ">=") if metric.higher_is_better else ("lower", "<=")
            raise InputError(
                f"A {better} {metric.name} is better, so write {metric.name}{sign}{found[3]}."
            )
        if not metric.lowest <= limit <= metric.highest:
            raise InputError(
                f"{metric.name} runs from {metric.lowest:g} to {metric.highest:g}, so it "
                f"cannot be held to {limit:g}."
            )
        return cls(metric, limit)

    def __str__(self) -> str:
        return f"{self.metric.name}{'>=' if self.metric.higher_is_better else '<='}{self.limit:.6g}"


@dataclass(frozen=True)
class Limits:
    """What the user asked for. ``tolerance`` is a rise in the rate, or a share of the MAE."""

    tolerance: float | None = None
    max_error: float | None = None
    require: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("tolerance", "max_error"):
            if (value := getattr(self, name)) is not None and not 0 <= value < float("inf"):
                raise InputError(f"{name} must be a number of at least 0, not {value}.")
        self.asked()

    def asked(self) -> list[Requirement]:
        """Those of ``require``."""
        texts = [self.require] if isinstance(self.require, str) else self.require or ()
        return [Requirement.parse(text) for text in texts]

    def check(self, context: Sample, decision: DecisionRule) -> None:
        """Refuse, before any long work, what cannot be asked of this target."""
        for name in ("tolerance", "max_error"):
            if context.classes and (value := getattr(self, name) or 0) > 1:
                raise InputError(
                    f"{name} is a rate from 0 to 1: for {value:g}%, give {value / 100:g}."
                )
        for metric, *_ in self.asked():
            if metric.task != context.task:
                raise InputError(
                    f"{metric.name} is a metric of a {metric.task}, and this is a {context.task}."
                )
            if metric.name == "cost" and decision.costs is None:
                raise InputError(
                    "A requirement on cost needs the cost of each mistake: see --cost."
                )

    def requirements(
        self, context: Sample, reference: dict[str, float | None], threshold_given: bool
    ) -> list[Requirement]:
        """All that the verdict watches, the error's tolerance first. ``reference`` is by metric."""
        name, before = next(iter(reference.items()))
        tolerance = self.tolerance
        if tolerance is None:
            tolerance = _RISE_IN_RATE if context.classes else _RISE_IN_MAE
        # A share of an error that is only rounding would be broken by other rounding.
        before = max(before or 0.0, 0.0 if context.classes else 1e-4 * float(context.y.std()))
        found = [
            Requirement(
                METRICS[name], before + tolerance * (1 if context.classes else before), True
            )
        ]
        if self.max_error is not None:
            found.append(Requirement(METRICS[name], self.max_error))
        for requirement in self.asked():
            if requirement.metric.name not in reference:
                raise InputError(
                    f"{requirement.metric.name} needs probabilities or an interval, and this "
                    "model gives none."
                )
            found.append(requirement)
        counts = np.bincount(context.y) if context.classes else np.ones(1)
        # A class of a few rows has no score that could be seen to fall.
        rare = ((counts >= 10) & (counts < _RARE * 2 / max(2, len(counts)) * counts.sum())).any()
        watched = ["recall"] * threshold_given + (
            ["auc", "recall"] if context.classes == 2 else ["balanced_error"]
        ) * bool(rare)
        for name in dict.fromkeys(watched):
            if (score := reference.get(name)) is not None and name not in [
                r.metric.name for r in found
            ]:
                metric = METRICS[name]
                found.append(
                    Requirement(
                        metric, score + _FALLS[name] * (-1 if metric.higher_is_better else 1), True
                    )
                )
        return found
