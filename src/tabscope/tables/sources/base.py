"""A table of any length, as parts that can each be read again, in any process."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd

from tabscope.core.progress import announce
from tabscope.tables.table import Table

Result = TypeVar("Result")
BATCH_CELLS, MOST_BATCH_ROWS = 3_000_000, 131_072  # some 25 MB of numbers


def batch_rows(columns: int) -> int:
    """How many rows of so many columns are read at a time."""
    return max(1, min(MOST_BATCH_ROWS, BATCH_CELLS // max(1, columns)))


class Part(ABC):
    """One file, or one partition of a frame."""

    rows: int | None = None  # if that is known without reading it

    @abstractmethod
    def batches(self, columns: Collection[str] | None = None) -> Iterator[Table]:
        """Its rows in order. Each batch is named as messages should call this part.

        A batch has at least those of the ``columns`` that the part has.
        """


class Held(Part):
    """A table that is already in memory."""

    def __init__(self, table: Table) -> None:
        self.table, self.rows = table, len(table.frame)

    def batches(self, columns: Collection[str] | None = None) -> Iterator[Table]:
        size = batch_rows(self.table.frame.shape[1])
        for start in range(0, len(self.table.frame), size):
            yield self.table.take(np.arange(start, min(start + size, len(self.table.frame))))


@dataclass(frozen=True)
class Source:
    """Its rows are numbered from 0 through all the parts."""

    name: str
    parts: Sequence[Part]

    @property
    def rows(self) -> int | None:
        """How many it has, if that is known without reading them."""
        lengths = [part.rows for part in self.parts]
        return None if None in lengths else sum(filter(None, lengths))

    def batches(
        self, columns: Collection[str] | None = None, stage: str = "Reading"
    ) -> Iterator[Table]:
        """Every row, a batch at a time, while ``stage`` is announced with its progress."""
        start = 0
        for part in self.parts:
            for batch in part.batches(columns):
                announce(f"{stage} {self.name}", start / self.rows if self.rows else None)
                yield batch.numbered(pd.RangeIndex(start, start + len(batch.frame)))
                start += len(batch.frame)

    def whole(self) -> Table:
        """All of it at once. The stated limits apply."""
        if isinstance(self.parts[0], Held):
            return self.parts[0].table
        return Table.joined(list(self.batches()))

    def if_short(self, rows: int, cells: int) -> Table | None:
        """``whole()``, unless it has more rows or cells than these. That is found out quickly."""
        table = self.whole()
        return table if len(table.frame) <= rows and table.frame.size <= cells else None

    def head(self) -> Table:
        """Its first batch."""
        return next(self.batches())

    def take(self, numbers: np.ndarray) -> Table:
        """The rows of these numbers, which are in order, read again."""
        found = []
        for batch in self.batches():
            ends = batch.frame.index[0], batch.frame.index[-1] + 1
            if (own := numbers[slice(*numbers.searchsorted(ends))]).size:
                found.append(batch.take(own - ends[0]).detached())
        return Table.joined(found)

    def reduce(
        self,
        summarise: Callable[[Iterator[Table]], Result],
        merge: Callable[[Result, Result], Result],
        columns: Collection[str] | None = None,
        stage: str = "Counting",
    ) -> Result:
        """Summarise all the rows: here, or on a cluster, where each worker takes whole parts.

        ``summarise`` is given one or more batches that follow each other, and ``merge`` the results
        for neighbouring rows, the earlier first. Both must pickle. On a cluster, a part after one
        of unknown length is numbered from its place among the parts times 2**40.
        """
        return summarise(self.batches(columns, stage))
