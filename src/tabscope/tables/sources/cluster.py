"""Sources that Dask's workers summarise. Only the summaries travel."""

import itertools
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError
from tabscope.core.extras import require
from tabscope.core.progress import announce, listening
from tabscope.tables import formats
from tabscope.tables.options import ReadOptions
from tabscope.tables.sources import base
from tabscope.tables.sources.base import Held, Part, Result, Source
from tabscope.tables.table import Table

_CONNECT_SECONDS = 15
_TASKS_PER_THREAD = 4  # more would share the work more evenly, but each sends a summary


@contextmanager
def _connected(scheduler: str | None) -> Iterator[Any]:
    """A client of this scheduler, or the current client, or None for Dask's default scheduler."""
    distributed = require("distributed", "dask")
    try:
        if scheduler is None:
            client = distributed.get_client()
        else:
            client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        if scheduler is not None:
            raise InputError(f"Cannot use the Dask scheduler {scheduler}: {error}") from error
        client = None
    try:
        yield client
    finally:
        if scheduler is not None:
            client.close()


def _computed(client: Any, tasks: Sequence[Any], stage: str) -> list[Any]:
    """Run Dask's delayed tasks as one graph, while the share that is done is announced."""
    announce(stage, 0)
    if client is None:

        def finished(key: Any, result: Any, graph: Any, state: Any, worker: Any) -> None:
            left = sum(len(state[group]) for group in ("ready", "waiting", "running"))
            announce(stage, len(state["finished"]) / (len(state["finished"]) + left))

        with require("dask.callbacks", "dask").Callback(posttask=finished):
            return list(require("dask").compute(*tasks))
    with warnings.catch_warnings():
        # What is scattered in place of that is lost with its worker, and cannot be made again.
        warnings.filterwarnings("ignore", "Sending large graph")
        futures = client.compute(list(tasks))
    distributed = require("distributed", "dask")
    try:
        for done, future in enumerate(distributed.as_completed(futures, loop=client.loop), 1):
            if future.status != "finished":
                future.result()
            announce(stage, done / len(futures))
        return client.gather(futures)
    except distributed.KilledWorker as error:
        raise InputError(
            f"{stage} failed: every worker that tried one share of it died. They may lack memory."
        ) from error
    finally:
        client.cancel(futures)


@dataclass
class _Job:
    """What every task needs."""

    summarise: Callable[[Iterator[Table]], Any]
    merge: Callable[[Any, Any], Any]
    columns: Collection[str] | None = None
    source: Source | None = None  # whose parts are the pieces that are shared out


class _Sealed:
    """Dask would look inside a dataclass for tasks, and rebuild it."""

    def __init__(self, value: object) -> None:
        self.value = value


def _sent(value: object) -> Any:
    """A value as one key of Dask's graph, so that it reaches each worker once."""
    return require("dask").delayed(_Sealed(value), pure=False).value


def _quietly(job: _Job, batches: Iterator[Table]) -> Any:
    with listening(lambda *_: None):  # a thread of this process would show its own progress
        return job.summarise(batches)


def _of_pieces(job: _Job, starts: dict[int, int]) -> Any:
    """``starts`` has the number of the first row of each piece, by its place in the source."""
    source = job.source
    assert source is not None
    pieces = (
        source.batches_of(source.parts[at], start, job.columns) for at, start in starts.items()
    )
    return _quietly(job, itertools.chain.from_iterable(pieces))


def _merged(job: _Job, earlier: Any, later: Any) -> Any:
    return job.merge(earlier, later)


def _reduced(
    client: Any, job: _Job, work: Callable[..., Any], shares: Iterable[tuple[Any, ...]], stage: str
) -> Any:
    """Merge neighbours as a tree, so that a worker holds few summaries at a time."""
    delayed, sent = require("dask").delayed, _sent(job)
    level = [delayed(work, pure=False)(sent, *share) for share in shares]
    signs_of_progress = [delayed(id)(task) for task in level]
    while len(level) > 1:
        pairs = zip(level[0::2], level[1::2], strict=False)
        odd_one = level[-1:] if len(level) % 2 else []
        level = [delayed(_merged)(sent, *pair) for pair in pairs] + odd_one
    return _computed(client, [*level, *signs_of_progress], stage)[0]


@dataclass(frozen=True)
class SharedFiles(Source):
    """Files that the workers of a scheduler see under the same paths."""

    scheduler: str

    def reduce(
        self,
        summarise: Callable[[Iterator[Table]], Result],
        merge: Callable[[Result, Result], Result],
        columns: Collection[str] | None = None,
        stage: str = "Counting",
    ) -> Result:
        with _connected(self.scheduler) as client:
            if self.rows is None:
                self._measure(client)
            source = Source(self.name, [piece for piece in self.pieces if piece.rows])
            tasks = _TASKS_PER_THREAD * max(1, sum(client.nthreads().values()))
            shares = [(run,) for run in _runs(source, tasks)]
            job = _Job(summarise, merge, columns, source)
            return _reduced(client, job, _of_pieces, shares, f"{stage} {self.name}")

    def _measure(self, client: Any) -> None:
        """Have the workers count the rows of text files, by whose numbers a sample is drawn."""
        self.head()  # the first file shows the columns that the others must have
        tasks = [_sent(part).count() for part in self.parts]
        lengths = _computed(client, tasks, f"Measuring {self.name}")
        for part, length in zip(self.parts, lengths, strict=True):
            part.rows = length


