"""Which columns and rows are behind the estimate."""

from dataclasses import dataclass

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.core.randomness import stream
from tabscope.core.sample import Sample
from tabscope.drift import Finding
from tabscope.drift.profile import applied
from tabscope.estimation.comparison import Comparison
from tabscope.estimation.fitted_context import FittedContext
from tabscope.models.reference import Reference

# How far a fault must move the predictions, over a constant guess's error, for the model to rely on
# its column. Any movement is enough in a column that is among the most predictive on its own.
_RELIED_ON, _RELIED_ON_IF_PREDICTIVE = 0.08, 0.003
_TESTED, _MOST_TESTED, _TESTED_BY_CHANCE = 6, 16, 3
# Each column tested costs a prediction of these rows. Only a fault's score decides a verdict.
_ROWS, _ROWS_TO_RANK = 250, 100


@dataclass(frozen=True)
class Blame:
    """What the change in one column does to the model."""

    column: int
    score: float
    drift: float
    changed: bool
    fault: Finding | None
    relied_on: bool


def _predicted(fitted: FittedContext, copies: Sample, rows: np.ndarray) -> Prediction:
    """Predict changed copies of these rows of the reference, each by the fold that held it out."""
    if not fitted.audited.model.takes_changed_rows:
        return fitted.stand_in.predict(copies)
    fold_of = np.resize(fitted.fold_of[rows], len(copies.x))
    return fitted.through_folds(fitted.audited, copies, fold_of)


def blame_columns(comparison: Comparison, by_chance: bool = True) -> list[Blame]:
    """Replay each suspect column's change alone on held-out rows, and see the predictions move.

    The score is the mean total variation, or distance, between predictions before and after, over
    a constant guess's error. Columns that were not tested score 0. ``by_chance`` also tests a few
    whose difference chance explains, if hardly any have changed and the model itself can be run.
    """
    fitted, drift, owners = comparison.fitted, comparison.drift, comparison.fitted.context.owners
    columns = range(owners[-1] + 1)
    sizes = np.zeros(len(columns))
    np.maximum.at(sizes, owners, drift.sizes)
    changed = {int(owners[finding.feature]) for finding in drift.findings}
    faults = {int(owners[f.feature]): f for f in drift.faults[::-1] if f.is_broken}
    own = fitted.audited.model.takes_changed_rows
    predictive = set(owners[fitted.profile.probes.most_predictive]) if own else set()
    suspects = sorted(
        columns,
        key=lambda c: (c not in faults, c not in changed, c not in changed & predictive, -sizes[c]),
    )
    fewest = _TESTED_BY_CHANCE if by_chance and own else 0
    count = max(len(faults), min(_TESTED, max(fewest, len(changed))))
    suspects = suspects[: min(count, _MOST_TESTED)]

    rows = np.arange(len(fitted.reference.rows))[: _ROWS if faults else _ROWS_TO_RANK]
    x, copies, rng = fitted.reference.sample.x[rows], [], stream(fitted.seed, "attribution")
    for column in suspects:
        findings = [f for f in drift.findings if owners[f.feature] == column]
        undated = np.setdiff1d(np.flatnonzero(owners == column), drift.dated).tolist()
        slight = [fitted.profile.describe(comparison.query, f, drift.marginals[f]) for f in undated]
        copies.append(applied(findings or slight, x, rng))
    scores = dict.fromkeys(columns, 0.0)
    if suspects:
        after = _predicted(fitted, fitted.context.query(np.vstack([x, *copies])), rows)
    for index, column in enumerate(suspects, 1):
        before, part = after[: len(rows)], after[index * len(rows) : (index + 1) * len(rows)]
        if part.mean is None:
            moved = np.abs(part.distribution - before.distribution).sum(1).mean() / 2
        else:
            moved = np.abs(part.mean - before.point).mean()
        # A difference that chance explains is replayed too, but must not outrank a real one.
        scores[column] = float(moved / (fitted.constant_error or fitted.unit)) * (
            1.0 if column in changed else 0.1
        )
    blames = [
        Blame(
            c,
            scores[c],
            float(sizes[c]),
            c in changed,
            faults.get(c),
            scores[c] >= (_RELIED_ON_IF_PREDICTIVE if c in predictive else _RELIED_ON),
        )
        for c in columns
    ]
    return sorted(blames, key=lambda blame: (-blame.score, -blame.drift))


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
