"""What a whole table shows of its decimal mark, order of dates and units, for a batch that is in doubt.

A day's rows may all be dated 01/02/2025, although the file leaves no doubt. Finding out takes a pass
over the table, so it is done only when a batch asks.
"""

import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from tabscope.tables.cells import WAYS, Cells

if TYPE_CHECKING:
    from tabscope.tables.table import Table

_SAMPLE_CELLS = 10_000


class WayCounts(NamedTuple):
    """How one decimal mark, or one order of dates, fares on a column."""

    read: int
    lost: int
    strays: int  # lost, but read in the other way
    telling: int  # read, and not as in the other way

    @classmethod
    def of(cls, cells: Cells, kind: str, way: str) -> "WayCounts":
        """Count on these cells."""
        (other,) = set(WAYS[kind]) - {way}
        ours, theirs, lost = cells.read(way).values, cells.read(other).values, cells.lost(way)
        read = ~np.isnan(ours)
        rows = (read, lost, lost & ~np.isnan(theirs), read & (ours != theirs))
        return cls(*(int(np.count_nonzero(some)) for some in rows))


@dataclass(frozen=True)
class WholeColumn:
    """The evidence of all of a column's cells."""

    counts: dict[str, WayCounts]
    others: str | None  # the way that the table's other columns show
    sample: Cells  # evenly spread

    @property
    def best_ways(self) -> tuple[str, ...]:
        """As ``Cells.best_ways`` would give them."""
        if not any(counts.telling for counts in self.counts.values()):
            return ()
        least = min(counts.lost for counts in self.counts.values())
        return tuple(way for way, counts in self.counts.items() if counts.lost == least)


class _Readable(Protocol):
    def batches(self, *, stage: str) -> Iterator["Table"]: ...


class Survey:
    """It is shared by the batches of one source, which it neither keeps alive nor takes along."""

    def __init__(self, source: _Readable) -> None:
        self._source: weakref.ref[_Readable] | None = weakref.ref(source)
        self._found: dict[tuple[str, str], WholeColumn] = {}
        self._first_ways: dict[tuple[str, str], str] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_source": None}

    def is_settled(self, name: str, kind: str, way: str) -> bool:
        """Whether a batch that shows this way agrees with all before it, so that no pass is due."""
        agrees = self._first_ways.setdefault((name, kind), way) == way
        return agrees and (name, kind) not in self._found

    def column(self, name: str, kind: str, also: Iterable[str] = ()) -> WholeColumn | None:
        """None if the source is gone. A pass for this column counts the ``also`` ones too."""
        source = self._source() if self._source else None
        if (name, kind) not in self._found and source is not None:
            self._count(source.batches(stage="Checking the formats of"), {name, *also}, kind)
        return self._found.get((name, kind))

    def _count(self, batches: Iterator["Table"], names: set[str], kind: str) -> None:
        totals = {name: np.zeros((2, len(WayCounts._fields)), int) for name in names}
        shown: dict[str, Counter[str]] = defaultdict(Counter)
        samples: dict[str, pd.Series] = {}
        start, step = 0, 1
        for batch in batches:
            batch = batch.detached()
            for name, cells in batch.cells.items():
                if cells.kind == kind and len(cells.best_ways(kind)) == 1:
                    shown[name].update(cells.best_ways(kind))
            rows = pd.RangeIndex(start, start + len(batch.frame))
            while rows.stop > step * _SAMPLE_CELLS:
                step *= 2
            for name in names:
                cells = batch.cells[name]
                totals[name] += [WayCounts.of(cells, kind, way) for way in WAYS[kind]]
                column = cells.column.set_axis(rows)[rows % step == 0]
                column = pd.concat([samples[name], column]) if name in samples else column
                samples[name] = column[column.index % step == 0]
            start = rows.stop
        for name in names:
            ways = {own.most_common(1)[0][0] for other, own in shown.items() if other != name}
            counts = zip(WAYS[kind], map(WayCounts._make, totals[name].tolist()), strict=True)
            self._found[name, kind] = WholeColumn(
                counts=dict(counts),
                others=ways.pop() if len(ways) == 1 else None,
                sample=Cells(samples[name].reset_index(drop=True)),
            )
