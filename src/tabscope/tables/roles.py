"""Columns that have a part to play other than being features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tabscope.core.sample import Structure
from tabscope.tables import Table, columns
from tabscope.tables.categories import Spelling
from tabscope.tables.conventions import dates_of, numbers_of
from tabscope.tables.dates import seconds
from tabscope.tables.ids import require_filled

_UTC_OFFSET = (
    r"(?i)(\d:\d\d(?:[.,]\d+)?|t\d{2,6}|\d ?[ap]\.?m\.?)\s*(?:utc|gmt)?[+-]\d\d?(?::?\d\d)?\b"
)


@dataclass(frozen=True)
class Roles:
    """The names given as ``id``, ``time``, ``group``, ``ignore`` and ``weight``."""

    id: str | None = None
    time: str | None = None
    group: str | None = None
    ignore: Sequence[str] = ()
    weight: str | None = None

    def left_out(self) -> dict[str, str]:
        """Each of these columns, with the reason that it is not a feature."""
        ignored = [self.ignore] if isinstance(self.ignore, str) else self.ignore
        named = (
            (self.id, "the id"),
            (self.time, "the time"),
            (self.group, "the group"),
            (self.weight, "the weight"),
        )
        reasons = dict.fromkeys(ignored, "ignored on request")
        return reasons | {name: role for name, role in named if name is not None}

    def of_context(self, context: Table) -> "Roles":
        """Only a query's rows are joined to labels, so its context needs no id."""
        return self if self.id is None else replace(self, id=context.find(self.id))

    def is_dated(self, context: Table) -> bool:
        """Whether there is a time, and it is a date."""
        return (
            self.time is not None and context.kind(context.require(self.time, "the time")) == "date"
        )

    def structure(self, table: Table) -> Structure:
        """The time and the group of each row."""
        time = group = None
        if self.time is not None:
            name = table.require(self.time, "the time")
            time = columns.parsed(table, name).values
            require_filled(table, name, np.isnan(time), "a date or a number")
        if self.group is not None:
            name = table.require(self.group, "the group")
            group = pd.factorize(Spelling.of(table, name).keys(table, name))[0]
            require_filled(table, name, group < 0, "a group")
        return Structure(time, group)

    def query_structure(self, query: Table, context: Table) -> Structure:
        """Those that a query has in every row. A group's number is the same in any batch."""
        time = group = None
        if self.time is not None and (name := query.find(self.time)):
            time = self._times(query, name, context)
        if self.group is not None and (name := query.find(self.group)):
            keys = Spelling(values=("na",)).keys(query, name)
            numbers = pd.util.hash_array(keys.fillna("").to_numpy(object)) % 2**52
            group = None if keys.isna().any() else numbers.astype(int)
        return Structure(None if time is None or np.isnan(time).any() else time, group)

    def require_dates(self, query: Table, context: Table) -> None:
        """Refuse a query in which a row has none."""
        name = query.require(self.time, "the time")
        require_filled(query, name, np.isnan(self._times(query, name, context)), "a date")

    def local_times(self, query: Table, context: Table) -> np.ndarray:
        """What the clock showed at each row's time, in the column's own zone, as seconds since 1970."""
        name = query.require(self.time, "the time")
        column = query.frame[name]
        if column.dtype.kind == "M":
            return seconds(column.dt.tz_localize(None))
        if not query.cells[name].native:
            clock = column.astype("string[pyarrow]").str.replace(_UTC_OFFSET, r"\1", regex=True)
            frame = query.frame.assign(**{name: clock}).reset_index(drop=True)
            query = replace(query, frame=frame, cells={}, places=None)
        return self._times(query, name, context)

    def _times(self, query: Table, name: str, context: Table) -> np.ndarray:
        ours = context.require(self.time, "the time")
        read = dates_of if context.kind(ours) == "date" else numbers_of
        return read(query, name, columns.parsed(context, ours).convention).values
