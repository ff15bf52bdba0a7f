"""Which files a folder or a pattern stands for."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from tabscope.core.errors import InputError, quoted

TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".data", ".parquet", ".pq", ".parq", ".arff", ".jsonl", ".ndjson"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
)
# These cannot be read, but hold rows: to pass them over would count a table in part.
_OTHER_DATA = (".bz2", ".xz", ".zst", ".lz4", ".snappy", ".orc", ".avro", ".feather", ".arrow")
_LOGS_OF_VERSIONS = ("_delta_log", ".hoodie")  # beside these lie files that were since replaced


def suffix(path: Path) -> str:
    """The ending that names a file's format, which may be followed by ``.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def split_pattern(path: Path) -> tuple[Path, tuple[str, ...]]:
    """The start of a path that is meant literally, and the rest. What exists is no pattern."""
    for place, part in enumerate(path.parts):
        if re.search(r"[*?[]", part) and not os.path.lexists(Path(*path.parts[: place + 1])):
            return Path(*path.parts[:place]), path.parts[place:]
    return path, ()


def is_many(path: Path) -> bool:
    """Whether a path is a folder or a pattern."""
    return os.path.isdir(path) or bool(split_pattern(path)[1])  # noqa: PTH112 (it never raises)


def files_of(path: Path) -> list[Path]:
    """The tables under a folder, or that match a pattern, with part-2 before part-10."""
    root, pattern = split_pattern(path)
    matches = [root]
    if pattern:
        names = glob.glob(str(Path(*pattern)), root_dir=root, recursive=True)  # noqa: PTH207
        matches = [root / name for name in names if not _is_hidden(Path(name).parts, pattern)]
    found = {file for match in matches for file in _files_under(match)}
    formats = {suffix(file) for file in found} & set(TABLE_SUFFIXES)
    if formats - {".txt"}:
        formats.discard(".txt")  # beside other tables, it is a note on them
    if formats:
        tables = [file for file in found if suffix(file) in formats or _may_hold_rows(file)]
    else:
        tables = [file for file in found if not suffix(file) or file in matches]
    if not tables and pattern:
        raise InputError(f"{path} does not exist, and matches no table. Check the path.")
    if not tables:
        raise InputError(f"{path} holds no tables: files ending in {quoted(TABLE_SUFFIXES)}.")
    return sorted(tables, key=_natural_order)


def _may_hold_rows(file: Path) -> bool:
    """Hive gives its files a number, and no suffix."""
    return suffix(file) in _OTHER_DATA or (not suffix(file) and any(map(str.isdigit, file.name)))


def would_read(given: Path, file: Path) -> bool:
    """Whether a file, once written, would be among the tables of a folder or a pattern."""
    root, pattern = split_pattern(given)
    file = file.parent.resolve() / file.name
    if not is_many(given) or not file.is_relative_to(root.resolve()):
        return False
    parts = file.relative_to(root.resolve()).parts
    if _is_hidden(parts, pattern):
        return False
    if suffix(file) in ("", *TABLE_SUFFIXES):
        return any(_matches(parts[:end], pattern) for end in range(len(parts) + 1))
    return bool(pattern) and bool(suffix(given)) and _matches(parts, pattern)


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not pattern:
        return not parts
    if pattern[0] == "**":
        return any(_matches(parts[start:], pattern[1:]) for start in range(len(parts) + 1))
    return bool(parts) and fnmatch(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _is_hidden(parts: Sequence[str], pattern: Sequence[str] = ()) -> bool:
    """Markers, checksums, locks and unfinished work are, unless a pattern begins in their way."""
    asked = {piece[0] for piece in pattern}
    return any(re.match(r"[.~]|_[^=]*$", part) and part[0] not in asked for part in parts)


def _files_under(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    try:
        entries = list(path.iterdir())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    for entry in entries:
        if entry.name in _LOGS_OF_VERSIONS:
            raise InputError(
                f"{path} has a log of versions, {entry.name}, so some of its files may be out of "
                "date. Open it with its own library, and pass the Arrow stream that gives."
            )
        is_loop = entry.is_symlink() and path.resolve().is_relative_to(entry.resolve())
        if not _is_hidden([entry.name]) and not is_loop:
            yield from _files_under(entry)


def _natural_order(path: Path) -> tuple[list[list[str | int]], str]:
    pieces = (re.split(r"([0-9]+)", part) for part in path.parts)
    return [[int(p) if at % 2 else p for at, p in enumerate(part)] for part in pieces], str(path)
