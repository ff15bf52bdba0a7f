"""Run a grid of jobs, keeping each result as it arrives."""

import hashlib
import json
import secrets
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from tabscope.core.errors import InputError
from tabscope.core.extras import require
from tabscope.core.fingerprint import fingerprint
from tabscope.core.progress import announce, listening
from tabscope.core.results import Record
from tabscope.core.sample import Sample
from tabscope.core.schemas import Scalar, Schema
from tabscope.core.storage import check_writable, json_bytes, make_folder, write_files
from tabscope.lab.studies import revisions
from tabscope.models import Network, condition, devices
from tabscope.models.registry import forget_shared, shared_model

FORMAT = 1


@dataclass(frozen=True)
class Job:
    """One run: ``function(**settings, **resources)`` gives a list of flat records.

    The key covers the code's revision, the settings, and the hashes in ``depends``. Resources, such
    as paths, differ between machines and are not part of it. ``labels`` are added to each record.
    The jobs in ``needs`` are run first, unless this one has finished; they leave files, not records.

    A function from outside tabscope has no revision. ``code`` stands for it: its fingerprint when
    the job was made.
    """

    function: Callable[..., list[Record]]
    settings: Record
    resources: Record = field(default_factory=dict)
    depends: tuple[str, ...] = ()
    labels: Record = field(default_factory=dict)
    needs: tuple["Job", ...] = ()
    code: str = ""

    def __post_init__(self) -> None:
        if not self.code and not self.function.__module__.startswith("tabscope."):
            object.__setattr__(self, "code", fingerprint(self.function))

    def tables(self) -> Iterator[str]:
        """The paths of the tables that it reads, or that the jobs which it needs do."""
        given = self.resources
        if given.get("source"):
            yield given["source"]
        yield from given.get("sources", ())
        yield from given.get("tables", {}).values()
        for need in self.needs:
            yield from need.tables()

    @property
    def key(self) -> str:
        """Names the result."""
        revision = self.code or revisions.of(self.function, self.resources.get("model", ""))
        return "r" + _digest([revision, self.function.__name__, self.settings, self.depends])[:11]


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def weights_hash(spec: str) -> str:
    """The hash of the weights of the model of this name."""
    forget_shared()  # the folder may have been trained again since
    with devices.on_device("cpu"):
        return network_hash(shared_model(spec))


def network_hash(model: Network) -> str:
    """The hash of a model's weights, found by giving it a tiny context."""
    x, y = np.random.default_rng(0).standard_normal((12, 2)), np.arange(12) % 2
    try:
        return condition(model, Sample.of_numbers(x, y, 2), 0).identity().sha256
    except InputError:  # a checkpoint that only regresses
        return condition(model, Sample.of_numbers(x, x[:, 0], 0), 0).identity().sha256


def file_hash(source: str | Path) -> str:
    """The hash of a file's bytes. A bundled table has only its name."""
    path = Path(source)
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else str(source)


def table_identity(source: str) -> tuple[str, str]:
    """What a run on a table depends on: its bytes, and its folder's name, which can set the task."""
    return file_hash(source), Path(source).parent.name


class _StoredRun(Schema):
    records: list[dict[str, Scalar]]
    sha256: str = ""  # of the records, whose fields differ from job to job; 0.1.0 wrote none


class RunStore:
    """One file per finished job in a folder, or nothing kept if there is no folder.

    A file is written whole and named by what it depends on, so commands may share a folder.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        if folder:
            make_folder(folder)

    def get(self, key: str) -> list[Record] | None:
        """A job's records, if it has finished."""
        path = self._folder / f"{key}.json" if self._folder else None
        if path is None or not path.exists():
            return None
        remedy = "Delete it, and the run is made again."
        run = _StoredRun.read(path, FORMAT, remedy)
        if "sha256" in run and run["sha256"] != _digest(run["records"]):
            raise InputError(f"{path} is damaged: its records have changed. {remedy}")
        return run["records"]

    def check_writable(self) -> None:
        """Refuse, before any job is run, a folder that could not keep it."""
        if self._folder:
            check_writable(self._folder)

    def put(self, key: str, records: list[Record]) -> None:
        """Keep a job's records."""
        if self._folder:
            run = {"format": FORMAT, "records": records, "sha256": _digest(records)}
            write_files({self._folder / f"{key}.json": json_bytes(run, indent=None)})


def plain(value: Any) -> Any:
    """A value as it is stored: five figures, and None for NaN."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return float(f"{value:.5g}") if np.isfinite(value) else None
    return value


def as_stored(records: Iterable[Mapping[Any, Any]]) -> list[Record]:
    """Records with each value made ``plain``."""
    return [{name: plain(value) for name, value in record.items()} for record in records]


@lru_cache(1)
def _enter(batch: str) -> None:
    """A worker outlives a batch of jobs, and a model's folder may be trained again in between."""
    forget_shared()


def _execute(job: Job, key: str, batch: str, device: str = "auto") -> tuple[str, list[Record]]:
    if job.key != key:
        raise InputError("A worker has another revision of tabscope. Update it, and restart it.")
    _enter(batch)
    with listening(lambda *_: None), devices.on_device(device):
        records = job.function(**job.settings, **job.resources)
    return key, as_stored(records)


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
    device: str = "auto",
) -> list[Record]:
    """The records of every job, in the grid's order. Only those not yet in the store are run.

    A cluster's workers each look for the ``device`` on their own machine.
    """
    if processes == 0:
        raise InputError("--jobs cannot be 0. Give a count, or -1 for one process per core.")
    device = devices.chosen(device)
    if not scheduler and devices.resolved(device) == "cuda" and processes < 0:
        processes = 1  # each would hold its own copy of the models on the one GPU
    stored = {job.key: store.get(job.key) for job in jobs}
    done = {key: records for key, records in stored.items() if records is not None}
    waiting = {job.key: job for job in jobs if job.key not in done}
    total = len(done) + len(waiting)
    if waiting:
        store.check_writable()
        needed = [need for job in waiting.values() for need in job.needs]
        run_jobs(needed, RunStore(None), processes, scheduler, "Model", device)
        announce(f"{stage} {len(done)} of {total}", len(done) / total)
        with _backend(scheduler), warnings.catch_warnings():
            # joblib replaces a worker that has grown, as one that loads models does. No run is lost.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            parallel = joblib.Parallel(processes, return_as="generator_unordered", batch_size=1)
            batch = secrets.token_hex(8)
            calls = (
                joblib.delayed(_execute)(job, key, batch, device) for key, job in waiting.items()
            )
            for key, records in parallel(calls):
                store.put(key, records)
                done[key] = records
                announce(f"{stage} {len(done)} of {total}", len(done) / total)
    return [{"run": job.key, **job.labels, **record} for job in jobs for record in done[job.key]]
