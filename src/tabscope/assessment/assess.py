"""One query against its context: the steps of an audit and of a monitor's window, in order."""

from dataclasses import dataclass, field

import numpy as np

from tabscope.assessment.attribution import Blame, blame_columns
from tabscope.assessment.repair import gain_of_fix
from tabscope.assessment.requirements import Limits, Requirement
from tabscope.assessment.skill import skill
from tabscope.assessment.verdict import Decided, Evidence, decide, distinct_rows
from tabscope.core import audit_schema as schema
from tabscope.core.prediction import Prediction
from tabscope.core.progress import announce
from tabscope.core.results import amount, title
from tabscope.core.sample import Sample
from tabscope.estimation.basis import Basis
from tabscope.estimation.calibration import Widths
from tabscope.estimation.case import Case
from tabscope.estimation.estimates import Estimate, Estimator
from tabscope.estimation.forecast import LEVEL, Forecast
from tabscope.metrics import Decision, Metric, Outcomes, metrics_of

_COVERAGE_FALL = 0.08  # of a prediction interval, from which the report speaks of it


@dataclass(frozen=True)
class Standard:
    """What every query of a context is held to. ``names`` are those of the columns used."""

    names: list[str]
    widths: Widths
    limits: Limits = field(default_factory=Limits)
    decision: Decision = field(default_factory=Decision)
    threshold_given: bool = False


@dataclass(frozen=True)
class Labels:
    """A query's labels: NaN where unknown, and -1 for a new class.

    ``strangers`` counts those that are no class of the context, and have not been called one.
    """

    y: np.ndarray
    strangers: dict[str, int] = field(default_factory=dict)

    @property
    def known(self) -> np.ndarray:
        """Which rows have one."""
        return ~np.isnan(self.y)


@dataclass(frozen=True)
class Outlook:
    """What is known of a query before any of its labels."""

    forecast: Forecast
    blames: list[Blame]

    @classmethod
    def of(
        cls, basis: Basis, query: Sample, widths: Widths, prediction: Prediction | None = None
    ) -> "Outlook":
        """``prediction`` is the audited model's, if it has already been made."""
        announce("Predicting the query")
        prediction = prediction or basis.audited.predictor.predict(query)
        announce("Estimating the error")
        case = Case(basis, query, prediction, basis.profile.compare(query))
        forecast = Forecast.of(case, widths)
        announce("Looking for causes")
        return cls(forecast, blame_columns(case))

    @property
    def risks(self) -> np.ndarray:
        """The expected error of each row."""
        return self.forecast.blend.belief.query.expected_errors(of=self.forecast.case.prediction)


@dataclass(frozen=True)
class Assessment:
    """The verdict on a query, and the sections of a report that every caller needs."""

    outlook: Outlook
    estimator: Estimator
    requirements: list[Requirement]
    decided: Decided
    estimate: schema.Estimate
    baselines: schema.Baselines
    with_labels: schema.WithLabels | None
    metrics: dict[str, schema.MetricEntry]
    columns: list[schema.BlamedColumn]  # the most to blame first


def scores(
    metrics: list[Metric], prediction: Prediction, outcomes: Outcomes, decision: Decision
) -> dict[str, float | None]:
    """Each metric against labels, or None where it is undefined."""
    found = {
        m.name: float(m.score(prediction, outcomes, decision)) if len(prediction) else np.nan
        for m in metrics
    }
    return {name: value if np.isfinite(value) else None for name, value in found.items()}


def metric_entries(
    reference: dict[str, float | None],
    estimates: dict[str, Estimate | None],
    observed: dict[str, float | None],
) -> dict[str, schema.MetricEntry]:
    """Each metric's three scores side by side."""
    return {
        name: schema.MetricEntry(
            reference=reference[name],
            value=found and found.value,
            low=found and found.low,
            high=found and found.high,
            observed=observed[name],
        )
        for name, found in estimates.items()
    }


