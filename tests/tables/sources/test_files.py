"""Parquet files, folders, patterns and held tables, read a batch at a time."""

import bz2
import datetime
import decimal
import gzip
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from tabscope import InputError, read_table
from tabscope.core.progress import listening
from tabscope.core.storage import check_outputs
from tabscope.tables import ReadOptions, Table, blocks, limits, load
from tabscope.tables.categories import Spelling
from tabscope.tables.sources import base, open_source

pytestmark = pytest.mark.usefixtures("small_batches")


def opened(given, **reading):
    return open_source(given, "the table", ReadOptions(**reading))


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".csv":
        pd.DataFrame(columns).to_csv(path, index=False)
    else:
        parquet.write_table(pa.table(columns), path)
    return path


def varied(rows=300):
    """Each column's gaps, and some of its values, lie in one batch only."""
    late = [None if row == rows - 9 else row for row in range(rows)]
    return pa.table(
        {
            "x": np.arange(rows) / 7,
            "whole": late,
            "long": [value and value + 2**60 for value in late],
            "flag": [None if value is None else value % 2 == 0 for value in late],
            "word": [None if row < 150 else f"w{row // 50}" for row in range(rows)],
            "kind": pa.array([f"k{row // 100}" for row in range(rows)]).dictionary_encode(),
            "day": [datetime.date(2026, 1, 1 + r % 28) if r > 99 else None for r in range(rows)],
        }
    )


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.frame, expected.frame)
    pd.testing.assert_frame_equal(found.original, expected.original)


@pytest.mark.parametrize("group", [50, 1000])
def test_batches_join_to_the_file_read_at_once(tmp_path, monkeypatch, group):
    parquet.write_table(varied(), path := tmp_path / "t.parquet", row_group_size=group)
    batches = list(opened(path).batches())
    monkeypatch.setattr(base, "MOST_BATCH_ROWS", 1000)
    whole = load(path, "t")
    assert max(len(batch.frame) for batch in batches) == 64
    assert_same(Table.joined(batches), whole)
    pd.testing.assert_frame_equal(whole.original, pd.read_parquet(path))
    for batch in batches:  # a model gets the same types from each
        assert list(map(str, batch.original.dtypes)) == list(map(str, whole.original.dtypes))


