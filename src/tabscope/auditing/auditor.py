"""``tabscope.Auditor``: the work on a context, done once for any number of queries."""

from typing import Any, Self

import numpy as np

from tabscope.auditing import checks, flags, skill
from tabscope.auditing.assessment import Assessment, Assessor, Labels
from tabscope.auditing.inputs import ModelAndContext, Query
from tabscope.auditing.options import Options
from tabscope.auditing.repair import repair
from tabscope.auditing.result import Audit
from tabscope.auditing.sections import scores
from tabscope.auditing.sections.attribution import attribution_section, labelling_section
from tabscope.auditing.sections.calibration import calibration_curves
from tabscope.auditing.sections.columns import column_section
from tabscope.auditing.sections.distributions import distribution_section
from tabscope.auditing.sections.layer_maps import layer_maps
from tabscope.auditing.sections.provenance import provenance
from tabscope.auditing.sections.reasons import ordered_reasons
from tabscope.auditing.sections.segments import segment_section
from tabscope.core import audit_schema as schema
from tabscope.core.prediction import Prediction
from tabscope.core.progress import announce
from tabscope.core.results import AUDIT_FORMAT, Flag
from tabscope.estimation.fitted_context import FittedContext
from tabscope.models.devices import on_device
from tabscope.report.reasons import sentence
from tabscope.tables import TableLike
from tabscope.tables.labels import LabelTables, gather, settled
from tabscope.tables.pair import table_notes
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
            )
        self.assessor = Assessor(
            fitted=fitted,
            columns=[column.name for column in prepared.preparation.used],
            widths=inputs.calibration.widths,
            decision=inputs.decision,
            asked=options.limits,
        )
        self.requirements = [str(limit) for limit in self.assessor.limits]
        self.identity = fitted.audited.predictor.identity()
        self.topology = None
        if inputs.model.gives_states:
            from tabscope.auditing.topology import TopologyReference  # slow to load

            self.topology = TopologyReference(fitted, options.capture, options.complexes)
        self._challengers = skill.challengers(fitted)
        self._row_hashes = checks.row_hashes(inputs.context.x)
        self.flags = inputs.flags + flags.context_flags(
            prepared, self._row_hashes, fitted.exposure, options.seed
        )
        self.notes = [*prepared.doubts, *self.identity.notes]
        if inputs.calibration.note:
            self.notes.append(inputs.calibration.note)

    def provenance(self, query: np.ndarray | None = None) -> schema.Provenance:
        """Say what is needed to repeat the audit of an encoded ``query``, or a monitor's windows."""
        judge = self.assessor.fitted.judge.predictor.identity()
        return provenance(self.inputs, self.identity, judge, query)

    def audit(self, query: TableLike, labels: LabelTables | None = None) -> Audit:
        """Audit the model on the rows of ``query``, given any tables of ``labels`` for them."""
        rows = self.inputs.read_query(query)
        known, notes = read_labels(self.inputs, rows, labels)
        return self._audit(rows, known, notes, held_out=False)

    def _audit(self, query: Query, labels: Labels, notes: list[str], held_out: bool) -> Audit:
        """The whole audit. A ``held_out`` query was cut from the context's own table."""
        assessor, inputs = self.assessor, self.inputs
        if held_out and assessor.fitted.exposed:
            labels, notes = Labels(query.sample.y), [*notes, _SEEN_TOO]
        with inputs.model.threads():
            announce("Predicting the query")
            prediction = assessor.fitted.audited.predictor.predict(query.sample)
            evidence = assessor.evidence(query.sample, prediction)
            assessed = assessor.assess(evidence, labels)
            announce("Following the layers")
            sections = self._sections(query, prediction, assessed, notes, held_out)
        return Audit(sections, (inputs.without_predictions(query.rows), inputs.options.id))

    def _query_flags(
        self, query: Query, assessed: Assessment, topology: schema.Topology | None
    ) -> list[Flag]:
        found = query.flags + flags.query_flags(
            self.inputs.prepared, self._row_hashes, query.rows, query.sample.x
        )
        if missing := query.rows.frame.index[assessed.evidence.missing].tolist():
            found.append(Flag(code="missing_prediction", columns=[], rows=missing))
        if assessed.evidence.comparison.prediction_change:
            found += flags.respelt_categories(self.inputs.prepared, query.rows)
        if topology and topology.reference.stress:
            found.append(Flag(code=f"topology_{topology.reference.stress}", columns=[], rows=[]))
        return found

    def _sections(
        self,
        query: Query,
        prediction: Prediction,
        assessed: Assessment,
        notes: list[str],
        held_out: bool,
    ) -> schema.StoredAudit:
        """Gather the sections of the result. Each has a file of its own in ``sections``."""
        inputs, fitted, decision = self.inputs, self.assessor.fitted, self.assessor.decision
        prepared, target, options = inputs.prepared, inputs.prepared.target, inputs.options
        evidence, judgement, y = assessed.evidence, assessed.judgement, assessed.labels.y
        comparison = evidence.comparison
        rows = query.rows.take(evidence.rows)

        topology = segments = None
        if self.topology:
            from tabscope.auditing.sections.topology import topology_section

            topology = topology_section(self.topology, prepared.table, rows, comparison)
        if options.segment is not None:
            segments = segment_section(
                str(options.segment), rows, prepared, self.assessor, assessed
            )
        raised = self.flags + self._query_flags(query, assessed, topology)
        reasons = ordered_reasons(judgement, raised, self._challengers)
        if held_out:
            on_reading = table_notes(table=inputs.table)
        else:
            on_reading = table_notes(context=inputs.table, query=query.whole)
        unknown_labels = sum(assessed.labels.unknown.values())

        return schema.StoredAudit(
            format=AUDIT_FORMAT,
            task=target.task,
            target=schema.Target(name=target.name, classes=target.classes),
            rows=schema.Rows(
                context=len(prepared.context.y),
                query=len(prediction),
                **({"left_out": len(prediction) - len(y)} if len(y) < len(prediction) else {}),
            ),
            held_out=held_out,
            columns=column_section(inputs.table, prepared),
            verdict=judgement.verdict,
            reasons=[sentence(reason) for reason in reasons],
            reason_codes=reasons,
            notes=[*on_reading, *notes, *self.notes],
            flags=[schema.Flag(**flag) for flag in raised],
            estimate=assessed.estimate,
            baselines=assessed.baselines,
            constant_guess=fitted.constant_error,
            challengers=self._challengers,
            performance=scores.performance(assessed.metrics, target.classes, decision),
            segments=segments,
            observed=scores.observed(assessed.metrics, y, unknown_labels, decision),
            with_labels=assessed.with_labels,
            metrics=assessed.metrics,
            requirements=self.requirements,
            limits=judgement.limits,
            labels_needed=judgement.labels_needed,
            repair=None if held_out else repair(comparison, y, prepared.preparation, rows),
            calibration_curves=calibration_curves(
                fitted.reference, comparison.prediction, y, decision.positive
            ),
            separation=schema.Separation(**comparison.separation._asdict()),
            layer_maps=layer_maps(comparison),
            distributions=distribution_section(prepared, rows, comparison, assessed.columns),
            labelling=labelling_section(assessed),
            topology=topology,
            attribution=attribution_section(prepared.table, rows, options.id, assessed),
            predictions=prediction_record(prediction, target.classes, query.rows, options.id),
            provenance=self.provenance(query.sample.x),
        )


def read_labels(
    inputs: ModelAndContext, query: Query, tables: LabelTables | None
) -> tuple[Labels, list[str]]:
    """The query's labels, from its own column and from tables of them, and notes on the join.

    It also checks that the query has the columns that the options name.
    """
    options, target = inputs.options, inputs.prepared.target
    for name, role in ((options.id, "the id"), (options.segment, "the segment")):
        if name is not None:
            query.rows.require(name, role)
    written, notes = gather(
        query.whole,
        query.has_target,
        tables,
        target,
        options.id,
        inputs.table.options,
        options.new_labels,
    )
    y, unknown, more_notes = settled(written, bool(target.classes), options.new_labels)
    return Labels(y, unknown), notes + more_notes
