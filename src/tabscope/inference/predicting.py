"""Predictions as a table."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tabscope.core.errors import counted, quoted
from tabscope.core.prediction import Prediction
from tabscope.core.progress import announce
from tabscope.core.results import Flag
from tabscope.core.sample import Sample
from tabscope.counting.context import sampled_context
from tabscope.counting.flags import FlagCounts
from tabscope.models import condition, load_model
from tabscope.models.adapting import adapt, row_keys, with_new_categories
from tabscope.models.protocol import Network, Predictor
from tabscope.report.flags import sentences
from tabscope.report.spreadsheet import table_writer
from tabscope.tables import Preparation, ReadOptions, Table, TableLike, labels, load_query
from tabscope.tables.ids import id_type
from tabscope.tables.labels import LabelTables, settled
from tabscope.tables.limits import MAX_CELLS, MAX_ROWS, MOST_HELD_QUERY
from tabscope.tables.matching import open_query
from tabscope.tables.pair import table_notes
from tabscope.tables.predictions import prediction_frame
from tabscope.tables.prepared import Prepared
from tabscope.tables.roles import Roles
from tabscope.tables.sources import Source

_FOLDS = 5


def _learned_labels(
    query: Table,
    prepared: Prepared,
    label_tables: LabelTables | None,
    new_labels: str | None,
    id: str | None,
    reading: ReadOptions,
) -> tuple[np.ndarray, list[str], list[str]]:
    """The query's labels to adapt on with NaN for the other rows, the classes with any new, and notes."""
    target, classes, notes = prepared.target, prepared.target.classes, []
    own = len(prepared.without_labels(query).frame.columns) < len(query.frame.columns)
    if own:
        y = settled(labels.as_written(query, target), bool(classes), new_labels)[0]
        if not np.isnan(y).any():
            own = False
            notes.append(
                f"Every row of the query has a label in {target.name!r}, so it was taken as a test "
                "table, and that column was not learned from."
            )
    written, join_notes = labels.gather(query, own, label_tables, target, id, reading, new_labels)
    y, unknown, label_notes = settled(written, bool(classes), new_labels)
    notes += join_notes + label_notes
    if unknown:
        notes.append(
            f"{quoted(unknown)} is no class of the context, and was not learned. "
            "Pass --new-labels class if it is one."
        )
    if classes and (y < 0).any():
        numbers, names = pd.factorize(written["text"][y < 0])
        y[y < 0] = len(classes) + numbers
        classes = [*classes, *names]
    return y, classes, notes


def _cross_fitted(
    network: Network, context: Sample, x: np.ndarray, y: np.ndarray, seed: int
) -> tuple[Prediction, Predictor]:
    """Predict each row from the context and the labels ``y`` of other rows, never from its own.

    A row without a label has the use of them all. Equal rows share a fold.
    """
    known = ~np.isnan(y)
    fold = np.full(len(y), _FOLDS)
    fold[known] = np.unique(row_keys(x[known]), return_inverse=True)[1] % _FOLDS
    parts = []
    for index in np.unique(fold):
        given = known & (fold != index)
        predictor: Predictor
        if given.any():
            predictor = adapt(network, context, x[given], y[given], seed)
        else:
            predictor = condition(network, context, seed)
        parts.append(predictor.predict(context.query(x[fold == index])))
    return Prediction.joined(parts)[fold.argsort(kind="stable").argsort()], predictor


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
) -> tuple[int, list[str]]:
    """Predict the query from the context, and from those of its own rows that have labels.

    The labels are in its target column, or in ``label_tables``. The predictions are written to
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
    with table_writer(out, types) as write:
        if first is None:
            batches = map(matched, source.batches(stage="Predicting"))
            count, said = _in_batches(prepared, batches, load_model(model), seed, roles.id, write)
        else:
            frame, said = _at_once(prepared, head, model, seed, roles, label_tables, new_labels)
            count = len(frame)
            write(frame)
    return count, [*table_notes(context=table), *notes, *said]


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


def _in_batches(
    prepared: Prepared,
    batches: Iterable[Table],
    network: Network,
    seed: int,
    id: str | None,
    write: Callable[[pd.DataFrame], None],
) -> tuple[int, list[str]]:
    """Predict a long query from the context alone."""
    predictor, flags, count = condition(network, prepared.context, seed), FlagCounts(), 0
    for batch in batches:
        rows = prepared.without_labels(batch)
        encoded = prepared.preparation.encode(rows)
        prediction = predictor.predict(prepared.context.query(encoded.x))
        write(prediction_frame(prediction, prepared.target.classes, rows, id))
        flags += FlagCounts.of(encoded.flags)
        count += len(prediction)
    on_columns = _notes_on_columns(prepared, prepared.preparation, flags.flags())
    return count, [*table_notes(query=rows), *on_columns, *predictor.identity().notes]


def _at_once(
    prepared: Prepared,
    query: Table,
    model: Any,
    seed: int,
    roles: Roles,
    label_tables: LabelTables | None,
    new_labels: str | None,
) -> tuple[pd.DataFrame, list[str]]:
    rows = prepared.without_labels(query)
    y, classes, notes = _learned_labels(
        query, prepared, label_tables, new_labels, roles.id, prepared.table.options
    )
    preparation, sample = prepared.preparation, prepared.context
    labelled = np.flatnonzero(~np.isnan(y))
    if labelled.size:
        preparation, sample = with_new_categories(preparation, sample, rows.take(labelled))
        notes.append(
            f"{counted(labelled.size, 'labelled row')} of the query joined the context. No row "
            "was predicted from its own label."
        )
    encoded = preparation.encode(rows)
    announce("Predicting the query")
    prediction, predictor = _cross_fitted(
        load_model(model), sample.with_classes(len(classes)), encoded.x, y, seed
    )
    return prediction_frame(prediction, classes, rows, roles.id), [
        *table_notes(query=rows),
        *_notes_on_columns(prepared, preparation, encoded.flags),
        *notes,
        *predictor.identity().notes,
    ]
