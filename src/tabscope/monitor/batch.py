"""A batch of rows, and the hashes by which it is known if it comes again."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from tabscope.auditing.checks import row_hashes
from tabscope.auditing.inputs import ModelAndContext, Query
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample, digest
from tabscope.monitor.categories import Unseen, unseen_categories
from tabscope.tables import Preparation, Table
from tabscope.tables.ids import as_text, ids, keys_of, without_zeros
from tabscope.tables.labels import as_written
from tabscope.tables.roles import Roles
from tabscope.tables.table import loose

_EXACT = 2**52  # a float holds every whole number below this


def _no_labels() -> pd.DataFrame:
    return pd.DataFrame({"y": [], "text": []})


@dataclass(frozen=True)
class Fingerprint:
    """A batch under one way of reading it: hashes of the whole, and each row's hash and time."""

    digests: list[str]
    hashes: list[str]
    time: np.ndarray


@dataclass(frozen=True)
class Batch:
    """Rows as they arrive. The first of the ``fingerprints`` is the one that is stored."""

    name: str
    sample: Sample
    prediction: Prediction  # of the model as it was given
    fingerprints: Sequence[Fingerprint]
    local_time: np.ndarray
    unseen: list[Unseen]
    ids: list[str] | None = None
    keys: list[str] | None = None
    others: np.ndarray | None = None  # see ``other_cells``
    labels: pd.DataFrame = field(default_factory=_no_labels)
    has_stored_scores: bool = False

    @classmethod
    def of_sample(cls, sample: Sample, prediction: Prediction) -> "Batch":
        """Rows that have no table, and are never taken for a retry."""
        time = known_or_nan(sample.structure.time, len(sample.x))
        fingerprints = [Fingerprint([], hashes_of(sample.x), time)]
        return cls("", sample, prediction, fingerprints, time, unseen=[{} for _ in sample.x])

    @classmethod
    def of_query(
        cls,
        query: Query,
        prediction: Prediction,
        inputs: ModelAndContext,
        earlier: Sequence[Fingerprint],
        may_repeat: bool,
    ) -> "Batch":
        """The rows of one of the user's tables, with their fingerprints under ``earlier`` readings.

        Unless it ``may_repeat``, a batch that equals an earlier one is taken for new rows.
        """
        rows, id, sample = query.rows, inputs.options.id, query.sample
        preparation = inputs.prepared.preparation
        written = None if id is None else ids(rows, id)
        keys = None if written is None else keys_of(written).tolist()
        own = fingerprint(rows, keys, sample.x, sample.structure.time, preparation, inputs.roles)
        if not may_repeat:
            own = replace(own, digests=[])
        local_time = own.time
        if inputs.roles.is_dated(inputs.table) and not np.isnan(local_time).any():
            local_time = inputs.roles.local_times(rows, inputs.prepared.table)
        labels = _no_labels()
        if query.has_target:
            labels = as_written(query.whole, inputs.prepared.target).dropna(subset="text")
        return cls(
            name=rows.name,
            sample=sample,
            prediction=prediction,
            fingerprints=[own, *earlier],
            local_time=local_time,
            unseen=unseen_categories(rows, preparation),
            ids=written,
            keys=keys,
            others=None if written is None else other_cells(query, inputs),
            labels=labels,
            has_stored_scores=bool(inputs.stored_columns),
        )

    @property
    def group(self) -> np.ndarray:
        """The number of each row's group, or NaN."""
        return known_or_nan(self.sample.structure.group, len(self.sample.x))

    def names(self, places: np.ndarray) -> list[str]:
        """What these rows are known by before they have a number: their features, and any id."""
        hashes = self.fingerprints[0].hashes
        own = self.keys or self.unseen
        return [f"{hashes[at]} {own[at]}" for at in places.tolist()]


def known_or_nan(values: np.ndarray | None, count: int) -> np.ndarray:
    """Times or groups as floats, all NaN if there are none."""
    return np.full(count, np.nan) if values is None else values.astype(float)


def hashes_of(x: np.ndarray) -> list[str]:
    """A hash of each row's features."""
    return [f"{number:x}" for number in row_hashes(x)]


def text_digest(texts: list[str]) -> str:
    """A hash of some texts, in their order."""
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()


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


def fingerprint(
    rows: Table,
    keys: list[str] | None,
    x: np.ndarray,
    time: np.ndarray | None,
    preparation: Preparation,
    roles: Roles,
) -> Fingerprint:
    """A batch is known by its ids' ``keys`` or, without any, by all that the user wrote of it."""
    times = known_or_nan(time, len(x))
    if keys is not None:
        written = text_digest(keys)
    else:
        hidden = _hidden_cells(rows, x, preparation)
        if time is not None:
            hidden.pop(rows.require(roles.time, "the time"), None)
        cells = [cell for name, own in hidden.items() for cell in as_text(rows.frame[name][own])]
        written = digest(times) + text_digest(cells)
    return Fingerprint([digest(x) + written], hashes_of(x), times)


def other_cells(query: Query, inputs: ModelAndContext) -> np.ndarray:
    """The cells that no feature, time, group or stored score shows, as (rows, columns, 2) numbers.

    Each is a hash of its column's name, and then its number or a hash of its text. A gap is NaN.
    """
    rows, structure = query.rows, query.sample.structure
    shown = [inputs.options.id, *inputs.stored_columns.values()]
    if structure.time is not None:
        shown.append(inputs.roles.time)
    if structure.group is not None:
        shown.append(inputs.roles.group)
    hidden = _hidden_cells(rows, query.sample.x, inputs.prepared.preparation)
    names = [name for name in hidden if name not in map(rows.find, shown) and hidden[name].any()]
    cells = np.full((len(rows.frame), len(names), 2), np.nan)
    for place, name in enumerate(names):
        text = without_zeros(keys_of(ids(rows, name)).str.lower()).to_numpy(object)
        numbers = pd.to_numeric(text, errors="coerce").astype(float)
        values = np.where(np.abs(numbers) < _EXACT, numbers, pd.util.hash_array(text) % _EXACT)
        cells[:, place, 0] = pd.util.hash_array(np.array([loose(name)], object))[0] % _EXACT
        cells[:, place, 1] = np.where(hidden[name] & rows.filled(name), values, np.nan)
    return cells
