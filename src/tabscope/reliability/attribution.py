"""Which columns and rows are behind the estimate."""

from dataclasses import dataclass

import numpy as np

from tabscope.reliability.drift import MANY_GAPS, Drift
from tabscope.reliability.reference import Reference

_RELIED_ON = 0.08  # a change that moves the predictions this far matters to the model
_FELT = 0.003  # as does any change that is felt at all, in a column among the most telling

_TESTED, _MOST_TESTED, _ROWS = 6, 16, 250


@dataclass(frozen=True)
class Blame:
    """What the change in one column does to the model."""

    column: int
    score: float
    drift: float
    changed: bool
    fault: str | None
    relied_on: bool


def blame_columns(reference: Reference, drift: Drift, dates: np.ndarray) -> list[Blame]:
    """Replay each suspect column's change alone on held-out rows, and see the predictions move.

    The score is the mean total variation, or distance, between predictions before and after, over
    a constant guess's error. Columns that were not tested score 0.
    ``dates`` marks features that come from dates, which are bound to leave the context's range.
    """
    owners = np.unique(reference.context.positions, return_inverse=True)[1]
    gaps = np.maximum(drift.marginal.new_gaps, drift.marginal.fewer_gaps)
    size = np.maximum(drift.marginal.distance, gaps)
    size = np.maximum(size, 1 - 1 / drift.findings.growth)
    faults: dict[int, str] = {}
    for feature in np.flatnonzero(drift.changed)[::-1]:
        fault = drift.fault(feature)
        if fault and (not dates[feature] or gaps[feature] >= MANY_GAPS):
            faults[owners[feature]] = fault
    columns = range(owners[-1] + 1)
    sizes = [float(size[owners == column].max()) for column in columns]
    changed = set(owners[drift.changed])
    suspects = sorted(columns, key=lambda c: (c not in faults, c not in changed, -sizes[c]))
    suspects = suspects[: min(max(_TESTED, len(faults)), _MOST_TESTED)]

    rows, rng = reference.sample(_ROWS), np.random.default_rng([reference.seed, 7])
    x, before = reference.context.x[reference.held[rows]], reference.prediction[rows]
    copies = [drift.replay(x, np.flatnonzero(owners == column), rng) for column in suspects]
    after = reference.through_folds(
        np.vstack(copies), np.tile(reference.fold_of[rows], len(copies))
    )
    scores = dict.fromkeys(columns, 0.0)
    for index, column in enumerate(suspects):
        part = after[index * len(rows) : (index + 1) * len(rows)]
        if part.mean is None:
            moved = np.abs(part.distribution - before.distribution).sum(1).mean() / 2
        else:
            moved = np.abs(part.mean - before.point).mean()
        # A difference that chance explains is replayed too, but must not outrank a real one.
        scores[column] = float(moved / (reference.constant_error or reference.unit)) * (
            1.0 if column in changed else 0.1
        )
    telling = set(owners[reference.profile.probes.telling])
    blames = [
        Blame(
            c,
            scores[c],
            sizes[c],
            c in changed,
            faults.get(c),
            scores[c] >= (_FELT if c in telling else _RELIED_ON),
        )
        for c in columns
    ]
    return sorted(blames, key=lambda blame: (-blame.score, -blame.drift))


def doubtful_context_rows(reference: Reference, count: int) -> list[tuple[int, float]]:
    """The context rows whose labels the rest of the context contradicts most, with their losses."""
    losses = reference.prediction.losses(reference.y)
    worst = np.argsort(-losses, kind="stable")[:count]
    return [(int(reference.held[index]), float(losses[index])) for index in worst]
