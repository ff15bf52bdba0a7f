"""The sections that name columns and rows: those to blame, and those worth labelling."""

import numpy as np

from tabscope.auditing.assessment import Assessment
from tabscope.auditing.attribution import doubtful_context_rows
from tabscope.auditing.queries import CountedQuery
from tabscope.core import audit_schema as schema
from tabscope.core.randomness import stream
from tabscope.drift.usable import usable_predictions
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


def labelling_section(
    query: CountedQuery, id: str | None, assessed: Assessment
) -> schema.Labelling:
    """What ``rows_to_label`` chooses from. The rows of a held query's sample come before its others."""
    evidence, held = assessed.evidence, query.held
    settled = assessed.labels.known | evidence.missing[evidence.rows]
    order = evidence.rows[assessed.labelling_order(settled)]
    if not query.is_sampled:
        return schema.Labelling(order=order.tolist(), labelled=evidence.rows[settled].tolist())
    numbers = query.modelled.numbers
    if held is None:
        first = query.modelled.table.take(order[:_LISTED_ROWS])
        return schema.Labelling(
            order=numbers[order].tolist(),
            labelled=numbers[evidence.rows[settled]].tolist(),
            ids=[] if id is None else ids(first, id),
        )
    assert held.prediction is not None
    reference = evidence.comparison.fitted.reference
    usable = usable_predictions(held.prediction, reference.prediction)
    is_settled = ~np.isnan(held.y) | usable.missing
    first = held.table.frame.index.get_indexer(numbers[order])
    rest = np.setdiff1d(usable.rows, first)
    rest = rest[is_settled[rest] | ~assessed.asking.withheld(held.prediction[rest])]
    rng = stream(evidence.comparison.fitted.seed, "rows to label", 1)
    order = np.concatenate([first[np.isin(first, usable.rows)], rng.permutation(rest)])
    order = order[is_settled[order].argsort(kind="stable")]
    return schema.Labelling(
        order=order.tolist(), labelled=np.sort(order[is_settled[order]]).tolist()
    )
