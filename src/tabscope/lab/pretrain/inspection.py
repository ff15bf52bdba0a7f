"""``tabscope inspect-corpus``: what pre-training would make of some tables, without training."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from tabscope.core.results import Record
from tabscope.lab.pretrain import usefulness
from tabscope.lab.pretrain.corpus import MIN_ROWS, prepare_tables
from tabscope.lab.pretrain.settings import Settings
from tabscope.tables import ReadOptions

FORMAT = 1


def inspect_corpus(
    paths: Sequence[Path],
    settings: Settings,
    ignore: Sequence[str] = (),
    options: ReadOptions | None = None,
) -> Record:
    """Each table's cleaning, near-duplicates, tasks and predicted usefulness, the best first."""
    predictor, tables = usefulness.Usefulness(pd.read_csv(usefulness.MEASURED)), []
    for whole, columns, record in prepare_tables(paths, settings.corpus, (), ignore, options):
        table, kept = whole.with_columns(columns), len(columns)
        usable = kept > 1 and record.rows >= MIN_ROWS
        tasks = usefulness.task_count(table, settings.sampler.max_features) if usable else 0
        tables.append(
            {
                **asdict(record),
                "kept": kept,
                "targets": usefulness.usable_targets(table) if usable else 0,
                "log10_tasks": math.log10(tasks) if tasks else None,
                # The predictor was fitted and checked on tables that had not been cleaned.
                "usefulness": predictor.predict(usefulness.properties(whole)) if tasks else None,
            }
        )
    tables.sort(key=lambda table: -(table["usefulness"] or 0))
    return {"format": FORMAT, "tables": tables, "predictor": predictor.accuracy()}
