"""Whole processes of ``tabscope audit``: beside NannyML, on a second core, and for the first time."""

import os
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from release import audit_command, tables
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from timing import THREADS, in_turn, process


def against_nannyml() -> Iterator[str]:
    """Stored predictions of 1,200 + 800 rows, beside the NannyML in the Python named by $NANNYML"""
    if not (python := os.environ.get("NANNYML")):
        yield "skipped: NANNYML is not set"
        return
    with tables(800) as folder:
        context, query = (pd.read_csv(folder / name) for name in ("context.csv", "query.csv"))
        x, y, model = context.drop(columns="y"), context["y"], LogisticRegression()
        context["score"] = cross_val_predict(model, x, y, method="predict_proba")[:, 1]
        query["score"] = model.fit(x, y).predict_proba(query)[:, 1]
        context.to_csv(folder / "context.csv", index=False)
        query.to_csv(folder / "query.csv", index=False)
        command = [*audit_command(folder), "--predictions", "score", "--positive", "1"]
        peer = Path(__file__).parent / "baseline" / "peer_nannyml.py"
        ours, theirs = in_turn(
            lambda: process(*command)[0],
            lambda: process(peer, folder, python=python, NML_DISABLE_USAGE_LOGGING="1")[0],
        )
    yield f"{ours:.2f} s against {theirs:.2f} s: {theirs / ours:.2f} times as fast"


def second_core() -> Iterator[str]:
    """The audit on two threads against one"""
    for rows in (800, 60_000):
        with tables(rows) as folder:
            one, two = in_turn(
                lambda: process(*audit_command(folder))[0],
                lambda: process(*audit_command(folder), **dict.fromkeys(THREADS, "2"))[0],
            )
        yield f"1,200 + {rows:,} rows: {two:.2f} s against {one:.2f} s: {one / two:.2f} times as fast"


def cold() -> Iterator[str]:
    """The first audit of 1,200 + 800 rows"""
    with tables(800) as folder:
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
