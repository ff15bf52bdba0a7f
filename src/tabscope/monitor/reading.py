"""One of the user's tables, of any length, as the batches that a stream takes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

import numpy as np

from tabscope.auditing.inputs import ModelAndContext, Query
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.counting.flags import FlagCounts
from tabscope.monitor.batch import Batch, digest_without_ids
from tabscope.monitor.history import History
from tabscope.monitor.migrations import Readings
from tabscope.monitor.retries import earlier_stretches
from tabscope.report.flags import sentences
from tabscope.tables import Table
from tabscope.tables.pair import table_notes
from tabscope.tables.sources import Source


def in_pieces(tables: Iterable[Table], size: int) -> Iterator[Table]:
    """The same rows in pieces of one size, however they were cut. Each file begins a new piece."""
    for _, of_a_file in groupby(tables, key=lambda table: table.name):
        held: list[Table] = []
        room = size
        for table in of_a_file:
            start = 0
            while start < len(table.frame):
                fits = len(table.frame) <= room and not start
                held.append(table if fits else table.sliced(slice(start, start + room)))
                start += len(held[-1].frame)
                room -= len(held[-1].frame)
                if not room:
                    yield _joined(held)
                    held, room = [], size
        if held:
            yield _joined(held)


def _joined(tables: list[Table]) -> Table:
    return tables[0] if len(tables) == 1 else Table.joined(tables)


@dataclass
class Reader:
    """Reads one table. Unless it ``may_repeat``, rows that equal earlier ones are taken for new."""

    inputs: ModelAndContext
    readings: Readings
    predict: Callable[[Sample], Prediction]
    history: History
    may_repeat: bool
    _flags: FlagCounts = field(default_factory=FlagCounts)
    _notes: dict[str, list[str]] = field(default_factory=dict)  # by file

    def batches(self, source: Source) -> Iterator[tuple[Query, Batch]]:
        """Rows without ids are known by hashes of whole batches, so they are always cut alike."""
        about, tables = self.history.about, source.batches()
        by_hashes = self.may_repeat and self.inputs.options.id is None
        if by_hashes and about.piece_rows:
            tables = in_pieces(tables, about.piece_rows)
        name = None
        for table in tables:
            query, batch = self._read(table, continues=table.name == name)
            name = table.name
            self._flags += FlagCounts.of(query.flags)
            self._notes[name] = table_notes(batch=query.whole)
            stretches = []
            if by_hashes:
                digest_of = partial(self._digest, query)
                stretches = list(earlier_stretches(self.history, batch.rows.hashes, digest_of))
            if len(stretches) <= 1:
                yield query, batch
                continue
            for stretch in stretches:
                yield self._read(table.sliced(stretch), batch.continues or stretch.start > 0)

    @property
    def notes(self) -> list[str]:
        """On how the rows so far were read."""
        on_files = dict.fromkeys(note for notes in self._notes.values() for note in notes)
        return [*on_files, *sentences(self._flags.flags()).values()]

    def _read(self, table: Table, continues: bool) -> tuple[Query, Batch]:
        query = self.inputs.read_query(table, "the batch")
        earlier = self.readings.fingerprints(self.history.about.readings, query.rows)
        batch = Batch.of_query(query, self.predict, self.inputs, earlier, self.may_repeat)
        return query, replace(batch, continues=continues)

    def _digest(self, query: Query, stretch: slice) -> str:
        places = np.arange(stretch.start, stretch.stop)
        sample, inputs = query.sample.take(places), self.inputs
        return digest_without_ids(
            query.rows.take(places),
            sample.x,
            sample.structure.time,
            inputs.prepared.preparation,
            inputs.roles,
        )
