"""Faults that lie in one stretch of a long window, such as one bad file among a month's.

Every row is counted as it comes, before its values are dropped. The counts point to a stretch, and
those of its rows that have kept their values are examined.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tabscope.auditing import stretches as auditing
from tabscope.core import audit_schema as schema
from tabscope.core.prediction import Prediction
from tabscope.core.sampling import level_of, random_keys
from tabscope.counting import blocks
from tabscope.counting.stretches import Stretch
from tabscope.monitor.rows import Rows, vectors


@dataclass
class StretchFinder:
    """For the windows of one reference."""

    examiner: auditing.Examiner

    def counted(self, rows: Rows, prediction: Prediction) -> Rows:
        """The rows, with ``marks`` in the first of each block: its last row, its size and its counts."""
        if len(rows) < auditing.FEWEST_ROWS:
            return rows
        x = np.asfortranarray(rows.matrix("x"))
        found = self.examiner.counts.block_counter.count(x, level_of(prediction), rows.numbers)
        cells = np.column_stack(
            [found.lasts, found.sizes, found.counts.reshape(len(found.sizes), -1)]
        )
        sources = pa.array(
            found.firsts.searchsorted(rows.numbers), mask=~np.isin(rows.numbers, found.firsts)
        )
        return rows.with_columns(marks=vectors(list(cells.astype(float))).take(sources))

    def faults(
        self, window: Iterable[Rows], count: int, read: Callable[[Rows], auditing.Nearby]
    ) -> list[schema.StretchFault]:
        """Those of a window of ``count`` rows, in the order of the rows."""
        marked = Rows.joined(rows.only(["marks"]).take(rows.has("marks")) for rows in window)
        if not len(marked):
            return []
        cells = marked.matrix("marks").astype(int)
        counts = cells[:, 2:].reshape(len(cells), -1, len(blocks.MARKS))
        every = blocks.Blocks(marked.numbers, cells[:, 0], cells[:, 1], counts)

        def rows_of(stretch: Stretch) -> auditing.Nearby | None:
            rows = self._examined(window, stretch)
            return read(rows) if len(rows) >= auditing.FEWEST_ROWS else None

        return self.examiner.faults(self.examiner.suspects(every), rows_of, count)

    def _examined(self, window: Iterable[Rows], stretch: Stretch) -> Rows:
        """Random rows of a stretch: those whose keys are below that of any row without its values."""
        first, last = stretch.first - blocks.BLOCK_ROWS // 2, stretch.last + blocks.BLOCK_ROWS // 2
        seed = self.examiner.assessor.fitted.seed
        found, bar = Rows.joined([]), 1.0
        for rows in window:
            rows = rows.take((rows.numbers >= first) & (rows.numbers <= last))
            bar = random_keys(rows.numbers[~rows.has("x")], seed).min(initial=bar)
            found = Rows.joined([found, rows.take(rows.has("x"))])
            keys = random_keys(found.numbers, seed)
            smallest = keys.argsort()[: auditing.EXAMINED_ROWS]
            found = found.take(np.sort(smallest[keys[smallest] < bar]))
        return found


def as_reason(fault: schema.StretchFault) -> schema.Reason:
    """As in an audit, but the rows are numbered in the stream."""
    reason = auditing.as_reason(fault)
    return schema.Reason.of(reason.code, **reason.figures, table="the stream")
