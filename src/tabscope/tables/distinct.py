"""A column as its different cells. Working on those is far quicker than working on every row."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tabscope.tables.table import Table


def distinct_cells(table: Table, name: str) -> tuple[np.ndarray, Table]:
    """For each row the place of its cell, and a table of those cells."""
    cells = table.cells[name]
    if cells.native:
        codes, distinct = pd.factorize(table.frame[name], use_na_sentinel=False)
    else:
        codes, distinct = table.own(cells.codes), cells.spellings
    frame = pd.DataFrame({name: distinct})
    return codes, replace(table, frame=frame, original=None, cells={}, places=None)
