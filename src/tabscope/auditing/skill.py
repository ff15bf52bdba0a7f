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
    own, y = reference.prediction, reference.sample.y
    guess = constant(fitted.context, fitted.folds).prediction

    def mean(values: np.ndarray) -> float:
        return float(np.average(values, weights=reference.weights))

    if own.mean is not None:
        median = Prediction.of_values(own.quantiles([0.5])[:, 0]) if own.probabilistic else own
        metric, losses, guessed = "mae", median.errors(y), guess.errors(y)
    elif own.probabilistic:
        metric, losses, guessed = "log_loss", own.losses(y), guess.losses(y)
    else:
        metric, losses, guessed = "error_rate", own.errors(y), guess.errors(y)
    learned = p_value_of_gain(guessed - losses, reference) < _SIGNIFICANCE
    by_loss = Skill(learned, metric, mean(losses), mean(guessed))
    if learned or not _ranks_well(reference):
        return by_loss

    if not fitted.audited.model.gives_scores:
        error = float(METRICS["balanced_error"].score(own, reference.outcomes, DecisionRule()))
        return Skill(True, "balanced_error", error, 1 - 1 / fitted.context.classes)
    if own.mean is None:
        auc = float(METRICS["auc"].score(own, reference.outcomes, DecisionRule()))
        return Skill(True, "auc", auc, 0.5)
    error, guess_error = reference.error, constant(fitted.context, fitted.folds, mean=True).error
    return Skill(True, "mae", error, guess_error) if error < guess_error else by_loss


def _ranks_well(reference: Reference) -> bool:
    """Whether the ranks of the predictions and of the labels go together by more than chance."""
    own, y = reference.prediction, reference.sample.y
    if own.mean is None:
        sides = own.distribution, np.eye(reference.sample.classes)[y]
    else:
        sides = own.mean[:, None], y[:, None]
    ranks = (stats.rankdata(side, axis=0) for side in sides)
    predicted, observed = (own - np.average(own, 0, reference.sample.importance) for own in ranks)
    return p_value_of_gain((predicted * observed).sum(1), reference) < _SECOND_CHANCE


def challengers(fitted: FittedContext) -> list[Challenger]:
    """The errors of the other models on the same held-out rows."""
    others = [fitted.linear, fitted.forest]
    if fitted.judge is not fitted.audited:
        others.append(fitted.judge)
    found = []
    for other in others:
        gain = fitted.reference.errors - other.reference.errors
        better = p_value_of_gain(gain, fitted.reference) < _CLEARLY_BETTER
        found.append(Challenger(name=other.model.name, error=other.reference.error, better=better))
    return found
