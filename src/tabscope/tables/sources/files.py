"""A file that can be read many times, and is known to be the same each time."""

import gzip
import os
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, cast

import pyarrow as pa

from tabscope.core.errors import InputError
from tabscope.tables import limits

_GZIP_MARK = b"\x1f\x8b"
_CHUNK_BYTES = 2**22


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn a failure to read into a message that names the file."""
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{name} does not exist. Check the path.") from error
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException) as error:
        raise InputError(f"Cannot read {name}: {getattr(error, 'strerror', 0) or error}") from error


class Spool:
    """A temporary file for what can be read only once. It goes when this object does."""

    def __init__(self, name: str) -> None:
        self.name = name
        with self._refusals():
            handle, path = tempfile.mkstemp(prefix="tabscope-")
        os.close(handle)
        self.path = Path(path)
        self.remove = weakref.finalize(self, self.path.unlink, missing_ok=True)

    def append(self, data: bytes | pa.Buffer) -> int:
        """Add to its end. Gives the offset at which the data start."""
        with self._refusals(), self.path.open("ab") as stream:
            offset = stream.tell()
            stream.write(data)
        return offset

    @contextmanager
    def filling(self) -> Iterator[None]:
        """If the block fails, the file goes at once, although the traceback keeps this object."""
        try:
            yield
        except BaseException:
            self.remove()
            raise

    @contextmanager
    def _refusals(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot keep a temporary copy of {self.name}: {error.strerror}. Set TMPDIR to a "
                "folder with room for it."
            ) from error


@dataclass(frozen=True)
class File:
    """A regular file, perhaps gzipped, as it was when it was first seen."""

    path: Path
    name: str
    stored_bytes: int
    modified: int
    packed: bool
    spool: Spool | None = field(default=None, compare=False)  # kept alive, if the file is one

    @classmethod
    def at(cls, path: Path, name: str, spool: Spool | None = None) -> "File":
        """The file at a path. A pipe is copied, since it can be read only once."""
        with reading(name), path.open("rb") as stream:
            if not path.is_file():
                return cls.copy_of(stream, name)
            status, packed = os.fstat(stream.fileno()), stream.read(2) == _GZIP_MARK
        return cls(path.absolute(), name, status.st_size, status.st_mtime_ns, packed, spool)

    @classmethod
    def copy_of(cls, stream: IO[bytes], name: str) -> "File":
        """A temporary file with the rest of a stream."""
        spool = Spool(name)
        with spool.filling(), reading(name):
            while chunk := stream.read(_CHUNK_BYTES):
                spool.append(chunk)
        return cls.at(spool.path, name, spool)

    def check_unchanged(self) -> None:
        """Refuse a file whose rows may no longer be those that were counted."""
        with reading(self.name):
            if not self.path.exists():
                raise InputError(
                    f"{self.name} was removed while it was in use, or a worker cannot see it."
                )
            status = self.path.stat()
        if (status.st_size, status.st_mtime_ns) != (self.stored_bytes, self.modified):
            raise InputError(
                f"{self.name} changed while it was in use. Run again once it is whole."
            )

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Around one pass over the file. A change explains whatever else went wrong in it."""
        self.check_unchanged()
        try:
            with reading(self.name):
                yield
        except InputError:
            self.check_unchanged()
            raise
        self.check_unchanged()

    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        """Its bytes, unpacked."""
        with self.in_use(), gzip.open(self.path) if self.packed else self.path.open("rb") as stream:
            yield cast(IO[bytes], stream)

    def start(self, size: int) -> bytes:
        """Its first bytes, unpacked."""
        with self.opened() as stream:
            return stream.read(size)

    def contents(self) -> bytes:
        """All of its bytes, unpacked, for a format that must be held whole."""
        limits.check_bytes(self.name, self.stored_bytes)
        data = self.start(limits.MAX_BYTES + 1 if self.packed else self.stored_bytes)
        limits.check_bytes(self.name, len(data))
        return data
