"""Results go to standard output; progress, notes and errors go to standard error."""

import io
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from tabscope.core.errors import InputError
from tabscope.core.progress import COMPILING, listening
from tabscope.report.terminal import plain
from tabscope.report.words import printable

BAD_INPUT, FAILED = 2, 3

_LOG_SECONDS = 10


def prepare_streams() -> None:
    """Have output spell out what its encoding lacks, and go nowhere if its stream was closed."""
    sys.stdout, sys.stderr = sys.stdout or io.StringIO(), sys.stderr or io.StringIO()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _print(text: str, stream: TextIO) -> None:
    """A reader that has left, as ``head`` does, neither stops the work nor changes the status."""
    try:
        print(text, file=stream, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # Python flushes again at exit
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"Cannot write to {stream.name}: {error.strerror}.") from error


def show(renderable: RenderableType) -> None:
    """Print a result."""
    if sys.stdout.isatty():
        Console().print(renderable)
    else:
        _print(plain(renderable), sys.stdout)


def tell(notes: Iterable[str]) -> None:
    """Print remarks."""
    for note in notes:
        _print(printable(note), sys.stderr)


def complain(error: Exception) -> None:
    """Print the one message of a failed command."""
    tell([f"Error: {error}"])


class _Log:
    """Progress for a file or a pipe: a line now and then, and one as soon as compiling starts."""

    def __init__(self) -> None:
        self._last, self._compiling = time.monotonic(), False

    def __call__(self, stage: str, done: float | None) -> None:
        if stage == COMPILING and not self._compiling:
            self._compiling = True
        elif time.monotonic() - self._last < _LOG_SECONDS:
            return
        self._last = time.monotonic()
        tell([stage if done is None else f"{stage} ({done:.0%})"])


@contextmanager
def progress() -> Iterator[None]:
    """Show what the library announces. Under torchrun, only the first process does."""
    if os.environ.get("RANK", "0") != "0":
        yield
    elif not sys.stderr.isatty():
        with listening(_Log()):
            yield
    else:
        label = TextColumn("{task.description}", markup=False)
        columns = (SpinnerColumn(), label, BarColumn(), TimeElapsedColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("Loading", total=None)

            def update(stage: str, done: float | None) -> None:
                bar.tasks[0].total = None if done is None else 1
                bar.update(task, description=printable(stage), completed=done or 0)

            with listening(update):
                yield
