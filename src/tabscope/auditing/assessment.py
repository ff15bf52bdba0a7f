"""One query against its context: the steps that an audit and a monitor's window share."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tabscope.auditing import causes, checks
from tabscope.auditing.evidence import Evidence
from tabscope.auditing.limits import Limit, Limits
from tabscope.auditing.sections import scores as score_sections
from tabscope.auditing.skill import Skill, skill
from tabscope.auditing.verdict import Judgement, Scores, judge
from tabscope.core import audit_schema as schema
from tabscope.core.prediction import Prediction
from tabscope.core.progress import announce
from tabscope.core.sample import Sample
from tabscope.core.sampling import Design
from tabscope.estimation.asking import Asking, Worth
from tabscope.estimation.believed import Part
from tabscope.estimation.calibration import Widths
from tabscope.estimation.comparison import Comparison
from tabscope.estimation.estimates import Estimate, Estimator
from tabscope.estimation.fitted_context import FittedContext
from tabscope.estimation.label_free import LabelFreeEstimate, Z
from tabscope.estimation.posterior import Posterior
from tabscope.estimation.prior import Prior
from tabscope.metrics import DecisionRule, Metric, Tally, metrics_of, scores_on_labels
from tabscope.metrics.own import OwnScore


@dataclass(frozen=True)
class Labels:
    """A query's labels: NaN where there is none, and -1 for a new class.

    ``unknown`` counts those that are no class of the context, and have not been called one.
    If the query is a sample of a longer table, ``tally`` is of all that table's labelled rows.
    """

    y: np.ndarray
    unknown: dict[str, int] = field(default_factory=dict)
    tally: Tally | None = None
    borrowed: np.ndarray | None = None  # marks rows of the sample that have another row's values
    weight: float | None = None  # of all the longer table's rows that have a prediction

    @property
    def known(self) -> np.ndarray:
        """Which rows have a label."""
        return ~np.isnan(self.y)

    @property
    def unseen(self) -> int:
        """How many rows of the whole table have a label that is no class of the context."""
        new = self.tally.new_rows if self.tally else np.count_nonzero(self.y < 0)
        return int(new) + sum(self.unknown.values())


@dataclass(frozen=True)
class Assessment:
    """The judgement of a query, and the sections of a result that every caller needs."""

    evidence: Evidence
    labels: Labels  # of the evidence's rows
    rows: int  # of the whole table, those that have a prediction
    labelled: int  # and those of them whose labels were scored
    estimator: Estimator
    without_labels: Estimator  # the same one, if there are none
    asking: Asking
    judgement: Judgement
    baselines: schema.Baselines
    with_labels: schema.WithLabels | None
    metrics: dict[str, schema.MetricEntry]
    columns: list[schema.BlamedColumn]  # the most to blame first

    @property
    def error_metric(self) -> schema.ErrorMetric:
        """The name of the error."""
        return "error_rate" if self.evidence.comparison.query.classes else "mae"

    def labelling_order(self, settled: np.ndarray) -> np.ndarray:
        """The evidence's rows, the most worth labelling first, and the ``settled`` ones last."""
        return self.asking.order(self.judgement.asked_for, settled)


