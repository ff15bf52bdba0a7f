"""Tables where they lie, read a batch at a time: files, folders, streams, databases and clusters."""

from tabscope.tables.sources.base import Source
from tabscope.tables.sources.opening import TableLike, open_source

__all__ = ["Source", "TableLike", "open_source"]
