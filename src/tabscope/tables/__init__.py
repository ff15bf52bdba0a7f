"""Read a table, turn it into numbers, and record what was done to each column."""

from tabscope.tables.matching import load_query
from tabscope.tables.options import ReadKeywords, ReadOptions
from tabscope.tables.preparation import Encoded, Preparation
from tabscope.tables.reader import load, read_table
from tabscope.tables.sources import TableLike
from tabscope.tables.table import Table
from tabscope.tables.target import Target

__all__ = [
    "Encoded",
    "Preparation",
    "ReadKeywords",
    "ReadOptions",
    "Table",
    "TableLike",
    "Target",
    "load",
    "load_query",
    "read_table",
]
