"""The rules by which earlier releases read tables, and their rows in today's encoding."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from tabscope.auditing.inputs import ModelAndContext
from tabscope.core.errors import InputError
from tabscope.core.results import Record
from tabscope.core.sample import digest
from tabscope.models.stored import rows_with_predictions
from tabscope.monitor.batch import Fingerprint, fingerprint
from tabscope.tables import Table
from tabscope.tables.cells import without_zero_fraction
from tabscope.tables.earlier import Rules
from tabscope.tables.ids import as_text, keys_of, written_ids
from tabscope.tables.prepared import Prepared

FIRST, SECOND = "0.1.0", "0.2.0"

_MISREAD = " misread"
_OWN_COLUMN_WEIGHT = 1e3  # other columns only choose among rows that are alike in this one


def _rules(reading: str) -> Rules:
    return Rules(reading.removesuffix(_MISREAD), misread=reading.endswith(_MISREAD))


@dataclass
class Readings:
    """A reference under each reading, which is the name of a release and of how it read the files."""

    inputs: ModelAndContext
    _prepared: dict[str, Prepared | None] = field(default_factory=dict)

    def prepared(self, reading: str) -> Prepared | None:
        """The reference as it was prepared then, if it could be."""
        if reading not in self._prepared:
            inputs, target = self.inputs, self.inputs.prepared.target
            self._prepared[reading] = None
            with suppress(InputError):
                rules, table = (
                    _rules(reading),
                    rows_with_predictions(inputs.table, inputs.stored_columns)[0],
                )
                if rules.may_apply(table):
                    found = rules.prepare(table, target.name, target.task, inputs.left_out)
                    self._prepared[reading] = found
        return self._prepared[reading]

    def reading_of(self, release: str, setup: Record) -> str | None:
        """The reading under which this is the reference of a state of that release, if any."""
        for reading in (release, release + _MISREAD):
            then = self.prepared(reading)
            if then is None or setup.get("reference") != digest(then.context.x, then.context.y):
                continue
            # Release 0.1.0 lost the leading zeros of numbered classes.
            if setup.get("classes") in (then.target.classes, then.target.keys.tolist()):
                return reading
        return None

    def fingerprints(self, readings: list[str], rows: Table) -> list[Fingerprint]:
        """A batch as it was known under each of these readings. Any one file may have been misread."""
        found, inputs, id = [], self.inputs, self.inputs.options.id
        for reading, misread in product(readings, (False, True)):
            then = self.prepared(reading) or inputs.prepared
            rules = replace(_rules(reading), misread=misread)
            if not rules.may_apply(rows):
                continue
            table = rules.read(rows)
            frame = pd.DataFrame({name: table.cells[name].column for name in rows.frame})
            table = replace(
                table, frame=frame.iloc[rows.own(np.arange(len(frame)))].set_axis(rows.frame.index)
            )
            with suppress(InputError):  # then it was never taken in
                x = then.preparation.encode(table).x
                time = inputs.roles.query_structure(table, then.table).time
                keys = None if id is None else keys_of(written_ids(table, id))
                own = fingerprint(table, keys, x, time, then.preparation, inputs.roles)
                found.append(replace(own, digests=[*own.digests, self._first_digest(table, x)]))
        return found

    def _first_digest(self, rows: Table, x: np.ndarray) -> str:
        id, keys = self.inputs.options.id, []
        if id is not None:
            keys = without_zero_fraction(as_text(rows.frame[rows.require(id, "the id")])).tolist()
        named = np.frombuffer("\n".join(keys).encode(), np.uint8)
        return f"{FIRST} {digest(x, named)}"


def converted(x: np.ndarray, then: Prepared, today: Prepared) -> np.ndarray:
    """Rows that were encoded ``then``, in today's encoding, column by column.

    Their cells are gone. Where a column is encoded in another way, a row takes today's features of
    a reference row that was like it: in that column, and then in the others.
    """
    shared = then.table.frame.index.intersection(today.table.frame.index)
    old = then.context.x[then.table.frame.index.get_indexer(shared)]
    new = today.context.x[today.table.frame.index.get_indexer(shared)]
    places = {column.name: place for place, column in enumerate(then.preparation.used)}
    parts = []
    for place, column in enumerate(today.preparation.used):
        was = then.preparation.owners == places.get(column.name, -1)
        now = new[:, today.preparation.owners == place]
        if np.array_equal(old[:, was], now, equal_nan=True):
            parts.append(x[:, was])
            continue
        weights = np.where(was, _OWN_COLUMN_WEIGHT, 1.0)
        search = NearestNeighbors(n_neighbors=1).fit(weights * _ranks(old, old))
        nearest = search.kneighbors(weights * _ranks(x, old), return_distance=False)[:, 0]
        part = now[nearest]
        if column.kind != "category" and was.sum() == part.shape[1]:
            unchanged = (old[nearest][:, was] == part).all(1)  # such a number is still right
            part[unchanged] = x[unchanged][:, was]
        parts.append(part)
    return np.hstack(parts)


def _ranks(x: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Each value's place among the reference's, from 0 to 1, and a gap far from them all."""
    columns = zip(np.sort(reference, axis=0).T, x.T, strict=True)
    ranks = np.column_stack([ordered.searchsorted(values) for ordered, values in columns])
    return np.where(np.isnan(x), 2.0, ranks / len(reference))
