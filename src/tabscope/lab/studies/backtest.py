"""The backtest's grid, and ``tabscope calibrate``, which fits the interval on part of it.

In a data folder, ``shifts/dev`` and ``shifts/eval`` hold the real shifts, ``large/dev`` and
``large/eval`` more at production size, ``eval`` the tables for the simulated ones, and ``drift``
tables in time order. In any other folder, tables with a column
``_domain`` are real shifts, and the others are given simulated ones.
"""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError, listed
from tabscope.core.progress import announce, track
from tabscope.core.results import Record
from tabscope.core.sample import Sample
from tabscope.core.sampling import MOST_MODELLED
from tabscope.estimation import calibration
from tabscope.estimation.calibration import Calibration, StoredCalibration, Widths
from tabscope.estimation.comparison import Comparison
from tabscope.estimation.fitted_context import FittedContext
from tabscope.estimation.label_free import LabelFreeEstimate
from tabscope.lab.evaluation import (
    ablation,
    backtest,
    corrections,
    datasets,
    fitting,
    labelling,
    large,
)
from tabscope.lab.evaluation.domains import DOMAIN, domains_of
from tabscope.lab.evaluation.nannyml_client import nannyml_estimates
from tabscope.lab.evaluation.shifts import Query
from tabscope.lab.evaluation.simulated import Trial, simulated_table
from tabscope.lab.studies.backtest_page import sections
from tabscope.lab.studies.runner import Job, RunStore, file_hash, run_jobs, table_identity
from tabscope.lab.studies.scoring import named_tables
from tabscope.lab.studies.streams import stream_job
from tabscope.lab.studies.study import Setup, Study
from tabscope.models.in_context import InContext
from tabscope.models.registry import shared_model

_FEWEST_ROWS = 150
_REAL = ("shifts", "large")  # the folders of real shifts


def forecast_job(
    source: str, model: str, target: str | None, task: str | None, seed: int
) -> list[Record]:
    """The label-free estimate of each query of a table, and its truth."""
    try:
        domains = domains_of(source, target, task, seed)
        fitted = FittedContext.of(InContext(shared_model(model)), domains.context, seed)
    except InputError:
        if DOMAIN in datasets.labelled_table(source, target, task)[0].frame:
            raise
        return []  # the cut left the context nothing to learn from
    widths, records = Calibration.load(None, domains.context.task).widths, []
    for query in domains.queries.values():
        kept = np.random.default_rng(seed).permutation(len(query.y))[
            :MOST_MODELLED
        ]  # they are enough
        rows = domains.context.query(query.x[np.sort(kept)])
        prediction = fitted.audited.predictor.predict(rows)
        label_free = LabelFreeEstimate.of(Comparison.of(fitted, rows, prediction), widths)
        records.append(
            backtest.forecast_record(label_free, prediction.errors(query.y[np.sort(kept)]))
        )
    return records


def real_job(
    source: str,
    model: str,
    task: str | None,
    seed: int,
    widths: Record,
    lightgbm: bool,
    nannyml: str | None,
    ablate: bool = False,
) -> list[Record]:
    """Every query of a table with real shifts: for the model or, with ``lightgbm``, for that.

    With ``ablate``, each correction of the estimate is also taken out in turn.
    """
    domains, records = domains_of(source, None, task, seed), []
    context, queries = domains.context, list(domains.queries.values())
    if lightgbm:
        fitted, samples = backtest.stored_lightgbm(context, queries, seed)
    else:
        fitted = FittedContext.of(InContext(shared_model(model)), context, seed)
        samples = [context.query(query.x) for query in queries]
    assessor = backtest.assessor_of(fitted, Widths.model_validate(widths))
    evidences = [assessor.evidence(sample) for sample in samples]
    for (name, query), evidence in zip(domains.queries.items(), evidences, strict=True):
        first, everything = assessor.assess(evidence), np.arange(len(query.y))
        record = {"shift": "real", "domain": name} | backtest.without_labels(first, assessor, query)
        order = labelling.asked(first, len(query.y))
        chosen = {str(n): order[:n] for n in ((30,) if lightgbm else backtest.BUDGETS)}
        if not lightgbm:
            chosen["riskiest"] = np.argsort(-evidence.risks, kind="stable")[:30]
            record |= backtest.repaired(evidence, query, order[: backtest.REPAIR_LABELS])
            record |= ablation.measures(evidence.comparison)
        comparison = evidence.comparison
        case = labelling.Case(assessor, comparison.query, comparison.prediction, query.y)
        if ablate:
            record |= corrections.without_each(case, first, everything)
        if needed := first.judgement.labels_needed:
            chosen["needed"] = order[:needed]
        for key, rows in chosen.items():
            record |= backtest.with_labels(evidence, assessor, query, key, rows)
        records.append(record)
    if nannyml:
        seen = [
            (evidence.comparison.query.x, evidence.comparison.prediction) for evidence in evidences
        ]
        theirs = nannyml_estimates(nannyml, fitted, assessor.decision.positive, seen)
        records = [record | more for record, more in zip(records, theirs, strict=True)]
    return records