@dataclass(frozen=True)
class Assessor:
    """Judges any number of queries, as numbers, against one context."""

    fitted: FittedContext
    columns: list[str]  # the names of those that are used
    widths: Widths
    decision: DecisionRule = field(default_factory=DecisionRule)
    asked: Limits = field(default_factory=Limits)
    reference_tally: Tally | None = None  # of every row, if the context is a sample of a longer one
    own: dict[str, OwnScore] = field(default_factory=dict)  # the user's metrics

    @cached_property
    def metrics(self) -> list[Metric]:
        """Those that can be taken of this model, the error first."""
        reference = self.fitted.whole_reference
        is_weighted = reference.sample.importance is not None
        return metrics_of(reference.prediction, self.decision) + [
            score.tried(name, reference.prediction, reference.sample.y, self.decision, is_weighted)
            for name, score in self.own.items()
        ]

    @cached_property
    def reference_scores(self) -> dict[str, float | None]:
        """Each metric on the held-out rows."""
        tally = None if self.fitted.exposed else self.reference_tally
        reference = self.fitted.whole_reference
        return self.scores(reference.prediction, reference.sample.y, reference.weights, tally)

    def scores(
        self, prediction: Prediction, y: np.ndarray, weights: np.ndarray | None, tally: Tally | None
    ) -> dict[str, float | None]:
        """Each metric from the ``tally`` if that can give it, and otherwise on these labelled rows."""
        found = tally.scores(self.metrics, self.decision) if tally else {}
        others = [metric for metric in self.metrics if metric.name not in found]
        if others:
            found |= scores_on_labels(others, prediction, y, self.decision, weights)
        return {metric.name: found[metric.name] for metric in self.metrics}

    @cached_property
    def limits(self) -> list[Limit]:
        """All that the verdict watches, the error's tolerance first."""
        return self.asked.watched(self.fitted.context, self.reference_scores)

    @cached_property
    def design(self) -> Design:
        """How a long query is sampled."""
        threshold, cuts = self.decision.threshold, []
        if threshold is not None:
            cuts = [threshold if self.decision.positive else 1 - threshold]
        usual_weight = float(self.fitted.context.row_importance.mean())
        return Design.of(self.fitted.reference.prediction, self.fitted.seed, cuts, usual_weight)

    @cached_property
    def _skill(self) -> Skill:
        return skill(self.fitted)

    @cached_property
    def _has_coarse_columns(self) -> bool:
        return checks.has_coarse_columns(self.fitted.context)

    @cached_property
    def _distinct_context_rows(self) -> int:
        return self._distinct_rows(self.fitted.context)

    def _distinct_rows(self, rows: Sample) -> int:
        """Where a few rows have nearly all the weight, only they count."""
        count = len(rows.x) if self._has_coarse_columns else checks.distinct_rows(rows.x)
        return min(count, round(rows.table_rows * rows.evenness()))

    def evidence(
        self, query: Sample, prediction: Prediction | None = None, by_chance: bool = True
    ) -> Evidence:
        """Gather what can be known without labels. ``prediction`` is the model's, if already made."""
        if prediction is None:
            prediction = self.fitted.audited.predictor.predict(query)
        return Evidence.of(self.fitted, query, prediction, self.widths, by_chance)

    @property
    def whole(self) -> Part:
        """All of a query's rows."""
        return Part(reference=self.reference_scores if self.fitted.is_counted else None)

    def estimator(self, label_free: LabelFreeEstimate) -> Estimator:
        """That of a query without any of its labels."""
        labels = np.full(len(label_free.comparison.prediction), np.nan)
        return Estimator(Posterior(Prior(label_free, self.design), labels), self.decision)

    def label_free_estimate(self, estimator: Estimator) -> schema.Estimate:
        """The section on the error, from an estimator without labels."""
        (error,) = estimator.estimates(self.metrics[:1], self.whole).values()
        assert error is not None
        return score_sections.estimate(estimator.posterior.prior.label_free, error)

    def assess(
        self, evidence: Evidence, labels: Labels | None = None, faults: Sequence[schema.Reason] = ()
    ) -> Assessment:
        """Estimate every metric from the evidence and the whole query's labels, and judge.

        ``faults`` are any that were found beyond the sample.
        """
        announce("Estimating each metric")
        label_free, comparison = evidence.label_free, evidence.comparison
        labels = labels or Labels(np.full(len(evidence.missing), np.nan))
        borrowed = None if labels.borrowed is None else labels.borrowed[evidence.rows]
        labels = replace(labels, y=evidence.labels_of(labels.y), borrowed=borrowed)
        estimator = without_labels = self.estimator(label_free)
        if labels.known.any():
            estimator = Estimator(Posterior(estimator.posterior.prior, labels.y), self.decision)
        whole = replace(self.whole, tally=labels.tally, weight=labels.weight)
        estimates, asking = estimator.estimates(self.metrics, whole), Asking(estimator)
        rows, labelled = comparison.query.table_rows, int(labels.known.sum())
        if labels.tally and labelled:
            labelled = labels.tally.rows
            rows = labelled if labels.known.all() else max(rows, labelled + 1)
        error = estimates[self.metrics[0].name]
        assert error is not None
        scores = Scores(
            reference=self.reference_scores,
            estimates=estimates,
            rows=rows,
            differs=comparison.differs,
            labels=labelled,
            worth=asking.worth,
            selection=estimator.selection,
            earlier_labels=label_free.earlier_labels,
            unknown_labels=labels.unknown,
        )

        distinct_rows = {
            "context": self._distinct_context_rows,
            "query": self._distinct_rows(comparison.query),
        }
        faults = [*causes.faults(evidence, self.columns), *faults]
        judgement = judge(self.limits, scores, self._skill, distinct_rows, faults)
        columns = causes.blamed_columns(evidence, estimator, self.columns)
        remarks = causes.remarks(evidence, columns, judgement, estimates)
        judgement = replace(judgement, reasons=judgement.reasons + remarks)

        observed = self.observed(comparison, labels.y, whole)
        return Assessment(
            evidence=evidence,
            labels=labels,
            rows=rows,
            labelled=labelled,
            estimator=estimator,
            without_labels=without_labels,
            asking=asking,
            judgement=judgement,
            baselines=score_sections.baselines(
                comparison, scores.reference[self.metrics[0].name] or 0.0
            ),
            with_labels=score_sections.with_labels(self.metrics[0], error, scores.labels),
            metrics=score_sections.metrics(scores.reference, estimates, observed, judgement.limits),
            columns=columns,
        )

    def observed(
        self, comparison: Comparison, y: np.ndarray, part: Part
    ) -> dict[str, float | None]:
        """The plain scores of a part's labelled rows: all, if they were tallied, or else the sample's."""
        if part.rows is not None:
            y = np.where(part.rows, y, np.nan)
        return self.scores(comparison.prediction, y, comparison.query.masses, part.tally)

    def assess_errors(
        self, errors: np.ndarray, labels: Labels, differs: bool
    ) -> tuple[Judgement, schema.WithLabels | None]:
        """Judge a query of which nothing is known but the ``errors`` of its labelled rows."""
        reference, metric = self.fitted.whole_reference, self.metrics[0]
        count, rows = len(errors), len(labels.y)
        value = float(errors.mean())
        # Two imagined rows keep a few labels from looking certain.
        spread = reference.spread_at((errors.sum() + self.fitted.unit) / (count + 2))
        reach = Z * spread * np.sqrt(1 / count - 1 / rows)
        reference_error = reference.errors.std() / np.sqrt(len(reference.rows))
        error = Estimate(
            value=value,
            low=max(metric.lowest, value - reach),
            high=min(metric.highest, value + reach),
            chance=float(np.hypot(spread / np.sqrt(rows), reference_error)),
        )
        scores = Scores(
            reference={metric.name: reference.error},
            estimates={metric.name: error},
            rows=rows,
            differs=differs,
            labels=count,
            worth=lambda *_: Worth(spread * (1 - count / rows), rows - count),
            unknown_labels=labels.unknown,
        )
        limits = [limit for limit in self.limits if limit.metric is metric]
        distinct_rows = {"context": len(self.fitted.context.y), "query": rows}
        judgement = judge(limits, scores, self._skill, distinct_rows, faults=[])
        return judgement, score_sections.with_labels(metric, error, count)
