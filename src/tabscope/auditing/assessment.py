"""One query against its context: the steps of an audit and of a monitor's window, in order."""

from dataclasses import dataclass, field, replace

import numpy as np

from tabscope.auditing.attribution import Blame, blame_columns
from tabscope.auditing.limits import Limits, Requirement
from tabscope.auditing.repair import gain_of_fix
from tabscope.auditing.skill import skill
from tabscope.auditing.verdict import Decided, Evidence, decide, distinct_rows
from tabscope.core import audit_schema as schema
from tabscope.core.prediction import Prediction
from tabscope.core.progress import announce
from tabscope.core.results import amount, title
from tabscope.core.sample import Sample
from tabscope.estimation.calibration import Widths
from tabscope.estimation.comparison import Comparison
from tabscope.estimation.estimates import Estimate, Estimator
from tabscope.estimation.fitted_context import FittedContext
from tabscope.estimation.label_free import LEVEL, LabelFreeEstimate, Z
from tabscope.metrics import DecisionRule, Metric, Outcomes, metrics_of

_COVERAGE_FALL = 0.08  # of a prediction interval, from which the report speaks of it


@dataclass(frozen=True)
class Standard:
    """What every query of a context is held to. ``names`` are those of the columns used."""

    names: list[str]
    widths: Widths
    limits: Limits = field(default_factory=Limits)
    decision: DecisionRule = field(default_factory=DecisionRule)
    threshold_given: bool = False

    def reference(self, fitted: FittedContext) -> dict[str, float | None]:
        """Each metric on the held-out rows, the error first."""
        whole = fitted.whole_reference
        metrics = metrics_of(whole.prediction, self.decision)
        return scores(metrics, whole.prediction, whole.outcomes, self.decision)

    def requirements(self, fitted: FittedContext) -> list[Requirement]:
        """All that the verdict watches, the error's tolerance first."""
        return self.limits.requirements(
            fitted.context, self.reference(fitted), self.threshold_given
        )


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

    label_free: LabelFreeEstimate
    blames: list[Blame]

    @classmethod
    def of(
        cls,
        fitted: FittedContext,
        query: Sample,
        widths: Widths,
        prediction: Prediction | None = None,
        by_chance: bool = True,
    ) -> "Outlook":
        """``prediction`` is the audited model's, if already made. For ``by_chance`` see ``blame_columns``."""
        announce("Predicting the query")
        prediction = prediction or fitted.audited.predictor.predict(query)
        announce("Estimating the error")
        comparison = Comparison(fitted, query, prediction, fitted.profile.compare(query))
        label_free = LabelFreeEstimate.of(comparison, widths)
        announce("Looking for causes")
        return cls(label_free, blame_columns(comparison, by_chance))

    @property
    def risks(self) -> np.ndarray:
        """The expected error of each row."""
        return self.label_free.risks

    def adapted(self, prediction: Prediction, learned: set[int]) -> "Outlook":
        """That of the model once labelled rows have joined its context, and it predicts this.

        The ``learned`` columns were as broken in those rows, and so mislead it no longer.
        """
        blames = [
            replace(b, relied_on=b.relied_on and b.column not in learned) for b in self.blames
        ]
        misled = any(blame.fault and blame.relied_on for blame in blames)
        comparison = self.label_free.comparison.answered(prediction, knows_best=not misled)
        return Outlook(LabelFreeEstimate.of(comparison, self.label_free.widths), blames)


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
    metrics: list[Metric], prediction: Prediction, outcomes: Outcomes, decision: DecisionRule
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
    label_free, decision = outlook.label_free, standard.decision
    comparison, fitted = label_free.comparison, label_free.comparison.fitted
    labels = labels or Labels(comparison.query.y)
    metrics, known = metrics_of(comparison.prediction, decision), labels.known
    announce("Estimating each metric")
    estimator = Estimator(label_free, labels.y, decision)
    estimates = estimator.estimates(metrics)
    reference = standard.reference(fitted)
    observed = scores(
        metrics,
        comparison.prediction[known],
        Outcomes.of_labels(labels.y[known], comparison.query.classes),
        decision,
    )
    columns = [_column(estimator, blame, standard.names) for blame in outlook.blames]
    error = estimates[metrics[0].name]
    assert error is not None
    evidence = Evidence(
        distinct=distinct_rows(fitted.context, comparison.query),
        skill=skill(fitted),
        broken={
            c.name: str(c.fault)
            for c, b in zip(columns, outlook.blames, strict=True)
            if c.fault and b.relied_on
        },
        requirements=standard.limits.requirements(
            fitted.context, reference, standard.threshold_given
        ),
        reference=reference,
        estimates=estimates,
        differs=comparison.differs,
        rows=len(known),
        labels=int(known.sum()),
        label_spread=fitted.reference.spread_at(error.value),
        strangers=labels.strangers,
        earlier_labels=label_free.earlier_labels,
    )
    decided = decide(evidence)
    estimate, with_labels = label_free_estimate(label_free), None
    if known.any():
        with_labels = schema.WithLabels(
            metric=estimate.metric,
            value=error.value,
            low=error.low,
            high=error.high,
            labels=evidence.labels,
        )
    confidence = (
        float(comparison.prediction.expected_errors().mean())
        if comparison.prediction.probabilistic
        else None
    )
    remarks = _on_columns(columns, evidence, decided, estimate.metric) + _on_coverage(evidence)
    return Assessment(
        outlook,
        estimator,
        evidence.requirements,
        decided._replace(reasons=decided.reasons + remarks),
        estimate,
        schema.Baselines(confidence=confidence, cross_validation=fitted.whole_reference.error),
        with_labels,
        metric_entries(reference, estimates, observed),
        columns,
    )


