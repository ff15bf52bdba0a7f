"""Join tables of labels to a query that is too long to hold.

One pass picks out the rows that the labels may be for. The usual join then runs on those alone.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from tabscope.auditing.options import Options
from tabscope.auditing.reading import JoinedLabels, QueryReader
from tabscope.tables import Table
from tabscope.tables.ids import TEXT, id_keys, keys_of, whole_numbers, written_ids
from tabscope.tables.labels import gather, lookup_keys, settled
from tabscope.tables.sheets import row_numbers
from tabscope.tables.sources import Source


class _Wanted:
    """The ids and the row numbers that some tables of labels name."""

    def __init__(self, sheets: list[Table], id: str | None) -> None:
        self._id = id
        self._numbers = np.unique(np.concatenate([row_numbers(sheet) for sheet in sheets]))
        keys = [pd.Series([], dtype=TEXT)]
        if id is not None:
            keys += [
                lookup_keys(keys_of(written_ids(sheet, id))) for sheet in sheets if sheet.find(id)
            ]
        named = pd.concat(keys, ignore_index=True)
        numbers = whole_numbers(named)
        self._whole_ids = pd.Index(pd.unique(numbers[numbers >= 0]))
        self._other_ids = pd.Index(pd.util.hash_array(named[numbers < 0].to_numpy(object))).unique()

    def among(self, table: Table) -> np.ndarray:
        """The positions of the rows that they may name."""
        rows = table.frame.index
        marks = np.zeros(len(rows), bool)
        own = self._numbers[slice(*self._numbers.searchsorted([rows[0], rows[-1] + 1]))]
        places = rows.get_indexer(own)
        marks[places[places >= 0]] = True
        if self._id is None:
            return np.flatnonzero(marks)
        column = table.frame[table.require(self._id, "the id")]
        if column.dtype.kind == "i" and not column.hasnans and column.between(0, 10**18 - 1).all():
            return np.flatnonzero(marks | (self._whole_ids.get_indexer(column.to_numpy(int)) >= 0))
        keys = lookup_keys(id_keys(table, self._id))
        numbers = whole_numbers(keys)
        marks |= self._whole_ids.get_indexer(numbers) >= 0
        hashes = pd.util.hash_array(keys[numbers < 0].to_numpy(object), categorize=False)
        marks[numbers < 0] |= self._other_ids.get_indexer(hashes) >= 0
        return np.flatnonzero(marks)


def join_labels(
    source: Source, reader: QueryReader, sheets: list[Table], options: Options
) -> tuple[JoinedLabels, dict[str, int], list[str]]:
    """The labels of the rows that the ``sheets`` speak for, a count of the unknown ones, and notes."""
    target, wanted = reader.prepared.target, _Wanted(sheets, options.id)
    head = source.head()
    matched = reader.matched(head)
    names = [options.id, target.name, *(name for sheet in sheets for name in sheet.frame.columns)]
    columns = list(dict.fromkeys(filter(None, (matched.find(name) for name in names if name))))
    written = dict(zip(matched.frame.columns, head.frame.columns, strict=True))
    read = [written[name] for name in columns] or list(head.frame.columns[:1])
    parts: list[Table] = []
    for table in source.batches(read, "Joining the labels to"):
        cells = {name: table.cells[name] for name in read}
        table = replace(table, frame=table.frame[read], cells=cells, original=None)
        if columns and read != columns:
            table = table.renamed(columns, "")
        places = wanted.among(table)
        if places.size or not parts:  # with some row, the join can say what is wrong
            parts.append(table.take(places if places.size else np.arange(1)).detached())
    rows = Table.joined(parts)
    has_own = len(reader.prepared.without_labels(rows).frame.columns) < len(rows.frame.columns)
    found, notes = gather(
        rows, has_own, sheets, target, options.id, rows.options, options.new_labels
    )
    y, _, _ = settled(found, bool(target.classes), options.new_labels)
    unknown = found["text"][(found["y"] < 0) if target.classes else found["y"].isna()]
    return JoinedLabels(rows.frame.index.to_numpy(), y), unknown.value_counts().to_dict(), notes
