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
from tabscope.tables.sources.base import PART_STRIDE, Held, Part, Result, Source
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
    try:
        waiting = require("distributed", "dask").as_completed(futures, loop=client.loop)
        for done, future in enumerate(waiting, 1):
            if future.status != "finished":
                future.result()
            announce(stage, done / len(futures))
        return client.gather(futures)
    finally:
        client.cancel(futures)


@dataclass
class _Job:
    """What every task needs. As one key of the graph, it reaches each worker once."""

    summarise: Callable[[Iterator[Table]], Any]
    merge: Callable[[Any, Any], Any]
    columns: Collection[str] | None
    source: Source | None = None

    def counted(self, batches: Iterable[Table]) -> tuple[Any, list[int]]:
        """The summary, or None if there are no rows, and how many there were."""
        lengths: list[int] = []

        def counting() -> Iterator[Table]:
            for batch in batches:
                lengths.append(len(batch.frame))
                yield batch

        with listening(lambda *_: None):
            rest = counting()
            first = list(itertools.islice(rest, 1))
            summary = self.summarise(itertools.chain(first, rest)) if first else None
        return summary, [sum(lengths)]


def _of_pieces(job: _Job, starts: dict[int, int]) -> tuple[Any, list[int]]:
    """``starts`` has the number of the first row of each piece, by its place in the source."""
    source = job.source
    assert source is not None
    return job.counted(
        batch
        for place, start in starts.items()
        for batch in source.batches_of(source.pieces[place], start, job.columns)
    )


def _merged(job: _Job, earlier: tuple[Any, list[int]], later: tuple[Any, list[int]]) -> Any:
    lengths = earlier[1] + later[1]
    if not any(earlier[1]) or not any(later[1]):
        return (earlier[0] if any(earlier[1]) else later[0]), lengths
    return job.merge(earlier[0], later[0]), lengths


def _reduced(
    client: Any, job: _Job, work: Callable[..., Any], shares: Iterable[tuple[Any, ...]], stage: str
) -> tuple[Any, list[int]]:
    """Merge neighbours as a tree, so that a worker holds few summaries at a time."""
    delayed = require("dask").delayed
    sent = delayed(_Sealed(job), pure=False, traverse=False).job
    level = [delayed(work, pure=False)(sent, *share) for share in shares]
    signs_of_progress = [delayed(len)(task) for task in level]
    while len(level) > 1:
        pairs = zip(level[0::2], level[1::2], strict=False)
        odd_one = level[-1:] if len(level) % 2 else []
        level = [delayed(_merged)(sent, *pair) for pair in pairs] + odd_one
    return _computed(client, [*level, *signs_of_progress], stage)[0]


class _Sealed:
    """Dask would look inside a dataclass for tasks, and rebuild it."""

    def __init__(self, job: _Job) -> None:
        self.job = job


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
        if self.rows is None:
            self.head()  # the first text file shows the columns that the others must have
        job = _Job(summarise, merge, columns, Source(self.name, self.parts))
        with _connected(self.scheduler) as client:
            runs = self._runs(_TASKS_PER_THREAD * max(1, sum(client.nthreads().values())))
            shares = [(run,) for run in runs]
            summary, lengths = _reduced(client, job, _of_pieces, shares, f"{stage} {self.name}")
        if self.rows is None:
            for part, length in zip(self.parts, lengths, strict=True):
                part.rows = length
        return summary

    def _runs(self, tasks: int) -> list[dict[int, int]]:
        """Pieces of known lengths are shared out evenly. Any other is a task of its own."""
        runs: dict[int, dict[int, int]] = {}
        rows, start = self.rows, 0
        for place, piece in enumerate(self.pieces):
            runs.setdefault(start * tasks // rows if rows else place, {})[place] = start
            known = piece.rows is not None and start < PART_STRIDE
            start = start + (piece.rows or 0) if known else (place + 1) * PART_STRIDE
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
) -> tuple[Any, list[int]]:
    table = _as_table(frame, len(rows), name, options).numbered(pd.Index(rows))
    return job.counted(Source(name, [Held(table)]).batches())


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
        options = require("dask").delayed(self.options, traverse=False, pure=False)
        pairs = zip(self.parts, self._ranges, strict=True)
        shares = [(part.task, rows, self.name, options) for part, rows in pairs]
        with _connected(self.options.scheduler) as client:
            return _reduced(client, job, _of_partition, shares, f"{stage} {self.name}")[0]

    @cached_property
    def _ranges(self) -> list[range]:
        ends = itertools.accumulate((part.length for part in self.parts), initial=0)
        return [range(start, stop) for start, stop in itertools.pairwise(ends)]
