"""The backtest of one table: shifted queries, their true error, and every estimate of it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from tabscope.core.results import Record
from tabscope.evaluation import datasets, published
from tabscope.evaluation.nannyml_client import nannyml_estimates
from tabscope.evaluation.shifts import POOLED, SHIFTS, Pool, Query, noisy_labels
from tabscope.evaluation.trial_signals import TrialSignals
from tabscope.models import Model
from tabscope.reliability import performance
from tabscope.reliability.assessor import Assessor, Measurement
from tabscope.reliability.reference import Reference
from tabscope.reliability.verdict import Limits

PUBLISHED = ("nannyml", "atc", "pape", "cot", "em")
CHEAP = ("confidence", "cross_validation", "confidence_drop")

_POOL_ROWS = 3000


@dataclass(frozen=True)
class Trial:
    """How much to do on each table."""

    context_rows: int = 600
    query_rows: int = 300
    repeats: int = 2
    features: int | None = None  # keep only this many, the important ones likelier
    judge: bool = True  # give verdicts too, and try the shifts that only test those
    rivals: bool = True  # measure the published estimates and the trial signals
    calibration: Path | None = None
    nannyml: str | None = None  # the Python of an environment that has it


def backtest_table(
    source: str, target: str | None, model: Model, trial: Trial, seed: int
) -> list[Record]:
    """One record per query. Errors are in the reference's unit."""
    table, decided = datasets.labelled_table(source, target)
    rng = np.random.default_rng([seed, len(table.frame), *decided.name.encode()])
    order = rng.permutation(len(table.frame))
    cut = min(trial.context_rows, len(order) * 2 // 5)
    context, x, y = datasets.split(table, decided, order[:cut], order[cut : cut + _POOL_ROWS])
    pool = Pool(context, x, y, trial.query_rows, seed)
    if trial.features and trial.features < x.shape[1]:
        odds = pool.importance / pool.importance.sum()
        kept = np.sort(rng.choice(len(odds), trial.features, replace=False, p=odds))
        narrow = {
            name: getattr(context, name)[..., kept] for name in ("x", "categorical", "positions")
        }
        context = replace(context, **narrow)
        pool = Pool(context, x[:, kept], y, trial.query_rows, seed)
    kinds = [kind for kind in SHIFTS if kind in POOLED for _ in range(trial.repeats)]
    kinds += [kind for kind in SHIFTS if kind not in POOLED and trial.judge]
    queries = [(kind, query) for kind in kinds if (query := SHIFTS[kind](pool, rng))]
    records = score_queries(Reference(model, context, seed), queries, trial)

    plain = pool.plain(rng)
    labels = noisy_labels(np.concatenate([context.y, plain.y]), context.classes, rng.random(), rng)
    labels[:cut] = (
        np.where(labels[:cut] < 0, context.y, labels[:cut]) if context.classes else labels[:cut]
    )
    relabelled = {"label_noise": (labels[:cut].astype(context.y.dtype), labels[cut:])}
    if trial.judge:
        relabelled["shuffled_labels"] = (rng.permutation(context.y), plain.y)
    for kind, (context_y, query_y) in relabelled.items():
        reference = Reference(model, replace(context, y=context_y), seed)
        simpler = replace(trial, rivals=trial.rivals and kind in POOLED)
        records += score_queries(reference, [(kind, Query(plain.x, query_y))], simpler)
    return records


def score_queries(
    reference: Reference, queries: list[tuple[str, Query]], trial: Trial
) -> list[Record]:
    """Assess each named query as an audit would, and set the truth beside that."""
    assessor, unit = Assessor(reference, calibration=trial.calibration), reference.unit
    extra = TrialSignals(reference) if trial.rivals else None
    records, seen = [], []
    for kind, query in queries:
        measured = assessor.measure(query.x)
        errors = measured.prediction.errors(query.y) / unit
        record = {
            "task": reference.context.task,
            "shift": kind,
            "rows": len(query.y),
            "truth": float(errors.mean()),
            **measured.signals,
        }
        if extra:
            record |= extra.measure(measured) | _published(reference, measured)
        if trial.judge:
            record |= _judged(assessor, measured, query, errors)
        records.append(record)
        seen.append((query.x, measured.prediction))
    if trial.nannyml and trial.rivals:
        for record, value in zip(
            records, nannyml_estimates(trial.nannyml, reference, seen), strict=True
        ):
            record["nannyml"] = None if value is None else value / unit
    return records


def _published(reference: Reference, measured: Measurement) -> Record:
    held, y, query = reference.prediction, reference.y, measured.prediction
    sides = published.query_probabilities(
        reference.context.x[reference.held], measured.drift.x, reference.seed
    )
    record = {
        "domain_auc": roc_auc_score(np.repeat([0, 1], list(map(len, sides))), np.concatenate(sides))
    }
    if reference.context.classes:
        record["atc"] = published.atc(held, y, query)
        record["pape"] = published.pape(held, y, query, sides[0])
        record["cot"] = published.cot(y, query)
        record["em"] = published.prior_corrected(held, query)
    return record


def _judged(assessor: Assessor, measured: Measurement, query: Query, errors: np.ndarray) -> Record:
    reference = assessor.reference
    columns, owners = np.unique(reference.context.positions, return_inverse=True)
    names = [str(index) for index in range(len(columns))]
    judged = assessor.judge(measured, Limits(), names, np.zeros(len(owners), bool))
    kept = np.argsort(measured.row_errors, kind="stable")[: len(errors) * 9 // 10]
    record: Record = {
        "tabscope": judged.estimate["value"] / reference.unit,
        "low": judged.estimate["low"] / reference.unit,
        "high": judged.estimate["high"] / reference.unit,
        "verdict": judged.verdict,
        "named_first": int(int(judged.columns[0]["name"]) in owners[query.touched])
        if query.touched
        else None,
        "truth_without_flagged": float(errors[kept].mean()),
    }
    if reference.context.classes == 2:
        score = measured.prediction.distribution[:, 1]
        believed = performance.tempered(measured.prediction, judged.estimate["value"])[:, 1]
        rare = int(np.bincount(reference.context.y).argmin())
        score, believed = (score, believed) if rare else (1 - score, 1 - believed)
        for prefix, truth in (
            ("estimated", believed),
            ("true", 1.0 * (query.y == rare)),
            ("raw", score),
        ):
            measures = performance.at_threshold(score, truth, 0.5)
            record |= {f"{prefix}_{name}": value for name, value in measures.items()}
    return record
