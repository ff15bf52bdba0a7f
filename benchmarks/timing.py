"""Timing in this process and of other processes."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def timed(function: Callable[..., Any], *arguments: Any, repeats: int = 3) -> tuple[float, Any]:
    """The least of several wall times, and the result."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - started)
    return min(times), result


def in_turn(*calls: Callable[[], Any], rounds: int = 3) -> list[Any]:
    """The least result of each. They take turns, since a shared machine's speed wanders."""
    results = [[call() for call in calls] for _ in range(rounds)]
    return [min(own) for own in zip(*results, strict=True)]


def process(
    *arguments: object, python: str = sys.executable, **environment: str
) -> tuple[float, float, str]:
    """Wall seconds, peak megabytes and standard error of a new Python on one thread."""
    one_thread = dict.fromkeys(THREADS, "1")
    # A child inherits its parent's peak memory, so a small Python stands between.
    between = (
        "import resource, subprocess, sys, time; started = time.perf_counter(); "
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", between, python, *map(str, arguments)]
    done = subprocess.run(
        command, env=os.environ | one_thread | environment, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(done.stderr)
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), done.stderr
