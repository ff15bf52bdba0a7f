"""A monitor with a long history."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

import tabscope

_BATCHES, _ROWS, _PER_WINDOW = 1000, 50, 4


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
