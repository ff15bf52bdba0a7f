"""A study and its folder: ``results.csv``, ``study.json``, ``index.html`` and ``runs/``."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd

from tabscope.core.errors import InputError
from tabscope.core.locks import locked
from tabscope.core.results import Record
from tabscope.core.schemas import Count, Positive, Schema
from tabscope.core.storage import json_bytes, write_files
from tabscope.core.version import __version__
from tabscope.lab.pretrain import read_settings
from tabscope.lab.studies.runner import FORMAT, Job, RunStore, as_stored, run_jobs, weights_hash
from tabscope.lab.studies.sections import Section
from tabscope.models import on_device
from tabscope.report.spreadsheet import table_bytes
from tabscope.report.templating import render

RESULTS, DESCRIPTION, PAGE = "results.csv", "study.json", "index.html"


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
    """A grid of jobs, and the page that their records make. Most take their models as given."""

    name: str
    title: str
    grid: Callable[[Setup], list[Job]]
    sections: Callable[[pd.DataFrame], list[Section]]
    takes_models: bool = True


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
    runs: Count
    labels: list[str]


def _description(study: Study, out: Path) -> Record:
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


def read_results(out: Path) -> pd.DataFrame:
    """A study's records."""
    text = dict.fromkeys(("table", "model", "target", "first", "second"), str)
    try:
        results = pd.read_csv(out / RESULTS, dtype=text, keep_default_na=False, na_values=[""])
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {out / RESULTS}: {error}") from error
    if "run" not in results or results["run"].isna().any():
        raise InputError(f"{out / RESULTS} is damaged: a record does not name its run.")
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
        _complete(study, setup, jobs, scheduler)
        redraw(study, out)


def _earlier(study: Study, out: Path) -> Record | None:
    """The description of the folder's results, if it has any. They must be this study's."""
    if (out / DESCRIPTION).exists():
        return _description(study, out)
    if (out / RESULTS).exists() or (out / PAGE).exists():
        raise InputError(f"{out} holds files that are not a study's. Choose another folder.")
    return None


def _complete(study: Study, setup: Setup, jobs: list[Job], scheduler: str | None) -> None:
    out = setup.out
    earlier, store = _earlier(study, out), RunStore(out / "runs")
    if earlier and (out / RESULTS).exists():  # its runs count as done, and outlive its replacement
        added = ["run", *earlier["labels"]]
        for key, rows in read_results(out).groupby("run"):
            if store.get(str(key)) is None:
                kept = rows.drop(columns=added, errors="ignore")
                store.put(str(key), as_stored(kept.to_dict("records")))
    records = run_jobs(jobs, store, setup.processes, scheduler, device=setup.runs_on())
    description = {
        "format": FORMAT,
        "study": study.name,
        "preset": "quick" if setup.quick else "full",
        "tabscope": __version__,
        "weights": {
            name: digest for _, name, digest in setup.hashed_models() if study.takes_models
        },
        "trained": _trained(jobs),
        "runs": len(jobs),
        "labels": sorted({label for job in jobs for label in job.labels}),
    }
    results = table_bytes(pd.DataFrame(records), out / RESULTS)
    write_files({out / DESCRIPTION: json_bytes(description), out / RESULTS: results})


def redraw(study: Study, out: Path) -> None:
    """Draw the page from the stored results alone."""
    description, results = _description(study, out), read_results(out)
    try:
        sections = study.sections(results)
    except (LookupError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot draw {study.name} from {out / RESULTS}, which lacks a value or has one of the "
            f"wrong type ({error!r}). If it was changed, delete it and run the study again."
        ) from error
    page = render("study.html", title=study.title, about=description, sections=sections)
    write_files({out / PAGE: page.encode()})
