"""Read a table, turn it into numbers, and record what was done to each column."""

from tabscope.tables.preparation import Encoded, Preparation
from tabscope.tables.reader import TableLike, load, read_table
from tabscope.tables.table import ReadOptions, Table
from tabscope.tables.target import Target

__all__ = [
    "Encoded",
    "Preparation",
    "ReadOptions",
    "Table",
    "TableLike",
    "Target",
    "load",
    "read_table",
]
