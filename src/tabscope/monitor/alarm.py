"""One test per window, with one false-alarm rate over everything that it looks at.

Each row gives many marks: where its values fall among the pooled ones, its gaps, its probes'
errors, and the model's confidence and answer. The statistic is the largest standardised gap between
the window's mean of a mark and the pool's. Its null distribution comes from dealing the pooled rows
again, so the marks may be as many, as skewed and as correlated as they like.
"""

from dataclasses import dataclass

import numpy as np

from tabscope.models import Prediction
from tabscope.reliability.marginals import common_levels, mid_ranks, present
from tabscope.reliability.reference import Reference

SMALLEST_RATE = 0.001
MODEL = -1  # the owner of the marks that come from predictions, not from a feature

_POOLED_ROWS, _LEVELS, _MOST_MARKS = 2000, 8, 3000
_CUTS = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass(frozen=True)
class Test:
    """The p-value of a window, and the features that pass the same bar, the strongest first."""

    p_value: float
    features: list[int]


def _number_marks(column: np.ndarray, cuts: bool) -> list[np.ndarray]:
    ranks = np.nan_to_num(mid_ranks(present(column), column), nan=0.5)
    return [np.isnan(column), ranks, np.abs(ranks - 0.5), *(ranks <= cut for cut in _CUTS if cuts)]


def _category_marks(column: np.ndarray, context_share: float) -> list[np.ndarray]:
    levels = common_levels(column, context_share)
    return [~np.isin(column, levels), *(column == level for level in levels[:_LEVELS])]


def _marks(
    reference: Reference, x: np.ndarray, prediction: Prediction
) -> tuple[np.ndarray, np.ndarray]:
    """Standardised marks (rows, marks) of the pooled rows, and the feature that owns each."""
    probes, cuts = reference.profile.probes, x.shape[1] * 8 <= _MOST_MARKS
    share = min(1.0, len(reference.context.y) / len(x))
    owned = [
        (feature, _category_marks(column, share) if categorical else _number_marks(column, cuts))
        for feature, (column, categorical) in enumerate(
            zip(x.T, reference.context.categorical, strict=True)
        )
    ]
    errors = probes.squared_errors(probes.design(x))
    owned += [(f, [np.sqrt(e)]) for f, e in zip(np.unique(probes.feature), errors.T, strict=True)]
    point = 1.0 * prediction.point
    answers = _category_marks(point, 1) if prediction.mean is None else _number_marks(point, False)
    owned.append((MODEL, [*answers, *_number_marks(prediction.expected_errors(), cuts=False)]))
    marks = np.array([mark for _, group in owned for mark in group], np.float32).T
    owners = np.array([owner for owner, group in owned for _ in group])
    varies = np.ptp(marks, axis=0) > 0
    marks = marks[:, varies] - marks[:, varies].mean(0)
    return marks / marks.std(0), owners[varies]


def examine(reference: Reference, x: np.ndarray, rate: float, rng: np.random.Generator) -> Test:
    """Test a window against the reference's held-out rows."""
    held = reference.sample(max(_POOLED_ROWS, len(x)))
    # Held-out rows were predicted by the folds, so the window's must be as well.
    theirs = reference.through_folds(x, rng.choice(reference.fold_of, len(x)))
    pooled = np.vstack([x, reference.context.x[reference.held[held]]])
    marks, owners = _marks(
        reference, pooled, Prediction.joined([theirs, reference.prediction[held]])
    )
    in_window = (np.arange(len(pooled)) < len(x)).astype(np.float32)
    gaps, rounds = np.abs(in_window @ marks), max(4, round(0.08 / rate))
    dealt = (rng.permuted(np.tile(in_window, (250, 1)), axis=1) for _ in range(rounds))
    null = np.concatenate([np.abs(deal @ marks).max(1, initial=0) for deal in dealt])[1:]
    p_values = (1 + (null[:, None] >= gaps * (1 - 1e-5)).sum(0)) / (1 + len(null))
    passing = [int(owners[m]) for m in np.argsort(-gaps, kind="stable") if p_values[m] <= rate]
    return Test(float(p_values.min(initial=1.0)), list(dict.fromkeys(passing)))
