"""Whole processes: ``tabscope.read_table`` beside ``pandas.read_csv``, on files of 100 MB."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from timing import process

_TIMED = (
    "import sys, time; from {} import {} as read; started = time.process_time(); "
    "read(sys.argv[1], **{!r}); print(time.process_time() - started, file=sys.stderr)"
)


def _mixed(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "id": [f"C{n:08}" for n in rng.integers(10**8, size=rows)],
            "day": pd.Timestamp(2020, 1, 1) + pd.to_timedelta(rng.integers(2000, size=rows), "D"),
            "town": rng.choice(["Zürich", "Köln, Süd", "Oslo", "Riga"], rows),
            "grade": rng.choice(["A", "B", "C", ""], rows),
            **{f"count{i}": rng.integers(1000, size=rows) for i in range(4)},
            **{f"amount{i}": rng.lognormal(5, 1, rows).round(2) for i in range(4)},
            **{f"score{i}": rng.choice([1, np.nan], rows) * rng.random(rows) for i in range(2)},
        }
    )


def _files() -> Iterator[tuple[str, pd.DataFrame, dict[str, str]]]:
    rng = np.random.default_rng(0)
    yield "ids, dates, text and numbers", _mixed(rng, 1_080_000), {}
    yield "the same with decimal commas", _mixed(rng, 1_080_000), {"sep": ";", "decimal": ","}
    yield "20 columns of floats", pd.DataFrame(rng.normal(size=(260_000, 20))), {}
    yield "200 columns of small integers", pd.DataFrame(rng.integers(256, size=(140_000, 200))), {}


def against_pandas() -> Iterator[str]:
    """Reading 100 MB of CSV: the whole process, and the CPU time of the call alone"""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, frame, saving in _files():
            frame.add_prefix("c").to_csv(path, index=False, **saving)
            codes = (
                _TIMED.format("tabscope", "read_table", {}),
                _TIMED.format("pandas", "read_csv", saving),
            )
            runs = [[process("-c", code, path) for _ in range(5)] for code in codes]
            ours, theirs = (np.array(side, float).min(0) for side in runs)
            measures = ("{:.2f} s", "{:.0f} MB", "the call {:.2f} s")
            yield f"{name}, {path.stat().st_size / 1e6:.0f} MB: " + "; ".join(
                f"{form.format(a)}, {a / b:.2f} times"
                for form, a, b in zip(measures, ours, theirs, strict=True)
            )
