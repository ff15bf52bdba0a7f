"""Predictions as a table."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tabscope.core.errors import counted, quoted
from tabscope.core.progress import announce
from tabscope.core.results import Flag
from tabscope.counting.context import sampled_context
from tabscope.counting.flags import FlagCounts
from tabscope.inference.learning import Learner
from tabscope.inference.recent import Recent, keys_in
from tabscope.inference.recent import read as read_recent
from tabscope.models import load_model
from tabscope.models.adapting import with_new_categories
from tabscope.models.protocol import Network
from tabscope.report.flags import sentences
from tabscope.report.spreadsheet import table_writer
from tabscope.tables import Preparation, Table, TableLike, labels, load_query
from tabscope.tables.ids import id_type
from tabscope.tables.labels import LabelTables, settled
from tabscope.tables.limits import MAX_CELLS, MAX_ROWS, MOST_HELD_QUERY
from tabscope.tables.matching import open_query
from tabscope.tables.pair import table_notes
from tabscope.tables.predictions import prediction_frame
from tabscope.tables.prepared import Prepared
from tabscope.tables.roles import Roles
from tabscope.tables.sources import Source


def _own_labels(
    query: Table,
    prepared: Prepared,
    label_tables: LabelTables | None,
    new_labels: str | None,
    id: str | None,
) -> tuple[Recent, np.ndarray, dict[str, int], list[str]]:
    """The query's rows to adapt on, their positions, the labels that are no class, and notes."""
    target, rows, notes = prepared.target, prepared.without_labels(query), []
    own = len(rows.frame.columns) < len(query.frame.columns)
    if own:
        y = settled(labels.as_written(query, target), bool(target.classes), new_labels)[0]
        if not np.isnan(y).any():
            own = False
            notes.append(
                f"Every row of the query has a label in {target.name!r}, so it was taken as a test "
                "table, and that column was not learned from."
            )
    reading = prepared.table.options
    written, join_notes = labels.gather(query, own, label_tables, target, id, reading, new_labels)
    y, unknown, label_notes = settled(written, bool(target.classes), new_labels)
    known = ~np.isnan(y)
    labelled = Recent(rows, y, written["text"], keys_in(query, id)).take(known)
    return labelled, np.flatnonzero(known), unknown, notes + join_notes + label_notes


def _learner(
    prepared: Prepared, tables: list[Recent], network: Network, seed: int
) -> tuple[Learner, Preparation, list[str]]:
    """A model that has the rows of these tables, and the preparation and the classes with any new."""
    preparation, context, classes = prepared.preparation, prepared.context, prepared.target.classes
    for table in tables:
        preparation, context = with_new_categories(preparation, context, table.rows)
    x = np.vstack([context.x[:0], *(preparation.encode(table.rows).x for table in tables)])
    y = np.concatenate([np.empty(0), *(table.y for table in tables)])
    if classes and (y < 0).any():
        numbers, names = pd.factorize(pd.concat([table.text for table in tables])[y < 0])
        y[y < 0] = len(classes) + numbers
        classes = [*classes, *names]
    keys = [key for own in tables for key in ([""] * len(own.y) if own.keys is None else own.keys)]
    context = context.with_classes(len(classes))
    return (
        Learner(network, context, x, y, pd.Series(keys, dtype=object), seed),
        preparation,
        classes,
    )


def _notes_on_labels(recent: int, own: int, unknown: dict[str, int]) -> list[str]:
    notes, sources = [], []
    if unknown:
        notes.append(
            f"{quoted(unknown)} is no class of the context, and was not learned. "
            "Pass --new-labels class if it is one."
        )
    if recent:
        sources.append(counted(recent, "recent row"))
    if own:
        sources.append(f"{counted(own, 'labelled row')} of the query")
    if sources:
        notes.append(
            f"{' and '.join(sources)} joined the context. No row was predicted from its own label."
        )
    return notes


