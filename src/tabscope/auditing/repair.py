"""What adding the query's labels to the context would gain, in every metric that is watched."""

import numpy as np

from tabscope.auditing.assessment import Assessment, Assessor
from tabscope.auditing.gains import Trial, goes_past
from tabscope.core.audit_schema import Gain, LimitState, Repair
from tabscope.core.prediction import Prediction
from tabscope.core.progress import track
from tabscope.core.randomness import stream
from tabscope.core.sample import Sample
from tabscope.estimation.fitted_context import FittedContext
from tabscope.estimation.label_free import Z
from tabscope.models.adapting import with_new_categories
from tabscope.models.cutting import places_in_groups
from tabscope.tables import Preparation, Table

_FEWEST_LABELS = 10  # fewer cannot both teach and test
_FOLDS, _MOST_LABELS = 5, 1000
_SCORED_OF_A_CLASS = 300  # a class with fewer among those labels has more of its rows scored


def repair(
    assessor: Assessor, assessed: Assessment, preparation: Preparation, query: Table
) -> Repair | None:
    """Cross-validate on the query's labelled rows. For a model that cannot adapt, the judge does."""
    fitted, comparison, labels = assessor.fitted, assessed.evidence.comparison, assessed.labels.y
    rng = stream(fitted.seed, "label folds")
    known = comparison.query.evenly(np.flatnonzero(~np.isnan(labels)), rng)
    if len(known) < _FEWEST_LABELS:
        return None
    limits = _limits_by_metric(assessed.judgement.limits)
    error = assessed.error_metric
    others = [metric for metric in assessor.metrics[1:] if metric.name in limits]

    taught = scored = known[:_MOST_LABELS]
    weights = comparison.query.row_importance[taught]
    if others and fitted.context.classes and len(known) > len(taught):
        scored, weights = _with_more_of_rare_classes(comparison.query, labels, known)
    y, before = labels[scored], comparison.prediction[scored]
    after = _cross_validated(fitted, preparation, query.take(scored), y[: len(taught)])

    # The adapted model has learned the new classes as one, which comes after the others.
    learned = np.where(y < 0, fitted.context.classes, y) if fitted.context.classes else y
    of_error = _gain_in_error(
        before=before.errors(y)[: len(taught)],
        after=after.errors(learned)[: len(taught)],
        weights=comparison.query.row_importance[taught],
    )
    start, reach = assessed.metrics[error].value or 0.0, of_error.high - of_error.gain
    of_error.breaks_limit = any(
        goes_past(limit, start, -of_error.gain, reach) for limit in limits[error]
    )
    gains: dict[str, Gain | None] = {error: of_error}
    trial = Trial(before, after, y, weights, fitted.context.classes, assessor.decision)
    for metric in others:
        gains[metric.name] = trial.gain(
            metric,
            limits=limits[metric.name],
            estimate=assessed.metrics[metric.name].value,
            query_weight=float(comparison.query.row_masses.sum()),
            rng=rng,
        )
    return Repair(
        model=fitted.adaptable.model.name,
        metric=error,
        labels=len(taught),
        **of_error.model_dump(exclude={"breaks_limit"}),
        metrics=gains,
    )


def _limits_by_metric(limits: list[LimitState]) -> dict[str, list[LimitState]]:
    """A rare class's recall that was too low to be given a limit gets one that any fall breaks."""
    found: dict[str, list[LimitState]] = {}
    for limit in limits:
        found.setdefault(limit.metric, []).append(limit)
    if any(limit.metric == "auc" and limit.tolerance for limit in limits):
        floor = LimitState(metric="recall", limit=1, at_least=True, tolerance=True, state="met")
        found.setdefault("recall", [floor])
    return found


def _with_more_of_rare_classes(
    query: Sample, labels: np.ndarray, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that teach, then more of each class that is rare among them, and weights for all.

    ``known`` is in the order of ``Sample.evenly``. The weights give each class its share back.
    """
    classes = np.unique(labels[known], return_inverse=True)[1]
    most = min(_SCORED_OF_A_CLASS, _MOST_LABELS // (classes.max() + 1))
    taken = (np.arange(len(known)) < _MOST_LABELS) | (places_in_groups(classes) < most)
    masses, importance = query.row_masses[known], query.row_importance[known]
    # The first rows in that order stand for equally many. All of a class's rows need their own weights.
    is_whole = np.bincount(classes, ~taken) == 0
    weights = np.where(is_whole[classes], masses, importance) * taken
    weights *= (np.bincount(classes, masses) / np.bincount(classes, weights))[classes]
    return known[taken], weights[taken] * importance[:_MOST_LABELS].sum() / weights.sum()


def _cross_validated(
    fitted: FittedContext, preparation: Preparation, rows: Table, y: np.ndarray
) -> Prediction:
    """Predict each row without its own label. Only the first rows teach, whose labels are ``y``."""
    preparation, context = with_new_categories(
        preparation, fitted.context, rows.take(np.arange(len(y)))
    )
    x = preparation.encode(rows).x
    if context.classes and (y < 0).any():  # the new classes are learned as one
        y = np.where(y < 0, context.classes, y)
        context = context.with_classes(context.classes + 1)
    fold, parts = np.arange(len(x)) % _FOLDS, []
    for index in track(range(_FOLDS), "Trying the repair"):
        given = np.flatnonzero(fold[: len(y)] != index)
        adapted = fitted.adaptable.model.adapt(context, x[given], y[given], fitted.seed)
        parts.append(adapted.predict(context.query(x[fold == index])))
    return Prediction.joined(parts)[fold.argsort(kind="stable").argsort()]


def _gain_in_error(before: np.ndarray, after: np.ndarray, weights: np.ndarray) -> Gain:
    """From each row's error. A mean needs no resampling for its interval."""
    weights = weights / weights.sum()
    gain = float(weights @ (before - after))
    deviations = weights * (before - after - gain)
    reach = Z * float(np.sqrt(deviations @ deviations * len(weights) / (len(weights) - 1)))
    return Gain(
        before=weights @ before,
        after=weights @ after,
        gain=gain,
        low=gain - reach,
        high=gain + reach,
        breaks_limit=False,
    )