def assess(outlook: Outlook, standard: Standard, labels: Labels | None = None) -> Assessment:
    """Estimate every metric from all the evidence, and decide."""
    forecast, decision = outlook.forecast, standard.decision
    case, basis = forecast.case, forecast.case.basis
    labels = labels or Labels(case.query.y)
    metrics, known = metrics_of(case.prediction, decision), labels.known
    announce("Estimating each metric")
    estimator = Estimator(forecast, labels.y, decision)
    estimates = estimator.estimates(metrics)
    whole = basis.whole_reference
    reference = scores(metrics, whole.prediction, whole.outcomes, decision)
    observed = scores(
        metrics,
        case.prediction[known],
        Outcomes.of_labels(labels.y[known], case.query.classes),
        decision,
    )
    columns = [_column(estimator, blame, standard.names) for blame in outlook.blames]
    error = estimates[metrics[0].name]
    assert error is not None
    errors = basis.reference.errors
    evidence = Evidence(
        distinct=distinct_rows(basis.context, case.query),
        skill=skill(basis),
        broken={
            c.name: str(c.fault)
            for c, b in zip(columns, outlook.blames, strict=True)
            if c.fault and b.relied_on
        },
        requirements=standard.limits.requirements(
            basis.context, reference, standard.threshold_given
        ),
        reference=reference,
        estimates=estimates,
        differs=case.differs,
        rows=len(known),
        labels=int(known.sum()),
        label_spread=float(
            np.sqrt(error.value * (1 - error.value))
            if case.query.classes
            else error.value * errors.std() / (errors.mean() or 1)
        ),
        strangers=labels.strangers,
    )
    decided = decide(evidence)
    estimate, with_labels = _estimate(forecast, metrics[0].name), None
    if known.any():
        with_labels = schema.WithLabels(
            metric=estimate.metric,
            value=error.value,
            low=error.low,
            high=error.high,
            labels=evidence.labels,
        )
    confidence = (
        float(case.prediction.expected_errors().mean()) if case.prediction.probabilistic else None
    )
    remarks = _on_columns(columns, evidence, decided, estimate.metric) + _on_coverage(evidence)
    return Assessment(
        outlook,
        estimator,
        evidence.requirements,
        decided._replace(reasons=decided.reasons + remarks),
        estimate,
        schema.Baselines(confidence=confidence, cross_validation=whole.error),
        with_labels,
        metric_entries(reference, estimates, observed),
        columns,
    )


def _estimate(forecast: Forecast, metric: str) -> schema.Estimate:
    before, (low, high) = forecast.case.basis.whole_reference.error, forecast.interval
    signals = [
        schema.Signal(
            name=o.way.name,
            meaning=o.way.meaning,
            value=o.error,
            moved=o.weight * (o.error - before),
        )
        for o in forecast.blend.opinions
    ]
    signals.sort(key=lambda signal: -abs(signal.moved))
    return schema.Estimate.model_validate(
        {
            "metric": metric,
            "value": forecast.value,
            "low": low,
            "high": high,
            "level": LEVEL,
            "method": "blend",
            "signals": signals,
        }
    )


def _column(estimator: Estimator, blame: Blame, names: list[str]) -> schema.BlamedColumn:
    fault = blame.fault
    return schema.BlamedColumn(
        name=names[blame.column],
        score=blame.score,
        drift=blame.drift,
        changed=blame.changed,
        fault=fault.broken if fault else None,
        fix=fault.fix if fault else None,
        gain=gain_of_fix(estimator, fault) if fault and fault.fix and blame.relied_on else None,
    )


def _on_columns(
    columns: list[schema.BlamedColumn], evidence: Evidence, decided: Decided, metric: str
) -> list[str]:
    reasons = [
        f"To mend {c.name!r}, {c.fix}"
        + (
            f": that should lower the {title(metric)} by {amount(c.gain, metric)}."
            if c.gain > 0
            else "."
        )
        for c in columns
        if c.gain is not None
    ]
    reasons += [
        f"In the query {c.name!r} {c.fault}, but this hardly moves the predictions."
        for c in columns
        if c.fault and c.name not in evidence.broken and c.score
    ][:3]
    if decided.verdict in ("degraded", "uncertain") and not evidence.broken and columns[0].changed:
        reasons.append(
            f"Of the columns that have shifted, {columns[0].name!r} moves the predictions most."
        )
    return reasons


def _on_coverage(evidence: Evidence) -> list[str]:
    """A prediction interval that is too narrow misleads even where the error has not risen."""
    estimate = evidence.estimates.get("interval_coverage")
    if estimate is None or estimate.value > 0.9 - _COVERAGE_FALL:
        return []
    return [
        f"The model's own 90% prediction interval should hold only about {estimate.value:.0%} "
        "of the query's values."
    ]
