"""Which columns and rows are behind the estimate."""

from dataclasses import dataclass

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.core.randomness import stream
from tabscope.drift import Finding
from tabscope.drift.profile import applied
from tabscope.estimation.comparison import Comparison
from tabscope.estimation.fitted_context import FittedContext
from tabscope.models.reference import Reference

# How far a fault must move the predictions, over a constant guess's error, for the model to rely on
# its column. Any movement is enough in a column that is among the most predictive on its own.
_RELIED_ON = 0.08
_RELIED_ON_IF_PREDICTIVE = 0.003
# How many columns are tested: of those that chance explains, that changed, and that are broken.
_TESTED_BY_CHANCE, _TESTED, _MOST_TESTED = 3, 6, 16
# Each column tested costs a prediction of these rows. Only a fault's score decides a verdict.
_ROWS, _ROWS_TO_RANK = 250, 100
_WEIGHT_OF_CHANCE = 0.1  # so that a difference that chance explains never outranks a real one


@dataclass(frozen=True)
class Blame:
    """What the change in one column does to the model."""

    column: int
    score: float
    drift: float
    changed: bool
    fault: Finding | None
    relied_on: bool


def blame_columns(comparison: Comparison, by_chance: bool = True) -> list[Blame]:
    """Every column, the most to blame first. Those that were not tested score 0.

    ``by_chance`` also tests a few whose difference chance explains, if hardly any have changed and
    the model itself can be run on changed rows.
    """
    fitted, drift = comparison.fitted, comparison.drift
    owners = fitted.context.owners
    sizes = np.zeros(owners[-1] + 1)
    np.maximum.at(sizes, owners, drift.sizes)
    changed = {int(owners[finding.feature]) for finding in drift.findings}
    faults = {int(owners[f.feature]): f for f in reversed(drift.faults) if f.is_broken}
    predictive, fewest = set(), 0
    if fitted.audited.model.takes_changed_rows:
        predictive = set(owners[fitted.profile.probes.most_predictive])
        fewest = _TESTED_BY_CHANCE if by_chance else 0

    def suspicion(column: int) -> tuple[bool, bool, bool, float]:
        return column in faults, column in changed, column in changed & predictive, sizes[column]

    count = max(len(faults), min(_TESTED, max(fewest, len(changed))))
    suspects = sorted(range(len(sizes)), key=suspicion, reverse=True)[: min(count, _MOST_TESTED)]
    effects = _effects(comparison, suspects, _ROWS if faults else _ROWS_TO_RANK)
    blames = []
    for column, size in enumerate(sizes.tolist()):
        score = effects.get(column, 0.0) * (1 if column in changed else _WEIGHT_OF_CHANCE)
        bar = _RELIED_ON_IF_PREDICTIVE if column in predictive else _RELIED_ON
        blames.append(
            Blame(
                column=column,
                score=score,
                drift=size,
                changed=column in changed,
                fault=faults.get(column),
                relied_on=score >= bar,
            )
        )
    return sorted(blames, key=lambda blame: (-blame.score, -blame.drift))


def _effects(comparison: Comparison, columns: list[int], rows: int) -> dict[int, float]:
    """Copy each column's change, alone, onto held-out rows, and see how far the predictions move.

    That is their mean total variation, or distance, over a constant guess's error.
    """
    if not columns:
        return {}
    fitted, drift = comparison.fitted, comparison.drift
    owners, rng = fitted.context.owners, stream(fitted.seed, "attribution")
    held = fitted.reference.sample.x[:rows]
    copies = [held]
    for column in columns:
        features = np.setdiff1d(np.flatnonzero(owners == column), drift.dated).tolist()
        found = [finding for finding in drift.findings if owners[finding.feature] == column]
        slight = [
            fitted.profile.describe(comparison.plain, f, drift.marginals[f]) for f in features
        ]
        copies.append(applied(found or slight, held, rng))

    together = fitted.context.query(np.vstack(copies))
    if fitted.audited.model.takes_changed_rows:
        fold_of = np.tile(fitted.fold_of[:rows], len(copies))
        predicted = fitted.through_folds(fitted.audited, together, fold_of)
    else:
        predicted = fitted.stand_in.predict(together)
    # A total variation is half of the distance between two distributions.
    values = predicted.distribution / 2 if predicted.mean is None else predicted.mean[:, None]
    before, *after = np.split(values, len(copies))
    unit = fitted.constant_error or fitted.unit
    return {
        column: float(np.abs(moved - before).sum(1).mean() / unit)
        for column, moved in zip(columns, after, strict=True)
    }


def _balanced_losses(reference: Reference) -> np.ndarray:
    """Classes are first made equally likely, or every row of a rare one would look mislabelled."""
    prediction = reference.prediction
    if prediction.mean is None:
        even = prediction.distribution / prediction.distribution.mean(0).clip(1e-9) + 1e-12
        prediction = Prediction(even / even.sum(1, keepdims=True))
    return prediction.losses(reference.sample.y)


def doubtful_context_rows(fitted: FittedContext, count: int) -> list[tuple[int, float]]:
    """The context rows whose labels are contradicted most, with their mean held-out losses.

    The linear model has a say, since a few wrong labels close together mislead a flexible one.
    """
    models = (fitted.audited, fitted.linear)
    losses = np.mean([_balanced_losses(model.reference) for model in models], 0)
    worst = np.argsort(-losses, kind="stable")[:count]
    return [(int(fitted.reference.rows[index]), float(losses[index])) for index in worst]
