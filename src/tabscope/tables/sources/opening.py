"""From whatever the user gives as a table to a ``Source``."""

from tabscope.tables.options import ReadOptions
from tabscope.tables.reader import TableLike, load
from tabscope.tables.sources.base import Held, Source


def open_source(given: TableLike | Source, role: str, options: ReadOptions) -> Source:
    """Messages call a file by its path, and anything else by its ``role``."""
    if isinstance(given, Source):
        return given
    table = load(given, role, options)
    return Source(table.name, [Held(table)])
