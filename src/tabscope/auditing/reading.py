"""Read new rows as a context was read: a whole query, or one batch of a long table."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from tabscope.core.results import Flag
from tabscope.core.sample import Sample
from tabscope.counting.batch import Batch
from tabscope.models.protocol import Predictor
from tabscope.tables import Table, load_query
from tabscope.tables.distinct import distinct_cells
from tabscope.tables.labels import as_written
from tabscope.tables.prepared import Prepared
from tabscope.tables.roles import Roles
from tabscope.tables.weights import WeightColumn

_HEAD_ROWS = 2000  # enough to tell the kind of each column
_IN_A_CONTEXT = {"unparsed": "unparsed_in_context", "unseen_category": "unseen_category"}


@dataclass(frozen=True)
class Query:
    """One table of new rows."""

    whole: Table  # as it came, with its target column if it has one
    rows: Table  # without that column, which takes no part in anything but the scores
    sample: Sample  # those rows as the model and the tests take them
    flags: list[Flag]  # on cells that could not be read

    @property
    def has_target(self) -> bool:
        """Whether it came with a target column."""
        return len(self.rows.frame.columns) < len(self.whole.frame.columns)


@dataclass(frozen=True)
class QueryReader:
    """It keeps few of the context's rows, since it travels to the workers of a cluster."""

    head: Table
    prepared: Prepared
    roles: Roles
    clock: Table  # all that decides how the context's time is read
    frame_of: Callable[[Table], pd.DataFrame | None]
    weight: WeightColumn | None = None

    @classmethod
    def of(
        cls,
        table: Table,
        prepared: Prepared,
        context: Sample,
        roles: Roles,
        frame_of: Callable[[Table], pd.DataFrame | None],
        weight: WeightColumn | None,
    ) -> "QueryReader":
        """``table`` is the context as it came, and ``context`` its labelled rows as numbers."""

        def head(table: Table) -> Table:
            return (
                replace(table, original=None)
                .take(np.arange(len(table.frame))[:_HEAD_ROWS])
                .detached()
            )

        own = prepared.table
        clock = head(own)
        if roles.time is not None:
            name = own.require(roles.time, "the time")
            cells = {n: c for n, c in own.cells.items() if n == name or c.kind == "date"}
            clock = replace(own, frame=own.frame[[name]], original=None, cells=cells)
        no_rows = replace(context, frame=None).take(np.arange(0))
        light = replace(prepared, table=head(own), context=no_rows, flags=[])
        return cls(head(table), light, roles, clock, frame_of, weight)

    def matched(self, table: Table) -> Table:
        """The table, with the context's names for its columns if it has none."""
        return load_query(table, table.name, self.head, self.prepared.target.name)

    def read(self, whole: Table) -> Query:
        """From a table that has been ``matched``."""
        rows = self.prepared.without_labels(whole)
        encoded = self.prepared.preparation.encode(rows)
        structure = self.roles.query_structure(rows, self.clock)
        importance = self.weight.read(rows) if self.weight else None
        sample = self.prepared.context.query(encoded.x, structure, self.frame_of(rows), importance)
        return Query(whole, rows, sample, encoded.flags)


class JoinedLabels(NamedTuple):
    """The rows that tables of labels speak for, by their numbers in order, and their labels."""

    numbers: np.ndarray
    y: np.ndarray


@dataclass(frozen=True)
class BatchReader:
    """Reads, predicts and labels the batches of a long table."""

    reader: QueryReader
    predictor: Predictor | None  # None for a model that predicts only the sample
    new_labels: str | None = None
    joined: JoinedLabels | None = None
    has_labels: bool = True  # False sets them all aside

    def of_query(self, table: Table) -> Batch:
        """A batch of a query."""
        query = self.reader.read(self.reader.matched(table))
        y, rows = np.full(len(table.frame), np.nan), table.frame.index
        places, own = np.arange(0), slice(0)
        if self.joined and self.has_labels:
            own = slice(*self.joined.numbers.searchsorted([rows[0], rows[-1] + 1]))
            places = rows.get_indexer(self.joined.numbers[own])
        unknown: dict[str, int] = {}
        if query.has_target and self.has_labels:
            y, unknown = self._own_labels(query.whole, but=places)
        if self.joined:
            y[places] = self.joined.y[own]
        prediction = self.predictor.predict(query.sample) if self.predictor else None
        return Batch(query.rows, query.sample, y, prediction, query.flags, unknown)

    def of_context(self, table: Table) -> Batch:
        """A batch of a context, less the rows that have no label or no prediction."""
        batch, target = self.of_query(table), self.reader.prepared.target
        flags = [
            flag | {"code": _IN_A_CONTEXT[flag["code"]]}
            for flag in batch.flags
            if flag["code"] in _IN_A_CONTEXT
        ]
        unlabelled, unpredicted = np.isnan(batch.y), np.zeros(len(batch.y), bool)
        if batch.prediction is not None:
            unpredicted = batch.prediction.missing_rows() | batch.prediction.impossible_rows()
        respelt = np.zeros(len(batch.y), bool)
        if target.classes:
            codes, distinct = distinct_cells(table, target.name)
            respelt = target.respelt(distinct)[codes]
        marks = {
            "no_label": unlabelled & ~unpredicted,
            "no_prediction": unpredicted,
            "merged_labels": respelt,
        }
        left_out = unlabelled | unpredicted
        kept = batch.take(np.flatnonzero(~left_out)) if left_out.any() else batch
        if left_out.any():
            gone = set(batch.numbers[left_out].tolist())
            flags = [f | {"rows": [row for row in f["rows"] if row not in gone]} for f in flags]
        for code, rows in marks.items():
            name = "prediction" if code == "no_prediction" else target.name
            flags.append(Flag(code=code, columns=[name], rows=batch.numbers[rows].tolist()))
        return replace(kept, flags=[flag for flag in flags if flag["rows"]], span=batch.read)

    def _own_labels(self, table: Table, but: np.ndarray) -> tuple[np.ndarray, dict[str, int]]:
        """The labels in its target column, and a count of the unknown ones in all ``but`` some rows."""
        target = self.reader.prepared.target
        name = table.require(target.name, "the target")
        if target.classes:
            codes, distinct = distinct_cells(table, name)
            y = target.encode(distinct)[codes]
            unknown = y < 0
        else:
            y = target.encode(table)
            unknown = np.isnan(y) & table.filled(name)
        if not (target.classes and self.new_labels == "class"):
            y = np.where(unknown, np.nan, y)
        unknown[but] = False
        if not unknown.any():
            return y, {}
        codes, distinct = distinct_cells(table, name)
        sizes = pd.Series(np.bincount(codes[unknown], minlength=len(distinct.frame)))
        counts = sizes[sizes > 0].groupby(as_written(distinct, target)["text"]).sum()
        return y, Counter(counts.to_dict())
