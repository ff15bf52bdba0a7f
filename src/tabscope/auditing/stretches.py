"""Faults that lie in one stretch of a long query. The counts point to it, and its rows are examined."""

import numpy as np

from tabscope.auditing.assessment import Assessor
from tabscope.auditing.causes import broken_predictions
from tabscope.auditing.evidence import Evidence
from tabscope.auditing.inputs import ModelAndContext
from tabscope.auditing.queries import CountedQuery
from tabscope.core import audit_schema as schema
from tabscope.core.progress import listening, track
from tabscope.core.randomness import stream
from tabscope.counting import blocks
from tabscope.counting.stretches import Stretch, odd_stretches

MOST_EXAMINED = 4
EXAMINED_ROWS = 1000  # of each, which are enough to tell a fault from another population
_MARGIN = 0.05  # at each end, which may belong to the sound rows beside it
_HARMFUL_SHARE = 0.01  # of the query, from which a fault that the model relies on degrades it


def stretch_faults(
    query: CountedQuery, usual: np.ndarray, inputs: ModelAndContext, assessor: Assessor
) -> list[schema.StretchFault]:
    """In the order of the rows. ``usual`` is the context's share of each of the blocks' marks."""
    summary = query.summary
    found = odd_stretches(blocks.joined(summary.blocks), usual, inputs.context.dated)
    if not (stretches := found[:MOST_EXAMINED]):
        return []
    rng = stream(assessor.fitted.seed, "stretches")
    chosen = [_inner_rows(stretch, rng) for stretch in stretches]
    table = query.opened.source.take(np.unique(np.concatenate(chosen)))
    faults = []
    for stretch, numbers in zip(track(stretches, "Examining odd stretches"), chosen, strict=True):
        rows = table.take(table.frame.index.get_indexer(numbers))
        with listening(lambda *_: None):
            evidence = assessor.evidence(inputs.read_query(rows).sample, by_chance=False)
        (first_file, first), (last_file, last) = map(summary.locate, (stretch.first, stretch.last))
        several = len(summary.files) > 1
        where = schema.Place(
            first_row=stretch.first,
            last_row=stretch.last,
            rows=stretch.rows,
            files=[(first_file, first), (last_file, last)] if several else None,
        )
        faults += faults_in(evidence, stretch, assessor.columns, where, summary.rows)
    return sorted(faults, key=lambda fault: fault.first_row)


def inner_ends(stretch: Stretch) -> tuple[int, int]:
    """The first and the last of its rows that are examined."""
    margin = int(_MARGIN * (stretch.last - stretch.first))
    return stretch.first + margin, stretch.last - margin


def _inner_rows(stretch: Stretch, rng: np.random.Generator) -> np.ndarray:
    first, last = inner_ends(stretch)
    count = last - first + 1
    return first + np.sort(rng.choice(count, min(count, EXAMINED_ROWS), replace=False))


def faults_in(
    evidence: Evidence, stretch: Stretch, names: list[str], where: schema.Place, rows: int
) -> list[schema.StretchFault]:
    """In a table of so many ``rows``. Only columns whose counts set it apart can be at fault."""
    owners = evidence.comparison.query.owners
    odd = {int(owners[feature]) for feature in stretch.features if feature < len(owners)}
    faults = [
        schema.StretchFault(
            **where.model_dump(),
            column=names[blame.column],
            change=blame.fault.change,
            size=blame.fault.size,
            relied_on=blame.relied_on,
        )
        for blame in evidence.blames
        if blame.fault and blame.column in odd
    ]
    change = broken_predictions(evidence, any(fault.relied_on for fault in faults))
    if change:
        figures = {"column": None, "change": change.change, "size": change.size, "relied_on": True}
        faults.insert(0, schema.StretchFault.model_validate(where.model_dump() | figures))
    harmful = stretch.rows >= _HARMFUL_SHARE * rows
    return [fault.model_copy(update={"degrades": fault.relied_on and harmful}) for fault in faults]


def as_reason(fault: schema.StretchFault) -> schema.Reason:
    """``broken_stretch`` if it decides the verdict, and otherwise a remark."""
    code = "broken_stretch" if fault.degrades else "faulty_stretch"
    return schema.Reason.of(code, **fault.model_dump(mode="json", exclude={"degrades"}))
