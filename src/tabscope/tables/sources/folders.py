"""Many files as one table, with the columns that the names of their folders give."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
from pyarrow import compute

from tabscope.core.errors import InputError
from tabscope.tables import formats
from tabscope.tables.sources import schemas
from tabscope.tables.sources.base import Part, Size
from tabscope.tables.table import Table

_NULL_PARTITIONS = ("__HIVE_DEFAULT_PARTITION__", "NULL", "")
_PARTITION_TYPES = (  # each with the way that it is written; 007 and 1E5 are codes
    (r"^(0|-?[1-9]\d*)$", pa.int64()),
    (r"^-?(0|[1-9]\d{0,14})(\.\d+([eE][+-]?\d+)?|e[+-]\d+)?$", pa.float64()),
    (r"(?i)^(true|false)$", pa.bool_()),
    (r"^\d{4}-\d\d-\d\d$", pa.date32()),
    (r"^\d{4}-\d\d-\d\d[ T]", pa.timestamp("us")),
    (r"^\d{4}-\d\d-\d\d[ T]", pa.timestamp("us", "UTC")),
)


@dataclass
class FirstFile:
    """What the first file with rows showed, which binds the others. It is set on reading that."""

    name: str = ""
    columns: Sequence[str] = ()
    separator: str | None = None
    named: bool | None = None

    def imposed_on(self, batch: Table) -> Table:
        """The batch with the first file's order of columns. Any other change is refused."""
        columns = list(batch.frame.columns)
        if not self.name:
            self.name, self.columns = batch.name, columns
            self.separator, self.named = batch.separator, batch.named
        if batch.separator != self.separator:
            raise InputError(
                f"{batch.name} has another format or separator than {self.name}, so its numbers "
                "may be written otherwise. Save them alike, or choose among them with a pattern."
            )
        schemas.check_columns(batch.name, columns, self.name, self.columns)
        if columns == self.columns:
            return batch
        return replace(batch, frame=batch.frame[self.columns], cells={})


class Member(Part):
    """One file among many."""

    def __init__(
        self, part: Part, partition: pa.Table, gapped: Collection[str], first: FirstFile | None
    ) -> None:
        self.part, self.partition, self.gapped, self.first = part, partition, gapped, first
        self.rows, self.stored_bytes = part.rows, part.stored_bytes

    def size(self) -> Size:
        return self.part.size()

    def pieces(self) -> list[Part]:
        pieces = self.part.pieces()
        if len(pieces) == 1:
            return [self]
        return [Member(piece, self.partition, self.gapped, self.first) for piece in pieces]

    def batches(self, columns: Collection[str] | None = None) -> Iterator[Table]:
        for batch in self.part.batches(columns):
            self.share_read = self.part.share_read
            batch = self._with_partition(batch)
            yield self.first.imposed_on(batch) if self.first else batch

    def _with_partition(self, batch: Table) -> Table:
        """A column that the file holds itself is kept as it is."""
        names = [name for name in self.partition.column_names if name not in batch.frame]
        if not names:
            return batch
        values = {name: pa.repeat(self.partition[name][0], len(batch.frame)) for name in names}
        if batch.original is None:
            frame = pa.table(values).to_pandas(types_mapper=pd.ArrowDtype)
            return batch.beside(Table(frame, batch.name))
        return batch.beside(
            formats.from_arrow(pa.table(values), batch.name, batch.options, self.gapped)
        )


def members(parts: dict[Path, Part], root: Path, first: FirstFile | None) -> list[Part]:
    """The parts with their folders' values below ``root``. Text files have a ``first`` to follow."""
    written = [_written_partition(path.relative_to(root)) for path in parts]
    names = [str(path) for path in parts]
    for name, own in zip(names, written, strict=True):
        schemas.check_columns(name, list(own), names[0], list(written[0]))
    columns = {key: pa.array([own[key] for own in written], pa.string()) for key in written[0]}
    if first is None:
        columns = {key: _typed(values) for key, values in columns.items()}
    gapped = {key for key, values in columns.items() if values.null_count}
    return [
        Member(part, pa.table({k: v.take([place]) for k, v in columns.items()}), gapped, first)
        for place, part in enumerate(parts.values())
    ]


def _written_partition(path: Path) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in path.parent.parts if "=" in folder[1:])
    return {
        unquote(key): None if value in _NULL_PARTITIONS else unquote(value) for key, value in pairs
    }


def _typed(values: pa.Array) -> pa.Array:
    for pattern, kind in _PARTITION_TYPES:
        if compute.all(compute.match_substring_regex(values, pattern)).as_py():
            with suppress(pa.ArrowInvalid):
                return values.cast(kind)
    return values
