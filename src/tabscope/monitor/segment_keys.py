"""Which segment each row of a stream is in. Rows keep that, since they are judged again later."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from pyarrow import compute

from tabscope.counting.segments import Segmenter
from tabscope.monitor.rows import Rows
from tabscope.tables import Table
from tabscope.tables.distinct import distinct_cells
from tabscope.tables.table import loose


def key_column(column: str) -> str:
    """What ``Rows`` call the key of each row's segment in one of the user's columns."""
    return f"segment key {loose(column)}"


def name_column(column: str) -> str:
    """The same for its name, which is kept only if the reference does not supply one."""
    return f"segment name {loose(column)}"


def cells(segmenters: Iterable[Segmenter], table: Table) -> dict[str, pa.Array]:
    """Those columns for the rows of a table. A segmenter whose column it lacks is passed over."""
    found = {}
    for segmenter in segmenters:
        name = table.find(segmenter.column)
        if name is None:
            continue
        codes, keys = segmenter.codes(table)
        found[key_column(segmenter.column)] = pa.array(keys, pa.string()).take(codes)
        if not set(keys) <= set(segmenter.followed):
            names = segmenter.names(distinct_cells(table, name)[1])
            others = [None if key in segmenter.followed else names.get(key) for key in keys]
            found[name_column(segmenter.column)] = pa.array(others, pa.string()).take(codes)
    return found


def places(rows: Rows, column: str, keys: Iterable[str]) -> np.ndarray:
    """For each row the place of its segment among the ``keys``, or their count if it is not there."""
    wanted = pa.array(keys, pa.large_string())
    own = rows.column(key_column(column), pa.large_string())
    return compute.index_in(own, wanted).fill_null(len(wanted)).to_numpy()
