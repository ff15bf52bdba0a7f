"""Run a grid of jobs, keeping each result as it arrives."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from tabscope.core.errors import InputError
from tabscope.core.extras import require
from tabscope.core.progress import announce, listening
from tabscope.core.results import Record
from tabscope.core.storage import json_bytes, make_folder, read_versioned, write_files
from tabscope.models import Context, Model, condition, load_model

FORMAT = 1
REVISION = 1  # raise it when a change to the code changes what a run returns


@dataclass(frozen=True)
class Job:
    """One run: ``function(**settings, **resources)`` gives a list of flat records.

    The key covers the settings, and the hashes in ``depends``. Resources, such as paths, differ
    between machines and are not part of it. ``labels`` are added to each record. The jobs in
    ``needs`` are run first, unless this one has finished; they leave files, not records.
    """

    function: Callable[..., list[Record]]
    settings: Record
    resources: Record = field(default_factory=dict)
    depends: tuple[str, ...] = ()
    labels: Record = field(default_factory=dict)
    needs: tuple["Job", ...] = ()

    @property
    def key(self) -> str:
        """Names the result."""
        identity = [REVISION, self.function.__name__, self.settings, self.depends]
        return "r" + hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:11]


@cache
def cached_model(spec: str) -> Model:
    """A model, loaded once per process."""
    return load_model(spec)


def weights_hash(spec: str) -> str:
    """The hash of a model's weights, found by giving it a tiny context."""
    cached_model.cache_clear()  # the folder may have been trained again since
    x, y = np.random.default_rng(0).standard_normal((12, 2)), np.arange(12) % 2
    model = cached_model(spec)
    try:
        return condition(model, Context.of_numbers(x, y, 2), 0).identity().sha256
    except InputError:  # a checkpoint that only regresses
        return condition(model, Context.of_numbers(x, x[:, 0], 0), 0).identity().sha256


def file_hash(source: str | Path) -> str:
    """The hash of a file's bytes. A bundled table has only its name."""
    path = Path(source)
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else str(source)


def table_identity(source: str) -> tuple[str, str]:
    """What a run on a table depends on: its bytes, and its folder's name, which can set the task."""
    return file_hash(source), Path(source).parent.name


class RunStore:
    """One file per finished job in a folder, or nothing kept if there is no folder."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        if folder:
            make_folder(folder)

    def get(self, key: str) -> list[Record] | None:
        """A job's records, if it has finished."""
        if self._folder and (path := self._folder / f"{key}.json").exists():
            return read_versioned(path, FORMAT)["records"]
        return None

    def put(self, key: str, records: list[Record]) -> None:
        """Keep a job's records."""
        if self._folder:
            content = json_bytes({"format": FORMAT, "records": records}, indent=None)
            write_files({self._folder / f"{key}.json": content})


def plain(value: Any) -> Any:
    """A value as it is stored: five figures, and None for NaN."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return float(f"{value:.5g}") if np.isfinite(value) else None
    return value


def _execute(job: Job) -> tuple[str, list[Record]]:
    with listening(lambda *_: None):
        records = job.function(**job.settings, **job.resources)
    return job.key, [{name: plain(value) for name, value in record.items()} for record in records]


@contextmanager
def _backend(scheduler: str | None) -> Iterator[None]:
    with ExitStack() as stack:
        if scheduler:
            try:
                stack.enter_context(require("distributed", "dask").Client(scheduler, timeout=15))
            except (OSError, ValueError) as error:
                raise InputError(f"Cannot use the Dask scheduler {scheduler}: {error}") from error
            stack.enter_context(joblib.parallel_config("dask"))
        yield


def run_jobs(
    jobs: list[Job],
    store: RunStore,
    processes: int = -1,
    scheduler: str | None = None,
    stage: str = "Run",
) -> list[Record]:
    """The records of every job, in the grid's order. Only those not yet in the store are run."""
    if processes == 0:
        raise InputError("--jobs cannot be 0. Give a count, or -1 for one process per core.")
    done = {job.key: records for job in jobs if (records := store.get(job.key)) is not None}
    waiting = {job.key: job for job in jobs if job.key not in done}
    total = len(done) + len(waiting)
    if waiting:
        needed = [need for job in waiting.values() for need in job.needs]
        run_jobs(needed, RunStore(None), processes, scheduler, "Model")
        announce(f"{stage} {len(done)} of {total}", len(done) / total)
        with _backend(scheduler):
            parallel = joblib.Parallel(processes, return_as="generator_unordered", batch_size=1)
            for key, records in parallel(joblib.delayed(_execute)(job) for job in waiting.values()):
                store.put(key, records)
                done[key] = records
                announce(f"{stage} {len(done)} of {total}", len(done) / total)
    return [{"run": job.key, **job.labels, **record} for job in jobs for record in done[job.key]]
