"""The first look at a context that is too long to hold: a sample of its rows, with every class."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError
from tabscope.core.sample import Sample
from tabscope.core.sampling import Grouping, random_keys
from tabscope.counting.batch import Batch
from tabscope.counting.reservoir import Reservoir
from tabscope.tables import Table
from tabscope.tables.sources import Source

MOST_HELD_ROWS = 250_000
_SAMPLED_CELLS, _FEWEST_SAMPLED = 6_000_000, 20_000
# Labels are put in this many groups by their hash. Each is owed its rows, so that no class is lost.
_GROUPS, _OWED = 1021, 0.4


def _label_groups(table: Table, target: str) -> np.ndarray:
    """From 1; and 0 for a row without a label."""
    name = table.require(target, "the target")
    cells = table.cells[name]
    if cells.native and cells.column.dtype.kind != "M":
        values = table.own(cells.fullest("number").values)
        hashes, gaps = pd.util.hash_array(values), np.isnan(values)
    else:
        codes = table.own(cells.codes)
        hashes = pd.util.hash_array(cells.spellings.to_numpy(object))[codes]
        gaps = (cells.spellings == "").to_numpy(bool)[codes]
    return np.where(gaps, 0, 1 + hashes % _GROUPS).astype(np.uint16)


def _look(target: str, seed: int, tables: Iterator[Table]) -> Reservoir:
    reservoir = None
    for table in tables:
        count, columns = table.frame.shape
        size = min(MOST_HELD_ROWS, max(_FEWEST_SAMPLED, _SAMPLED_CELLS // columns))
        groups = _label_groups(table, target)
        groupings = [
            Grouping(groups.clip(max=1), np.array([0, size])),
            Grouping(groups, np.r_[0, np.full(_GROUPS, round(_OWED * size / _GROUPS))]),
        ]
        nothing = Sample.of_numbers(np.empty((count, 0)), np.zeros(count), 0)
        batch = Batch(table, nothing, nothing.y)
        own = Reservoir.of(batch, random_keys(batch.numbers, seed), groupings, reservoir)
        reservoir = reservoir + own if reservoir else own
        if len(reservoir.keys) > 2 * size:
            reservoir = reservoir.pruned()
    assert reservoir
    return reservoir.pruned()


def _merged(first: Reservoir, later: Reservoir) -> Reservoir:
    return (first + later).pruned()


def sampled_context(source: Source, target: str, seed: int) -> tuple[Table, pd.Series]:
    """The sample, and by row number how many labelled rows each of its rows stands for."""
    reservoir = source.reduce(partial(_look, target, seed), _merged, stage="Sampling")
    if not reservoir.pieces:
        raise InputError(f"The target {target!r} in {source.name} has no labels.")
    batch = reservoir.sample()
    table = replace(batch.table, name=source.name)
    return table, pd.Series(batch.sample.row_weights, table.frame.index)
