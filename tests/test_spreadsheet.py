"""Tables written a batch at a time, against pandas writing them at once."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from tabscope import InputError
from tabscope.report.spreadsheet import _inert, table_bytes, table_writer

WORDS = ["a", "b, c", 'say "x"', "=1+1", "-5", "-x", " @a", "two\nlines", "\t", "é", "", None]


def awkward_frame(seed, rows=300):
    rng = np.random.default_rng(seed)
    floats = rng.standard_normal(rows) * 10.0 ** rng.integers(-12, 25, rows)
    floats[:9] = [0, -0.0, 1, np.nan, np.inf, 1e-4, 1e9, 1e16, 123456789]
    return pd.DataFrame(
        {
            "row": np.arange(rows),
            "id": [str(number) for number in rng.integers(0, 2**62, rows)],
            "=name, odd": pd.Series(rng.choice(np.array(WORDS, object), rows), dtype=object),
            "text": pd.array(rng.choice(np.array(WORDS, object), rows), "string"),
            "p": floats,
            "share": rng.random(rows).round(seed + 1),
            "small": rng.random(rows).astype(np.float32),
            "count": pd.array(rng.choice([1, 2, None], rows), "Int64"),
            "flag": rng.random(rows) < 0.5,
            "late": pd.Series([None] * (rows - 5) + ["x"] * 5, dtype=object),
        }
    )


def written_in_batches(frame, path, types=None):
    with table_writer(path, types) as write:
        for start in range(0, len(frame), 70):
            write(frame[start : start + 70])
        assert not path.exists()
    return path.read_bytes()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("name", "separator"), [("t.csv", ","), ("t.tsv", "\t")])
def test_text_is_what_pandas_writes(tmp_path, seed, name, separator):
    whole = awkward_frame(seed)
    for frame in (whole, whole[["text"]]):
        safe = frame.rename(columns=_inert)
        for column in safe.select_dtypes(exclude="number"):
            safe[column] = safe[column].map(_inert)
        expected = safe.to_csv(index=False, sep=separator, lineterminator="\n").encode()
        assert table_bytes(frame, tmp_path / name) == expected
        assert written_in_batches(frame, tmp_path / name) == expected
        (tmp_path / name).unlink()


def test_parquet_has_the_same_values_however_it_is_cut(tmp_path):
    frame, path, types = awkward_frame(0), tmp_path / "t.parquet", {"id": pa.int64()}
    whole = parquet.read_table(io.BytesIO(table_bytes(frame, path, types)))
    assert parquet.read_table(io.BytesIO(written_in_batches(frame, path, types))).equals(whole)
    assert whole["id"].to_pylist() == list(map(int, frame["id"]))


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_failure_leaves_the_earlier_file_and_nothing_else(tmp_path, name):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(InputError, match="midway"), table_writer(tmp_path / name) as write:
        write(awkward_frame(0))
        raise InputError("midway")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "earlier"}
