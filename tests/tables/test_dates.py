"""Any hour of any year from 1 to 9999 is read, however it was written or stored."""

import datetime as dt

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

import tabscope
from tabscope.tables import Preparation, dates, load
from tabscope.tables.cells import Cells

EPOCH = dt.datetime(1970, 1, 1)
FAR = [dt.datetime(9999, 12, 31, 23, 59, 59), dt.datetime(1, 1, 1), dt.datetime(1600, 2, 29)]


def seconds(times):
    return [(time - EPOCH).total_seconds() for time in times]


def read(cells, order="month-first"):
    return Cells(pd.Series(cells)).read(order).values


@pytest.mark.parametrize(
    "form",
    [
        "{t:%m/%d}/{year} {t:%I:%M:%S %p}",
        "{t.month}/{t.day}/{year}, {hour}:{t:%M:%S}\u202f{t:%p}",
        "{year}-{t:%m-%d %I:%M:%S} {dotted}",
        "{t:%I:%M:%S%p %m/%d}/{year}",
        "{t:%B %d}, {year} at {hour}:{t:%M:%S %p}",
        "{t:%d-%b}-{year} {t:%I.%M.%S}.000000 {t:%p}",
        "{year}-{t:%m-%dT%H:%M:%S}",
    ],
)
@pytest.mark.parametrize("first_hour", [0, 9, 12, 13])
def test_times_are_read_as_python_wrote_them(form, first_hour):
    offsets = np.random.default_rng(first_hour).integers(*map(int, sorted(seconds(FAR[:2]))), 60)
    times = [dt.datetime(2024, 3, 14, first_hour), *FAR]
    times += [EPOCH + dt.timedelta(seconds=int(offset)) for offset in offsets]
    cells = [
        form.format(
            t=t, year=f"{t.year:04}", hour=t.hour % 12 or 12, dotted="ap"[t.hour > 11] + ".m."
        )
        for t in times
    ]
    assert read(cells).tolist() == seconds(times)


@pytest.mark.parametrize(
    ("start", "step"), [("2024-03-14 00:00", "D"), ("2024-03-14 13:00", "20min")]
)
@pytest.mark.parametrize("form", ["%m/%d/%Y %I:%M:%S %p", "%d/%m/%y %I:%M %p"])
def test_twelve_hour_times_are_dates_whatever_hour_comes_first(tmp_path, start, step, form):
    times = pd.date_range(start, periods=300, freq=step)
    pd.DataFrame({"t": times.strftime(form), "a": range(300)}).to_csv(
        tmp_path / "t.csv", index=False
    )
    assert tabscope.read_table(tmp_path / "t.csv")["t"].tolist() == times.tolist()


def test_twelve_hour_times_of_day_are_seconds_since_midnight():
    cells = ["12:00 AM", "12:30 p.m.", "1 pm", "1.30 pm", "11:00:36 a. m.", "13:00 AM", "45 pm"]
    hours = Cells(pd.Series(cells)).read(".").values / 3600
    np.testing.assert_allclose(hours, [0, 12.5, 13, 13.5, 11.01, np.nan, np.nan])


def test_a_day_and_month_after_the_time_are_not_guessed(tmp_path):
    (tmp_path / "t.csv").write_text("t,a\n10:00 01/02/2024,1\n11:00 03/04/2024,2\n")
    with pytest.raises(tabscope.InputError, match="--dates"):
        tabscope.read_table(tmp_path / "t.csv")


def test_a_time_without_a_zone_does_not_take_the_offset_above_it():
    found = read(["2024-03-01 10:00:00+05:00", "2024-03-02 10:00:00", "2024-03-02T10:00:00Z"])
    assert dates.as_dates(found).hour.tolist() == [5, 10, 10]


def test_the_calendar_ends_at_the_years_1_and_9999():
    cells = ["9999-12-31T23:59:59.9999999", "9999-12-31T23:59:59-05:00", "0001-01-01T00:00+01:00"]
    assert dates.as_dates(read(cells)).year.tolist() == [9999, 9999, 1]
    assert np.isnan(read(["1500-02-29", "0000-01-01"])).all()


def test_a_stored_infinity_is_a_gap_with_a_flag():
    table = load(pa.table({"t": pa.array([0, 10**12, 2**63 - 1], pa.timestamp("us"))}), "t")
    found = Preparation.fit(table).encode(table)
    np.testing.assert_array_equal(found.x[:, 0], [0, 1e6, np.nan])
    assert [(flag["code"], flag["rows"]) for flag in found.flags] == [("unparsed", [2])]


def scored(times):
    rng = np.random.default_rng(0)
    p = rng.random(len(times))
    y = (rng.random(len(times)) < p).astype(int)
    return {"t": times, "x": (3 * p).tolist(), "p": p.tolist(), "y": y.tolist()}


def stored_as(source, columns, folder):
    path = folder / f"t.{source}"
    text = pd.DataFrame(columns | {"t": [time.isoformat() for time in columns["t"]]})
    if source == "csv":
        text.to_csv(path, index=False)
    elif source == "jsonl":
        text.to_json(path, orient="records", lines=True)
    elif source == "parquet":
        table = pa.table(columns)
        parquet.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    elif source == "xlsx":
        book = openpyxl.Workbook()
        book.active.append(list(columns))
        for time, *rest in zip(*columns.values(), strict=True):
            book.active.append([time if time.year > 1900 else time.isoformat(), *rest])
        book.save(path)
    elif source == "pandas":
        return pd.DataFrame(columns)
    else:  # in Tokyo, the last hours of 9999 lie in the year 10000
        return pl.DataFrame(columns).with_columns(pl.col("t").dt.convert_time_zone("Asia/Tokyo"))
    return path


TIMES = [*FAR, *(dt.datetime(2024, 1, 1) + dt.timedelta(days=day) for day in range(97))]


@pytest.mark.parametrize("source", ["csv", "jsonl", "parquet", "xlsx", "pandas", "polars"])
def test_far_dates_are_kept_by_every_source(tmp_path, source):
    table = load(stored_as(source, scored(TIMES), tmp_path), "t")
    assert Preparation.fit(table).encode(table).x[:, 0].tolist() == seconds(TIMES)
    assert table.cells["t"].spellings[0].startswith("9999-12-31")


@pytest.mark.parametrize("time", [None, "t"])
def test_far_dates_go_through_an_audit_and_its_page(tmp_path, time):
    path = stored_as("csv", scored(TIMES), tmp_path)
    query = pd.read_csv(path).assign(x=lambda rows: rows["x"] + 0.001)
    audit = tabscope.audit(path, "y", query, predictions="p", time=time)
    assert not audit.to_dict()["flags"]
    assert "<h1>" in audit.to_html()


def test_a_partition_column_of_dates_can_be_the_time(tmp_path):
    days = pd.date_range("2024-01-01", periods=10).strftime("%Y-%m-%d").repeat(30)
    pd.DataFrame(scored(days)).to_parquet(tmp_path / "log", partition_cols=["t"])
    frame = pd.read_parquet(tmp_path / "log")
    assert frame["t"].dtype == "category"
    found, as_text = (
        tabscope.audit(table, "y", time="t", predictions="p").to_dict()
        for table in (frame, frame.astype({"t": str}))
    )
    assert found == as_text


@pytest.mark.parametrize("values", [["1.2.10", "1.13.10"], ["2024-01-01", "never"], ["10", "20"]])
def test_other_categories_stay_categories(values):
    assert Cells(pd.Series(values, dtype="category")).kind == "category"
