"""A monitor's segments, and the overview of many monitors."""

import contextlib
import gc
import io
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from release import ROOT
from scipy import special
from timing import in_turn, process

import tabscope
from tabscope.cli import main

_SEGMENTS, _REFERENCE_ROWS, _WINDOW_ROWS, _STATES = 20, 4000, 4000, 100
_FIRST_SHARE, _RISE = 0.1, 0.2
_WINDOWS = 5  # for each reference
_KINDS = {"classes": {}, "rare class": {"threshold": 0.15}, "skewed amounts": {}}
_LABELLED = {"unlabelled": 0.0, "partly labelled": 0.3, "labelled": 1.0, "harmed": 1.0}
# The kind, the rows of the reference and of a window, and the model.
_TIMED = (
    ("classes", 4000, 4000, "stored"),
    ("rare class", 4000, 4000, "stored"),
    ("skewed amounts", 4000, 4000, "stored"),
    ("classes", 4000, 1000, "stored"),
    ("classes", 40_000, 28_000, "stored"),
    ("rare class", 40_000, 28_000, "stored"),
    ("skewed amounts", 40_000, 28_000, "stored"),
    ("classes", 2000, 1000, "builtin"),
)


def rows(count: int, seed: int, kind: str = "classes", harmed: bool = False) -> pd.DataFrame:
    """Scored rows of 20 regions, which are not equally hard. The first has a tenth of the rows.

    In a table of ``classes`` that is ``harmed``, the first region's error rate is higher by 0.2.
    """
    rng = np.random.default_rng(seed)
    shares = np.r_[_FIRST_SHARE, np.full(_SEGMENTS - 1, (1 - _FIRST_SHARE) / (_SEGMENTS - 1))]
    region, x = rng.choice(_SEGMENTS, count, p=shares), rng.normal(size=(count, 3))
    ease = 1 + 0.5 * np.sin(region)
    signal = ease * (1.8 * x[:, 0] - x[:, 1] + 0.5 * x[:, 2])
    table = pd.DataFrame(x).add_prefix("x").assign(region=[f"R{n:02}" for n in region])
    if kind == "skewed amounts":
        score = np.exp(0.3 * signal)
        return table.assign(score=score, y=score * rng.lognormal(-0.32, 0.8, count))
    score = special.expit(signal - 5 if kind == "rare class" else signal)
    y = rng.random(count) < score
    if harmed:
        is_right = (region == 0) & (y == (score >= 0.5))
        y ^= is_right & (rng.random(count) < _RISE * (region == 0).sum() / is_right.sum())
    return table.assign(score=score, y=y.astype(int))


def _with_labels(table: pd.DataFrame, share: float, seed: int) -> pd.DataFrame:
    is_known = np.random.default_rng([seed, 1]).random(len(table)) < share
    return table.assign(y=table["y"].where(is_known))


def _monitor(
    reference: pd.DataFrame, window: int, kind: str = "classes", **options: object
) -> tabscope.Monitor:
    options = {"predictions": "score", "segment": "region", "notify": []} | _KINDS[kind] | options
    return tabscope.Monitor(reference, "y", window, **options)


def paged(
    kind: str,
    labelled: float,
    seeds: range,
    harmed: bool = False,
    reference_rows: int = _REFERENCE_ROWS,
) -> str:
    """How many windows page, with a new reference for each seed and this share of their labels."""
    found = []
    for seed in seeds:
        monitor = _monitor(rows(reference_rows, 2 * seed, kind), _WINDOW_ROWS, kind)
        stream = rows(_WINDOWS * _WINDOW_ROWS, 2 * seed + 1, kind, harmed)
        found += monitor.update(_with_labels(stream, labelled, seed))
    pages = sum(window.kind == "performance" for window in found)
    said = f"{kind}, {labelled:.0%} labelled: {pages} of {len(found)} windows page"
    if harmed:
        named = [[own["segment"] for own in window.failing_segments] for window in found]
        right, others = sum("R00" in own for own in named), sum(len(own) > 1 for own in named)
        return f"{said}; {right} name the region, and {others} another too"
    return f"{said}, {sum(bool(window.failing_segments) for window in found)} for a segment"


def false_pages() -> Iterator[str]:
    """Windows of 4,000 rows in 20 segments with no shift, five for each reference of 4,000 rows"""
    for kind in _KINDS:
        for labelled, references in ((1.0, 8), (0.3, 4), (0.0, 2)):
            yield paged(kind, labelled, range(references))


def true_pages() -> Iterator[str]:
    """The same, where the error rate of a tenth of the rows rises by 0.2"""
    for reference_rows in (_REFERENCE_ROWS, 1000):
        said = paged("classes", 1.0, range(8), True, reference_rows)
        yield f"a reference of {reference_rows:,} rows; {said}"


def _cpu_seconds(call: Callable[[], object]) -> float:
    began = time.process_time()
    call()
    return time.process_time() - began


def _next_window(monitor: tabscope.Monitor, batches: Iterator[pd.DataFrame]) -> float:
    return _cpu_seconds(partial(monitor.update, next(batches)))


def window_time() -> Iterator[str]:
    """The CPU time of a window with 20 segments, as a multiple of that without"""
    for kind, reference_rows, size, model in _TIMED:
        options = {} if model == "stored" else {"predictions": None, "ignore": ["score"]}
        reference, said = rows(reference_rows, 0, kind), []
        pair = [_monitor(reference, size, kind, segment=own, **options) for own in ([], "region")]
        for case, share in _LABELLED.items():
            batches = [rows(size, [len(said), n], kind, case == "harmed") for n in range(4)]
            batches = [_with_labels(batch, share, n) for n, batch in enumerate(batches)]
            if case != "harmed" or kind == "classes":
                calls = [partial(_next_window, monitor, iter(batches)) for monitor in pair]
                without, with_segments = in_turn(*calls, rounds=4)
                said.append(f"{case} {with_segments / without:.2f} (of {without:.2f} s)")
        yield f"{model}, {kind}, {size:,} rows: {', '.join(said)}"


def _command(*arguments: object) -> float:
    def run() -> None:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
            main([str(argument) for argument in arguments])

    return _cpu_seconds(run)


def overview() -> Iterator[str]:
    """The overview of 100 states, each of 24 windows with 20 segments, against the penguins' audit"""
    gc.set_threshold(100_000, 20, 100)  # as the program does
    with tempfile.TemporaryDirectory() as name:
        states = [Path(name, f"model-{number}") for number in range(_STATES)]
        monitor = _monitor(rows(_REFERENCE_ROWS, 0), 1000, state=states[0])
        monitor.update(rows(12_000, 1, harmed=True))
        monitor.update(rows(12_000, 2).drop(columns="y"))
        for state in states[1:]:
            shutil.copytree(states[0], state)
        page = ("--html", Path(name, "page.html"))
        audit = ("audit", ROOT / "examples" / "penguins.csv", "--target", "species", *page)
        commands = (("overview", *states, *page), audit)
        ours, theirs = in_turn(*(partial(_command, *own) for own in commands))
        yield f"in a warm process, {ours:.2f} s of CPU against {theirs:.2f} s: {ours / theirs:.2f} times"
        ours, theirs = in_turn(*(partial(_process_seconds, *own) for own in commands))
        yield f"as whole processes, {ours:.2f} s of CPU against {theirs:.2f} s: {ours / theirs:.2f} times"


def _process_seconds(*arguments: object) -> float:
    before = os.times()
    process("-m", "tabscope", *arguments)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])  # those of children, in user and in system mode
