"""The monitor on real streams: its alarms with no labels, a few and all, and what adapting gains.

In a data folder, the streams are the tables of ``shifts`` that are split by time, and those of
``drift``. In any other folder they are all the tables. Errors are in the context's unit.
"""

import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from tabscope.core.errors import InputError
from tabscope.core.results import Record
from tabscope.estimation import calibration
from tabscope.estimation.calibration import Calibration
from tabscope.estimation.fitted_context import FittedContext
from tabscope.lab.evaluation import backtest, datasets
from tabscope.lab.evaluation.domains import DOMAIN
from tabscope.lab.evaluation.nannyml_client import nannyml_alerts
from tabscope.lab.evaluation.replay import Replay, is_split_by_time, replay_of
from tabscope.lab.evaluation.rivals import rival_prediction
from tabscope.lab.studies.monitoring_page import ASKED, sections
from tabscope.lab.studies.runner import Job, file_hash, table_identity
from tabscope.lab.studies.scoring import named_tables
from tabscope.lab.studies.study import Setup, Study
from tabscope.models.in_context import InContext
from tabscope.models.registry import shared_model
from tabscope.monitor.adapting import MOST_ROWS
from tabscope.monitor.assessor import WindowAssessor
from tabscope.monitor.batch import Batch
from tabscope.monitor.cutting import Cutting
from tabscope.monitor.history import History
from tabscope.monitor.labels import LabelTable, by_number
from tabscope.monitor.records import About
from tabscope.monitor.sampled import WindowRows
from tabscope.monitor.store import Store
from tabscope.monitor.stream import Stream
from tabscope.monitor.window import Window
from tabscope.tables.ids import TEXT

RATE = 0.05


def _run(
    assessor: WindowAssessor, replay: Replay, labels: int | None, adapts: bool = False
) -> list[tuple[Window, Window]]:
    """Each window when it closes, and once ``labels`` of its rows, or all, have been labelled."""

    def begin(history: History) -> None:
        classes = list(range(replay.context.classes))
        history.about = About(setup={"classes": classes}, new_labels="class")

    found = []
    with Store(None, begin).changing() as history:
        stream = Stream(history, lambda: assessor, Cutting(sys.maxsize, dated=False), adapts)
        for index, (query, y) in enumerate(replay.windows):
            first = history.about.rows
            stream.take_table("", [Batch.of_sample(query, assessor.predict)])
            stream.close()
            closed, asked = history.window(index).result(), first + np.arange(len(y))[:labels]
            if labels:
                asked = assessor.rows_to_label(WindowRows(history.rows, index), "class", labels)
            given = pd.DataFrame({"y": 1.0 * y[asked - first], "text": "new"}).astype(
                {"text": TEXT}
            )
            stream.take_labels([LabelTable("", by_number(given, asked))])
            found.append((closed, history.window(index).result()))
    return found


def _refitted(replay: Replay, index: int, seed: int) -> float:
    """LightGBM's error on a window, fitted on the reference and the labelled rows before it."""
    context, (query, y) = replay.context, replay.windows[index]
    earlier_x = np.vstack([context.x[:0], *(own.x for own, _ in replay.windows[:index])])
    earlier_y = np.concatenate([context.y[:0], *(own for _, own in replay.windows[:index])])
    kept = np.flatnonzero((earlier_y >= 0) | (not context.classes))[-MOST_ROWS:]
    both = context.extended(earlier_x[kept], earlier_y[kept])
    return float(rival_prediction("lightgbm", both, query.x, seed).errors(y).mean())


def stream_job(
    source: str, model: str, task: str | None, seed: int, lightgbm: bool, nannyml: str | None
) -> list[Record]:
    """One record per window of a table."""
    replay = replay_of(source, task, seed)
    context, count = replay.context, len(replay.windows)
    fitted = FittedContext.of(InContext(shared_model(model)), context, seed)
    queries = backtest.assessor_of(fitted, Calibration.load(None, context.task).widths)
    assessor, unit = WindowAssessor(queries, RATE, remembered=count), fitted.unit
    none, few, every = (_run(assessor, replay, labels) for labels in (0, ASKED, None))
    adapting, records = _run(assessor, replay, None, adapts=True), []
    for index in range(count):
        seen = {
            "none": none[index][0],
            "few": few[index][1],
            "late": every[index][0],
            "all": every[index][1],
            "adapting": adapting[index][0],
        }
        truth, adaptation = seen["all"].observed, adapting[index][1].adaptation
        assert truth
        record = {
            "task": context.task,
            "window": index,
            "rows": seen["all"].rows,
            "cross_validation": fitted.reference.error / unit,
            "truth": truth["value"] / unit,
            "adapted": (adaptation["after"] if adaptation else truth["value"]) / unit,
            "lasting": int(seen["all"].lasting_since is not None),
            "lightgbm": _refitted(replay, index, seed) / unit if lightgbm else None,
        }
        for name, window in seen.items():
            value = window.metrics[window.estimate["metric"]]["value"] / unit
            record |= {name: window.kind or "quiet", f"{name}_verdict": window.verdict}
            record[f"{name}_value"] = value
        records.append(record)
    if not nannyml:
        return records
    predicted = [(q.x, fitted.audited.predictor.predict(q), y) for q, y in replay.windows]
    theirs = nannyml_alerts(nannyml, fitted, queries.decision.positive, predicted)
    return [record | more for record, more in zip(records, theirs, strict=True)]


def _streams(data: Path | None) -> dict[tuple[str, str], str]:
    """By split and name."""
    if data is None:
        return {("other", name): name for name in list(datasets.BUNDLED)[::2]}
    folders = {"dev": "shifts/dev", "eval": "shifts/eval", "drift": "drift"}
    found = {split: data / name for split, name in folders.items() if (data / name).is_dir()}
    return {
        (split, table): source
        for split, folder in (found or {"other": data}).items()
        for table, source in named_tables(folder).items()
        if table != "manifest"
        and (
            DOMAIN not in (frame := datasets.labelled_table(source)[0].frame)
            or is_split_by_time(frame)
        )
    }


def _grid(setup: Setup) -> list[Job]:
    data, jobs, lightgbm = setup.data_folder(), [], bool(find_spec("lightgbm"))
    tasks = datasets.tasks_by_manifest(data / "shifts") if data else {}
    for (split, table), source in _streams(data).items():
        task = datasets.labelled_table(source, None, tasks.get(source))[1].task
        for spec, name, weights in setup.hashed_models():
            if task == "regression" and not shared_model(spec).regresses:
                continue
            depends = (*table_identity(source), weights, file_hash(calibration.SHIPPED))
            jobs.append(
                Job(
                    stream_job,
                    {"task": task, "seed": setup.seed, "lightgbm": lightgbm},
                    {"source": source, "model": spec, "nannyml": setup.nannyml},
                    (*depends, f"nannyml {bool(setup.nannyml)}"),
                    {"model": name, "split": split, "table": table},
                )
            )
    if not jobs:
        raise InputError(f"{data} holds no table in time order.")
    return jobs


STUDY = Study("monitoring", "Does the monitor page for harm, and only for harm?", _grid, sections)
