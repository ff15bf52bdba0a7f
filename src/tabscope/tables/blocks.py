"""From the bytes of a text of any length to blocks of whole rows, in UTF-8.

Two things are decided on the whole text: its encoding, and whether its quotes are standard. Each
takes a pass of its own, but only once a block comes to which the answer matters.
"""

import codecs
import csv
import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property, partial
from itertools import chain
from typing import IO, Any, NamedTuple

import numpy as np
from bs4.dammit import EncodingDetector

from tabscope.core.errors import InputError

BLOCK_BYTES = 2**22
MOST_ROW_BYTES = 2**27

_UNPARTNERED = "Look there for a quotation mark without its partner."


class Text:
    """A text in UTF-16 with a byte order mark, in UTF-8, or failing that in Windows-1252."""

    def __init__(self, opened: Callable[[], AbstractContextManager[IO[bytes]]], name: str) -> None:
        self._opened, self.name = opened, name

    def chunks(self, on_read: Callable[[int], None] = lambda _: None) -> Iterator[bytes]:
        """In UTF-8, cut anywhere. ``on_read`` is told how many of the stored bytes were read."""
        with self._opened() as stream:
            marked, chunks = _without_mark(stream)
            if marked not in (None, "utf-8"):
                chunks = (text.encode() for text in codecs.iterdecode(chunks, marked))
            try:
                for chunk in chunks:
                    if marked in (None, "utf-8") and not chunk.isascii() and not self._is_utf8:
                        chunk = chunk.decode("windows-1252").encode()
                    if b"\0" in chunk:
                        raise self._not_text()
                    on_read(getattr(stream, "fileobj", stream).tell())
                    yield chunk
            except UnicodeError as error:
                raise self._not_text() from error

    def _not_text(self) -> InputError:
        return InputError(f"{self.name} is not text in UTF-8, UTF-16 or Windows-1252. Save it so.")

    @cached_property
    def _is_utf8(self) -> bool:
        with self._opened() as stream:
            try:
                for _ in codecs.iterdecode(_without_mark(stream)[1], "utf-8"):
                    pass
            except UnicodeError:
                return False
        return True


def _without_mark(stream: IO[bytes]) -> tuple[Any, Iterator[bytes]]:
    """The encoding that a byte order mark names, if there is one, and the bytes after it."""
    first, marked = EncodingDetector.strip_byte_order_mark(stream.read(BLOCK_BYTES))
    return marked, chain([first], iter(partial(stream.read, BLOCK_BYTES), b""))


def opening_words(start: bytes) -> str:
    """The first bytes of a file as text, as far as they can be read, to tell its format by."""
    start, marked = EncodingDetector.strip_byte_order_mark(start)
    return start.decode(marked or "utf-8", errors="ignore")


class Block(NamedTuple):
    """Whole rows as pyarrow can cut them, which knows no runs of spaces and checks no quotes."""

    data: bytes
    line: int  # the number of its first
    rewritten: bool  # by the csv module, which also drops the spaces before each cell


def split_rows(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    """The csv module's reader, for cells of any length."""
    csv.field_size_limit(max(csv.field_size_limit(), 4 * MOST_ROW_BYTES))
    lines = (line.strip() for line in lines) if separator == " " else lines
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def blocks_of(chunks: Iterable[bytes], separator: str, name: str) -> Iterator[Block]:
    """Cut between rows, whatever line breaks their cells hold."""
    waiting: list[bytes] = []
    line, size, tried = 1, 0, 0
    for chunk in chunks:
        waiting.append(chunk)
        size += len(chunk)
        if size < 2 * tried:  # a long row is not searched again for each chunk
            continue
        data = b"".join(waiting)
        block, used = _first_rows(data, separator, name, line)
        if used:
            yield block
        line += _line_breaks(data, used)
        waiting, size, tried = [data[used:]], len(data) - used, len(data) - used
        if size > MOST_ROW_BYTES:
            raise InputError(
                f"{name}, line {line}: the row runs on for over 128 MiB. {_UNPARTNERED}"
            )
    data = b"".join(waiting).rstrip(b"\x1a")
    if data and separator != " " and _quoted_as_standard(data, separator):
        yield Block(data, line, rewritten=False)
    elif data:
        yield rewritten(data, separator, name, line)[0]


def _first_rows(data: bytes, separator: str, name: str, line: int) -> tuple[Block, int]:
    """The rows that surely end within these bytes, and how many bytes they take."""
    last = end = _after_last_break(data, len(data))
    if separator != " ":
        if b'"' in data:
            quotes = np.flatnonzero(np.frombuffer(data, np.uint8) == ord('"'))
            while (before := quotes.searchsorted(end)) % 2:  # the break is inside a cell
                end = _after_last_break(data, quotes[before - 1] + 1)
        if end and _quoted_as_standard(data[:end], separator):
            return Block(data[:end], line, rewritten=False), end
    return rewritten(data[:last], separator, name, line, more=True)


def _after_last_break(data: bytes, stop: int) -> int:
    """A last carriage return may be half of a break."""
    return 1 + max(data.rfind(b"\n", 0, stop), data.rfind(b"\r", 0, max(0, stop - 1)))


def _line_breaks(data: bytes, stop: int) -> int:
    text = np.frombuffer(data, np.uint8, stop)
    feeds = text == ord("\n")
    if b"\r" not in data:
        return int(np.count_nonzero(feeds))
    returns = text == ord("\r")
    return int(np.count_nonzero(feeds | returns) - np.count_nonzero(returns[:-1] & feeds[1:]))


def _quoted_as_standard(data: bytes, separator: str) -> bool:
    """Whether each quotation mark opens or closes a cell, or is one of a pair inside it."""
    if b'"' not in data:
        return True
    text = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    outside = text.take(np.r_[quotes[0::2] - 1, quotes[1::2] + 1], mode="clip")
    return len(quotes) % 2 == 0 and bool(np.isin(outside, list(f'"\r\n{separator}'.encode())).all())


def has_leading_spaces(data: bytes, separator: str) -> bool:
    """Whether a space follows a separator or starts a line."""
    if b" " not in data:
        return False
    text = np.frombuffer(data, np.uint8)
    before = text[:-1][text[1:] == ord(" ")]
    return data[:1] == b" " or bool(np.isin(before, list(f"\r\n{separator}".encode())).any())


def rewritten(
    data: bytes, separator: str, name: str, line: int, more: bool = False
) -> tuple[Block, int]:
    """The rows with standard quotes, and the bytes that they took. ``more`` may end the last."""
    lines, text, done = io.StringIO(data.decode(), newline="").readlines(), io.StringIO(), 0
    rows = split_rows(lines, separator, strict=True)
    writer = csv.writer(text, delimiter=separator)
    try:
        for row in rows:
            writer.writerow(row)
            done = rows.line_num
    except csv.Error as error:
        if not (more and "unexpected end of data" in str(error)):
            raise InputError(f"{name}, line {line + done}: {error}. {_UNPARTNERED}") from error
    used = len(data) - len("".join(lines[done:]).encode())
    return Block(text.getvalue().encode(), line, rewritten=True), used
