"""A study and its folder: ``results.csv``, ``study.json``, ``runs/``, and its page."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from os.path import commonpath
from pathlib import Path
from typing import Literal

import pandas as pd

from tabscope.core.errors import InputError
from tabscope.core.locks import locked
from tabscope.core.progress import announce
from tabscope.core.results import Record
from tabscope.core.schemas import Count, Positive, Schema
from tabscope.core.storage import json_bytes, write_files
from tabscope.core.version import __version__
from tabscope.lab.pretrain import read_settings
from tabscope.lab.studies.page import PAGE, write_page
from tabscope.lab.studies.runner import (
    FORMAT,
    Job,
    RunStore,
    as_stored,
    file_hash,
    run_jobs,
    weights_hash,
)
from tabscope.lab.studies.sections import Section
from tabscope.models import on_device
from tabscope.report.spreadsheet import table_bytes

RESULTS, DESCRIPTION, TASKS = "results.csv", "study.json", "tasks.csv"


@dataclass(frozen=True)
class Setup:
    """What the command line chooses."""

    models: tuple[str, ...] = ("builtin",)
    quick: bool = False
    data: Path | None = None
    seed: int = 0
    seeds: int | None = None
    calibration: Path | None = None
    nannyml: str | None = None
    config: Path | None = None
    out: Path = Path()
    device: str = "auto"
    processes: int = -1

    def seed_range(self, default: int) -> range:
        """The seeds of a study whose full preset has ``default`` of them."""
        return range(self.seed, self.seed + (self.seeds or (1 if self.quick else default)))

    def data_folder(self) -> Path | None:
        """The tables of a study that needs some. Only the quick preset may do without."""
        if self.data is None and not self.quick:
            raise InputError("This study needs tables. Pass --data FOLDER, or --preset quick.")
        return self.data

    def runs_on(self) -> str:
        """The device of the runs: the one chosen, or else that of the config."""
        return read_settings(self.config).device if self.device == "auto" else self.device

    def hashed_models(self) -> list[tuple[str, str, str]]:
        """Each model's spec, its name in results, and its weights' hash."""
        parts = [spec.partition(":") for spec in self.models]
        names = [
            kind + colon + Path(file).name if colon else Path(kind).name
            for kind, colon, file in parts
        ]
        return [
            (spec, name if names.count(name) == 1 else f"{name} ({place})", weights_hash(spec))
            for place, (spec, name) in enumerate(zip(self.models, names, strict=True), 1)
        ]


@dataclass(frozen=True)
class Study:
    """A grid of jobs, and the page that their records make. Most take their models as given.

    ``task_jobs`` is given the results, and whether they are of the quick preset. Its jobs measure
    those tasks with no model, and the page gets their records as further columns. ``weights`` has
    the hashes of any models that come with the study.
    """

    name: str
    title: str
    grid: Callable[[Setup], list[Job]]
    sections: Callable[[pd.DataFrame], list[Section]]
    takes_models: bool = True
    task_jobs: Callable[[pd.DataFrame, bool], list[Job]] | None = None
    weights: Mapping[str, str] = field(default_factory=dict)


class _Budget(Schema):
    size: Positive
    steps: Count
    tokens_per_step: Positive
    models: Count


class _Description(Schema):
    study: str
    preset: Literal["quick", "full"]
    tabscope: str
    weights: dict[str, str]
    trained: tuple[_Budget, ...] = ()
    tables: dict[str, str] | None = None  # releases up to 0.2.0 wrote none
    runs: Count
    labels: list[str]


def read_description(study: Study, out: Path) -> Record:
    description = _Description.read(out / DESCRIPTION, FORMAT)
    if description["study"] != study.name:
        raise InputError(f"{out} holds the study {description['study']!r}. Choose another folder.")
    return description


def _trained(jobs: list[Job]) -> list[Record]:
    """How many models the study trained, by their size and budget."""
    recipes = {need.key: need.settings["settings"] for job in jobs for need in job.needs}
    names = ("size", "steps", "tokens_per_step")
    counts = Counter(tuple(recipe[name] for name in names) for recipe in recipes.values())
    return [dict(zip(names, budget, strict=True), models=n) for budget, n in counts.items()]


def table_hashes(jobs: list[Job], data: Path | None) -> dict[str, str]:
    """The SHA-256 of each file that the jobs read, by its path from the data folder."""
    paths = {Path(source).absolute() for job in jobs for source in job.tables()}
    files = sorted(path for path in paths if path.is_file())  # a bundled table has only its name
    if not files:
        return {}
    root = Path(commonpath([file.parent for file in files]))
    if data and root.is_relative_to(data.absolute()):
        root = data.absolute()
    return {file.relative_to(root).as_posix(): file_hash(file) for file in files}


def read_results(out: Path, name: str = RESULTS) -> pd.DataFrame:
    """A study's records."""
    text = dict.fromkeys(("table", "model", "target", "first", "second"), str)
    try:
        results = pd.read_csv(
            out / name, dtype=text, keep_default_na=False, na_values=[""], low_memory=False
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {out / name}: {error}") from error
    if "run" not in results or results["run"].isna().any():
        raise InputError(f"{out / name} is damaged: a record does not name its run.")
    return results


def run_study(study: Study, setup: Setup, scheduler: str | None = None) -> None:
    """Run whatever the folder lacks, then write the results and the page."""
    out = setup.out
    if not study.takes_models and setup.models != Setup.models:
        raise InputError(
            f"{study.name} trains its own models. Set them with --config, not --model."
        )
    _earlier(study, out)  # a grid can take long to make
    with on_device("cpu" if scheduler else setup.runs_on()):  # a cluster's GPUs are not here
        jobs = study.grid(setup)
    with locked(out):
        complete(study, setup, jobs, scheduler)
        redraw(study, out)


def _earlier(study: Study, out: Path) -> Record | None:
    """The description of the folder's results, if it has any. They must be this study's."""
    if (out / DESCRIPTION).exists():
        return read_description(study, out)
    if (out / RESULTS).exists() or (out / PAGE).exists():
        raise InputError(f"{out} holds files that are not a study's. Choose another folder.")
    return None


def complete(
    study: Study, setup: Setup, jobs: list[Job], scheduler: str | None = None
) -> pd.DataFrame:
    """Run the jobs that the folder lacks, and write the results. The caller holds its lock."""
    out = setup.out
    earlier, store = _earlier(study, out), RunStore(out / "runs")
    if earlier and (out / RESULTS).exists():  # its runs count as done, and outlive its replacement
        added = ["run", *earlier["labels"]]
        for key, rows in read_results(out).groupby("run"):
            if store.get(str(key)) is None:
                kept = rows.drop(columns=added, errors="ignore")
                store.put(str(key), as_stored(kept.to_dict("records")))
    tables = table_hashes(jobs, setup.data)
    records = run_jobs(jobs, store, setup.processes, scheduler, device=setup.runs_on())
    given = setup.hashed_models() if study.takes_models else []
    description = {
        "format": FORMAT,
        "study": study.name,
        "preset": "quick" if setup.quick else "full",
        "tabscope": __version__,
        "weights": {**study.weights, **{name: digest for _, name, digest in given}},
        "tables": tables,
        "trained": _trained(jobs),
        "runs": len(jobs),
        "labels": sorted({label for job in jobs for label in job.labels}),
    }
    results = pd.DataFrame(records)
    stored = table_bytes(results, out / RESULTS)
    write_files({out / DESCRIPTION: json_bytes(description), out / RESULTS: stored})
    return results


def _with_tasks(results: pd.DataFrame, jobs: list[Job], out: Path) -> pd.DataFrame:
    """The results, with what the jobs measure of their tasks. ``tasks.csv`` keeps that."""
    stored = read_results(out, TASKS).to_dict("records") if (out / TASKS).exists() else []
    known = {record["run"]: record for record in stored}
    records: list[Record] = []
    for job in jobs:
        if job.key not in known:
            announce(f"Task {len(records)} of {len(jobs)}", len(records) / len(jobs))
            measured = as_stored(job.function(**job.settings))[0]
            known[job.key] = {"run": job.key, **job.labels, **measured}
        records.append(known[job.key])
    tasks = pd.DataFrame(records)
    if len(known) > len(stored):
        write_files({out / TASKS: table_bytes(tasks, out / TASKS)})
    return results.merge(tasks.drop(columns="run"), "left", list(jobs[0].labels))


def redraw(study: Study, out: Path) -> None:
    """Draw the page from the stored results alone."""
    description, results = read_description(study, out), read_results(out)
    try:
        if study.task_jobs:
            jobs = study.task_jobs(results, description["preset"] == "quick")
            results = _with_tasks(results, jobs, out)
        sections = study.sections(results)
    except (LookupError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot draw {study.name} from {out / RESULTS}, which lacks a value or has one of the "
            f"wrong type ({error!r}). If it was changed, delete it and run the study again."
        ) from error
    write_page(out, study.title, description, sections)
