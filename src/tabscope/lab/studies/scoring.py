"""``tabscope evaluate``: models and rivals on a folder of tables."""

from pathlib import Path

import pandas as pd

from tabscope.core.errors import InputError, quoted
from tabscope.core.results import Record
from tabscope.lab.evaluation import rivals
from tabscope.lab.evaluation.datasets import labelled_table
from tabscope.lab.evaluation.leaderboard import leaderboard
from tabscope.lab.evaluation.scores import score_split, scoring_split
from tabscope.lab.studies.runner import Job, RunStore, file_hash, run_jobs
from tabscope.lab.studies.study import Setup
from tabscope.models.registry import shared_model
from tabscope.tables.reader import table_files


def named_tables(folder: Path) -> dict[str, str]:
    """Each table under a folder, by its path from there less the ending."""
    if not folder.exists():
        raise InputError(f"{folder} does not exist. Check the path.")
    root = folder if folder.is_dir() else folder.parent
    files = {file: file.relative_to(root) for file in table_files([folder])}
    short = [name.with_suffix("") for name in files.values()]
    names = short if len(set(short)) == len(short) else files.values()
    return {name.as_posix(): str(file.absolute()) for name, file in zip(names, files, strict=True)}


def _score(source: str, seed: int, rows: int, rival: str = "", model: str = "") -> list[Record]:
    split = scoring_split(*labelled_table(source), seed, rows)
    return [score_split(split, rival or shared_model(model), seed)]


def evaluate(
    folder: Path,
    setup: Setup,
    chosen: list[str],
    rows: int,
    max_classes: int | None,
    store: RunStore,
    processes: int,
) -> Record:
    """The leaderboard. A model that only classifies is left out of the regressions."""
    unknown = set(chosen) - set(rivals.RIVALS)
    if unknown:
        raise InputError(
            f"There is no rival {quoted(unknown)}. Choose from {quoted(rivals.RIVALS)}."
        )
    jobs, models, settings = [], setup.hashed_models(), {"seed": setup.seed, "rows": rows}
    for table, source in named_tables(folder).items():
        target = labelled_table(source)[1]
        if max_classes and len(target.classes) > max_classes:
            continue
        depends = (file_hash(source), target.task)
        for spec, name, weights in models:
            if target.classes or shared_model(spec).regresses:
                labels = {"table": table, "contender": name}
                resources = {"source": source, "model": spec}
                jobs.append(Job(_score, settings, resources, (*depends, weights), labels))
        for rival in dict.fromkeys(chosen):
            labels = {"table": table, "contender": rival}
            jobs.append(
                Job(_score, settings | {"rival": rival}, {"source": source}, depends, labels)
            )
    if not jobs:
        raise InputError(f"No table in {folder} is left to score.")
    summary = leaderboard(pd.DataFrame(run_jobs(jobs, store, processes)))
    return summary | {"settings": settings, "weights": {name: digest for _, name, digest in models}}
