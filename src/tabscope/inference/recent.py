"""Labelled rows that have come since the context, on which a model adapts for any later query."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError, counted
from tabscope.counting.context import sampled_context
from tabscope.tables import Table, TableLike, labels, load_query
from tabscope.tables.ids import keys_of, written_ids
from tabscope.tables.limits import MAX_CELLS, MOST_HELD_QUERY
from tabscope.tables.matching import open_query
from tabscope.tables.pair import table_notes
from tabscope.tables.prepared import Prepared

_ROLE = "the recent table"


@dataclass(frozen=True)
class Recent:
    """The rows of one table that have a label."""

    rows: Table  # without the target
    y: np.ndarray  # -1 for a class that the context lacks
    text: pd.Series  # each label as it was written
    keys: pd.Series | None  # their ids, if the table has any

    def take(self, marks: np.ndarray) -> "Recent":
        """The rows that are marked."""
        keys = None if self.keys is None else self.keys[marks]
        return Recent(self.rows.take(np.flatnonzero(marks)), self.y[marks], self.text[marks], keys)


def keys_in(rows: Table, id: str | None) -> pd.Series | None:
    """The rows' ids as they are compared, if they have any."""
    return keys_of(written_ids(rows, id)) if id is not None and rows.find(id) else None


def read(
    tables: Sequence[TableLike],
    context: Table,
    prepared: Prepared,
    id: str | None,
    new_labels: str | None,
    seed: int,
) -> tuple[list[Recent], dict[str, int], list[str]]:
    """Those of each table, the labels that are no class with their counts, and notes.

    Of the rows that share an id, the last counts.
    """
    target, found, notes = prepared.target, [], []
    unknown: dict[str, int] = {}
    for given in tables:
        source = open_query(given, _ROLE, context)
        table = source.if_short(MOST_HELD_QUERY, MAX_CELLS)
        head = load_query(source.head() if table is None else table, _ROLE, context, target.name)
        if len(prepared.without_labels(head).frame.columns) == len(head.frame.columns):
            raise InputError(
                f"{source.name} has no column {target.name!r}. A recent table holds whole rows, with "
                "their labels."
            )
        if table is None:
            table = sampled_context(source, target.name, seed)[0]
            notes.append(f"{source.name} was cut to a random sample of {len(table.frame):,} rows.")
        table = load_query(table, _ROLE, context, target.name)
        written = labels.as_written(table, target)
        y, own_unknown, on_labels = labels.settled(written, bool(target.classes), new_labels)
        unknown |= own_unknown
        notes += [*table_notes(recent=table), *on_labels]
        if np.isnan(y).any():
            without = counted(int(np.isnan(y).sum()), "row")
            notes.append(f"{without} of {source.name} had no label to learn from.")
        recent = Recent(prepared.without_labels(table), y, written["text"], keys_in(table, id))
        found.append(recent.take(~np.isnan(y)))
    later = pd.Series([], dtype="string")
    for place in reversed(range(len(found))):
        keys = found[place].keys
        if keys is not None:
            is_repeated = (keys.duplicated(keep="last") | keys.isin(later)) & (keys != "")
            found[place] = found[place].take(~is_repeated.to_numpy(bool))
            later = pd.concat([later, keys])
    return [recent for recent in found if len(recent.y)], unknown, notes