def _runs(source: Source, tasks: int) -> list[dict[int, int]]:
    """Share the parts out evenly, each with the number of its first row."""
    runs: dict[int, dict[int, int]] = {}
    starts = list(itertools.accumulate((part.count() for part in source.parts), initial=0))
    for place, start in enumerate(starts[:-1]):
        runs.setdefault(start * tasks // starts[-1], {})[place] = start
    return list(runs.values())


@dataclass
class _Partition(Part):
    """Its ``batches`` bring its rows to this process."""

    task: Any
    length: int
    name: str
    options: ReadOptions

    def __post_init__(self) -> None:
        self.rows = self.length

    def batches(self, columns: Collection[str] | None = None) -> Iterator[Table]:
        with _connected(self.options.scheduler) as client:
            frame = self.task.compute(scheduler=client)
        yield from Held(_as_table(frame, self.length, self.name, self.options)).batches()


def _check_length(frame: pd.DataFrame, length: int, name: str) -> None:
    if len(frame) != length:
        raise InputError(
            f"The rows of {name} changed while it was in use. Persist the frame first."
        )


def _as_table(frame: pd.DataFrame, length: int, name: str, options: ReadOptions) -> Table:
    _check_length(frame, length, name)
    return formats.from_object(frame, name, options, keep=True).with_distinct_names()


def _of_partition(
    job: _Job, frame: pd.DataFrame, rows: range, name: str, options: ReadOptions
) -> Any:
    table = _as_table(frame, len(rows), name, options).numbered(pd.Index(rows))
    return _quietly(job, Source(name, [Held(table)]).batches())


def _rows_at(frame: pd.DataFrame, places: np.ndarray, length: int, name: str) -> pd.DataFrame:
    _check_length(frame, length, name)
    return frame.iloc[places]


@dataclass(frozen=True)
class DaskFrame(Source):
    """Its partitions are measured on opening, so that each row has its own number."""

    parts: Sequence[_Partition]
    options: ReadOptions
    columns: int

    @classmethod
    def of(cls, frame: Any, name: str, options: ReadOptions) -> "DaskFrame":
        """Empty partitions are left out."""
        delayed, tasks = require("dask").delayed, frame.to_delayed()
        with _connected(options.scheduler) as client:
            lengths = _computed(client, [delayed(len)(task) for task in tasks], f"Measuring {name}")
        pairs = zip(tasks, lengths, strict=True)
        parts = [_Partition(task, length, name, options) for task, length in pairs if length]
        return cls(name, parts, options, len(frame.columns))

    def if_short(self, rows: int, cells: int) -> Table | None:
        length = self._ranges[-1].stop
        if length > rows or length * self.columns > cells:
            return None
        return self.take(np.arange(length))

    def head(self) -> Table:
        return self.take(np.arange(min(self.parts[0].length, base.batch_rows(self.columns))))

    def take(self, numbers: np.ndarray) -> Table:
        delayed, tasks = require("dask").delayed, list[Any]()
        for part, rows in zip(self.parts, self._ranges, strict=True):
            places = base.within(numbers, rows.start, len(rows)) - rows.start
            if places.size or not (tasks or len(numbers)):
                tasks.append(delayed(_rows_at)(part.task, places, len(rows), self.name))
        with _connected(self.options.scheduler) as client:
            frames = _computed(client, tasks, f"Reading {self.name}")
        tables = [_as_table(frame, len(frame), self.name, self.options) for frame in frames]
        return Table.joined(tables).numbered(pd.Index(numbers))

    def reduce(
        self,
        summarise: Callable[[Iterator[Table]], Result],
        merge: Callable[[Result, Result], Result],
        columns: Collection[str] | None = None,
        stage: str = "Counting",
    ) -> Result:
        job = _Job(summarise, merge, columns)
        options = _sent(self.options)
        pairs = zip(self.parts, self._ranges, strict=True)
        shares = [(part.task, rows, self.name, options) for part, rows in pairs]
        with _connected(self.options.scheduler) as client:
            return _reduced(client, job, _of_partition, shares, f"{stage} {self.name}")

    @cached_property
    def _ranges(self) -> list[range]:
        ends = itertools.accumulate((part.length for part in self.parts), initial=0)
        return [range(start, stop) for start, stop in itertools.pairwise(ends)]