@pytest.mark.parametrize("index", [pd.RangeIndex(10, 610, 2), pd.Index(np.arange(300) ** 2)])
def test_a_named_index_is_a_column_of_every_batch(tmp_path, index):
    frame = pd.DataFrame({"x": np.arange(300.0), "y": 1}, index=index.rename("key"))
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=70)
    source = opened(tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(source.whole().original, frame.reset_index())
    assert source.take(np.array([3, 299])).frame["key"].tolist() == [index[3], index[299]]
    assert list(next(source.batches(["X"])).frame) == ["key", "x"]


def test_a_gzipped_parquet_file_leaves_no_copy(tmp_path, spools):
    plain = write(tmp_path / "t.parquet", x=[1, 2])
    (tmp_path / "t.parquet.gz").write_bytes(gzip.compress(plain.read_bytes()))
    assert read_table(tmp_path / "t.parquet.gz")["x"].tolist() == [1, 2]
    assert list(spools.iterdir()) == []


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_a_folder_is_its_files_in_natural_order_with_their_partition_columns(tmp_path, ending):
    root = tmp_path / "scores.parquet"
    places = [(9, "2026-01-03", "a%2Fb", 2), (9, "2026-01-03", "a%2Fb", 10)]
    places += [(10, "2026-01-04", "__HIVE_DEFAULT_PARTITION__", 0)]
    for x, (year, day, shop, part) in enumerate(places):
        folder = root / f"year={year}" / f"day={day}" / f"shop={shop}"
        write(folder / f"part-{part}.{ending}", x=[x + 0.5], y=["v"])
    for marker in ("_SUCCESS", ".part-2.crc", "README.txt", "_metadata", "LICENSE"):
        (root / marker).write_text("no table")
    write(root / "_temporary" / f"part-3.{ending}", x=[99.0], y=["v"])
    table = load(root, "t")
    assert [table.kind(name) for name in ("year", "day", "shop")] == ["number", "date", "category"]
    frame = read_table(root)
    assert frame["x"].tolist() == [0.5, 1.5, 2.5]
    assert frame["year"].tolist() == [9, 9, 10]
    assert frame["day"].dt.day.tolist() == [3, 3, 4]
    assert frame["shop"].fillna("").tolist() == ["a/b", "a/b", ""]
    pd.testing.assert_frame_equal(read_table(root / "**" / f"*.{ending}"), frame)
    assert list(read_table(root / "year=9" / "day=*")) == ["x", "y", "day", "shop"]


def test_a_partition_column_has_the_type_of_the_same_column_in_one_file(tmp_path):
    table = pa.table(
        {"x": [1.0, 2.0], "n": [1, None], "f": [0.5, 2.0], "b": [False, True], "z": ["007", "010"]}
    )
    parquet.write_table(table, tmp_path / "one.parquet")
    parquet.write_to_dataset(table, tmp_path / "many", ["n", "f", "b", "z"])
    assert_same(load(tmp_path / "many", "t"), load(tmp_path / "one.parquet", "t"))


def test_what_exists_under_a_name_with_brackets_is_no_pattern(tmp_path):
    write(tmp_path / "[old]" / "t[1].parquet", x=[1])
    write(tmp_path / "[old]" / "t1.parquet", x=[2])
    assert read_table(tmp_path / "[old]" / "t[1].parquet")["x"].tolist() == [1]
    assert read_table(tmp_path / "[old]" / "t[12].parquet")["x"].tolist() == [2]
    with pytest.raises(InputError, match="matches no table"):
        read_table(tmp_path / "*.csv")


def test_other_ways_to_store_the_same_columns_are_no_change(tmp_path):
    write(tmp_path / "0.parquet", other=pa.array([], pa.int8()))
    write(tmp_path / "1.parquet", x=[1], w=["a"], gap=pa.array([None], pa.float64()))
    write(tmp_path / "2.parquet", gap=["z"], w=pa.array(["b"]).dictionary_encode(), x=[2.5])
    write(tmp_path / "3.parquet", x=pa.nulls(1), w=pa.array(["c"], pa.large_string()), gap=[None])
    found = read_table(tmp_path).astype(object).fillna("")
    assert found.to_dict("list") == {"x": [1, 2.5, ""], "w": list("abc"), "gap": ["", "z", ""]}


def test_frames_that_pandas_stored_with_and_without_an_index_are_one_table(tmp_path):
    frame = pd.DataFrame({"x": np.arange(6.0)})
    frame.iloc[[0, 1, 3]].to_parquet(tmp_path / "1.parquet")
    frame.iloc[4:].to_parquet(tmp_path / "2.parquet")
    assert load(tmp_path, "t").original.equals(pd.DataFrame({"x": [0.0, 1, 3, 4, 5]}))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": [1]}, "7.parquet has other columns than .*1.parquet: it lacks 'w'"),
        ({"x": [1], "w": ["a"], "z": [1]}, "7.parquet has other columns .* adds 'z'"),
        ({"x": ["1"], "w": ["a"]}, "7.parquet, 'x' is string, but in .*1.parquet it is int64"),
        (None, "Cannot read .*7.parquet"),
    ],
)
def test_a_changed_or_corrupt_parquet_file_is_named_on_opening(tmp_path, columns, message):
    whole = write(tmp_path / "1.parquet", x=[1], w=["a"])
    if columns:
        write(tmp_path / "7.parquet", **columns)
    else:
        (tmp_path / "7.parquet").write_bytes(whole.read_bytes()[:-9])
    with pytest.raises(InputError, match=message):
        opened(tmp_path)


def test_a_corrupt_page_is_named(tmp_path):
    write(tmp_path / "1.parquet", x=np.arange(500.0))
    data = write(tmp_path / "2.parquet", x=np.arange(500.0)).read_bytes()
    (tmp_path / "2.parquet").write_bytes(data[:4] + b"\xff" * 40 + data[44:])
    with pytest.raises(InputError, match=r"Cannot read .*2.parquet"):
        read_table(tmp_path)


@pytest.mark.parametrize(
    ("other", "message"),
    [("b.csv", "a.parquet is Parquet, and .*b.csv is not"), ("_delta_log", "log of versions")],
)
def test_a_folder_that_is_not_one_table_is_refused(tmp_path, other, message):
    write(tmp_path / "a.parquet", x=[1])
    (tmp_path / other).write_text("x\n1\n")
    with pytest.raises(InputError, match=message):
        opened(tmp_path)


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_a_file_that_changes_or_vanishes_between_passes_is_an_error(tmp_path, ending):
    path = write(tmp_path / f"t.{ending}", x=np.arange(200) / 2)
    source = opened(path)
    batches = source.batches()
    next(batches)
    os.utime(path, ns=(0, 0))
    for reading in (batches, source.batches()):
        with pytest.raises(InputError, match="changed while it was in use"):
            list(reading)
    path.unlink()
    with pytest.raises(InputError, match="was removed"):
        source.take(np.array([5]))


