"""What was counted of long tables, and what was sampled."""

import numpy as np

from tabscope.auditing.assessment import Assessment
from tabscope.auditing.queries import CountedQuery
from tabscope.core import audit_schema as schema
from tabscope.counting.summary import Summary
from tabscope.tables import Preparation


def counts_section(
    preparation: Preparation,
    context: Summary,
    query: CountedQuery,
    assessed: Assessment,
    stretches: list[schema.StretchFault],
) -> schema.Counts:
    """Both summaries must have their columns."""
    fitted, summary = assessed.evidence.comparison.fitted, query.summary
    assert context.columns and summary.columns
    firsts = np.unique(preparation.owners, return_index=True)[1]
    columns = []
    for column, before, now in zip(
        preparation.used, context.columns.gaps[firsts], summary.columns.gaps[firsts], strict=True
    ):
        unseen = summary.flags.count("unseen_category", column.name)
        columns.append(
            schema.ColumnCount(
                name=column.name,
                context_gaps=int(before),
                query_gaps=int(now - unseen),
                unseen=unseen,
            )
        )
    modelled = len(query.modelled.y)
    is_tallied = context.tally(with_impossible=True) is not None and not fitted.exposed
    scored = context.rows if is_tallied else len(fitted.whole_reference.rows)
    return schema.Counts(
        context=schema.Side(
            counted=context.rows, scored=scored, modelled=len(fitted.reference.rows)
        ),
        query=schema.Side(
            counted=summary.rows,
            scored=summary.rows if query.predicts_every_row else modelled,
            modelled=modelled,
        ),
        columns=columns,
        stretches=stretches,
    )
