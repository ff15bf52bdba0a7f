"""Atomic writes and versioned JSON."""

import json
import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from tabscope.core.errors import InputError
from tabscope.core.paths import would_read

PathLike = str | os.PathLike[str]


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any long work, outputs that cannot be written or would destroy an input."""
    given = [path for path in inputs if path]
    taken = {path.resolve(): "an input" for path in given}
    for path in filter(None, outputs):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give the name of a file to write.")
        if not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
        if role := taken.get(path.resolve()):
            raise InputError(f"{path} is also {role} of this command. Choose another name.")
        for source in given:
            if would_read(source, path) or would_read(source, path.resolve()):
                raise InputError(
                    f"{path} would be read as a part of {source}, which is an input of this "
                    "command. Write it elsewhere."
                )
        taken[path.resolve()] = "another output"
        if not _is_stream(path):
            check_writable(path.resolve().parent)


def _is_stream(path: Path) -> bool:
    """Whether a path is a pipe or a device, which is written to and cannot be replaced."""
    return path.exists() and not path.is_file()


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Turn the system's refusal into a message that names the folder."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error


def check_writable(folder: Path) -> None:
    """Refuse a folder in which no file can be made."""
    with writing_to(folder):
        tempfile.TemporaryFile(dir=folder).close()


def make_folder(folder: Path) -> None:
    """Make a folder for output, if it is not there."""
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write into a message that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def staged(path: Path) -> Iterator[BinaryIO]:
    """A file beside ``path``, which is moved into its place if the block ends well.

    A pipe or a device is written to directly. Writes belong inside ``naming(path)``.
    """
    direct, final = _is_stream(path), path.resolve()
    temporary = final.with_name(f".{final.name}.{secrets.token_hex(4)}.tmp")
    with naming(path):
        stream = path.open("wb") if direct else temporary.open("xb")
    try:
        with naming(path):
            if not direct and final.exists():
                temporary.chmod(final.stat().st_mode)
        yield stream
        with naming(path):
            _sync(stream, path)
            stream.close()
            if not direct:
                temporary.replace(final)
    finally:
        with suppress(OSError):  # it failed before, and that was reported
            stream.close()
        with suppress(OSError):  # it was moved, or never made
            temporary.unlink()


def _sync(stream: BinaryIO, path: Path) -> None:
    stream.flush()
    if not _is_stream(path):
        os.fsync(stream.fileno())


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write every file in full beside its destination, and only then move them into place, in order."""
    with ExitStack() as stack:
        files = [path for path in contents if not _is_stream(path)]
        streams = {path: stack.enter_context(staged(path)) for path in reversed(files)}
        for path, content in contents.items():
            with naming(path):
                if path in streams:
                    streams[path].write(content)
                    _sync(streams[path], path)
                else:  # a pipe's reader may wait for its end before it opens the next
                    path.write_bytes(content)


def json_bytes(data: Mapping[str, Any], indent: int | None = 1) -> bytes:
    """Encode as strict JSON: a NaN here is our own fault, and raises."""
    return (json.dumps(data, indent=indent, ensure_ascii=False, allow_nan=False) + "\n").encode()


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """Read a JSON object whose ``format`` is one that this release knows."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return parse_versioned(content, path, newest)


def parse_versioned(content: bytes | str, path: Path, newest: int) -> dict[str, Any]:
    """The same, for JSON that has been taken out of the file at ``path``."""
    try:
        data = json.loads(content)
        version = data["format"]
    except (ValueError, KeyError, TypeError, RecursionError):
        version = None
    check_format(version, path, newest)
    return dict(data)


def check_format(version: object, path: Path, newest: int) -> None:
    """Refuse a file whose format is not one that this release knows."""
    if type(version) is not int or version < 1:
        raise InputError(f"{path} is damaged, or was not written by tabscope.")
    if version > newest:
        raise InputError(
            f"{path} has format {version}, and this release reads up to {newest}. Upgrade tabscope."
        )
