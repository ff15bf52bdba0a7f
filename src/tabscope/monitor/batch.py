"""A batch of rows, and the hashes by which it is known if it comes again."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from tabscope.auditing.checks import row_hashes
from tabscope.auditing.inputs import ModelAndContext, Query
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample, digest
from tabscope.monitor import segment_keys, served
from tabscope.monitor.categories import unseen_categories
from tabscope.monitor.rows import OTHER, Rows
from tabscope.tables import Preparation, Table
from tabscope.tables.ids import TEXT, as_text, keys_of, without_zeros, written_ids
from tabscope.tables.labels import as_written
from tabscope.tables.roles import Roles
from tabscope.tables.table import loose

_EXACT = 2**52  # a float holds every whole number below this


def _no_labels() -> pd.DataFrame:
    return pd.DataFrame({"y": np.empty(0), "text": pd.Series(dtype=TEXT)})


@dataclass(frozen=True)
class Fingerprint:
    """A batch under one way of reading it: hashes of the whole, and each row's hash and time."""

    digests: list[str]
    hashes: np.ndarray
    time: np.ndarray


@dataclass(frozen=True)
class Batch:
    """Rows as they arrive. The first of the ``fingerprints`` is the one that is stored.

    The ``rows`` are numbered as in their table, and lack their values, which the ``sample`` has.
    They have predictions only if those came with them, since a retry needs no others.
    """

    name: str
    sample: Sample
    rows: Rows
    predict: Callable[[Sample], Prediction]  # by the model as it was given
    fingerprints: Sequence[Fingerprint]
    labels: pd.DataFrame = field(default_factory=_no_labels)
    continues: bool = False  # whether rows of the same file came just before it

    @classmethod
    def of_sample(cls, sample: Sample, predict: Callable[[Sample], Prediction]) -> "Batch":
        """Rows that have no table, and are never taken for a retry."""
        count, structure, hashes = len(sample.x), sample.structure, row_hashes(sample.x)
        rows = Rows.of(
            number=np.arange(count),
            hash=hashes,
            time=structure.time,
            local_time=structure.time,
            group=structure.group,
            weight=sample.importance,
        )
        return cls("", sample, rows, predict, [Fingerprint([], hashes, rows.floats("time"))])

    @classmethod
    def of_query(
        cls,
        query: Query,
        predict: Callable[[Sample], Prediction],
        inputs: ModelAndContext,
        earlier: Sequence[Fingerprint],
        may_repeat: bool,
    ) -> "Batch":
        """The rows of one of the user's tables, with their fingerprints under ``earlier`` readings.

        Unless it ``may_repeat``, a batch that equals an earlier one is taken for new rows.
        """
        table, id, sample = query.rows, inputs.options.id, query.sample
        preparation = inputs.prepared.preparation
        time, group = sample.structure.time, sample.structure.group
        keys, named = None, {}
        if id is not None:
            written = written_ids(table, id)
            keys = keys_of(written)
            named = {"key": keys, "id": written.mask(written == keys), **other_cells(query, inputs)}
        own = fingerprint(table, keys, sample.x, time, preparation, inputs.roles)
        if not may_repeat:
            own = replace(own, digests=[])
        local_time = time
        if inputs.roles.is_dated(inputs.table) and time is not None:
            local_time = inputs.roles.local_times(table, inputs.prepared.table)
        unseen = [json.dumps(own) if own else None for own in unseen_categories(table, preparation)]
        rows = Rows.of(
            number=table.frame.index.to_numpy(int),
            hash=own.hashes,
            time=time,
            local_time=local_time,
            group=None if group is None else group.astype(float),
            weight=sample.importance,
            unseen=pa.array(unseen, pa.string()) if any(unseen) else None,
            prediction=served.packed(predict(sample)) if inputs.stored_columns else None,
            **named,
            **segment_keys.cells(inputs.segmenters.values(), table),
        )
        labels = _no_labels()
        if query.has_target:
            labels = as_written(query.whole, inputs.prepared.target).dropna(subset="text")
        return cls(table.name, sample, rows, predict, [own, *earlier], labels)

    @property
    def has_ids(self) -> bool:
        """Whether its rows are known by their ids."""
        return "key" in self.rows.table.column_names

    def predicted(self, rows: Rows, places: np.ndarray) -> Rows:
        """Some ``rows``, which lie at these ``places`` in the batch, each with a whole prediction."""
        return served.completed(rows, lambda own: self.predict(self.sample.take(places[own])))

    def names(self, places: np.ndarray) -> list[str]:
        """What these rows are known by before they have a number: their features, and any id."""
        rows = self.rows.take(places)
        pairs = zip(rows.hashes.tolist(), rows.keys if self.has_ids else rows.unseen, strict=True)
        return [f"{number:x} {own}" for number, own in pairs]


