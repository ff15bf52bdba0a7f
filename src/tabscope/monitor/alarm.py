"""The test of one window against the reference's held-out rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tabscope.core.audit_schema import Reason
from tabscope.core.errors import InputError
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.drift.permutation import Pool, Test, made_alike
from tabscope.estimation.fitted_context import FittedContext

_SMALLEST_RATE = 0.001  # a smaller one would take too many permutations

_POOLED_ROWS = 2000  # beside a window of some hundreds, more would add no power
_FEWEST_CLUSTERS = 10


def checked_rate(rate: float) -> float:
    """The user's false-alarm rate."""
    if not _SMALLEST_RATE <= rate <= 0.5:
        raise InputError(f"The false-alarm rate must be from {_SMALLEST_RATE} to 0.5, not {rate}.")
    return float(rate)


class _Sides(NamedTuple):
    """The rows that are tested against each other, and their positions."""

    window: Sample
    rows: np.ndarray
    reference: Sample
    held: np.ndarray  # among the reference's held-out rows


def _sides(fitted: FittedContext, window: Sample) -> _Sides:
    """Of a long window's sample, only the plain rows are tested.

    Its groups and stretches are thinned, so both sides are then ``made_alike``.
    """
    rows = window.plain_rows
    held = fitted.spread_rows(max(_POOLED_ROWS, len(rows)))
    ours = fitted.reference.sample.take(held)
    if window.plain is None or ours.structure.name == "random":
        return _Sides(window.plain_sample(), rows, ours, held)
    count = min(len(rows), len(held))
    rows, held = (own[np.arange(count) * len(own) // count] for own in (rows, held))
    sides = [
        replace(window.take(rows), weights=None, plain=None),
        fitted.reference.sample.take(held),
    ]
    sides = made_alike(sides)
    return _Sides(sides[0], rows, sides[1], held)


def too_few_clusters(fitted: FittedContext, window: Sample, rate: float) -> Reason | None:
    """A remark, if the rows come in so few groups or stretches that the test can show little."""
    window, _, ours, _ = _sides(fitted, window)
    if ours.structure.name == "random":
        return None
    count = int(ours.structure.clusters(len(ours.y)).max()) + 1
    if count >= _FEWEST_CLUSTERS and Pool(window, ours).can_reach(rate):
        return None
    grouped = fitted.context.structure.group is not None
    return Reason.of("too_few_clusters", clusters=count, grouped=grouped)


def examine(
    fitted: FittedContext,
    window: Sample,
    rate: float,
    rng: np.random.Generator,
    own: Prediction | None = None,
) -> Test:
    """``own`` is the audited model's prediction of the window, which counts if that is frozen.

    A long window's sample has so many rows that those then leave the judge's little to add.
    """
    is_sample = window.plain is not None
    window, rows, ours, held = _sides(fitted, window)
    dated = fitted.profile.dated(window)
    window = fitted.profile.undated(window, dated)
    ours = fitted.profile.undated(ours, dated)
    predictions = []
    if own and fitted.audited.model.frozen and not fitted.exposed:
        predictions.append(Prediction.joined([own[rows], fitted.reference.prediction[held]]))
    if not (is_sample and predictions):
        # Held-out rows were predicted by the folds, so the window's must be as well.
        network = fitted.audited if fitted.audited.model.takes_changed_rows else fitted.judge
        theirs = fitted.through_folds(network, window, rng.choice(fitted.fold_of, len(window.x)))
        before = (
            fitted.through_folds(network, ours, fitted.fold_of[held])
            if dated
            else network.reference.prediction[held]
        )
        predictions.insert(0, Prediction.joined([theirs, before]))
    share = len(fitted.context.y) / (len(window.x) + len(held))
    return Pool(window, ours, share).test(fitted.profile.probes, predictions, rate, rng)