def large_job(
    source: str,
    model: str,
    task: str | None,
    seed: int,
    widths: Record,
    lightgbm: bool,
    nannyml: str | None,
    ablate: bool = False,
) -> list[Record]:
    """The same for the first queries of a table at production size.

    For LightGBM and a rare class, they are also dealt out again, so that nothing has shifted.
    """
    domains = domains_of(source, None, task, seed)
    context, names = domains.context, list(domains.queries)[: large.MOST_QUERIES]
    queries = [domains.queries[name] for name in names]

    def run(
        shift: str, fitted: FittedContext, samples: list[Sample], queries: list[Query], ablate: bool
    ) -> tuple[list[Record], list[labelling.Case]]:
        assessor = backtest.assessor_of(fitted, Widths.model_validate(widths))
        assessor, records, cases = labelling.with_threshold(assessor), [], []
        for name, query, sample in zip(names, queries, samples, strict=True):
            case = labelling.Case(
                assessor, sample, fitted.audited.predictor.predict(sample), query.y
            )
            first, modelled = case.assessed()
            record = {"shift": shift, "domain": name} | large.without_labels(case, first)
            if lightgbm:
                record |= labelling.with_real_labels(case, first, modelled)
            if ablate:
                record |= corrections.without_each(case, first, modelled)
            records.append(record)
            cases.append(case)
        return records, cases

    if lightgbm:
        fitted, samples = large.deployed_lightgbm(context, queries, seed)
    else:
        fitted = FittedContext.of(InContext(shared_model(model)), context, seed)
        samples = [context.query(query.x) for query in queries]
    records, cases = run("large", fitted, samples, queries, ablate)
    assessor, predictions = cases[0].assessor, [case.prediction for case in cases]
    if nannyml:
        seen = [(query.x, own) for query, own in zip(queries, predictions, strict=True)]
        theirs = nannyml_estimates(nannyml, fitted, assessor.decision.positive, seen)
        records = [record | more for record, more in zip(records, theirs, strict=True)]
    if lightgbm and assessor.decision.threshold is not None:
        for deal in range(large.DEALS):
            dealt, own = large.unshifted(context, queries, seed + deal)
            fitted, samples = large.deployed_lightgbm(dealt, own, seed)
            records += run("unshifted", fitted, samples, own, ablate and not deal)[0]
    return records


def simulated_job(
    source: str, model: str, seed: int, trial: Record, calibration: Path | None
) -> list[Record]:
    """Every simulated shift of a table."""
    return simulated_table(source, shared_model(model), Trial(**trial), seed, calibration)


def _usable(source: str, target: str | None, task: str | None, spec: str) -> bool:
    table, judgement = datasets.labelled_table(source, target, task)
    takes_task = bool(judgement.classes) or shared_model(spec).regresses
    return takes_task and len(table.frame) >= _FEWEST_ROWS


def _has_domains(source: str) -> bool:
    return source not in datasets.BUNDLED and DOMAIN in datasets.labelled_table(source)[0].frame


def _forecasts(
    folder: Path,
    model: tuple[str, str, str],
    seed: int,
    others: int,
    store: RunStore,
    processes: int,
) -> pd.DataFrame:
    """A table without domains also gives ``others`` of its columns as targets."""
    (spec, _, weights), tasks, jobs = model, datasets.tasks_by_manifest(folder), []
    for table, source in track(named_tables(folder).items(), "Choosing targets"):
        for target in [
            None,
            *([] if _has_domains(source) else datasets.other_targets(source, others)),
        ]:
            settings = {
                "target": target,
                "task": None if target else tasks.get(source),
                "seed": seed,
            }
            if _usable(source, target, settings["task"], spec):  # type: ignore[arg-type]
                depends = (*table_identity(source), weights)
                jobs.append(
                    Job(
                        forecast_job,
                        settings,
                        {"source": source, "model": spec},
                        depends,
                        {"table": table},
                    )
                )
    return pd.DataFrame(run_jobs(jobs, store, processes), columns=None) if jobs else pd.DataFrame()


def _fitted(records: pd.DataFrame) -> dict[str, Widths]:
    parts = records.groupby("task") if len(records) else []
    return {
        task: fitting.fit_widths(own)
        for task, own in parts
        if own["table"].nunique() >= fitting.MIN_TABLES
    }


