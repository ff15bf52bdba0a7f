"""Which runs each topology study makes. The quick preset takes a corner of the same grid."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import pandas as pd

from tabscope.core.errors import InputError
from tabscope.core.results import Record
from tabscope.lab.evaluation import datasets
from tabscope.lab.pretrain.finetuning import STEPS
from tabscope.lab.studies.runner import Job, table_identity
from tabscope.lab.studies.scoring import named_tables
from tabscope.lab.studies.study import Setup
from tabscope.lab.studies.topology import runs
from tabscope.models.registry import shared_model
from tabscope.synthetic import PUBLISHED_FAMILIES

PAPER_SEEDS, ADDED_SEEDS = 5, 3
FRESH_SEED = 1000
SUITES: dict[str, Record] = {
    "main": {},
    "extreme": {"levels": range(6, 9)},
    "circle": {"families": ["circle"], "levels": range(9)},
    "half": {"families": ["circle"], "levels": range(9), "rows": (3333, 2500)},
    "large": {"families": ["circle"], "levels": range(9), "rows": (6667, 5000)},
}
FACTORS = {
    "noise": (0.02, 0.1, 0.18, 0.28, 0.45),
    "nuisance": (0, 4, 10, 20, 30),
    "warp": (1, 1.2, 1.5, 2, 3.5),
}

# Of the study of distance from the oracle: context rows, and nuisance columns.
DISTANCE_GRID = ((32, 64, 128, 256), (0, 8, 32, 128))
SMALL_DISTANCE_GRID = ((32, 128), (0, 8, 32))  # for a model with a token for every cell
_DISTANCE_LEVEL, _DISTANCE_QUERY, _DISTANCE_SEED = 1, 200, 2000

_ROWS, _QUICK_ROWS = (400, 300), (50, 40)


def _jobs(
    setup: Setup,
    function: Callable[..., list[Record]],
    seeds: int,
    families: Sequence[str] = PUBLISHED_FAMILIES,
    levels: Sequence[int] = range(6),
    rows: tuple[int, int] = _ROWS,
    overrides: Sequence[Record] = ({},),
    **settings: object,
) -> list[Job]:
    if setup.quick:
        families = [family for family in families if family in ("circle", "sphere", "hopf")]
        levels, rows = levels[:: max(1, len(levels) // 3)], _QUICK_ROWS
    jobs = []
    axes = product(setup.hashed_models(), setup.seed_range(seeds), families, levels, overrides)
    for (spec, name, weights), seed, family, level, override in axes:
        labels = {"family": family, "level": level, "seed": seed, **override}
        task = labels | {"n_context": rows[0], "n_query": rows[1]}
        named = {"model": name, **labels}
        jobs.append(Job(function, {"task": task, **settings}, {"model": spec}, (weights,), named))
    return jobs


def suite(name: str, setup: Setup) -> list[Job]:
    """One of the paper's suites. The runs of ``circle`` are among those of ``main`` and ``extreme``."""
    return _jobs(setup, runs.suite_run, PAPER_SEEDS, **SUITES[name])


def tasks_of(name: str, results: pd.DataFrame, quick: bool) -> list[Job]:
    """A job for each task of a study's results, which draws it again from its seed."""
    rows = _QUICK_ROWS if quick else SUITES.get(name, {}).get("rows", _ROWS)
    jobs, tasks = [], results.filter(["family", "level", "seed", *FACTORS]).drop_duplicates()
    for labels in tasks.to_dict("records"):
        task = {str(setting): value for setting, value in labels.items() if pd.notna(value)}
        if "nuisance" in task:  # a column with gaps is read as floats
            task["nuisance"] = int(task["nuisance"])
        task |= {"n_context": rows[0], "n_query": rows[1]}
        jobs.append(Job(runs.task_run, {"task": task}, labels=labels))
    return jobs


