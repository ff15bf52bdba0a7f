"""The test of one window against the reference's held-out rows."""

import numpy as np

from tabscope.core.audit_schema import Reason
from tabscope.core.errors import InputError
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.drift.permutation import Pool, Test
from tabscope.estimation.fitted_context import FittedContext

_SMALLEST_RATE = 0.001  # a smaller one would take too many permutations

_POOLED_ROWS = 2000  # beside a window of some hundreds, more would add no power
_FEWEST_CLUSTERS = 10


def checked_rate(rate: float) -> float:
    """The user's false-alarm rate."""
    if not _SMALLEST_RATE <= rate <= 0.5:
        raise InputError(f"The false-alarm rate must be from {_SMALLEST_RATE} to 0.5, not {rate}.")
    return float(rate)


def _held(fitted: FittedContext, window: Sample) -> np.ndarray:
    return fitted.spread_rows(max(_POOLED_ROWS, len(window.x)))


def too_few_clusters(fitted: FittedContext, window: Sample, rate: float) -> Reason | None:
    """A remark, if the rows come in so few groups or stretches that the test can show little."""
    ours = fitted.reference.sample.take(_held(fitted, window))
    if ours.structure.name == "random":
        return None
    count = int(ours.structure.clusters(len(ours.y)).max()) + 1
    if count >= _FEWEST_CLUSTERS and Pool(window, ours).can_reach(rate):
        return None
    return Reason.of("too_few_clusters", clusters=count, grouped=ours.structure.group is not None)


def examine(
    fitted: FittedContext,
    window: Sample,
    rate: float,
    rng: np.random.Generator,
    own: Prediction | None = None,
) -> Test:
    """``own`` is the audited model's prediction of the window, which counts if that is frozen."""
    held = _held(fitted, window)
    dated = fitted.profile.dated(window)
    window = fitted.profile.undated(window, dated)
    ours = fitted.profile.undated(fitted.reference.sample.take(held), dated)
    # Held-out rows were predicted by the folds, so the window's must be as well.
    network = fitted.audited if fitted.audited.model.takes_changed_rows else fitted.judge
    theirs = fitted.through_folds(network, window, rng.choice(fitted.fold_of, len(window.x)))
    before = (
        fitted.through_folds(network, ours, fitted.fold_of[held])
        if dated
        else network.reference.prediction[held]
    )
    predictions = [Prediction.joined([theirs, before])]
    if own and fitted.audited.model.frozen and not fitted.exposed:
        predictions.append(Prediction.joined([own, fitted.reference.prediction[held]]))
    share = len(fitted.context.y) / (len(window.x) + len(held))
    return Pool(window, ours, share).test(fitted.profile.probes, predictions, rate, rng)