def calibrate(
    folders: Sequence[Path], setup: Setup, others: int, store: RunStore, processes: int
) -> Record:
    """Fit the interval to some folders of tables."""
    (model,) = setup.hashed_models()
    records = pd.concat(
        _forecasts(own, model, setup.seed, others, store, processes) for own in folders
    )
    announce("Fitting the interval")
    if not (tasks := _fitted(records)):
        raise InputError(
            f"Calibration needs {fitting.MIN_TABLES} or more tables of one task, each with "
            f"{_FEWEST_ROWS} labelled rows, and {listed(folders)} has fewer. A dozen or more is better."
        )
    return StoredCalibration.model_validate({"tasks": tasks}).model_dump()


def _dev_forecasts(setup: Setup, model: tuple[str, str, str]) -> pd.DataFrame:
    """Those on which the shipped interval is fitted, unless the user has given another."""
    folders = (
        [setup.data / name / "dev" for name in _REAL]
        if setup.data and not setup.calibration
        else []
    )
    store = RunStore(setup.out / "runs")
    found = [
        _forecasts(own, model, setup.seed, 0, store, setup.processes)
        for own in folders
        if own.is_dir()
    ]
    return pd.concat(found) if found else pd.DataFrame()


def _real_jobs(
    setup: Setup,
    folder: str,
    parts: dict[str, dict[str, str]],
    model: tuple[str, str, str],
    dev: pd.DataFrame,
) -> list[Job]:
    """The shipped interval is fitted on ``dev``, so each of those tables gets one fitted without it."""
    (spec, name, weights), jobs, data = model, [], setup.data or Path()
    tasks = datasets.tasks_by_manifest(data / folder if (data / folder).is_dir() else data)
    for split, tables in parts.items():
        for table, source in tables.items():
            if not _usable(source, None, tasks.get(source), spec):
                continue
            task = datasets.labelled_table(source, None, tasks.get(source))[1].task
            widths = Calibration.load(setup.calibration, task).widths
            if split == "dev" and len(dev):
                widths = _fitted(dev[(dev["table"] != table) & (dev["task"] == task)]).get(
                    task, widths
                )
            for lightgbm in (False, True) if find_spec("lightgbm") else (False,):
                settings = {
                    "task": task,
                    "seed": setup.seed,
                    "widths": widths.model_dump(exclude={"checked"}),
                    "lightgbm": lightgbm,
                }
                if lightgbm and split == "dev":
                    settings["ablate"] = True
                labels = {"model": "LightGBM" if lightgbm else name, "split": split, "table": table}
                depends = (
                    *table_identity(source),
                    "" if lightgbm else weights,
                    f"nannyml {bool(setup.nannyml)}",
                )
                jobs.append(
                    Job(
                        large_job if folder == "large" else real_job,
                        settings,
                        {"source": source, "model": spec, "nannyml": setup.nannyml},
                        depends,
                        labels,
                    )
                )
    return jobs


def _grid(setup: Setup) -> list[Job]:
    real: dict[str, dict[str, dict[str, str]]] = {}
    plain, streams = {name: name for name in datasets.BUNDLED}, {}
    data = setup.data_folder()

    def tables_in(folder: Path) -> dict[str, str]:
        return named_tables(folder) if folder.is_dir() else {}

    if data and any((data / name).is_dir() for name in ("eval", *_REAL)):
        real = {
            name: {part: tables_in(data / name / part) for part in ("dev", "eval")}
            for name in _REAL
        }
        plain, streams = tables_in(data / "eval"), tables_in(data / "drift")
    elif data:
        tables = {name: source for name, source in named_tables(data).items() if name != "manifest"}
        shifted = {name: source for name, source in tables.items() if _has_domains(source)}
        real = {"shifts": {"eval": shifted}}
        plain = {name: source for name, source in tables.items() if name not in shifted}
    trial = {"context_rows": 80, "query_rows": 60, "repeats": 1} if setup.quick else {}
    path = setup.calibration and setup.calibration.absolute()
    jobs = []
    for spec, name, weights in setup.hashed_models():
        dev = _dev_forecasts(setup, (spec, name, weights))
        for folder, parts in real.items():
            jobs += _real_jobs(setup, folder, parts, (spec, name, weights), dev)
        for split, function, sources in (
            ("simulated", simulated_job, plain),
            ("drift", stream_job, streams),
        ):
            for table, source in sources.items():
                if not _usable(source, None, None, spec):
                    continue
                labels = {"model": name, "split": split, "table": table}
                depends = (*table_identity(source), weights, file_hash(path or calibration.SHIPPED))
                resources = {"source": source, "model": spec, "calibration": path}
                for seed in setup.seed_range(1):
                    jobs.append(
                        Job(function, {"seed": seed, "trial": trial}, resources, depends, labels)
                    )
    if not any(job.labels["split"] != "drift" for job in jobs):
        raise InputError(f"{setup.data} holds no table of {_FEWEST_ROWS} labelled rows or more.")
    return list({job.key: job for job in jobs}.values())  # LightGBM's are the same for every model


STUDY = Study(
    "backtest", "How well is the error estimated, without labels and with a few?", _grid, sections
)
