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
from tabscope.models import Prediction
from tabscope.reliability.reference import Reference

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
    python: str, reference: Reference, queries: list[tuple[np.ndarray, Prediction]]
) -> list[float | None]:
    """CBPE's or DLE's estimate for each query, or None for all if NannyML refuses the table."""
    arrays: dict[str, Any] = {
        "classes": reference.context.classes,
        "y": reference.y,
        "queries": len(queries),
    }
    sides = {f"query{index}": query for index, query in enumerate(queries)}
    sides["held"] = (reference.context.x[reference.held], reference.prediction)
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
    return reply if isinstance(reply, list) else [None] * len(queries)
