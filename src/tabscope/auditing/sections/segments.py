"""The segments of a query, and every metric for each."""

import numpy as np

from tabscope.auditing.assessment import Assessment, Assessor
from tabscope.auditing.queries import CountedQuery
from tabscope.auditing.sections import scores
from tabscope.core import audit_schema as schema
from tabscope.counting.segments import Segmenter, largest
from tabscope.estimation.estimates import Part
from tabscope.metrics import Tally, scores_of
from tabscope.tables import Table


def segment_section(
    query: CountedQuery,
    context: Table,
    reference: dict[str, Tally],
    assessor: Assessor,
    assessed: Assessment,
) -> schema.Segments:
    """Every metric for each of the largest segments, the worst first.

    A segment's ``value`` shares out the label-free estimate, in proportion to its expected errors.
    ``reference`` has the model's record on all of a segment's rows in the ``context``, if known.
    """
    segmenter, evidence, fitted = query.segmenter, assessed.evidence, assessor.fitted
    assert segmenter
    rows = query.modelled.table.take(evidence.rows)
    of_query, sizes = segmenter.split(rows)
    if query.is_sampled:
        sizes = query.summary.segments
    of_held = _of_held_rows(segmenter, context, fitted.reference.rows)
    names, segments = segmenter.names(rows), []
    for key in largest(sizes):
        number = segmenter.followed.index(key)
        own, held = of_query == number, of_held == number
        if not own.any():  # none of its rows has a prediction
            continue
        exact = None
        if key in reference:
            exact = reference[key].scores(assessor.metrics, assessor.decision)
        part = Part(
            rows=own,
            held=held,
            reference=exact if fitted.is_counted else None,
            tally=query.summary.tally(number, evidence.clipped) if query.is_sampled else None,
        )
        outcomes = fitted.reference.outcomes.weighted(held)
        entries = scores.metrics(
            exact
            or scores_of(
                assessor.metrics, fitted.reference.prediction, outcomes, assessor.decision
            ),
            assessed.estimator.estimates(assessor.metrics, part),
            assessor.observed(evidence.comparison, assessed.labels.y, part),
        )
        label_free = evidence.label_free
        value, low, high = label_free.of_part(label_free.share_of(own), sizes[key])
        segments.append(
            schema.Segment(
                segment=names[key],
                rows=sizes[key],
                value=value,
                low=low,
                high=high,
                metrics=entries,
            )
        )
    segments.sort(key=lambda segment: -segment.value)
    return schema.Segments(column=segmenter.column, count=len(sizes), estimates=segments)


def _of_held_rows(segmenter: Segmenter, context: Table, rows: np.ndarray) -> np.ndarray:
    """The segment of each held-out row. None of them is in any, if the context lacks the column."""
    if not context.find(segmenter.column):
        return np.full(len(rows), -1)
    return segmenter.split(context.take(rows))[0]
