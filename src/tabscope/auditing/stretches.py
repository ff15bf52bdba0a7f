"""Faults that lie in one stretch of a long query. The counts point to it, and its rows are examined."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tabscope.auditing.assessment import Assessor
from tabscope.auditing.attribution import blame_columns
from tabscope.auditing.causes import broken_predictions
from tabscope.auditing.context_counts import ContextCounts
from tabscope.auditing.evidence import compared
from tabscope.auditing.inputs import ModelAndContext
from tabscope.auditing.queries import CountedQuery
from tabscope.core import audit_schema as schema
from tabscope.core.prediction import Prediction
from tabscope.core.progress import track
from tabscope.core.randomness import stream
from tabscope.core.results import Record
from tabscope.core.sample import Sample
from tabscope.core.sampling import level_of
from tabscope.counting import blocks
from tabscope.counting.stretches import Stretch, odd_stretches
from tabscope.counting.summary import Summary
from tabscope.estimation.comparison import Comparison

_MOST_EXAMINED = 8
EXAMINED_ROWS = 1000  # of each, which are enough to tell a fault from another population
FEWEST_ROWS = 50  # in fewer, neither counts nor values can show a fault
_HARMFUL_SHARE = 0.01  # of a table, from which a fault that the model relies on degrades it


class Nearby(NamedTuple):
    """Rows in and around a stretch, in order, with the model's predictions of them."""

    numbers: np.ndarray
    sample: Sample
    prediction: Prediction


@dataclass(frozen=True)
class Examiner:
    """For the tables of one context. ``with_predictions`` says that their blocks count those too."""

    counts: ContextCounts
    assessor: Assessor
    with_predictions: bool = True

    def suspects(self, counted: blocks.Blocks) -> list[Stretch]:
        """The stretches that are worth examining."""
        usual, dated = (
            self.counts.usual_marks(self.with_predictions),
            self.assessor.fitted.context.dated,
        )
        return odd_stretches(counted, usual, dated)[:_MOST_EXAMINED]

    def faults(
        self, stretches: list[Stretch], rows_of: Callable[[Stretch], Nearby | None], table_rows: int
    ) -> list[schema.StretchFault]:
        """What is wrong in those, in the order of the rows."""
        faults: list[schema.StretchFault] = []
        for stretch in track(stretches, "Examining odd stretches"):
            nearby = rows_of(stretch)
            for fault in self._examine(stretch, nearby, table_rows) if nearby else []:
                if not any(_is_the_same(fault, known) for known in faults):
                    faults.append(fault)
        return sorted(faults, key=lambda fault: fault.first_row)

    def _examine(
        self, stretch: Stretch, nearby: Nearby, table_rows: int
    ) -> list[schema.StretchFault]:
        counter, fitted = self.counts.block_counter, self.assessor.fitted
        level = level_of(nearby.prediction) if self.with_predictions else None
        start, end = stretch.ends_among(counter.of_rows(nearby.sample.x, level))
        if end - start < FEWEST_ROWS:
            return []
        inside = stream(fitted.seed, "stretches", 1).permutation(np.arange(start, end + 1))
        inside = np.sort(inside[:EXAMINED_ROWS])
        comparison = compared(fitted, nearby.sample.take(inside), nearby.prediction[inside])[0]
        first, last = nearby.numbers[[start, end]].tolist()
        place = {"first_row": first, "last_row": last, "rows": last - first + 1, "files": None}
        is_large = last - first + 1 >= _HARMFUL_SHARE * table_rows
        return [
            schema.StretchFault(**place, **found, degrades=found["relied_on"] and is_large)
            for found in faults_among(
                comparison, stretch.features(counter.partners), self.assessor.columns
            )
        ]


def stretch_faults(
    query: CountedQuery, inputs: ModelAndContext, examiner: Examiner
) -> list[schema.StretchFault]:
    """Those of an audit's query, whose rows are read again."""
    summary, fitted = query.summary, examiner.assessor.fitted
    counted = blocks.joined(summary.blocks)
    stretches = examiner.suspects(counted)
    if not stretches:
        return []
    rng, block = stream(fitted.seed, "stretches"), int(counted.sizes.max())
    wanted = {stretch: _rows_to_read(stretch, block, summary, rng) for stretch in stretches}
    table = query.opened.source.take(np.unique(np.concatenate(list(wanted.values()))))

    def rows_of(stretch: Stretch) -> Nearby:
        sample = inputs.read_query(
            table.take(table.frame.index.get_indexer(wanted[stretch]))
        ).sample
        return Nearby(wanted[stretch], sample, fitted.audited.predictor.predict(sample))

    faults = examiner.faults(stretches, rows_of, summary.rows)
    if len(summary.files) > 1:
        for fault in faults:
            fault.files = [summary.locate(fault.first_row), summary.locate(fault.last_row)]
    return faults


def _rows_to_read(
    stretch: Stretch, block: int, summary: Summary, rng: np.random.Generator
) -> np.ndarray:
    """The rows of the blocks on both sides of each end, and a sample of those between."""
    near = np.arange(-block, block, max(1, block // blocks.BLOCK_ROWS))
    between = rng.integers(stretch.first, stretch.last + 1, EXAMINED_ROWS)
    numbers = np.unique(np.r_[stretch.first + near, between, stretch.last + near])
    return numbers[(numbers >= summary.start) & (numbers < summary.stop)]


def faults_among(comparison: Comparison, features: set[int], names: list[str]) -> list[Record]:
    """Only those ``features`` whose counts set some rows apart can be at fault in them."""
    owners, found = comparison.query.owners, list[Record]()
    odd = {owners[feature] for feature in features if feature < len(owners)}
    if any(owners[fault.feature] in odd and fault.is_broken for fault in comparison.drift.faults):
        found = [
            {
                "column": names[blame.column],
                "change": blame.fault.change,
                "size": blame.fault.size,
                "relied_on": blame.relied_on,
            }
            for blame in blame_columns(comparison, by_chance=False)
            if blame.fault and blame.column in odd
        ]
    change = None
    if len(owners) in features:
        change = broken_predictions(comparison, any(fault["relied_on"] for fault in found))
    if change:
        found.insert(
            0, {"column": None, "change": change.change, "size": change.size, "relied_on": True}
        )
    return found


def _is_the_same(fault: schema.StretchFault, other: schema.StretchFault) -> bool:
    overlap = fault.first_row <= other.last_row and other.first_row <= fault.last_row
    return overlap and fault.column == other.column


def as_reason(fault: schema.StretchFault) -> schema.Reason:
    """``broken_stretch`` if it decides the verdict, and otherwise a remark."""
    code = "broken_stretch" if fault.degrades else "faulty_stretch"
    return schema.Reason.of(code, **fault.model_dump(mode="json", exclude={"degrades"}))