def test_take_reads_only_the_files_and_row_groups_that_it_needs(tmp_path, monkeypatch):
    for part in range(3):
        table = pa.table({"x": np.arange(400) + 400 * part})
        parquet.write_table(table, tmp_path / f"{part}.parquet", row_group_size=100)
    source, read, real = opened(tmp_path), [], parquet.ParquetFile.iter_batches

    def counting(file, size, groups, *others, **keywords):
        read.append(groups)
        return real(file, size, groups, *others, **keywords)

    monkeypatch.setattr(parquet.ParquetFile, "iter_batches", counting)
    assert source.if_short(1199, 10**6) is None
    found = source.take(np.array([100, 199, 1199]))
    assert found.frame["x"].to_dict() == {100: 100, 199: 199, 1199: 1199}
    assert read == [[1], [3]]
    assert source.take(np.array([], int)).frame.shape == (0, 1)


def test_a_held_table_keeps_its_numbers_and_its_batches_have_their_own_cells():
    frame = pd.DataFrame({"x": np.arange(500.0), "w": "a"}, index=np.arange(500)[::-1])
    source = opened(load(frame, "t").take(np.arange(100, 500, 2)).without(["w"]))
    batches = list(source.batches())
    assert [len(batch.cells["x"].column) for batch in batches] == [64, 64, 64, 8]
    joined = Table.joined(batches)
    assert joined.frame["x"].to_dict() == {row: row for row in range(100, 500, 2)}
    pd.testing.assert_frame_equal(joined.original, frame.iloc[100::2])
    assert source.take(np.array([102, 498])).own_column("x").tolist() == [102, 498]


@pytest.mark.parametrize("name", ["t.parquet", "t.csv", None])
def test_the_limits_apply_only_to_what_is_held_whole(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_ROWS", 100)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 100)
    x = np.arange(300) / 2
    source, shares = opened(write(tmp_path / name, x=x) if name else pd.DataFrame({"x": x})), []
    with listening(lambda _, share: shares.append(share)):
        assert source.reduce(lambda batches: sum(len(b.frame) for b in batches), None) == 300
    assert shares == sorted(shares) and 0.5 < shares[-1] <= 1
    with pytest.raises(InputError, match="too large to hold whole"):
        replace(source).whole()


@pytest.mark.parametrize(
    ("given", "output", "refused"),
    [
        ("in", "in/out.csv", True),
        ("in", "in/year=1/out.parquet", True),
        ("in", "in/report.html", False),
        ("in", "in/_out.csv", False),
        ("in", "out.csv", False),
        ("in/*.csv", "in/out.csv", True),
        ("in/*.json", "in/out.json", True),
        ("in/*.csv", "in/out.parquet", False),
        ("in/*.csv", "in/year=1/out.csv", False),
        ("in/**/*.csv", "in/year=1/out.csv", True),
        ("in/year=*", "in/year=1/out.csv", True),
    ],
)
def test_an_output_may_not_join_an_input(tmp_path, monkeypatch, given, output, refused):
    monkeypatch.chdir(tmp_path)
    Path("in/year=1").mkdir(parents=True)
    if refused:
        with pytest.raises(InputError, match="would be read as a part of"):
            check_outputs([tmp_path / output], [Path(given)])
    else:
        assert check_outputs([tmp_path / output], [Path(given)]) is None


def test_pandas_notes_on_the_first_file_do_not_bind_the_others(tmp_path):
    first = pd.DataFrame({"x": pd.array([1], "Int64"), "gap": pd.array([None], "string")})
    first.to_parquet(tmp_path / "1.parquet")
    pd.DataFrame({"x": [2.5], "gap": [7.5]}).to_parquet(tmp_path / "2.parquet")
    assert read_table(tmp_path).fillna(0).to_dict("list") == {"x": [1, 2.5], "gap": [0, 7.5]}


def test_rows_in_a_format_that_cannot_be_read_are_not_passed_over(tmp_path):
    write(tmp_path / "1.csv", x=[1.5])
    (tmp_path / "2.csv.bz2").write_bytes(bz2.compress(b"x\n2.5\n"))
    with pytest.raises(InputError, match=r"2.csv.bz2 is not text"):
        read_table(tmp_path)


def test_a_file_reads_as_the_same_table_held_in_arrow(tmp_path):
    """The file's dictionaries, dates, booleans and decimals take short cuts."""
    prices = [decimal.Decimal(f"{row}.{row % 97:02}") for row in range(299)]
    table = varied().append_column("price", pa.array([*prices, None]))
    parquet.write_table(table, tmp_path / "t.parquet")
    held, batches = load(table, "t"), list(opened(tmp_path / "t.parquet").batches())
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.parquet"), read_table(table))
    for name in ("word", "kind", "flag", "day"):
        keys = pd.concat([Spelling().keys(batch, name) for batch in batches], ignore_index=True)
        pd.testing.assert_series_equal(keys, Spelling().keys(held, name))
