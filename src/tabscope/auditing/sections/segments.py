"""The segments of a query, and every metric for each."""

import numpy as np
import pandas as pd

from tabscope.auditing.assessment import Assessment, Assessor
from tabscope.auditing.sections import scores
from tabscope.core import audit_schema as schema
from tabscope.estimation.estimates import Part
from tabscope.metrics import scores_of, scores_on_labels
from tabscope.tables import Table
from tabscope.tables.categories import Spelling
from tabscope.tables.conventions import numbers_of
from tabscope.tables.prepared import Prepared

_MOST_EXACT_SEGMENTS = 12
_MOST_LISTED = 20


def segment_section(
    name: str, query: Table, prepared: Prepared, assessor: Assessor, assessed: Assessment
) -> schema.Segments:
    """Every metric for each of the largest segments of the column ``name``, the worst first.

    A segment's ``value`` shares out the label-free estimate, in proportion to its expected errors.
    """
    of_query, of_context = segments_of_rows(query, prepared, name)
    evidence, reference = assessed.evidence, assessor.fitted.reference
    metrics, decision = assessor.metrics, assessor.decision
    segments = []
    for segment, rows in of_query.value_counts().head(_MOST_LISTED).items():
        own = (of_query == segment).to_numpy(bool)
        held = np.zeros(len(reference.rows), bool)
        if of_context is not None:
            held = (of_context == segment).to_numpy(bool)[reference.rows]
        entries = scores.metrics(
            scores_of(metrics, reference.prediction, reference.outcomes.weighted(held), decision),
            assessed.estimator.estimates(metrics, Part(own, held)),
            scores_on_labels(
                metrics, evidence.comparison.prediction[own], assessed.labels.y[own], decision
            ),
        )
        share = evidence.risks[own].mean() / (evidence.risks.mean() or 1.0)
        value, low, high = evidence.label_free.of_part(share, rows)
        segments.append(
            schema.Segment(
                segment=str(segment), rows=rows, value=value, low=low, high=high, metrics=entries
            )
        )
    segments.sort(key=lambda segment: -segment.value)
    return schema.Segments(column=name, count=of_query.nunique(), estimates=segments)


def segments_of_rows(
    query: Table, prepared: Prepared, name: str
) -> tuple[pd.Series, pd.Series | None]:
    """The segment of each row of the query and, if it has that column, of the context.

    That is the row's value or, in a column of many numbers, its quarter of the query's.
    """
    own, ours = query.require(name, "the segment"), prepared.table.find(name)
    feature = next((column for column in prepared.preparation.used if column.name == ours), None)
    sides = [(query, own), *([(prepared.table, ours)] if ours else [])]
    if query.kind(own) == "number":
        values = [
            pd.Series(numbers_of(*side, feature.convention if feature else None).values).replace(
                [np.inf, -np.inf], np.nan
            )
            for side in sides
        ]
        if values[0].nunique() > _MOST_EXACT_SEGMENTS:
            cuts = values[0].quantile([0.25, 0.5, 0.75]).unique()
            keys = [pd.Series(np.searchsorted(cuts, side)).mask(side.isna()) for side in values]
            ends = values[0].groupby(keys[0]).agg(["min", "max"])
            names = {key: f"{low:g} to {high:g}" for key, (low, high) in ends.iterrows()}
            return _named(keys, names)
    spelling = feature.spelling if feature else Spelling.of(query, own)
    keys = [spelling.keys(*side) for side in sides]
    return _named(keys, spelling.text(query, own).groupby(keys[0]).first().to_dict())


def _named(keys: list[pd.Series], names: dict[object, str]) -> tuple[pd.Series, pd.Series | None]:
    named = [side.astype(object).map(names).fillna("").mask(side.isna(), "(gap)") for side in keys]
    return named[0], named[1] if len(named) > 1 else None
