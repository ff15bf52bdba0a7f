"""The segments of a query, and every metric for each."""

from dataclasses import replace

import numpy as np

from tabscope.auditing.assessment import Assessment, Assessor
from tabscope.auditing.queries import CountedQuery
from tabscope.auditing.sections import scores
from tabscope.core import audit_schema as schema
from tabscope.counting.segments import Segmenter, largest
from tabscope.estimation.believed import Part
from tabscope.metrics import Tally
from tabscope.tables import Table


def segment_section(
    query: CountedQuery,
    segmenter: Segmenter,
    context: Table,
    reference: dict[str, Tally],
    assessor: Assessor,
    assessed: Assessment,
) -> schema.Segments:
    """Every metric for each of the largest segments, the worst first.

    A segment's ``value`` is its error without any of the query's labels, or the whole's if it has no
    weight.
    ``reference`` has the model's record on all of a segment's rows in the ``context``, if known.
    """
    evidence, fitted = assessed.evidence, assessor.fitted
    counts = query.summary.segments[segmenter.column]
    rows = query.modelled.table.take(evidence.rows)
    of_query, sizes = segmenter.split(rows)
    if query.is_sampled:
        sizes = counts.sizes
    of_held = _of_held_rows(segmenter, context, fitted.reference.rows)
    whole = fitted.whole_reference
    of_whole = _of_held_rows(segmenter, context, whole.rows) if reference else of_held
    names, segments = segmenter.names(rows), []
    for key in largest(sizes):
        number = segmenter.followed.index(key)
        own, held = of_query == number, of_held == number
        if not own.any():  # none of its rows has a prediction
            continue
        scored, marks = (
            (whole, of_whole == number) if key in reference else (fitted.reference, held)
        )
        y = np.where(marks, scored.sample.y, np.nan)
        before = assessor.scores(scored.prediction, y, scored.weights, reference.get(key))
        part = Part(
            rows=own,
            held=held,
            reference=before if key in reference and fitted.is_counted else None,
            tally=counts.tally(number, evidence.clipped) if query.is_sampled else None,
            weight=counts.weights[number] if query.is_sampled else None,
        )
        estimates = assessed.estimator.estimates(assessor.metrics, part)
        observed = assessor.observed(evidence.comparison, assessed.labels.y, part)
        error, unlabelled = estimates[assessor.metrics[0].name], assessed.without_labels
        if assessed.labelled:
            (error,) = unlabelled.estimates(
                assessor.metrics[:1], replace(part, tally=None)
            ).values()
        # If none of its rows has any weight, it is listed with no score in any metric.
        if error is None:
            (error,) = unlabelled.estimates(assessor.metrics[:1], assessor.whole).values()
        assert error is not None
        segments.append(
            schema.Segment(
                segment=names[key],
                rows=sizes[key],
                value=error.value,
                low=error.low,
                high=error.high,
                metrics=scores.metrics(before, estimates, observed),
            )
        )
    segments.sort(key=lambda segment: -segment.value)
    return schema.Segments(column=segmenter.column, count=len(sizes), estimates=segments)


def _of_held_rows(segmenter: Segmenter, context: Table, rows: np.ndarray) -> np.ndarray:
    """The segment of each held-out row. None of them is in any, if the context lacks the column."""
    if not context.find(segmenter.column):
        return np.full(len(rows), -1)
    return segmenter.split(context.take(rows))[0]
