"""What a repair would gain: adding the query's labels to the context, or mending a column."""

import numpy as np

from tabscope.core.audit_schema import Repair
from tabscope.core.prediction import Prediction
from tabscope.core.progress import track
from tabscope.core.randomness import stream
from tabscope.drift import Finding
from tabscope.estimation.comparison import Comparison
from tabscope.estimation.estimates import Estimator
from tabscope.estimation.label_free import Z
from tabscope.models.adapting import with_new_categories
from tabscope.tables import Preparation, Table

_FEWEST_LABELS = 10  # fewer cannot both teach and test
_FOLDS, _MOST_LABELS = 5, 1000


def repair(
    comparison: Comparison, labels: np.ndarray, preparation: Preparation, query: Table
) -> Repair | None:
    """Cross-validate on the query's labelled rows. For a model that cannot adapt, the judge does."""
    fitted, model = comparison.fitted, comparison.fitted.adaptable.model
    known = np.flatnonzero(~np.isnan(labels))
    known = comparison.query.evenly(known, stream(fitted.seed, "label folds"))[:_MOST_LABELS]
    if len(known) < _FEWEST_LABELS:
        return None
    rows, y = query.take(known), labels[known]
    preparation, context = with_new_categories(preparation, fitted.context, rows)
    x = preparation.encode(rows).x
    if context.classes and (y < 0).any():  # the new classes are learned as one
        y = np.where(y < 0, context.classes, y)
        context = context.with_classes(context.classes + 1)
    fold, after = np.arange(len(known)) % _FOLDS, np.zeros(len(known))
    for index in track(range(_FOLDS), "Trying the repair"):
        held = fold == index
        adapted = model.adapt(context, x[~held], y[~held], fitted.seed)
        after[held] = adapted.predict(context.query(x[held])).errors(y[held])
    before = comparison.prediction[known].errors(y)
    weights = comparison.query.row_importance[known]
    weights = weights / weights.sum()
    gain = float(weights @ (before - after))
    deviations = weights * (before - after - gain)
    reach = Z * float(np.sqrt(deviations @ deviations * len(known) / (len(known) - 1)))
    return Repair(
        model=model.name,
        metric="error_rate" if context.classes else "mae",
        labels=len(known),
        before=weights @ before,
        after=weights @ after,
        gain=gain,
        low=gain - reach,
        high=gain + reach,
    )


def gain_of_fix(estimator: Estimator, fault: Finding) -> float:
    """The fall in error from undoing one fault, by the labels and the belief about the rest.

    For a model that cannot be run on mended rows it is the judge's, and at most the estimated rise.
    """
    comparison = estimator.label_free.comparison
    fitted = comparison.fitted
    x = comparison.query.x.copy()
    x[:, fault.feature] = fault.undo(x[:, fault.feature])
    mended = fitted.context.query(x)

    def error(prediction: Prediction) -> float:
        expected = estimator.informed.expected_errors(of=prediction)
        errors = np.where(estimator.known, prediction.errors(estimator.labels), expected)
        return comparison.query.mean(errors)

    if fitted.audited.model.takes_changed_rows:
        return error(comparison.prediction) - error(fitted.audited.predictor.predict(mended))
    judge = fitted.judge.predictor
    gain = error(judge.predict(comparison.query)) - error(judge.predict(mended))
    return min(gain, estimator.label_free.value - fitted.anchor)
