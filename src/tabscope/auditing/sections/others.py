"""The sections of an audit that a monitor's window does without."""

import numpy as np
import pandas as pd

from tabscope.auditing.assessment import Assessment, Labels, metric_entries, scores
from tabscope.auditing.attribution import doubtful_context_rows
from tabscope.auditing.auditor import Auditor
from tabscope.auditing.sections.layer_maps import fifths
from tabscope.auditing.sections.topology import topology_section
from tabscope.core import audit_schema as schema
from tabscope.core.results import Flag
from tabscope.estimation.asking import labelling_order
from tabscope.estimation.fitted_context import MOST_DESCRIBED
from tabscope.metrics import DecisionRule, Outcomes, metrics_of
from tabscope.models.cutting import Cut
from tabscope.report.flags import FLATTERING, sentences
from tabscope.tables import Table
from tabscope.tables.prepared import Prepared

_LISTED_ROWS, _LISTED_CONTEXT_ROWS, _MOST_SEGMENTS = 100, 20, 20
_AT_THRESHOLD = ("auc", "precision", "recall")


def columns(table: Table, prepared: Prepared) -> list[schema.Column]:
    """What was done to each column, with the target in its place."""
    records, target = [schema.Column(**r) for r in prepared.preparation.records()], prepared.target
    entry = schema.Column(name=target.name, kind=target.kind, used=False, note="the target")
    position = list(table.frame.columns).index(target.name)
    return [*records[:position], entry, *records[position:]]


def reasons(
    assessed: Assessment, raised: list[Flag], challengers: list[schema.Challenger]
) -> list[str]:
    """The verdict's reasons, with whatever flatters the audit near the top."""
    said, decided = sentences(raised), assessed.decided
    flattering = [said.pop(code) for code in FLATTERING if code in said]
    beaten = [
        f"{'The built-in model' if c.name == 'builtin' else f'A plain {c.name}'} "
        "does clearly better than the model on the same held-out rows."
        for c in sorted(challengers, key=lambda challenger: challenger.error)
        if c.better
    ]
    first = 0 if decided.verdict == "reliable" else 1
    return [
        *decided.reasons[:first],
        *flattering,
        *decided.reasons[first:],
        *beaten[:1],
        *said.values(),
    ]


def performance(
    assessed: Assessment, classes: list[str], decision: DecisionRule
) -> schema.Performance | None:
    """Estimated AUC, precision and recall, if there is a positive class."""
    if decision.positive is None:
        return None
    threshold = 0.5 if decision.threshold is None else decision.threshold
    values = {name: assessed.metrics[name].value for name in _AT_THRESHOLD}
    return schema.Performance(positive=classes[decision.positive], threshold=threshold, **values)


def observed(
    assessed: Assessment, labels: Labels, classify: bool, decision: DecisionRule
) -> schema.Observed | None:
    """The plain score on the labelled rows."""
    if not labels.known.any():
        return None
    metric = assessed.estimate.metric
    found: dict[str, object] = {
        "metric": metric,
        "value": assessed.metrics[metric].observed,
        "rows": labels.known.sum(),
    }
    if classify:
        found["unseen_class_rows"] = (labels.y < 0).sum() + sum(labels.strangers.values())
    if decision.positive is not None:
        found |= {name: assessed.metrics[name].observed for name in _AT_THRESHOLD}
    return schema.Observed.model_validate(found)


def segments(
    name: str,
    parts: pd.Series,
    context_parts: pd.Series | None,
    assessed: Assessment,
    labels: Labels,
    decision: DecisionRule,
) -> schema.Segments:
    """Every metric for each of the largest segments, the worst first.

    A segment's ``value`` shares out the label-free estimate, in proportion to its expected errors.
    """
    outlook = assessed.outlook
    comparison, reference = (
        outlook.label_free.comparison,
        outlook.label_free.comparison.fitted.reference,
    )
    metrics, found = metrics_of(comparison.prediction, decision), []
    for segment, rows in parts.value_counts().head(_MOST_SEGMENTS).items():
        part = (parts == segment).to_numpy(bool)
        held = np.zeros(len(reference.rows), bool)
        if context_parts is not None:
            held = (context_parts == segment).to_numpy(bool)[reference.rows]
        known = part & labels.known
        entries = metric_entries(
            scores(metrics, reference.prediction, reference.outcomes.weighted(held), decision),
            assessed.estimator.estimates(metrics, part, held),
            scores(
                metrics,
                comparison.prediction[known],
                Outcomes.of_labels(labels.y[known], comparison.query.classes),
                decision,
            ),
        )
        share = outlook.risks[part].mean() / (outlook.risks.mean() or 1.0)
        value, low, high = outlook.label_free.of_part(share, rows)
        found.append(
            schema.Segment(
                segment=str(segment), rows=rows, value=value, low=low, high=high, metrics=entries
            )
        )
    return schema.Segments(
        column=name, count=parts.nunique(), estimates=sorted(found, key=lambda s: -s.value)
    )


def topology(auditor: Auditor, query: Table, assessed: Assessment) -> schema.Topology | None:
    """The descriptors and pictures of the scope's rows, if the model has hidden states."""
    if auditor.topology is None:
        return None
    context, options, comparison = (
        auditor.context,
        auditor.options,
        assessed.outlook.label_free.comparison,
    )
    kept = comparison.query.with_classes(0).pick(MOST_DESCRIBED, options.seed)
    states = auditor.fitted.audited.predictor.states(comparison.query.x[kept], options.capture)
    if options.capture.scope == "query":
        rows, outcome = query.frame.index.to_numpy()[kept], comparison.prediction.point[kept]
    else:
        read = Cut.of(context, states.shape[1], options.seed).rows
        rows, outcome = auditor.prepared.table.frame.index.to_numpy()[read], context.y[read]
    if not context.classes:
        outcome = fifths(outcome, outcome)
    reference = auditor.topology.compare(comparison.query.x)
    return topology_section(
        states, options.complexes, rows, outcome, options.capture.scope, reference
    )


def attribution(
    auditor: Auditor, query: Table, row_ids: list[str] | None, assessed: Assessment
) -> schema.Attribution:
    """Columns, query rows and context rows, the most to blame first."""
    risks, context_index = assessed.outlook.risks, auditor.prepared.table.frame.index
    worst = np.argsort(-risks, kind="stable")[:_LISTED_ROWS]
    doubtful = doubtful_context_rows(auditor.fitted.reference, _LISTED_CONTEXT_ROWS)
    return schema.Attribution(
        columns=assessed.columns,
        rows=[
            schema.BlamedRow(
                row=query.frame.index[at],
                score=risks[at],
                **({"id": row_ids[at]} if row_ids else {}),
            )
            for at in worst
        ],
        context_rows=[schema.BlamedRow(row=context_index[at], score=loss) for at, loss in doubtful],
    )


def labelling(assessed: Assessment, labels: Labels) -> schema.Labelling:
    """What ``rows_to_label`` chooses from."""
    order = labelling_order(assessed.outlook.label_free, labels.known)
    return schema.Labelling(order=order.tolist(), labelled=np.flatnonzero(labels.known).tolist())
