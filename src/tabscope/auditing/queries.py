"""A query of any length: opened and checked, and then counted and sampled."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pandas as pd

from tabscope.auditing.assessment import Labels
from tabscope.auditing.evidence import Evidence
from tabscope.auditing.inputs import ModelAndContext
from tabscope.auditing.joining import join_labels
from tabscope.auditing.reading import BatchReader, JoinedLabels, Query
from tabscope.core.progress import announce
from tabscope.core.sample import digest
from tabscope.counting.batch import Batch
from tabscope.counting.segments import Segmenter, largest
from tabscope.counting.summary import Summariser, Summary, missing_code
from tabscope.metrics.base import LEAST_WEIGHT
from tabscope.models.protocol import Predictor
from tabscope.tables import TableLike
from tabscope.tables.labels import LabelTables, explained, gather, load_all, settled
from tabscope.tables.limits import MAX_CELLS, MOST_HELD_QUERY
from tabscope.tables.matching import open_query
from tabscope.tables.predictions import prediction_frame
from tabscope.tables.sources import Source
from tabscope.tables.weights import all_zero


@dataclass(frozen=True)
class OpenQuery:
    """A query that has been checked, with its labels joined. No model has run on it yet."""

    source: Source
    first: Query  # all of it if it ``is_held``, and otherwise its first batch
    is_held: bool
    joined: JoinedLabels | None  # of a held query, every row
    unknown_labels: dict[str, int] = field(default_factory=dict)  # among those
    notes: list[str] = field(default_factory=list)
    held_out: bool = False  # whether it was cut from the context's own table
    has_labels: bool = True  # False if they are set aside

    @classmethod
    def of(
        cls, inputs: ModelAndContext, query: TableLike | Source, labels: LabelTables | None
    ) -> "OpenQuery":
        """Whatever is wrong with the query's columns or its labels is refused here."""
        options, target = inputs.options, inputs.prepared.target
        source = open_query(query, "the query", inputs.table)
        held = source.if_short(MOST_HELD_QUERY, MAX_CELLS)
        first = inputs.read_query(source.head() if held is None else held)
        if options.id is not None:
            first.rows.require(options.id, "the id")
        for name in options.segments:
            first.rows.require(name, "the segment")
        reading = inputs.table.options
        if held is None:
            if sheets := load_all(labels, reading):
                return cls(
                    source, first, False, *join_labels(source, inputs.reader, sheets, options)
                )
            return cls(source, first, False, None)
        written, notes = gather(
            first.whole, first.has_target, labels, target, options.id, reading, options.new_labels
        )
        y, unknown, more_notes = settled(written, bool(target.classes), options.new_labels)
        joined = JoinedLabels(held.frame.index.to_numpy(), y)
        return cls(source, first, True, joined, unknown, notes + more_notes)

    @property
    def rows(self) -> float:
        """How many it has if it is held, and otherwise infinity."""
        return len(self.first.sample.x) if self.is_held else math.inf


