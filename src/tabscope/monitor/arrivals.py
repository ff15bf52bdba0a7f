"""A monitor's batches and tables of labels, from the user's tables."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from tabscope.auditing.auditor import Auditor
from tabscope.core.errors import InputError
from tabscope.core.sample import digest
from tabscope.monitor.batch import Batch
from tabscope.monitor.history import History, Label
from tabscope.monitor.labels import labels_of
from tabscope.monitor.rows import TIME, extras_of
from tabscope.report.flags import sentences
from tabscope.tables import ReadOptions, Table, Target, load
from tabscope.tables.labels import ROW, LabelTables, as_written, plain_ids
from tabscope.tables.pair import table_notes
from tabscope.tables.roles import id_keys, ids
from tabscope.tables.table import loose


def batch_of(table: Table, auditor: Auditor, id: str | None) -> tuple[Batch, list[str]]:
    """The batch, and notes on how it was read."""
    query = auditor.inputs.read_query(table, "the batch")
    rows, target, encoded = query.rows, auditor.inputs.prepared.target, query.sample
    extras = extras_of(auditor.assessor.fitted, encoded)
    keys, labels = None if id is None else id_keys(rows, id), {}
    if len(rows.frame.columns) < len(table.frame.columns):
        labels = labels_of(as_written(table, target), bool(target.classes))
    # With ids a row is known by its own. Without, it is known by all that the user wrote of it.
    if keys:
        written = _text_digest(keys)
    else:
        times, time = extras[:, TIME], rows.find(auditor.inputs.roles.time)
        rest = rows.without([time] if time and not np.isnan(times).any() else [])
        written = digest(times) + _digest_of_the_rest(rest, encoded.x, auditor)
    batch = Batch(table.name, encoded.x, extras, digest(encoded.x) + written, keys, labels)
    return batch, [*table_notes(batch=table), *sentences(query.flags).values()]


def _text_digest(texts: list[str]) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()


def _digest_of_the_rest(rows: Table, x: np.ndarray, auditor: Auditor) -> str:
    """Of the cells that the features do not show: other columns, and what was read as a gap."""
    preparation = auditor.inputs.prepared.preparation
    used = {rows.find(column.name): place for place, column in enumerate(preparation.used)}
    parts = []
    for name in sorted(rows.frame.columns, key=loose):
        if name not in used or preparation.used[used[name]].kind == "text":
            parts += ids(rows, name)
        elif preparation.used[used[name]].kind == "category":
            unread = np.isnan(x[:, preparation.owners == used[name]][:, 0])
            parts += ids(rows.take(np.flatnonzero(unread)), name)
    return _text_digest(parts)


def label_sheets(tables: LabelTables, options: ReadOptions) -> list[Table]:
    """One table of labels, or several."""
    sources = tables if isinstance(tables, list | tuple) else [tables]
    options = replace(options, header=True, wanted=(*options.wanted, ROW))
    return [load(source, "the labels", options) for source in sources]


def keyed_labels(
    sheet: Table, target: Target, id: str | None, history: History
) -> dict[str, Label]:
    """By each row's id or, in a stream without ids, by its number."""
    row = sheet.find(ROW)
    if id is None and row is None:
        raise InputError(
            "Labels are joined on an id column. Name one with --id, or id=; or give them a column "
            f"{ROW!r} that counts the stream's rows from 0."
        )
    labels = labels_of(as_written(sheet, target), bool(target.classes))
    filled = sheet.take(np.array(list(labels), int))
    keys = id_keys(filled, id or ROW)
    if id is None:
        if not all(key.isascii() and key.isdecimal() for key in keys):
            raise InputError(f"{row!r} in {sheet.name} must count the stream's rows from 0.")
        keys = [key.lstrip("0") or "0" for key in keys]
    elif row is not None:
        keys = [_mended(*pair, history) for pair in zip(keys, ids(filled, row), strict=True)]
    return dict(zip(keys, labels.values(), strict=True))


def _mended(key: str, row: str, history: History) -> str:
    """An id that a spreadsheet has changed is known by the row number beside it."""
    if history.digest_of(key) is not None or not row.isdecimal() or len(row) > 15:
        return key
    own = history.key_of(int(row)) or key
    return own if plain_ids(pd.Index([own, key])).has_duplicates else key


def labels_digest(labels: Mapping[str, Label]) -> str:
    """The same in any order, and however the labels are spelt."""
    return "labels " + _text_digest(
        [text for key in sorted(labels) for text in (key, labels[key].meaning)]
    )
