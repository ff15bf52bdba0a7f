"""Text keeps its characters, and each of Arrow's types is read or refused in words."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from tabscope import InputError, read_table
from tabscope.tables import Preparation, load

DAYS = [dt.date(1970, 1, 2), dt.date(9999, 12, 31), None]
DAY_SECONDS = [86400, 253402214400]
WORDS = ["a", "b", None]
TYPES = {
    "nanoseconds": (pa.array([10**18, 2 * 10**18, None], pa.timestamp("ns")), [1e9, 2e9]),
    "zoned": (pa.array([10**18, 2 * 10**18, None], pa.timestamp("ns", "Asia/Tokyo")), [1e9, 2e9]),
    "date32": (pa.array(DAYS), DAY_SECONDS),
    "date64": (pa.array(DAYS, pa.date64()), DAY_SECONDS),
    "dictionary of dates": (pa.array(DAYS).dictionary_encode(), DAY_SECONDS),
    "time32": (pa.array([1, 5000, None], pa.time32("s")), [1, 5000]),
    "time64": (pa.array([1001, 5 * 10**12, None], pa.time64("ns")), [1e-6, 5000]),
    "duration": (pa.array([10**9, 5 * 10**12, None], pa.duration("ns")), [1, 5000]),
    "decimal": (pa.array([Decimal("1.5"), Decimal("2.25"), None]), [1.5, 2.25]),
    "float16": (pa.array(np.array([1.5, 2, np.nan], "f2")), [1.5, 2]),
    "int8": (pa.array([1, 5, None], pa.int8()), [1, 5]),
    "uint64": (pa.array([2**64 - 2, 2**64 - 1, None], pa.uint64()), [0, 1]),
    "boolean": (pa.array([False, True, None]), [0, 1]),
    "dictionary": (pa.array(WORDS).dictionary_encode(), [0, 1]),
    "large string": (pa.array(WORDS, pa.large_string()), [0, 1]),
    "string view": (pa.array(WORDS, pa.string_view()), [0, 1]),
    "binary view": (pa.array([b"a", b"b", None], pa.binary_view()), [0, 1]),
    "list": (pa.array([[1], [2], None]), [0, 1]),
    "struct": (pa.array([{"a": 1}, {"a": 2}, None]), [0, 1]),
    "map": (pa.array([[("a", 1)], [("b", 1)], None], pa.map_(pa.string(), pa.int8())), [0, 1]),
}


def sources(table, folder):
    parquet.write_table(table, folder / "t.parquet")
    backed = table.to_pandas(types_mapper=pd.ArrowDtype)
    return [folder / "t.parquet", table, backed, pl.from_arrow(table)]


@pytest.mark.parametrize("name", TYPES)
def test_an_arrow_type_gives_the_same_numbers_from_every_source(tmp_path, name):
    cells, values = TYPES[name]
    for source in sources(pa.table({"empty": pa.nulls(3), "v": cells}), tmp_path):
        table = load(source, "t")
        found = Preparation.fit(table).encode(table)
        np.testing.assert_array_equal(found.x[:, 0], [*values, np.nan])
        assert not found.flags


def test_whole_numbers_with_gaps_keep_their_type_and_digits(tmp_path):
    cells = pa.array([2**62 + 1, None, 2**62 + 2])
    for source in sources(pa.table({"id": cells}), tmp_path):
        assert pa.table(load(source, "t").frame)["id"].combine_chunks() == cells


def test_a_type_that_cannot_be_read_is_refused_in_words(tmp_path):
    wide = pl.DataFrame({"v": pl.Series([1, 2**100], dtype=pl.Int128)})
    wide.write_parquet(tmp_path / "t.parquet")
    union = pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1]), pa.array(["a"])])
    endless = pa.array([2**31 - 1], pa.date32())
    for source in (wide, tmp_path / "t.parquet", pa.table({"v": union}), pa.table({"v": endless})):
        with pytest.raises(InputError, match="Cannot read"):
            load(source, "t")


def test_a_parquet_file_keeps_the_frame_that_pandas_reads(tmp_path):
    columns = {
        "time": pd.date_range("2024", periods=3, tz="Asia/Tokyo"),
        "kind": pd.Categorical(["b", "a", "b"], ["c", "b", "a"]),
        "text": [" 007", "NA", None],
        "count": pa.array([1, None, 3]),
    }
    parquet.write_table(pa.table(columns), path := tmp_path / "t.parquet")
    table = load(path, "t")
    pd.testing.assert_frame_equal(table.original, pd.read_parquet(path))
    assert read_table(path)["count"].dtype == float


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("values", [["≥65", "<65"], ["≤5", ">5"], ["Ã©", "é"], ["東京", "→"]])
def test_unicode_is_read_as_it_was_written(tmp_path, encoding, values):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=200).round(2), "v": rng.choice(values, 200)})
    rows.assign(y=rng.choice(["yes", "no"], 200)).to_csv(
        tmp_path / "t.csv", index=False, encoding=encoding
    )
    assert read_table(tmp_path / "t.csv")[["x", "v"]].to_dict("list") == rows.to_dict("list")


def test_one_late_byte_makes_a_file_windows_1252(tmp_path):
    (tmp_path / "t.csv").write_text("v,x\n" + "tea,1\n" * 5000 + "café,2\n", "cp1252")
    assert read_table(tmp_path / "t.csv")["v"].iloc[-1] == "café"


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "holds no table"),
        (b"\xef\xbb\xbf", "holds no table"),
        ("v,x\n、東京,1\n".encode("shift_jis"), "is not text in"),
        ("v,x\na,1\n".encode("utf-16-le"), "is not text in"),
    ],
)
def test_other_bytes_are_refused(tmp_path, data, words):
    (tmp_path / "t.csv").write_bytes(data)
    with pytest.raises(InputError, match=words):
        read_table(tmp_path / "t.csv")