def scopes(setup: Setup) -> list[Job]:
    """The main suite's tasks, in every scope."""
    return _jobs(setup, runs.scopes_run, PAPER_SEEDS)


def finetune(setup: Setup) -> list[Job]:
    """Levels 3 to 8."""
    return _jobs(
        setup, runs.finetune_run, PAPER_SEEDS, levels=range(3, 9), steps=2 if setup.quick else STEPS
    )


def confounds(setup: Setup) -> list[Job]:
    """The main suite with cross-validation, then level 0 with one factor raised at a time."""
    step = 4 if setup.quick else 1
    alone = [{factor: value} for factor, values in FACTORS.items() for value in values[::step]]
    jobs = partial(_jobs, setup, runs.confounds_run, ADDED_SEEDS)
    return jobs(cross_validate=True) + jobs(levels=[0], overrides=alone, cross_validate=False)


def sensitivity(setup: Setup) -> list[Job]:
    """The main suite's tasks."""
    return _jobs(setup, runs.sensitivity_run, ADDED_SEEDS)


def attention(setup: Setup) -> list[Job]:
    """The main suite's tasks, and more on fresh seeds, where one correlation is tested."""
    fresh = replace(setup, seed=setup.seed + FRESH_SEED)
    return [
        *_jobs(setup, runs.attention_run, ADDED_SEEDS),
        *_jobs(fresh, runs.attention_run, PAPER_SEEDS),
    ]


def unattended(setup: Setup) -> list[Job]:
    """The tasks on which the graph of attention was tested."""
    return _jobs(replace(setup, seed=setup.seed + FRESH_SEED), runs.unattended_run, PAPER_SEEDS)


def distance(setup: Setup) -> list[Job]:
    """Tasks of little noise, with short contexts and many nuisance columns, each on its own draw."""
    families = ("circle", "hopf", "sphere") if setup.quick else PUBLISHED_FAMILIES
    n_query = _QUICK_ROWS[1] if setup.quick else _DISTANCE_QUERY
    settings, jobs = list(product(*DISTANCE_GRID)), []
    for spec, name, weights in setup.hashed_models():
        is_small = setup.quick or spec == "builtin-cell"
        chosen = product(*(SMALL_DISTANCE_GRID if is_small else DISTANCE_GRID))
        for seed, family, setting in product(setup.seed_range(PAPER_SEEDS), families, chosen):
            labels = {
                "family": family,
                "level": _DISTANCE_LEVEL,
                "n_context": setting[0],
                "nuisance": setting[1],
                "seed": _DISTANCE_SEED + seed * len(settings) + settings.index(setting),
            }
            task = {"task": labels | {"n_query": n_query}}
            named = {"model": name, **labels}
            jobs.append(Job(runs.distance_run, task, {"model": spec}, (weights,), named))
    return jobs


def real_tables(setup: Setup) -> list[Job]:
    """Every table with enough rows for a query of the common size."""
    data = setup.data_folder()
    folder = data / "eval" if data and (data / "eval").is_dir() else data
    sources = named_tables(folder) if folder else {name: name for name in datasets.BUNDLED}
    n_context, n_query = _QUICK_ROWS if setup.quick else _ROWS
    fewest_rows = n_query + n_context // 2
    jobs, models = [], setup.hashed_models()
    for table, source in sources.items():
        rows, target = datasets.labelled_table(source)
        if len(rows.frame) < fewest_rows:
            continue
        for (spec, name, weights), seed in product(models, setup.seed_range(1)):
            if target.classes or shared_model(spec).regresses:
                settings = {"seed": seed, "n_context": n_context, "n_query": n_query}
                resources = {"model": spec, "source": source}
                depends = (*table_identity(source), weights)
                labels = {"model": name, "table": table, "seed": seed}
                jobs.append(Job(runs.real_table_run, settings, resources, depends, labels))
    if not jobs:
        raise InputError(f"{folder} holds no table of {fewest_rows} labelled rows or more.")
    return jobs
