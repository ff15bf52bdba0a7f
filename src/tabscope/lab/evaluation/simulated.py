"""The backtest of one table under simulated shifts."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tabscope.core.results import Record
from tabscope.estimation.calibration import Calibration
from tabscope.estimation.fitted_context import FittedContext
from tabscope.lab.evaluation import backtest, datasets
from tabscope.lab.evaluation.labelling import asked
from tabscope.lab.evaluation.shifts import POOLED, SHIFTS, Pool, Query, noisy_labels
from tabscope.models import Network
from tabscope.models.in_context import InContext

_POOL_ROWS = 3000


@dataclass(frozen=True)
class Trial:
    """How much to do on each table."""

    context_rows: int = 600
    query_rows: int = 300
    repeats: int = 2


def simulated_table(
    source: str, network: Network, trial: Trial, seed: int, calibration: Path | None
) -> list[Record]:
    """One record per query."""
    table, judgement = datasets.labelled_table(source)
    rng = np.random.default_rng([seed, len(table.frame), *judgement.name.encode()])
    order = rng.permutation(len(table.frame))
    cut = min(trial.context_rows, len(order) * 2 // 5)
    context, x, y = datasets.split(table, judgement, order[:cut], order[cut : cut + _POOL_ROWS])
    pool, model = Pool(context, x, y, trial.query_rows, seed), InContext(network)
    widths = Calibration.load(calibration, context.task).widths

    def scored(fitted: FittedContext, kind: str, query: Query) -> Record:
        assessor = backtest.assessor_of(fitted, widths)
        evidence = assessor.evidence(context.query(query.x))
        first = assessor.assess(evidence)
        record = {"shift": kind} | backtest.without_labels(first, assessor, query)
        if kind == "none":
            record |= backtest.with_labels(evidence, assessor, query, "30", asked(first, 30))
        return record

    kinds = [kind for kind in SHIFTS if kind in POOLED for _ in range(trial.repeats)]
    kinds += [kind for kind in SHIFTS if kind not in POOLED]
    fitted = FittedContext.of(model, context, seed)
    records = [scored(fitted, kind, query) for kind in kinds if (query := SHIFTS[kind](pool, rng))]

    plain = pool.plain(rng)
    noisy = noisy_labels(np.concatenate([context.y, plain.y]), context.classes, rng.random(), rng)
    if context.classes:
        noisy[:cut] = np.where(noisy[:cut] < 0, context.y, noisy[:cut])
    relabelled = {
        "label_noise": (noisy[:cut].astype(context.y.dtype), noisy[cut:]),
        "shuffled_labels": (rng.permutation(context.y), plain.y),
    }
    for kind, (context_y, query_y) in relabelled.items():
        records.append(
            scored(
                FittedContext.of(model, replace(context, y=context_y), seed),
                kind,
                Query(plain.x, query_y),
            )
        )
    return records
