"""Whole processes of ``tabscope audit``: beside NannyML, on a second core, and for the first time."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd
from tables import audit_command, tables
from threadpoolctl import threadpool_limits
from timing import THREADS, in_turn, process, timed

import tabscope


def against_nannyml() -> Iterator[str]:
    """Stored predictions of 1,200 + 800 rows, beside the NannyML in the Python named by $NANNYML"""
    if not (python := os.environ.get("NANNYML")):
        yield "skipped: NANNYML is not set"
        return
    peer = Path(__file__).parent / "baseline" / "peer_nannyml.py"
    for shifted in (False, True):
        with tables(shifted=shifted, stored=True) as folder:
            ours, theirs = in_turn(
                partial(process, *audit_command(folder)),
                partial(process, peer, folder, python=python, NML_DISABLE_USAGE_LOGGING="1"),
                rounds=5,
            )
        yield (
            f"{'shifted' if shifted else 'unshifted'}: {ours[0]:.2f} s against {theirs[0]:.2f} s: "
            f"{theirs[0] / ours[0]:.2f} times as fast, in {ours[1]:,.0f} MB against {theirs[1]:,.0f}"
        )


def warm() -> Iterator[str]:
    """In a warm process: an audit with its page, a further query on an Auditor, and a window"""
    with tables(query_rows=2400) as folder:
        context, query = (pd.read_csv(folder / name) for name in ("context.csv", "query.csv"))
    auditor, monitor = tabscope.Auditor(context), tabscope.Monitor(context)
    queries = (query[start : start + 800] for start in range(0, 2400, 800))
    batches = (query[start : start + 200] for start in range(0, 2400, 200))
    calls = {
        "1,200 + 800 rows": lambda: tabscope.audit(context, "y", query[:800]).to_html(),
        "a further 800 rows": lambda: auditor.audit(next(queries)).to_html(),
        "a window of 200 rows": lambda: monitor.update(next(batches)),
    }
    for name, call in calls.items():
        with threadpool_limits(1):
            yield f"{name}: {timed(call)[0]:.2f} s"


def second_core() -> Iterator[str]:
    """The audit on two threads against one"""
    for rows in (800, 60_000):
        with tables(query_rows=rows) as folder:
            one, two = in_turn(
                lambda: process(*audit_command(folder))[0],
                lambda: process(*audit_command(folder), **dict.fromkeys(THREADS, "2"))[0],
            )
        yield f"1,200 + {rows:,} rows: {two:.2f} s against {one:.2f} s: {one / two:.2f} times as fast"


def cold() -> Iterator[str]:
    """The first audit of 1,200 + 800 rows"""
    with tables() as folder:
        for name, cache in (
            ("empty", folder / "cache"),
            ("not writable", folder / "query.csv" / "cache"),
        ):
            only = {
                "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
                "NUMBA_CACHE_DIR": str(cache),
            }
            seconds, _, said = process(*audit_command(folder), **only)
            yield f"cache {name}: {seconds:.1f} s; says that it is compiling: {'Compiling' in said}"
