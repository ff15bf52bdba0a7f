"""The sections that name columns and rows: those to blame, and those worth labelling."""

import numpy as np

from tabscope.auditing.assessment import Assessment
from tabscope.auditing.attribution import doubtful_context_rows
from tabscope.core import audit_schema as schema
from tabscope.estimation.asking import labelling_order
from tabscope.tables import Table
from tabscope.tables.ids import ids

_LISTED_ROWS = 100
_LISTED_CONTEXT_ROWS = 20


def attribution_section(
    context: Table, query: Table, id: str | None, assessed: Assessment
) -> schema.Attribution:
    """Columns, query rows and context rows, the most to blame first."""
    risks = assessed.evidence.risks
    worst = np.argsort(-risks, kind="stable")[:_LISTED_ROWS]
    rows = [schema.BlamedRow(row=query.frame.index[at], score=risks[at]) for at in worst]
    if id is not None:
        for row, row_id in zip(rows, ids(query.take(worst), id), strict=True):
            row.id = row_id
    fitted = assessed.evidence.comparison.fitted
    context_rows = [
        schema.BlamedRow(row=context.frame.index[at], score=loss)
        for at, loss in doubtful_context_rows(fitted, _LISTED_CONTEXT_ROWS)
    ]
    return schema.Attribution(columns=assessed.columns, rows=rows, context_rows=context_rows)


def labelling_section(assessed: Assessment) -> schema.Labelling:
    """What ``rows_to_label`` chooses from."""
    evidence = assessed.evidence
    settled = assessed.labels.known | evidence.missing[evidence.rows]
    order = labelling_order(evidence.label_free, settled)
    return schema.Labelling(
        order=evidence.rows[order].tolist(), labelled=evidence.rows[settled].tolist()
    )