def on_labels_alone(
    fitted: FittedContext, standard: Standard, labels: Labels, errors: np.ndarray, differs: bool
) -> tuple[Decided, schema.WithLabels]:
    """The verdict on a query of which nothing is known but the ``errors`` of its labelled rows."""
    reference, count, rows = fitted.whole_reference, len(errors), len(labels.y)
    value, top = float(errors.mean()), 1 if fitted.context.classes else np.inf
    # Two imagined rows keep a few labels from looking certain.
    spread = reference.spread_at((errors.sum() + fitted.unit) / (count + 2))
    reach = Z * spread * np.sqrt(1 / count - 1 / rows)
    chance = np.hypot(spread / np.sqrt(rows), reference.errors.std() / np.sqrt(len(reference.rows)))
    error = Estimate(value, max(0.0, value - reach), min(top, value + reach), float(chance))
    requirements = standard.requirements(fitted)
    name = requirements[0].metric.name
    evidence = Evidence(
        distinct={"context": len(fitted.context.y), "query": rows},
        skill=skill(fitted),
        broken={},
        requirements=[r for r in requirements if r.metric.name == name],
        reference={name: reference.error},
        estimates={name: error},
        differs=differs,
        rows=rows,
        labels=count,
        label_spread=spread,
        strangers=labels.strangers,
    )
    fields = error._asdict() | {"metric": name, "labels": count}
    return decide(evidence), schema.WithLabels.model_validate(fields)


def label_free_estimate(label_free: LabelFreeEstimate) -> schema.Estimate:
    """The forecast as a report has it."""
    metric = "error_rate" if label_free.comparison.query.classes else "mae"
    before, (low, high) = label_free.comparison.fitted.whole_reference.error, label_free.interval
    signals = [
        schema.Signal(
            name=o.way.name,
            meaning=o.way.meaning,
            value=o.error,
            moved=o.weight * (o.error - before),
        )
        for o in label_free.blend.opinions
    ]
    signals.sort(key=lambda signal: -abs(signal.moved))
    return schema.Estimate.model_validate(
        {
            "metric": metric,
            "value": label_free.value,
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
