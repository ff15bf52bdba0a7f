"""A table in time order: the estimate window by window, and the monitor's test beside two others."""

from pathlib import Path

import numpy as np
from scipy import stats

from tabscope.core.results import Record
from tabscope.estimation.calibration import Calibration
from tabscope.estimation.fitted_context import FittedContext
from tabscope.lab.evaluation import backtest, datasets, published
from tabscope.lab.evaluation.shifts import Query
from tabscope.models.in_context import InContext
from tabscope.models.registry import shared_model
from tabscope.monitor import alarm

RATE = 0.05
_REFERENCE, _WINDOW, _WINDOWS, _SHUFFLED_REFERENCES = 1000, 200, 40, 10


def _detections(fitted: FittedContext, x: np.ndarray, rng: np.random.Generator) -> Record:
    """Whether each detector alarms, at one false-alarm rate."""
    ours = fitted.context.x
    columns = stats.ks_2samp(ours, x, nan_policy="omit", method="asymp").pvalue
    sides = published.query_probabilities(ours, x, fitted.seed)
    separation = stats.mannwhitneyu(*sides, alternative="less").pvalue
    return {
        "alarm": int(alarm.examine(fitted, fitted.context.query(x), RATE, rng).p_value <= RATE),
        "alarm_ks": int(np.nanmin(columns) * len(columns) <= RATE),
        "alarm_classifier": int(separation <= RATE),
    }


def stream_job(
    source: str, model: str, seed: int, trial: Record, calibration: Path | None
) -> list[Record]:
    """The first rows are the reference, and windows are spread over the rest.

    The same detectors then run on shuffled rows, where every alarm is false.
    """
    table, judgement = datasets.labelled_table(source)
    rng, count = np.random.default_rng(seed), len(table.frame)
    cut = min(trial.get("context_rows", _REFERENCE), count // 3)
    size = min(trial.get("query_rows", _WINDOW), cut)

    def opened(order: np.ndarray, most: int) -> tuple[FittedContext, list[Query]]:
        context, x, y = datasets.split(table, judgement, order[:cut], order[cut:])
        starts = size * np.unique(np.linspace(0, len(y) // size - 1, most).astype(int))
        windows = [Query(x[at : at + size], y[at : at + size]) for at in starts]
        return FittedContext.of(InContext(shared_model(model)), context, seed), windows

    fitted, windows = opened(np.arange(count), 3 if trial else _WINDOWS)
    assessor = backtest.assessor_of(fitted, Calibration.load(calibration, judgement.task).widths)
    records = []
    for window in windows:
        evidence = assessor.evidence(fitted.context.query(window.x))
        scored = backtest.without_labels(assessor.assess(evidence), assessor, window)
        records.append({"shift": "time"} | scored | _detections(fitted, window.x, rng))
    for _ in range(1 if trial else _SHUFFLED_REFERENCES):
        fitted, windows = opened(rng.permutation(count)[: cut + 12 * size], 12)
        about = {"task": judgement.task, "shift": "shuffled_stream"}
        records += [about | _detections(fitted, window.x, rng) for window in windows]
    return records
