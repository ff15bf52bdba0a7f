"""Faults that lie in one stretch of a long window, such as one bad file among a month's.

Every row is counted as it comes, before its values are dropped. The counts point to a stretch, and
those of its rows that have kept their values are examined.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from tabscope.auditing import stretches as auditing
from tabscope.auditing.context_counts import ContextCounts
from tabscope.auditing.evidence import Evidence
from tabscope.core import audit_schema as schema
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.core.sampling import level_of, random_keys
from tabscope.counting import blocks
from tabscope.counting.stretches import Stretch, odd_stretches
from tabscope.monitor.rows import Rows, vectors

_FEWEST_ROWS = 50  # in fewer, neither counts nor values can show a fault


@dataclass
class StretchFinder:
    """For the windows of one ``context``, whose used columns have these ``names``."""

    counts: ContextCounts
    context: Sample
    names: list[str]
    seed: int

    @cached_property
    def _usual(self) -> np.ndarray:
        return self.counts.usual_marks(with_predictions=True)

    def counted(self, rows: Rows, prediction: Prediction) -> Rows:
        """The rows, with ``marks`` in the first of each block: its last row, its size and its counts."""
        if len(rows) < _FEWEST_ROWS:
            return rows
        x = np.asfortranarray(rows.matrix("x"))
        found = self.counts.block_counter.count(x, level_of(prediction), rows.numbers)
        cells = np.column_stack(
            [found.lasts, found.sizes, found.counts.reshape(len(found.sizes), -1)]
        )
        sources = pa.array(
            found.firsts.searchsorted(rows.numbers), mask=~np.isin(rows.numbers, found.firsts)
        )
        return rows.with_columns(marks=vectors(list(cells.astype(float))).take(sources))

    def faults(
        self, window: Iterable[Rows], count: int, evidence_of: Callable[[Rows], Evidence]
    ) -> list[schema.StretchFault]:
        """Those of a window of ``count`` rows, in the order of the rows."""
        marked = Rows.joined(rows.only(["marks"]).take(rows.has("marks")) for rows in window)
        if not len(marked):
            return []
        cells = marked.matrix("marks").astype(int)
        counts = cells[:, 2:].reshape(len(cells), -1, len(blocks.MARKS))
        every = blocks.Blocks(marked.numbers, cells[:, 0], cells[:, 1], counts)
        faults = []
        for stretch in odd_stretches(every, self._usual, self.context.dated)[
            : auditing.MOST_EXAMINED
        ]:
            rows = self._examined(window, stretch)
            if len(rows) >= _FEWEST_ROWS:
                where = schema.Place(
                    first_row=stretch.first, last_row=stretch.last, rows=stretch.rows, files=None
                )
                faults += auditing.faults_in(evidence_of(rows), stretch, self.names, where, count)
        return sorted(faults, key=lambda fault: fault.first_row)

    def _examined(self, window: Iterable[Rows], stretch: Stretch) -> Rows:
        """Random rows of a stretch: those whose keys are below that of any row without its values."""
        first, last = auditing.inner_ends(stretch)
        found, bar = Rows.joined([]), 1.0
        for rows in window:
            rows = rows.take((rows.numbers >= first) & (rows.numbers <= last))
            bar = random_keys(rows.numbers[~rows.has("x")], self.seed).min(initial=bar)
            found = Rows.joined([found, rows.take(rows.has("x"))])
            keys = random_keys(found.numbers, self.seed)
            smallest = keys.argsort()[: auditing.EXAMINED_ROWS]
            found = found.take(np.sort(smallest[keys[smallest] < bar]))
        return found


def as_reason(fault: schema.StretchFault) -> schema.Reason:
    """As in an audit, but the rows are numbered in the stream."""
    reason = auditing.as_reason(fault)
    return schema.Reason.of(reason.code, **reason.figures, table="the stream")
