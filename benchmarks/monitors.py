"""A monitor with a long history, and with long windows."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import long_tables
import numpy as np
import pandas as pd
import release
from sklearn.datasets import make_classification
from timing import in_turn, process

import tabscope

_BATCHES, _ROWS, _PER_WINDOW = 1000, 50, 4
_WINDOWS, _WINDOW_ROWS, _MILLION = 6, 28_000, 1_000_000
# Each of the folder's batches makes a window, and then come all their labels.
_PROGRAM = """
import pathlib, sys, tempfile
import tabscope

folder = pathlib.Path(sys.argv[1])
with tempfile.TemporaryDirectory() as state:
    options = {"window": int(sys.argv[2]), "id": "key", "predictions": "score", "state": state}
    monitor = tabscope.Monitor(folder / "reference.parquet", "y", **options)
    for batch in sorted(folder.glob("batch-*.parquet")):
        monitor.update(batch)
    windows = monitor.add_labels(folder / "labels.parquet")
    assert all(window.observed["rows"] == window.rows for window in windows)
    size = pathlib.Path(state, "state.db").stat().st_size
    print(size / sum(window.rows for window in windows), file=sys.stderr)
"""


def history() -> Iterator[str]:
    """1,000 batches of 50 rows with ids, into windows of 200, each with the last window's labels"""
    x, y = make_classification(1000 + _BATCHES * _ROWS, 10, random_state=0)
    table, seconds = pd.DataFrame(x).add_prefix("x").assign(key=range(len(y)), y=y), []
    with tempfile.TemporaryDirectory() as folder:
        monitor = tabscope.Monitor(table[:1000], "y", _ROWS * _PER_WINDOW, id="key", state=folder)
        for start in range(1000, len(table), _ROWS):
            began = time.process_time()
            if monitor.update(table[start : start + _ROWS].drop(columns="y")):
                monitor.add_labels(table[["key", "y"]][: start + _ROWS][-_ROWS * _PER_WINDOW :])
            seconds.append(time.process_time() - began)
        size = Path(folder, "state.db").stat().st_size
    early, late = np.mean(seconds[4:16]), np.mean(seconds[-12:])
    yield (
        f"around the 10th {early:.3f} s of CPU, and up to the 1,000th {late:.3f} s: "
        f"{late / early:.2f} times; the state has {size / 1e6:.0f} MB"
    )


def _write_stream(folder: Path, windows: int, size: int) -> None:
    """A scored reference, a batch for each window, and their labels in a random order."""
    model = long_tables.fitted_model()

    def scored(count: int, seed: int) -> pd.DataFrame:
        table = long_tables.rows(count, seed)
        return table.assign(score=model.predict_proba(table.drop(columns="y"))[:, 1])

    scored(long_tables.REFERENCE_ROWS, 2).to_parquet(folder / "reference.parquet")
    stream = scored(windows * size, 3).assign(key=range(windows * size))
    for index in range(windows):
        batch = stream[index * size : (index + 1) * size].drop(columns="y")
        batch.to_parquet(folder / f"batch-{index}.parquet", index=False)
    labels = stream[["key", "y"]].sample(frac=1, random_state=0)
    labels.to_parquet(folder / "labels.parquet", index=False)


def _monitored(folder: Path, size: int, tree: Path) -> tuple[float, float, float]:
    """Seconds, peak megabytes, and bytes of state a row."""
    seconds, peak, said = process("-c", _PROGRAM, folder, size, PYTHONPATH=str(tree / "src"))
    return seconds, peak, float(said.split()[-1])


def six_windows() -> Iterator[str]:
    """Against 0.2.0: the whole process of six windows of 28,000 rows, and then all their labels"""
    with tempfile.TemporaryDirectory() as name:
        _write_stream(Path(name), _WINDOWS, _WINDOW_ROWS)
        runs = (partial(_monitored, Path(name), _WINDOW_ROWS, tree) for tree in release._trees())
        then, now = in_turn(*runs, rounds=1)
    yield (
        f"{now[0]:.3g} s against {then[0]:.3g} s: {then[0] / now[0]:.2f} times as fast, "
        f"in {now[1]:,.0f} MB against {then[1]:,.0f}, with {now[2]:.0f} bytes of state a row "
        f"against {then[2]:.0f}"
    )


def million() -> Iterator[str]:
    """The whole process of a window of a million rows with whole-number ids, and then its labels"""
    with tempfile.TemporaryDirectory() as name:
        _write_stream(Path(name), 1, _MILLION)
        seconds, peak, per_row = _monitored(Path(name), _MILLION, release.ROOT)
    yield (
        f"{seconds:.3g} s in {peak:,.0f} MB, which is {peak / 1000:.2f} of the 1 GB allowed; "
        f"{per_row:.0f} bytes of state a row, which is {per_row / 100:.2f} of the 100 allowed"
    )
