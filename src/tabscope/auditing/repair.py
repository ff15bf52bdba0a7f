"""What a repair would gain: adding the query's labels to the context, or mending a column."""

import numpy as np

from tabscope.core.audit_schema import Repair
from tabscope.core.progress import track
from tabscope.core.randomness import stream
from tabscope.drift import Finding
from tabscope.estimation.estimates import Estimator
from tabscope.estimation.label_free import LabelFreeEstimate, Z

_FEWEST_LABELS = 10  # fewer cannot both teach and test
_FOLDS, _MOST_LABELS = 5, 1000


def repair(label_free: LabelFreeEstimate, labels: np.ndarray) -> Repair | None:
    """Cross-validated on the labelled rows. For a model that cannot adapt, the judge does."""
    comparison, fitted = label_free.comparison, label_free.comparison.fitted
    known = stream(fitted.seed, "label folds").permutation(np.flatnonzero(~np.isnan(labels)))[
        :_MOST_LABELS
    ]
    if len(known) < _FEWEST_LABELS:
        return None
    model = fitted.adaptable.model
    y, context = labels[known], fitted.context
    if context.classes and (y < 0).any():  # the new classes are learned as one
        context, y = context.with_classes(context.classes + 1), np.where(y < 0, context.classes, y)
    fold, after = np.arange(len(known)) % _FOLDS, np.zeros(len(known))
    for index in track(range(_FOLDS), "Trying the repair"):
        given, held = fold != index, fold == index
        adapted = model.adapt(context, comparison.query.x[known[given]], y[given], fitted.seed)
        after[held] = adapted.predict(comparison.query.take(known[held])).errors(y[held])
    before = comparison.prediction[known].errors(y)
    gain, reach = (
        float((before - after).mean()),
        Z * float((before - after).std(ddof=1) / np.sqrt(len(known))),
    )
    return Repair(
        model=model.name,
        metric="error_rate" if context.classes else "mae",
        labels=len(known),
        before=before.mean(),
        after=after.mean(),
        gain=gain,
        low=gain - reach,
        high=gain + reach,
    )


def gain_of_fix(estimator: Estimator, fault: Finding) -> float:
    """The fall in error from undoing one fault, by the labels and the belief about the rest.

    For a model that cannot be run on mended rows it is the judge's, and at most the estimated rise.
    """
    comparison, fitted = estimator.label_free.comparison, estimator.label_free.comparison.fitted
    own = fitted.audited.model.takes_changed_rows
    predictor, x = (fitted.audited if own else fitted.judge).predictor, comparison.query.x.copy()
    x[:, fault.feature] = fault.undo(x[:, fault.feature])
    answers = (
        comparison.prediction if own else predictor.predict(comparison.query),
        predictor.predict(fitted.context.query(x)),
    )
    before, after = (
        float(
            np.where(
                estimator.known,
                p.errors(estimator.labels),
                estimator.informed.expected_errors(of=p),
            ).mean()
        )
        for p in answers
    )
    return (
        before - after
        if own
        else min(before - after, estimator.label_free.value - fitted.reference.error)
    )
