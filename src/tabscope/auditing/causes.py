"""What is to blame in a query, as reasons: broken predictions, broken columns and shifts."""

import numpy as np

from tabscope.auditing.attribution import Blame
from tabscope.auditing.evidence import Evidence
from tabscope.auditing.verdict import Judgement
from tabscope.core.audit_schema import BlamedColumn, Reason
from tabscope.core.prediction import Prediction
from tabscope.drift import Finding
from tabscope.drift.predictions import PredictionChange
from tabscope.estimation.comparison import Comparison
from tabscope.estimation.estimates import Estimate, Estimator
from tabscope.report import faults as fault_words
from tabscope.report.deciding import deciding_among

_LISTED_HARMLESS_FAULTS = 3
# What no broken column can do to the predictions. For all else, such a column is the cause to name.
_BEYOND_ANY_COLUMN = ("missing", "not_probabilities", "inverted", "swapped")
_FAULTS = ("broken_column", "broken_predictions", "broken_stretch")
_LEAST_COVERAGE = 0.82  # of a model's own 90% prediction interval, under which a reason says so


def _on_column(code: str, blame: Blame, name: str) -> Reason:
    assert blame.fault
    return Reason.of(code, column=name, change=blame.fault.change, size=blame.fault.size)


def faults(evidence: Evidence, names: list[str]) -> list[Reason]:
    """The faults that make a query degraded, whatever its estimate is."""
    reasons = [
        _on_column("broken_column", blame, names[blame.column])
        for blame in evidence.blames
        if blame.fault and blame.relied_on
    ]
    if change := broken_predictions(evidence.comparison, has_broken_column=bool(reasons)):
        reasons.insert(0, Reason.of("broken_predictions", change=change.change, size=change.size))
    return reasons


def broken_predictions(comparison: Comparison, has_broken_column: bool) -> PredictionChange | None:
    """How the predictions are broken, unless a broken column is the cause to name."""
    change = comparison.prediction_change
    if (
        change
        and change.is_broken
        and (not has_broken_column or change.change in _BEYOND_ANY_COLUMN)
    ):
        return change
    return None


def gain_of_fix(estimator: Estimator, fault: Finding) -> float:
    """The fall in error from undoing one fault, by the labels and the belief about the rest.

    For a model that cannot be run on mended rows it is the judge's, and at most the estimated rise.
    """
    posterior, comparison = estimator.posterior, estimator.whole.comparison
    belief = estimator.whole.belief(np.arange(len(posterior.labels)))
    fitted = comparison.fitted
    x = comparison.query.x.copy()
    x[:, fault.feature] = fault.undo(x[:, fault.feature])
    mended = fitted.context.query(x)

    def error(prediction: Prediction) -> float:
        expected = belief.expected_errors(of=prediction)
        errors = np.where(posterior.known, prediction.errors(posterior.labels), expected)
        return comparison.query.mean(errors)

    if fitted.audited.model.takes_changed_rows:
        return error(comparison.prediction) - error(fitted.audited.predictor.predict(mended))
    judge = fitted.judge.predictor
    gain = error(judge.predict(comparison.query)) - error(judge.predict(mended))
    return min(gain, posterior.prior.label_free.value - fitted.anchor)


def blamed_columns(
    evidence: Evidence, estimator: Estimator, names: list[str]
) -> list[BlamedColumn]:
    """Every column as a result has it, the most to blame first."""
    columns = []
    for blame in evidence.blames:
        fault, words, fix, gain = blame.fault, None, None, None
        if fault:
            words = fault_words.of_column(fault.change, fault.size)
        if fault and fault.can_be_mended:
            fix = fault_words.fix(fault.factor)
            gain = gain_of_fix(estimator, fault) if blame.relied_on else None
        columns.append(
            BlamedColumn(
                name=names[blame.column],
                score=blame.score,
                drift=blame.drift,
                changed=blame.changed,
                fault=words,
                fix=fix,
                gain=gain,
            )
        )
    return columns


def remarks(
    evidence: Evidence,
    columns: list[BlamedColumn],
    judgement: Judgement,
    estimates: dict[str, Estimate | None],
) -> list[Reason]:
    """The reasons that explain a verdict, and do not decide it. The first estimate is the error's."""
    reasons, harmless = [], []
    error = next(iter(estimates))
    deciding = deciding_among([limit.model_dump() for limit in judgement.limits], estimates, error)
    change = evidence.comparison.prediction_change
    explained = any(reason.code in _FAULTS for reason in judgement.reasons)
    if change and not explained:
        reasons.append(Reason.of("changed_predictions", change=change.change, size=change.size))
    for blame, column in zip(evidence.blames, columns, strict=True):
        if blame.fault and column.gain is not None:
            figures = {"factor": blame.fault.factor, "gain": column.gain, "deciding": deciding}
            reasons.append(Reason.of("mend_column", column=column.name, metric=error, **figures))
        if blame.fault and not blame.relied_on and blame.score and not change:
            harmless.append(_on_column("harmless_fault", blame, column.name))
    reasons += harmless[:_LISTED_HARMLESS_FAULTS]

    if judgement.verdict in ("degraded", "uncertain") and not explained and columns[0].changed:
        reasons.append(Reason.of("shifted_column", column=columns[0].name))
    # A prediction interval that is too narrow misleads even where the error has not risen.
    coverage = estimates.get("interval_coverage")
    if coverage and coverage.value <= _LEAST_COVERAGE:
        reasons.append(Reason.of("narrow_interval", coverage=coverage.value))
    return reasons
