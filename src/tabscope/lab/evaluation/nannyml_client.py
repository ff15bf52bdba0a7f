"""NannyML as a rival. Its dependencies clash with ours, so it runs in another environment."""

import json
import os
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tabscope.core.errors import InputError
from tabscope.core.results import Record
from tabscope.estimation.fitted_context import FittedContext
from tabscope.models import Prediction

_TURN = threading.Lock()  # threads share the worker, whose replies do not say whom they answer


@cache
def _worker(python: str) -> "subprocess.Popen[str]":
    script = Path(__file__).with_name("nannyml_worker.py")
    environment = os.environ | {"NML_DISABLE_USAGE_LOGGING": "1"}
    pipe, silent = subprocess.PIPE, subprocess.DEVNULL
    try:
        return subprocess.Popen(
            [python, "-I", script],
            stdin=pipe,
            stdout=pipe,
            stderr=silent,
            env=environment,
            text=True,
        )
    except OSError as error:
        raise InputError(f"Cannot start {python}: {error.strerror}.") from error


def nannyml_estimates(
    python: str,
    fitted: FittedContext,
    positive: int | None,
    queries: list[tuple[np.ndarray, Prediction]],
) -> list[Record]:
    """CBPE's or DLE's estimates for each query, or none if NannyML refuses the table."""
    return _ask(python, fitted, positive, queries, {})


def nannyml_alerts(
    python: str,
    fitted: FittedContext,
    positive: int | None,
    queries: list[tuple[np.ndarray, Prediction, np.ndarray]],
) -> list[Record]:
    """Its alerts on each query: on the estimate, on drift, and on the error given these labels."""
    labels = {f"query{index}_y": y for index, (*_, y) in enumerate(queries)}
    return _ask(python, fitted, positive, [query[:2] for query in queries], labels | {"alerts": 1})


def _ask(
    python: str,
    fitted: FittedContext,
    positive: int | None,
    queries: list[tuple[np.ndarray, Prediction]],
    more: Record,
) -> list[Record]:
    reference = fitted.whole_reference if fitted.is_counted else fitted.reference
    arrays: dict[str, Any] = more | {
        "order": np.argsort(reference.rows),
        "classes": reference.sample.classes,
        "positive": positive or 0,
        "categorical": reference.sample.categorical,
        "unit": fitted.unit,
        "y": reference.sample.y,
        "queries": len(queries),
    }
    sides = {f"query{index}": query for index, query in enumerate(queries)}
    sides["held"] = (reference.sample.x, reference.prediction)
    for side, (x, prediction) in sides.items():
        arrays |= {f"{side}_x": x, f"{side}_point": prediction.point}
        arrays[f"{side}_distribution"] = prediction.distribution
    with _TURN, tempfile.TemporaryDirectory() as folder:
        worker = _worker(python)
        assert worker.stdin and worker.stdout
        np.savez(path := Path(folder, "case.npz"), **arrays)
        try:
            print(path, file=worker.stdin, flush=True)
            reply = json.loads(worker.stdout.readline())
        except (OSError, ValueError) as error:
            raise InputError(
                f"{python} could not run NannyML. Is nannyml installed there?"
            ) from error
    return reply if isinstance(reply, list) else [{} for _ in queries]
