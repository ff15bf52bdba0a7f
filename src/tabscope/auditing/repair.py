"""What a repair would gain: adding the query's labels to the context, or mending a column."""

import numpy as np

from tabscope.core.audit_schema import Repair
from tabscope.core.progress import track
from tabscope.core.randomness import stream
from tabscope.drift import Finding
from tabscope.estimation.estimates import Estimator
from tabscope.estimation.forecast import Forecast, Z
from tabscope.models.adapting import adapt
from tabscope.models.conditioning import InContext

_FEWEST_LABELS = 10  # fewer cannot both teach and test
_FOLDS, _MOST_LABELS = 5, 1000


def repair(forecast: Forecast, labels: np.ndarray) -> Repair | None:
    """Cross-validated on the labelled rows. For a model that cannot adapt, the judge does."""
    case, basis = forecast.case, forecast.case.basis
    known = stream(basis.seed, "label folds").permutation(np.flatnonzero(~np.isnan(labels)))[
        :_MOST_LABELS
    ]
    if len(known) < _FEWEST_LABELS:
        return None
    model = basis.audited.model if isinstance(basis.audited.model, InContext) else basis.judge.model
    assert isinstance(model, InContext)
    y, context = labels[known], basis.context
    if context.classes and (y < 0).any():  # the new classes are learned as one
        context, y = context.with_classes(context.classes + 1), np.where(y < 0, context.classes, y)
    fold, after = np.arange(len(known)) % _FOLDS, np.zeros(len(known))
    for index in track(range(_FOLDS), "Trying the repair"):
        given, held = fold != index, fold == index
        adapted = adapt(model.network, context, case.query.x[known[given]], y[given], basis.seed)
        after[held] = adapted.predict(case.query.take(known[held])).errors(y[held])
    before = case.prediction[known].errors(y)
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
    case, basis = estimator.forecast.case, estimator.forecast.case.basis
    own = isinstance(basis.audited.model, InContext)
    predictor, x = (basis.audited if own else basis.judge).predictor, case.query.x.copy()
    x[:, fault.feature] = fault.undo(x[:, fault.feature])
    answers = (
        case.prediction if own else predictor.predict(case.query),
        predictor.predict(basis.context.query(x)),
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
        else min(before - after, estimator.forecast.value - basis.reference.error)
    )
