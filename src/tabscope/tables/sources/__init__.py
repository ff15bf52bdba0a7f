"""Tables where they lie, read a batch at a time: files, folders, streams, databases and clusters."""

from tabscope.tables.sources.base import Source
from tabscope.tables.sources.opening import open_source

__all__ = ["Source", "open_source"]
