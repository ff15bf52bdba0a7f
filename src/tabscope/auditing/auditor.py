"""``tabscope.Auditor``: the work on a context, done once for any number of queries."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from tabscope.auditing import flags, skill
from tabscope.auditing.assessment import Assessment, Assessor
from tabscope.auditing.context_counts import ContextCounts
from tabscope.auditing.inputs import ModelAndContext
from tabscope.auditing.options import Options
from tabscope.auditing.queries import CountedQuery, OpenQuery, predictions_in_batches
from tabscope.auditing.repair import repair
from tabscope.auditing.result import Audit, AuditedRows
from tabscope.auditing.sections import scores
from tabscope.auditing.sections.attribution import attribution_section, labelling_section
from tabscope.auditing.sections.calibration import calibration_curves
from tabscope.auditing.sections.columns import column_section
from tabscope.auditing.sections.counts import counts_section
from tabscope.auditing.sections.distributions import Side, distribution_section
from tabscope.auditing.sections.layer_maps import layer_maps
from tabscope.auditing.sections.provenance import provenance
from tabscope.auditing.sections.reasons import ordered_reasons
from tabscope.auditing.sections.segments import segment_section
from tabscope.auditing.stretches import Examiner, as_reason, stretch_faults
from tabscope.core import audit_schema as schema
from tabscope.core.progress import announce
from tabscope.core.results import AUDIT_FORMAT, AUDIT_FORMAT_WITH_ROWS, Flag
from tabscope.counting.flags import MOST_LISTED
from tabscope.counting.segments import MOST_REPORTED
from tabscope.estimation.fitted_context import FittedContext
from tabscope.models.devices import on_device
from tabscope.report import counts as count_words
from tabscope.report.deciding import deciding_among
from tabscope.report.reasons import sentence
from tabscope.tables import TableLike
from tabscope.tables.labels import LabelTables
from tabscope.tables.predictions import prediction_record

_SEEN_TOO = (
    "The model has probably seen the held-out rows too, so their labels were set aside. Pass as the "
    "query rows that it has not seen."
)


class Auditor:
    """Audits any number of queries against one context, on which it works only once.

    Args:
        context, target, model, seed: As for ``audit``.
        **options: Any other keywords of ``audit``, but for ``query`` and ``labels``.

    Example:
        >>> import tabscope
        >>> from sklearn.datasets import load_breast_cancer
        >>> table = load_breast_cancer(as_frame=True).frame.sample(frac=1, random_state=0)
        >>> auditor = tabscope.Auditor(table[:300], "target")
        >>> [auditor.audit(table[start : start + 130]).verdict for start in (300, 430)]
        ['reliable', 'reliable']
    """

    def __init__(
        self,
        context: TableLike,
        target: str = "y",
        model: Any = "builtin",
        seed: int = 0,
        **options: Any,
    ) -> None:
        inputs = ModelAndContext(context, target, Options.of(model=model, seed=seed, **options))
        self._fit(inputs, query_rows=0)

    @classmethod
    def of_inputs(cls, inputs: ModelAndContext, query_rows: int) -> Self:
        """For a caller that has read its inputs. A query too long for the model is refused first."""
        auditor = cls.__new__(cls)
        auditor._fit(inputs, query_rows)
        return auditor

    def _fit(self, inputs: ModelAndContext, query_rows: int) -> None:
        self.inputs = inputs
        options, prepared = inputs.options, inputs.prepared
        with on_device(options.device), inputs.model.threads():
            fitted = FittedContext.of(
                model=inputs.model,
                context=inputs.context,
                seed=options.seed,
                capture=options.capture,
                query_rows=query_rows,
                training_rows=options.training_rows,
                segments=_largest_segments(inputs),
            )
        self.assessor = Assessor(
            fitted=fitted,
            columns=[column.name for column in prepared.preparation.used],
            widths=inputs.calibration.widths,
            decision=inputs.decision,
            asked=options.limits,
            reference_tally=inputs.summary.tally() if inputs.summary else None,
            own=inputs.own_scores(),
        )
        self.requirements = [str(limit) for limit in self.assessor.limits]
        self.identity = fitted.audited.predictor.identity()
        self.topology = None
        if inputs.model.gives_states:
            from tabscope.auditing.topology import TopologyReference  # slow to load

            self.topology = TopologyReference(fitted, options.capture, options.complexes)
        self._challengers = skill.challengers(fitted)
        self.counts = ContextCounts(inputs, self.assessor)
        self.flags = inputs.flags + flags.context_flags(
            prepared, self.counts.hashes, fitted.exposure, options.seed
        )
        self.notes = [*prepared.doubts, *self.identity.notes]
        if inputs.weight:
            self.notes.append(count_words.on_weights(inputs.weight.name))
        if self.assessor.reference_tally and not fitted.exposed:
            self.notes += self._on_inexact_scores("context")
        if inputs.calibration.note:
            self.notes.append(inputs.calibration.note)

    def _on_inexact_scores(self, table: str) -> list[str]:
        is_regression = not self.inputs.context.classes
        own = (metric for metric in self.assessor.metrics if metric.counted_by == "rows")
        sampled = [metric.name for metric in own if not metric.of_decisions]
        return count_words.on_inexact_scores(table, is_regression, sampled)

    def provenance(self, query_sha256: str | None = None) -> schema.Provenance:
        """Say what is needed to repeat the audit of one query, or a monitor's windows."""
        judge = self.assessor.fitted.judge.predictor.identity()
        return provenance(self.inputs, self.identity, judge, query_sha256)

    def audit(self, query: TableLike, labels: LabelTables | None = None) -> Audit:
        """Audit the model on the rows of ``query``, given any tables of ``labels`` for them."""
        return self._audit(OpenQuery.of(self.inputs, query, labels))

    def _audit(self, opened: OpenQuery) -> Audit:
        """The whole audit."""
        assessor, inputs = self.assessor, self.inputs
        predictor = assessor.fitted.audited.predictor
        if opened.held_out and assessor.fitted.exposed:
            opened = replace(opened, has_labels=False, notes=[*opened.notes, _SEEN_TOO])
        with inputs.model.threads():
            query = CountedQuery.of(opened, inputs, predictor, self.counts.summariser(opened.rows))
            stretches = []
            if query.is_sampled and not opened.held_out:
                examiner = Examiner(self.counts, assessor, query.predicts_every_row)
                stretches = stretch_faults(query, inputs, examiner)
            evidence = assessor.evidence(query.modelled.sample, query.modelled.prediction)
            faults = [as_reason(fault) for fault in stretches if fault.degrades]
            assessed = assessor.assess(evidence, query.labels(evidence.clipped), faults)
            announce("Following the layers")
            sections = self._sections(query, assessed, stretches)
        rows = inputs.without_predictions((query.held or query.modelled).table)
        every_row = partial(predictions_in_batches, opened.source, inputs, predictor)
        return Audit(
            sections, AuditedRows(rows, inputs.options.id, None if query.held else every_row)
        )

    def _query_flags(
        self, query: CountedQuery, assessed: Assessment, topology: schema.Topology | None
    ) -> list[Flag]:
        prepared, summary, evidence = self.inputs.prepared, query.summary, assessed.evidence
        at_hand, most = query.held or query.modelled, None if query.held else MOST_LISTED
        found = flags.counted_flags(summary, self.counts.twin_chance, evidence.clipped, most)
        empty = np.isnan(at_hand.sample.x).all(0)
        if summary.columns:
            empty = summary.columns.gaps == summary.rows
        found += flags.column_flags(prepared, at_hand.table, empty)
        if evidence.comparison.prediction_change:
            code = "respelt_category" if query.held else "respelt_in_sample"
            found += flags.respelt_categories(prepared, at_hand.table, code)
        if topology and topology.reference.stress:
            found.append(Flag(code=f"topology_{topology.reference.stress}", columns=[], rows=[]))
        return found

    def _distributions(
        self, query: CountedQuery, assessed: Assessment, stretches: list[schema.StretchFault]
    ) -> list[schema.Distribution]:
        """From the rows themselves if both tables are held, and otherwise from their counts."""
        inputs, evidence = self.inputs, assessed.evidence
        at_hand, cells = query.held or query.modelled, None
        ours = Side(inputs.prepared.table, inputs.context.x)
        theirs = Side(at_hand.table, at_hand.sample.x)
        if inputs.summary or not query.held:
            cells = inputs.column_counter.grids
            ours = ours._replace(summary=self.counts.summary)
            theirs = theirs._replace(summary=query.summary)
        elif not query.summary.columns:
            theirs = Side(at_hand.table.take(evidence.rows), evidence.comparison.query.x)
        return distribution_section(
            inputs.prepared.preparation,
            sides=(ours, theirs),
            cells=cells,
            drift=evidence.comparison.drift.sizes,
            blamed=assessed.columns,
            faulty=[fault.column for fault in stretches if fault.column],
        )

    def _notes(self, query: CountedQuery, counts: schema.Counts | None) -> list[str]:
        context = self.inputs.table.notes
        if self.inputs.summary:
            context = self.inputs.summary.all_notes
        if query.opened.held_out:
            on_reading = [f"The table {note}." for note in context]
        else:
            on_reading = [f"The context {note}." for note in context]
            on_reading += [f"The query {note}." for note in query.summary.all_notes]
        on_counts = count_words.notes(counts.model_dump(), bool(query.held)) if counts else []
        if not query.held and query.summary.tally(with_impossible=True):
            on_counts += self._on_inexact_scores("query")
        return [*on_reading, *query.notes, *on_counts, *self.notes]

    def _sections(
        self, query: CountedQuery, assessed: Assessment, stretches: list[schema.StretchFault]
    ) -> schema.StoredAudit:
        """Gather the sections of the result. Each has a file of its own in ``sections``."""
        inputs, fitted, decision = self.inputs, self.assessor.fitted, self.assessor.decision
        prepared, target, options = inputs.prepared, inputs.prepared.target, inputs.options
        evidence, judgement, y = assessed.evidence, assessed.judgement, assessed.labels.y
        comparison, held, held_out = evidence.comparison, query.held, query.opened.held_out
        rows = query.modelled.table.take(evidence.rows)
        topology = counts = predictions = None
        if self.topology:
            from tabscope.auditing.sections.topology import topology_section

            topology = topology_section(self.topology, prepared.table, rows, comparison)
        segments = [
            segment_section(
                query, own, prepared.table, self.counts.by_segment(own), self.assessor, assessed
            )
            for own in query.segmenters
        ]
        if query.summary.columns:
            context = self.counts.summary
            counts = counts_section(prepared.preparation, context, query, assessed, stretches)
        if held and held.prediction is not None:
            predictions = prediction_record(held.prediction, target.classes, held.table, options.id)
        raised = self.flags + self._query_flags(query, assessed, topology)
        remarks = [as_reason(fault) for fault in stretches if not fault.degrades]
        deciding = deciding_among(
            limits=[limit.model_dump() for limit in judgement.limits],
            estimates={name: entry.value for name, entry in assessed.metrics.items()},
            error=assessed.error_metric,
        )
        reasons = ordered_reasons(judgement, deciding, remarks, raised, self._challengers)
        left_out = query.left_out(evidence)
        return schema.StoredAudit(
            format=AUDIT_FORMAT if predictions is None or segments[1:] else AUDIT_FORMAT_WITH_ROWS,
            task=target.task,
            target=schema.Target(name=target.name, classes=target.classes),
            rows=schema.Rows(
                context=inputs.rows,
                query=query.summary.rows,
                **({"left_out": left_out} if left_out else {}),
            ),
            held_out=held_out,
            columns=column_section(inputs.table, prepared),
            verdict=judgement.verdict,
            reasons=[sentence(reason) for reason in reasons],
            reason_codes=reasons,
            notes=self._notes(query, counts),
            flags=[schema.Flag(**flag) for flag in raised],
            estimate=self.assessor.label_free_estimate(assessed.without_labels),
            baselines=assessed.baselines,
            constant_guess=fitted.constant_error,
            challengers=self._challengers,
            performance=scores.performance(
                assessed.metrics, target.classes, decision, inputs.model
            ),
            segments=segments[0] if len(segments) == 1 else segments or None,
            observed=scores.observed(
                assessed.metrics, assessed.labelled, assessed.labels.unseen, decision
            ),
            with_labels=assessed.with_labels,
            metrics=assessed.metrics,
            requirements=self.requirements,
            limits=judgement.limits,
            deciding_metric=deciding,
            labels_needed=judgement.labels_needed,
            repair=None
            if held_out
            else repair(self.assessor, assessed, prepared.preparation, rows),
            calibration_curves=calibration_curves(
                fitted.reference,
                comparison.prediction,
                y,
                comparison.query.row_masses,
                decision.positive,
            ),
            separation=schema.Separation(**comparison.separation._asdict()),
            layer_maps=layer_maps(comparison),
            distributions=self._distributions(query, assessed, stretches),
            labelling=labelling_section(query, options.id, assessed),
            topology=topology,
            attribution=attribution_section(prepared.table, rows, options.id, assessed),
            counts=counts,
            predictions=predictions,
            provenance=self.provenance(query.sha256()),
        )


def _largest_segments(inputs: ModelAndContext) -> np.ndarray | None:
    """For each row of the context, a number for its segment among those that a report would list.

    With several columns that is the smallest of its segments, which most needs held-out rows.
    """
    if not inputs.segmenters:
        return None
    by_column = []
    for place, segmenter in enumerate(inputs.segmenters.values()):
        numbers = segmenter.split(inputs.prepared.table)[0].clip(max=MOST_REPORTED).astype(int)
        by_column.append(numbers + place * (MOST_REPORTED + 1))
    numbers = np.array(by_column)
    smallest = np.bincount(numbers.ravel())[numbers].argmin(0)
    return numbers[smallest, np.arange(len(smallest))]
