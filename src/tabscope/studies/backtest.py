"""The backtest's grid, and ``tabscope calibrate``, which fits the combiner on part of it.

A data folder with ``dev``, ``eval`` and ``drift`` inside is used as such. In any other folder every
table is scored, and the ablation is cross-validated over them.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError
from tabscope.core.progress import announce, track
from tabscope.core.results import Record
from tabscope.evaluation import datasets, fitting
from tabscope.evaluation.backtest import Trial, backtest_table
from tabscope.evaluation.shifts import POOLED
from tabscope.reliability import combiner
from tabscope.studies.backtest_page import sections
from tabscope.studies.runner import Job, RunStore, cached_model, file_hash, run_jobs, table_identity
from tabscope.studies.scoring import named_tables
from tabscope.studies.streams import stream_job
from tabscope.studies.study import Setup, Study

OTHER_TARGETS = 6
# Tables to fit on are met at several sizes, so that the combiner serves small windows too.
_SIZES = ((600, 300), (250, 100), (900, 400), (450, 200), (150, 60), (600, 300))
_NARROWED = 4  # this many targets of a table are met again with few features
_FEWEST_ROWS = 150


def _table_job(
    source: str, model: str, target: str | None, seed: int, trial: Record, **paths: Any
) -> list[Record]:
    return backtest_table(source, target, cached_model(model), Trial(**trial, **paths), seed)


def _usable(source: str, target: str | None, spec: str) -> bool:
    table, decided = datasets.labelled_table(source, target)
    takes_task = bool(decided.classes) or cached_model(spec).regresses
    return takes_task and len(table.frame) >= _FEWEST_ROWS


def _fitting_trials(place: int, index: int, rivals: bool) -> list[Record]:
    """The trials of target number ``index`` of table number ``place``."""

    def sized(turn: int) -> Record:
        context_rows, query_rows = _SIZES[turn % len(_SIZES)]
        sizes = {"context_rows": context_rows, "query_rows": query_rows}
        return sizes | {"judge": False, "rivals": rivals}

    narrowed = sized(place + index + 3) | {"features": 4 + (place + 2 * index) % 6}
    return [sized(place + index), narrowed] if index < _NARROWED else [sized(place + index)]


def _fitting_jobs(
    tables: dict[str, str], model: tuple[str, str, str], seed: int, others: int, rivals: bool
) -> list[Job]:
    spec, name, weights = model
    jobs = []
    for place, (table, source) in enumerate(track(tables.items(), "Choosing targets")):
        depends = (*table_identity(source), weights)
        resources = {"source": source, "model": spec}
        for index, target in enumerate([None, *datasets.other_targets(source, others)]):
            if not _usable(source, target, spec):
                continue
            labels = {"model": name, "split": "dev", "table": table, "target": target}
            for trial in _fitting_trials(place, index, rivals):
                settings = {"target": target, "seed": seed, "trial": trial}
                jobs.append(Job(_table_job, settings, resources, depends, labels))
    return jobs


def _grid(setup: Setup) -> list[Job]:
    parts: dict[str, dict[str, str]] = {"dev": {}, "drift": {}}
    if (data := setup.data_folder()) is None:
        parts["eval"] = {name: name for name in datasets.BUNDLED}
    elif (data / "eval").is_dir():
        parts |= {p: named_tables(data / p) for p in (*parts, "eval") if (data / p).is_dir()}
    else:
        parts["eval"] = named_tables(data)
    trial = {"context_rows": 80, "query_rows": 60, "repeats": 1} if setup.quick else {}
    paths = {
        "calibration": setup.calibration and setup.calibration.absolute(),
        "nannyml": setup.nannyml,
    }
    judged_by = (file_hash(setup.calibration or combiner.SHIPPED), f"nannyml {bool(setup.nannyml)}")
    jobs = []
    for spec, name, weights in setup.hashed_models():
        if not setup.quick:
            jobs += _fitting_jobs(
                parts["dev"], (spec, name, weights), setup.seed, OTHER_TARGETS, True
            )
        for split, function in (("eval", _table_job), ("drift", stream_job)):
            for table, source in parts[split].items():
                if not _usable(source, None, spec):
                    continue
                labels = {"model": name, "split": split, "table": table}
                depends = (*table_identity(source), weights, *judged_by)
                resources = {"source": source, "model": spec, **paths}
                for seed in setup.seed_range(1):
                    settings = {"target": None, "seed": seed, "trial": trial}
                    jobs.append(Job(function, settings, resources, depends, labels))
    if not any(job.labels["split"] == "eval" for job in jobs):
        raise InputError(f"{setup.data} holds no table of {_FEWEST_ROWS} labelled rows or more.")
    return jobs


def calibrate(
    folder: Path, setup: Setup, others: int, rivals: bool, store: RunStore, processes: int
) -> Record:
    """Backtest the model on a folder of tables, and fit a combiner to the outcome."""
    (model,) = setup.hashed_models()
    too_few = InputError(
        f"Calibration needs {fitting.MIN_TABLES} or more tables of one task, each with "
        f"{_FEWEST_ROWS} labelled rows, and {folder} has fewer. A dozen or more is better."
    )
    jobs = _fitting_jobs(named_tables(folder), model, setup.seed, others, rivals)
    if len({job.labels["table"] for job in jobs}) < fitting.MIN_TABLES:
        raise too_few
    records = pd.DataFrame(run_jobs(jobs, store, processes))
    announce("Fitting the combiner")
    fitted = fitting.calibration(records[np.isin(records["shift"], POOLED)], model[2])
    if not fitted["tasks"]:
        raise too_few
    return fitted


STUDY = Study("backtest", "How well is the error estimated without labels?", _grid, sections)
