"""Whether a model has been shown to learn its target, and whether another does better."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from tabscope.core.audit_schema import Challenger
from tabscope.core.prediction import Prediction
from tabscope.estimation.fitted_context import FittedContext
from tabscope.metrics import METRICS, DecisionRule
from tabscope.models.reference import Reference, constant

_SIGNIFICANCE = 0.05
_SECOND_CHANCE = 0.005  # a second test must not let many more chance results through
_CLEARLY_BETTER = 0.025  # about two standard errors


class Skill(NamedTuple):
    """The metric that was tested, with the model's score and that of a guess."""

    learned: bool
    metric: str
    score: float
    constant: float


def p_value_of_gain(gain: np.ndarray, reference: Reference) -> float:
    """One-sided, of a mean gain per held-out row. Rows of one group or stretch count as one."""
    totals = np.bincount(reference.sample.structure.clusters(len(gain)), gain * reference.weights)
    if len(totals) < 2 or np.ptp(totals) <= 1e-12 * np.abs(totals).max():
        return float(len(totals) < 2 or totals[0] <= 0)
    return float(stats.ttest_1samp(totals, 0, alternative="greater").pvalue)


def skill(fitted: FittedContext) -> Skill:
    """Test like against like: probabilities against class shares, and a median against the median.

    A model that is too sure, or gives only a mean, can lose that test and still rank the rows
    well. So its ranking gets a second, stricter one.
    """
    reference = fitted.reference
    own, y, guess = (
        reference.prediction,
        reference.sample.y,
        constant(fitted.context, fitted.folds).prediction,
    )

    def mean(values: np.ndarray) -> float:
        return float(np.average(values, weights=reference.weights))

    if own.mean is None:
        metric = "log_loss" if own.probabilistic else "error_rate"
        losses = [p.losses(y) if own.probabilistic else p.errors(y) for p in (own, guess)]
        scores, outcomes = own.distribution, np.eye(reference.sample.classes)[y]
    else:
        median = Prediction.of_values(own.quantiles([0.5])[:, 0]) if own.probabilistic else own
        metric, losses = "mae", [median.errors(y), guess.errors(y)]
        scores, outcomes = own.mean[:, None], y[:, None]
    first = Skill(
        p_value_of_gain(losses[1] - losses[0], reference) < _SIGNIFICANCE,
        metric,
        *map(mean, losses),
    )
    if first.learned:
        return first
    ranks = [
        side - side.mean(0)
        for side in (stats.rankdata(scores, axis=0), stats.rankdata(outcomes, axis=0))
    ]
    if p_value_of_gain((ranks[0] * ranks[1]).sum(1), reference) >= _SECOND_CHANCE:
        return first
    if own.mean is None:
        return Skill(
            True, "auc", float(METRICS["auc"].score(own, reference.outcomes, DecisionRule())), 0.5
        )
    errors = [
        mean(p.errors(y)) for p in (own, constant(fitted.context, fitted.folds, np.mean).prediction)
    ]
    return Skill(True, "mae", *errors) if errors[0] < errors[1] else first


def challengers(fitted: FittedContext) -> list[Challenger]:
    """The errors of the other models on the same held-out rows."""
    others = [fitted.linear, fitted.forest, *[fitted.judge] * (fitted.judge is not fitted.audited)]
    return [
        Challenger(
            name=other.model.name,
            error=other.reference.error,
            better=p_value_of_gain(
                fitted.reference.errors - other.reference.errors, fitted.reference
            )
            < _CLEARLY_BETTER,
        )
        for other in others
    ]