def predict(
    context: Source,
    target: str,
    query: TableLike,
    out: Path,
    model: Any,
    seed: int,
    task: str | None,
    roles: Roles,
    label_tables: LabelTables | None = None,
    new_labels: str | None = None,
    recent: Sequence[TableLike] = (),
) -> tuple[int, list[str]]:
    """Predict the query from the context, any ``recent`` tables, and its own rows that have labels.

    Its labels are in its target column, or in ``label_tables``. The predictions are written to
    ``out``. Returns their number, and notes on what was done.
    """
    table, notes = context.if_short(MAX_ROWS, MAX_CELLS), []
    if table is None:
        table = sampled_context(context, target, seed)[0]
        notes.append(f"The context was cut to a random sample of {len(table.frame):,} rows.")
    prepared = Prepared.of(table, target, task, roles.of_context(table).left_out())
    source = open_query(query, "the query", table)

    def matched(rows: Table) -> Table:
        return load_query(rows, "the query", table, target)

    first = source.if_short(MOST_HELD_QUERY, MAX_CELLS)
    if first is None and (label_tables or _is_partly_labelled(source, matched, prepared)):
        first = source.whole()  # each labelled row is predicted from the others
    head = matched(source.head() if first is None else first)
    types = {} if roles.id is None else {"id": id_type(head, roles.id)}
    taught, unknown, on_recent = read_recent(recent, table, prepared, roles.id, new_labels, seed)
    notes += on_recent
    own_places = np.empty(0, int)
    if first is not None:
        own, own_places, own_unknown, on_own = _own_labels(
            head, prepared, label_tables, new_labels, roles.id
        )
        unknown |= own_unknown
        notes += on_own
        if len(own_places):
            taught = [*(_without_those_of(table, own) for table in taught), own]
    learner, preparation, classes = _learner(prepared, taught, load_model(model), seed)
    from_recent = len(learner.y) - len(own_places)

    batches = map(matched, source.batches(stage="Predicting")) if first is None else [head]
    flags, count = FlagCounts(), 0
    announce("Predicting the query")
    with table_writer(out, types) as write:
        for batch in batches:
            rows = prepared.without_labels(batch)
            encoded = preparation.encode(rows)
            folds = learner.folds_of(encoded.x, keys_in(rows, roles.id), among=from_recent)
            folds[own_places] = learner.folds[from_recent:]
            write(prediction_frame(learner.predict(encoded.x, folds), classes, rows, roles.id))
            flags += FlagCounts.of(encoded.flags)
            count += len(folds)
    return count, [
        *table_notes(context=table),
        *table_notes(query=rows),
        *_notes_on_columns(prepared, preparation, flags.flags()),
        *notes,
        *_notes_on_labels(from_recent, len(own_places), unknown),
        *learner.notes,
    ]


def _without_those_of(recent: Recent, query: Recent) -> Recent:
    """A row that the query labels too counts once."""
    if recent.keys is None or query.keys is None:
        return recent
    return recent.take(~recent.keys.isin(query.keys).to_numpy(bool))


def _is_partly_labelled(
    source: Source, matched: Callable[[Table], Table], prepared: Prepared
) -> bool:
    head = matched(source.head())
    if len(prepared.without_labels(head).frame.columns) == len(head.frame.columns):
        return False
    has_label: set[bool] = set()
    for table in source.batches(stage="Looking for labels in"):
        y = prepared.target.encode(matched(table))
        has_label.update(np.unique(y >= 0 if prepared.target.classes else ~np.isnan(y)).tolist())
        if len(has_label) > 1:
            return True
    return False


def _notes_on_columns(prepared: Prepared, preparation: Preparation, flags: list[Flag]) -> list[str]:
    unused = [column for column in preparation.columns if not column.used]
    return [
        *(f"{column.name!r} was left out: {column.note}." for column in unused),
        *prepared.doubts,
        *sentences(prepared.flags + flags).values(),
    ]