@dataclass(frozen=True)
class CountedQuery:
    """Its counts, and the rows that are modelled. A short query is its own sample."""

    opened: OpenQuery
    summary: Summary
    segmenters: Sequence[Segmenter]
    modelled: Batch  # with the model's predictions
    held: Batch | None  # all its rows, if they are few enough
    unknown_labels: dict[str, int]
    notes: list[str]
    predicts_every_row: bool = True

    @classmethod
    def of(
        cls,
        opened: OpenQuery,
        inputs: ModelAndContext,
        predictor: Predictor,
        summariser: Summariser,
    ) -> "CountedQuery":
        """Predict and count every row. A long query's in-context model predicts only the sample."""
        segmenters = [_segmenter(name, opened, inputs) for name in inputs.options.segments]
        summariser = replace(summariser, segmenters=segmenters)
        count = cls._of_held if opened.is_held else partial(cls._of_long, inputs=inputs)
        query = count(opened, predictor, summariser)
        if inputs.weight and query.modelled.sample.row_masses.sum() <= LEAST_WEIGHT:
            raise all_zero(inputs.weight.name, opened.source.name)
        return query

    @classmethod
    def _of_long(
        cls,
        opened: OpenQuery,
        predictor: Predictor,
        summariser: Summariser,
        inputs: ModelAndContext,
    ) -> "CountedQuery":
        options, target = inputs.options, inputs.prepared.target
        quick = None if inputs.model.in_context else predictor
        read = BatchReader(
            inputs.reader, quick, options.new_labels, opened.joined, opened.has_labels
        ).of_query
        summary = summariser.of_source(opened.source, read)
        segmenters = [
            own.following(largest(summary.segments[own.column].sizes))
            for own in summariser.segmenters
        ]
        if [own.followed for own in segmenters] != [own.followed for own in summariser.segmenters]:
            # Some of the largest segments came late, so the query is counted again.
            summary = replace(summariser, segmenters=segmenters).of_source(opened.source, read)
        modelled = summary.sample(segmenters)
        modelled = replace(modelled, table=replace(modelled.table, name=opened.source.name))
        if quick is None:
            announce("Predicting a sample of the query")
            sample = replace(modelled.sample, frame=inputs.reader.frame_of(modelled.table))
            modelled = replace(modelled, prediction=predictor.predict(sample))
        counts = dict((summary.unknown_labels + Counter(opened.unknown_labels)).most_common())
        unknown, notes = explained(counts, bool(target.classes), options.new_labels)
        return cls(
            opened,
            summary,
            segmenters,
            modelled,
            None,
            unknown,
            opened.notes + notes,
            quick is not None,
        )

    @classmethod
    def _of_held(
        cls, opened: OpenQuery, predictor: Predictor, summariser: Summariser
    ) -> "CountedQuery":
        announce("Predicting the query")
        query, unknown = opened.first, opened.unknown_labels
        assert opened.joined
        y = opened.joined.y
        if not opened.has_labels:
            y, unknown = query.sample.y, {}
        held = Batch(query.rows, query.sample, y, predictor.predict(query.sample), query.flags)
        summary = replace(summariser, is_whole=True).of(held)
        modelled = summary.sample(summariser.segmenters) if summary.reservoir else held
        return cls(opened, summary, summariser.segmenters, modelled, held, unknown, opened.notes)

    @property
    def is_sampled(self) -> bool:
        """Whether only some of its rows are modelled."""
        return self.modelled is not self.held

    def left_out(self, evidence: Evidence) -> int:
        """How many rows have no usable prediction, and so are in no score."""
        if len(evidence.rows) == len(evidence.missing):  # or next to none has one: see ``usable``
            return 0
        return self.summary.flags.of_code[missing_code(evidence.clipped)]

    def sha256(self) -> str:
        """Of the numbers that the model received. A long query's is made of its rows' quick hashes."""
        if self.held:
            return digest(self.held.sample.x)
        return hashlib.sha256(f"{self.summary.rows} {self.summary.checksum}".encode()).hexdigest()

    def labels(self, with_impossible: bool) -> Labels:
        """Those of the modelled rows, with the tally of all if there are more."""
        if not self.is_sampled:
            return Labels(self.modelled.y, self.unknown_labels)
        tally = self.summary.tally(with_impossible)
        return Labels(self.modelled.y, self.unknown_labels, tally, weight=self.summary.weight)


def _segmenter(name: str, opened: OpenQuery, inputs: ModelAndContext) -> Segmenter:
    """Quarters are the query's own if both tables are held, and else the context's if it has any."""
    rows, of_context = opened.first.rows, inputs.segmenters.get(name)
    if of_context and (inputs.summary or not opened.is_held):
        return of_context.following(of_context.largest_of(rows))
    return Segmenter.of(name, rows, inputs.prepared.preparation, opened.is_held)


def predictions_in_batches(
    source: Source, inputs: ModelAndContext, predictor: Predictor
) -> Iterator[pd.DataFrame]:
    """Read a long query again, and predict every row of it."""
    reader, classes = inputs.reader, inputs.prepared.target.classes
    for table in source.batches(stage="Predicting"):
        query = reader.read(reader.matched(table))
        with inputs.model.threads():
            prediction = predictor.predict(query.sample)
        yield prediction_frame(prediction, classes, query.rows, inputs.options.id)