def head_of(hashes: np.ndarray) -> str:
    """By which a batch without ids is found again at the start of a longer one."""
    return f"{hashes[0]:x}"


def text_digest(lots: Iterable[list[str]]) -> str:
    """A hash of the JSON of one list of texts, which come in several lots."""
    sha256, separator = hashlib.sha256(b"["), ""
    for texts in filter(None, lots):
        sha256.update((separator + json.dumps(texts)[1:-1]).encode())
        separator = ", "
    sha256.update(b"]")
    return sha256.hexdigest()


def _hidden_cells(rows: Table, x: np.ndarray, preparation: Preparation) -> dict[str, np.ndarray]:
    """By column, the cells that the features do not show: all, or those that were read as a gap."""
    used = {rows.find(column.name): place for place, column in enumerate(preparation.used)}
    hidden = {}
    for name in sorted(rows.frame.columns, key=loose):
        if name not in used or preparation.used[used[name]].kind == "text":
            hidden[name] = np.ones(len(x), bool)
        elif preparation.used[used[name]].kind == "category":
            hidden[name] = np.isnan(x[:, preparation.owners == used[name]][:, 0])
    return hidden


def _times(time: np.ndarray | None, count: int) -> np.ndarray:
    return np.full(count, np.nan) if time is None else time.astype(float)


def digest_without_ids(
    rows: Table, x: np.ndarray, time: np.ndarray | None, preparation: Preparation, roles: Roles
) -> str:
    """A hash of all that the user wrote of a batch."""
    hidden = _hidden_cells(rows, x, preparation)
    if time is not None:
        hidden.pop(rows.require(roles.time, "the time"), None)
    cells = (as_text(rows.frame[name][own]).tolist() for name, own in hidden.items())
    return digest(x) + digest(_times(time, len(x))) + text_digest(cells)


def fingerprint(
    rows: Table,
    keys: pd.Series | None,
    x: np.ndarray,
    time: np.ndarray | None,
    preparation: Preparation,
    roles: Roles,
) -> Fingerprint:
    """A batch is known by its ids' ``keys`` or, without any, by all that the user wrote of it."""
    if keys is None:
        whole = digest_without_ids(rows, x, time, preparation, roles)
    else:
        whole = digest(x) + text_digest([keys.tolist()])
    return Fingerprint([whole], row_hashes(x), _times(time, len(x)))


def other_column(name_hash: float) -> str:
    """What ``Rows`` call a column of ``other_cells``."""
    return f"{OTHER}{int(name_hash):x}"


def other_cells(query: Query, inputs: ModelAndContext) -> dict[str, np.ndarray]:
    """By column, the cells that no feature, time, group or stored score shows.

    Each is its number or a hash of its text. A gap is NaN.
    """
    rows, structure = query.rows, query.sample.structure
    shown = [inputs.options.id, *inputs.stored_columns.values()]
    if structure.time is not None:
        shown.append(inputs.roles.time)
    if structure.group is not None:
        shown.append(inputs.roles.group)
    cells = {}
    for name, hidden in _hidden_cells(rows, query.sample.x, inputs.prepared.preparation).items():
        if name not in map(rows.find, shown) and hidden.any():
            name_hash = pd.util.hash_array(np.array([loose(name)], object))[0] % _EXACT
            values = _as_numbers(rows, name)
            cells[other_column(name_hash)] = np.where(hidden & rows.filled(name), values, np.nan)
    return cells


def _as_numbers(rows: Table, name: str) -> np.ndarray:
    column = rows.frame[name]
    if column.dtype in (np.float64, np.int64) and not (column.abs() >= _EXACT).any():
        return column.to_numpy(float)
    codes, written = pd.factorize(written_ids(rows, name))
    text = without_zeros(keys_of(written.array).str.lower()).to_numpy(object)
    numbers = pd.to_numeric(text, errors="coerce").astype(float)
    hashes = pd.util.hash_array(text, categorize=False) % _EXACT
    return np.where(np.abs(numbers) < _EXACT, numbers, hashes)[codes]
