"""Whole processes: ``tabscope audit``, with its page and JSON, beside ``tabscope predict``."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from sklearn.datasets import make_classification
from timing import process


@contextmanager
def _commands(times: int) -> Iterator[tuple[list[object], list[object], Path]]:
    """The two commands, on 20 columns of which one is rescaled in the query, so every signal runs."""
    x, y = make_classification(1300 * times, 20, n_informative=8, random_state=0)
    table = pd.DataFrame(x).add_prefix("x").assign(y=y)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table[: 1000 * times].to_csv(folder / "context.csv", index=False)
        table[1000 * times :].eval("x0 = x0 * 10").to_csv(folder / "query.csv", index=False)
        shared = [folder / "context.csv", "--target", "y", "--query", folder / "query.csv"]
        audit = [
            "-m",
            "tabscope",
            "audit",
            *shared,
            "--html",
            folder / "a.html",
            "--json",
            folder / "a.json",
        ]
        yield audit, ["-m", "tabscope", "predict", *shared, "--out", folder / "p.csv"], folder


def against_predict() -> Iterator[str]:
    """The audit of 1,000 + 300 rows, with the compile cache warm"""
    with _commands(1) as (audit, predict, _):
        ours, plain = (min(process(*command)[0] for _ in range(3)) for command in (audit, predict))
    yield f"{ours:.2f} s against {plain:.2f} s to predict: {ours / plain:.2f} times the time"


def large() -> Iterator[str]:
    """The audit of 10,000 + 3,000 rows"""
    with _commands(10) as (audit, predict, _):
        (ours, peak, _), (plain, plain_peak, _) = process(*audit), process(*predict)
    yield f"{ours:.1f} s and {peak:.0f} MB, against {plain:.1f} s and {plain_peak:.0f} MB to predict"


def cold() -> Iterator[str]:
    """The first audit of 1,000 + 300 rows"""
    with _commands(1) as (audit, _, folder):
        for name, cache in (
            ("empty", folder / "cache"),
            ("not writable", folder / "query.csv" / "cache"),
        ):
            only = {
                "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
                "NUMBA_CACHE_DIR": str(cache),
            }
            seconds, _, said = process(*audit, **only)
            yield f"cache {name}: {seconds:.1f} s; says that it is compiling: {'Compiling' in said}"
