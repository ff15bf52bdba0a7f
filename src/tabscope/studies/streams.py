"""A table in time order: the estimate window by window, and the monitor's test beside two others."""

from typing import Any

import numpy as np
from scipy import stats

from tabscope.core.results import Record
from tabscope.evaluation import datasets, published
from tabscope.evaluation.backtest import Trial, score_queries
from tabscope.evaluation.shifts import Query
from tabscope.monitor import alarm
from tabscope.reliability.reference import Reference
from tabscope.studies.runner import cached_model

RATE = 0.05
_REFERENCE, _WINDOW, _WINDOWS, _SHUFFLED_REFERENCES = 1000, 200, 40, 10


def _detections(reference: Reference, x: np.ndarray, rng: np.random.Generator) -> Record:
    """Whether each detector alarms, at one false-alarm rate."""
    ours = reference.context.x
    columns = stats.ks_2samp(ours, x, nan_policy="omit", method="asymp").pvalue
    sides = published.query_probabilities(ours, x, reference.seed)
    separation = stats.mannwhitneyu(*sides, alternative="less").pvalue
    return {
        "alarm": int(alarm.examine(reference, x, RATE, rng).p_value <= RATE),
        "alarm_ks": int(np.nanmin(columns) * len(columns) <= RATE),
        "alarm_classifier": int(separation <= RATE),
    }


def stream_job(
    source: str, model: str, target: str | None, seed: int, trial: Record, **paths: Any
) -> list[Record]:
    """The first rows are the reference, and windows are spread over the rest.

    The same detectors then run on shuffled rows, where every alarm is false.
    """
    table, decided = datasets.labelled_table(source, target)
    rng, count = np.random.default_rng(seed), len(table.frame)
    cut = min(trial.get("context_rows", _REFERENCE), count // 3)
    size = min(trial.get("query_rows", _WINDOW), cut)

    def opened(order: np.ndarray, most: int) -> tuple[Reference, list[Query]]:
        context, x, y = datasets.split(table, decided, order[:cut], order[cut:])
        starts = size * np.unique(np.linspace(0, len(y) // size - 1, most).astype(int))
        windows = [Query(x[at : at + size], y[at : at + size]) for at in starts]
        return Reference(cached_model(model), context, seed), windows

    full = Trial(**trial, **paths)
    reference, windows = opened(np.arange(count), 3 if trial else _WINDOWS)
    scored = score_queries(reference, [("time", window) for window in windows], full)
    records = [r | _detections(reference, w.x, rng) for r, w in zip(scored, windows, strict=True)]
    for _ in range(1 if trial else _SHUFFLED_REFERENCES):
        reference, windows = opened(rng.permutation(count)[: cut + 12 * size], 12)
        about = {"task": decided.task, "shift": "shuffled_stream"}
        records += [about | _detections(reference, window.x, rng) for window in windows]
    return records
