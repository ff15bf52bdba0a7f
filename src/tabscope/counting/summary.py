"""All that is counted of a table, and the one pass that counts it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from tabscope.core.errors import listed
from tabscope.core.prediction import Prediction
from tabscope.core.results import Flag
from tabscope.core.sampling import Design, by_segment, level_of, random_keys
from tabscope.counting import blocks
from tabscope.counting.batch import Batch
from tabscope.counting.blocks import BlockCounter, Blocks
from tabscope.counting.columns import ColumnCounter, ColumnCounts, commonest
from tabscope.counting.flags import FlagCounts
from tabscope.counting.hashes import KnownRows, quick_hashes
from tabscope.counting.reservoir import Reservoir
from tabscope.counting.segments import Segmenter, largest
from tabscope.metrics import DecisionRule, Tally, metrics_of
from tabscope.tables import Table
from tabscope.tables.sources import Source

_MOST_PIECES = 256
_WITHOUT_PREDICTIONS = 3  # times the usual sample, which is then all that is scored
_SEGMENTS = 2  # the place of their first grouping in a design
_Cell = tuple[int, bool]  # a segment's number, and whether the predictions are no probabilities


@dataclass(frozen=True)
class SegmentCounts:
    """What is counted for each segment of one column."""

    sizes: Counter[str]  # by key
    weights: dict[int, float]  # by a segment's number, that of its rows that have a prediction
    tallies: dict[_Cell, Tally]

    def __add__(self, later: "SegmentCounts") -> "SegmentCounts":
        return SegmentCounts(
            sizes=commonest(self.sizes + later.sizes),
            weights={
                number: self.weights.get(number, 0.0) + later.weights.get(number, 0.0)
                for number in self.weights | later.weights
            },
            tallies={
                cell: self.tallies.get(cell, Tally()) + later.tallies.get(cell, Tally())
                for cell in self.tallies | later.tallies
            },
        )

    def tally(self, segment: int | None = None, with_impossible: bool = False) -> Tally | None:
        """Of the labelled rows of one followed segment, or of all. None if none were scored.

        Predictions that are no probabilities count, once clipped, only ``with_impossible``.
        """
        own = [
            tally
            for (number, impossible), tally in sorted(
                self.tallies.items(), key=lambda pair: pair[0]
            )
            if segment in (None, number) and (with_impossible or not impossible)
        ]
        return reduce(add, own) if own else None


@dataclass(frozen=True)
class Summary:
    """Exact counts, and the rows for a sample. ``a + b`` is that of a's rows and then b's."""

    start: int  # the number of its first row
    stop: int  # and that after its last
    rows: int
    files: tuple[tuple[str, int], ...]  # each one's name, and the number of its first row
    notes: dict[str, tuple[str, ...]]  # on how each was read, as its last batch gave them
    flags: FlagCounts
    columns: ColumnCounts | None
    blocks: tuple[Blocks, ...]
    # By a segmenter's column. Without any, all the rows are one segment of the column None.
    segments: dict[str | None, SegmentCounts]
    labelled: int
    unknown_labels: Counter[str]
    checksum: int  # of the rows' values, in any order
    reservoir: Reservoir | None

    def __add__(self, later: "Summary") -> "Summary":
        same_file = later.files[0][0] == self.files[-1][0]
        pieces = self.blocks + later.blocks
        return Summary(
            start=self.start,
            stop=later.stop,
            rows=self.rows + later.rows,
            files=self.files + later.files[same_file:],
            notes=self.notes | later.notes,
            flags=self.flags + later.flags,
            columns=self.columns + later.columns if self.columns and later.columns else None,
            blocks=pieces if len(pieces) <= _MOST_PIECES else (blocks.joined(pieces),),
            segments={name: own + later.segments[name] for name, own in self.segments.items()},
            labelled=self.labelled + later.labelled,
            unknown_labels=commonest(self.unknown_labels + later.unknown_labels),
            checksum=(self.checksum + later.checksum) % 2**64,
            reservoir=self.reservoir + later.reservoir
            if self.reservoir and later.reservoir
            else None,
        )

    @property
    def all_notes(self) -> tuple[str, ...]:
        """On how it was read. Each completes "The table ...", and names its file if there are several."""
        if len(self.files) == 1:
            return self.notes.get(self.files[0][0], ())
        files: dict[str, list[str]] = {}
        for name, notes in self.notes.items():
            for note in notes:
                files.setdefault(note, []).append(name)
        return tuple(
            note if len(names) == len(self.files) else f"{note}, in {listed(names, 3)}"
            for note, names in files.items()
        )

    @property
    def weight(self) -> float:
        """Of the rows that have a prediction."""
        return sum(next(iter(self.segments.values())).weights.values())

    def tally(self, with_impossible: bool = False) -> Tally | None:
        """Of all the labelled rows, which the segments of any one column hold between them."""
        return next(iter(self.segments.values())).tally(None, with_impossible)

    def sample(self, segmenters: Sequence[Segmenter] = ()) -> Batch:
        """The rows to model, with their weights. Only segments that are reported are favoured."""
        assert self.reservoir
        quotas = {}
        for place, segmenter in enumerate(segmenters, start=_SEGMENTS):
            reported = np.isin(segmenter.followed, largest(self.segments[segmenter.column].sizes))
            quotas[place] = self.reservoir.groupings[place].quotas * np.r_[reported, False]
        return self.reservoir.sample(quotas)

    def locate(self, row: int) -> tuple[str, int]:
        """The file that a row is in, and its number there."""
        name, first = next(file for file in reversed(self.files) if file[1] <= max(row, self.start))
        return name, row - first


@dataclass(frozen=True)
class Summariser:
    """What to count. It travels to the workers of a cluster. Whatever is None is left out."""

    decision: DecisionRule
    segmenters: Sequence[Segmenter] = ()
    columns: ColumnCounter | None = None
    blocks: BlockCounter | None = None
    design: Design | None = None
    context_rows: KnownRows | None = None
    # Whether one batch is the whole table. Every different score is then kept apart, and the sample
    # does not depend on the order of the rows.
    is_whole: bool = False

    def of_source(self, source: Source, read: Callable[[Table], Batch]) -> Summary:
        """Of every row, here or on the source's cluster. ``read`` travels there too."""
        return source.reduce(partial(self._of_tables, read), add)

    def _of_tables(self, read: Callable[[Table], Batch], tables: Iterable[Table]) -> Summary:
        total = None
        for batch in map(read, tables):
            own = self.of(batch, total.reservoir if total else None)
            total = total + own if total else own
        assert total
        return replace(total, reservoir=total.reservoir and total.reservoir.pruned())

    def of(self, batch: Batch, earlier: Reservoir | None = None) -> Summary:
        """Of one batch. It keeps no rows that those of an ``earlier`` reservoir make needless."""
        x, prediction, numbers = batch.sample.x, batch.prediction, batch.numbers
        splits: dict[str | None, tuple[np.ndarray, Counter[str]]] = {
            segmenter.column: segmenter.split(batch.table) for segmenter in self.segmenters
        }
        splits = splits or {None: (np.zeros(len(x), np.uint16), Counter())}
        flags, checksum = list(batch.flags), 0
        if self.context_rows:
            hashes = quick_hashes(x)
            checksum = int(hashes.sum())
            if shared := numbers[self.context_rows.find(hashes)].tolist():
                flags.append(Flag(code="overlap", columns=[], rows=shared))
        if prediction is not None:
            flags += _unusable(prediction, numbers)
        level = None if prediction is None else level_of(prediction)
        return Summary(
            start=batch.read.start,
            stop=batch.read.stop,
            rows=len(x),
            files=((batch.table.name, batch.read.start),),
            notes={batch.table.name: batch.table.notes} if batch.table.notes else {},
            flags=FlagCounts.of(flags),
            columns=self.columns.count(batch) if self.columns else None,
            blocks=(self.blocks.count(x, level, numbers),) if self.blocks else (),
            segments={
                column: SegmentCounts(sizes, _weights(batch, own), self._tallies(batch, own))
                for column, (own, sizes) in splits.items()
            },
            labelled=int(np.count_nonzero(~np.isnan(batch.y))),
            unknown_labels=commonest(Counter(batch.unknown_labels)),
            checksum=checksum,
            reservoir=self._reservoir(
                batch, {name: own for name, (own, _) in splits.items()}, earlier
            ),
        )

    def _reservoir(
        self, batch: Batch, segments: dict[str | None, np.ndarray], earlier: Reservoir | None
    ) -> Reservoir | None:
        if self.design is None:
            return None
        groupings = self.design.groupings(
            batch.prediction,
            labels=batch.y,
            segments=[
                by_segment(segments[own.column], len(own.followed)) for own in self.segmenters
            ],
            times=_WITHOUT_PREDICTIONS if batch.prediction is None else 1,
            importance=batch.sample.importance,
        )
        numbers = batch.sample.ranks if self.is_whole else batch.numbers
        return Reservoir.of(batch, random_keys(numbers, self.design.seed), groupings, earlier)

    def _tallies(self, batch: Batch, segments: np.ndarray) -> dict[_Cell, Tally]:
        prediction, labelled = batch.prediction, ~np.isnan(batch.y)
        if prediction is None or not labelled.any():
            return {}
        metrics, importance = metrics_of(prediction, self.decision), batch.sample.importance
        rows = np.flatnonzero(labelled & ~prediction.missing_rows())
        cells = 2 * segments[rows] + prediction.impossible_rows()[rows]
        rows, sizes, found = rows[cells.argsort(kind="stable")], np.bincount(cells), {}
        for cell, own in enumerate(np.split(rows, sizes.cumsum()[:-1])):
            if own.size:
                part = prediction[own].clipped() if cell % 2 else prediction[own]
                weights = None if importance is None else importance[own]
                tally = Tally.of(metrics, part, batch.y[own], self.decision, self.is_whole, weights)
                found[cell // 2, bool(cell % 2)] = tally
        return found


def _weights(batch: Batch, segments: np.ndarray) -> dict[int, float]:
    weights = batch.sample.row_importance
    if batch.prediction is not None:
        weights = weights * ~batch.prediction.missing_rows()
    return dict(enumerate(np.bincount(segments, weights).tolist()))


def missing_code(with_impossible: bool) -> str:
    """That of the flag on rows that are left out, which scores that are no probabilities may join."""
    return "missing_prediction" if with_impossible else "unusable_prediction"


def _unusable(prediction: Prediction, numbers: np.ndarray) -> list[Flag]:
    """Whether the impossible ones count as missing depends on how many the whole table has."""
    missing = prediction.missing_rows()
    either = missing | prediction.impossible_rows()
    marks = {
        missing_code(with_impossible=True): missing,
        missing_code(with_impossible=False): either,
    }
    return [
        Flag(code=code, columns=[], rows=numbers[rows].tolist())
        for code, rows in marks.items()
        if rows.any()
    ]
