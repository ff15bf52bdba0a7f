import gzip
import io
import sys

import numpy as np
import pandas as pd
import pytest

from tabscope import InputError, read_table
from tabscope.tables import limits

CLEAN = """city,price,opened,kind
Zürich,1234.5,2024-03-25,a
"Köln, Süd",20.25,2024-04-01,b
Oslo,,2023-12-31,a
"""
SEMICOLONS = CLEAN.replace(",", ";").replace("Köln; ", "Köln, ")
SAVED = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": SEMICOLONS.replace(";", "\t"),
    "decimal commas": SEMICOLONS.replace("1234.5", "1.234,5").replace("20.25", "20,25"),
    "thousands and currency": CLEAN.replace("1234.5", '"$1,234.50"'),
    "spaces": SEMICOLONS.replace(";;", ";NA;").replace(";", "   "),
    "separator hint": "sep=;\n" + SEMICOLONS,
    "title": "Shop report\n\n" + CLEAN,
    "padded title": "Shop report,,,\n,,,\n" + CLEAN,
    "empty rows and columns": CLEAN.replace("\n", ",,\n\n,,,,,\n"),
    "spaces after commas": CLEAN.replace(",2", ", 2").replace("city,", " city , "),
    "totals": CLEAN + "Total,1254.75,,\n",
    "compact dates": CLEAN.replace("-", ""),
    "question mark": CLEAN.replace(",,", ",?,"),
    "repeated header": CLEAN.replace("Oslo", "city,price,opened,kind\nOslo"),
    "day first": CLEAN.replace("2024-03-25", "25/03/2024")
    .replace("2024-04-01", "01/04/2024")
    .replace("2023-12-31", "31/12/2023"),
    "month first": CLEAN.replace("2024-03-25", "3/25/24")
    .replace("2024-04-01", "4/1/24")
    .replace("2023-12-31", "12/31/23"),
    "month names": CLEAN.replace("2024-03-25", "25 Mar 2024").replace(
        "2024-04-01", '"April 1, 2024"'
    ),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def test_the_clean_file(saved):
    frame = read_table(saved(CLEAN))
    assert frame["city"].tolist() == ["Zürich", "Köln, Süd", "Oslo"]
    np.testing.assert_array_equal(frame["price"], [1234.5, 20.25, np.nan])
    assert frame["opened"][1] == pd.Timestamp(2024, 4, 1)


@pytest.mark.filterwarnings("ignore:.*was read without")
@pytest.mark.parametrize("way", SAVED)
def test_files_as_people_save_them_read_like_the_clean_one(saved, way):
    pd.testing.assert_frame_equal(
        read_table(saved(SAVED[way], "other.csv")), read_table(saved(CLEAN))
    )


def test_other_formats_read_like_the_clean_one(saved, tmp_path, monkeypatch):
    clean = read_table(saved(CLEAN))
    clean.to_parquet(tmp_path / "t.parquet")
    clean.to_excel(tmp_path / "t.xlsx", index=False, startrow=2)
    clean.to_json(tmp_path / "t.jsonl", orient="records", lines=True, date_format="iso")
    clean.to_json(tmp_path / "t.json", orient="records", date_format="iso", indent=1)
    kinds = zip(clean, ("STRING", "NUMERIC", "STRING", "{a,b}"), strict=True)
    header = "@relation t\n" + "".join(f"@attribute {n} {kind}\n" for n, kind in kinds) + "@data\n"
    saved(header + CLEAN.partition("\n")[2].replace(",,", ",?,"), "t.arff")
    for path in tmp_path.glob("t*"):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
        pd.testing.assert_frame_equal(read_table(path), clean)
        pd.testing.assert_frame_equal(read_table("-"), clean)


def test_a_file_without_a_header_keeps_its_first_row(saved):
    frame = read_table(saved(CLEAN.partition("\n")[2]))
    assert (list(frame), len(frame)) == (["column0", "column1", "column2", "column3"], 3)


@pytest.mark.parametrize("header", ["0,1,2", "2021,2022,2023"])
def test_numbers_in_even_steps_are_a_header(saved, header):
    assert ",".join(read_table(saved(f"{header}\n5.5,3,7\n1.5,8,2\n"))) == header


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no table"),
        ("a,b\n", "no rows of data"),
        ("a,b\n1,2\n3\n4,5\n", "line 3: 1 cell where the other rows have 2.*--ragged"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: 3 cells"),
        ("a,b\n1,2,3\n4,5,6\n", "header has fewer names"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2.*quotation mark"),
        ("a,b,a\n1,2,3\n", "more than one column named 'a'.*--rename-repeats"),
        (
            "a,when\n1,01/02/2024\n2,03/04/2024\n",
            "'01/02/2024' could have the day or the month first.*--dates",
        ),
        ("a;b\n1,234;x\n999;y\n", "'1,234' could use either decimal mark.*--decimal"),
        (b"\x00\x01\x02\xff\xfe\x00" * 9, "is not text"),
        (gzip.compress(CLEAN.encode())[:-9], "Cannot read"),
        (b"PAR1 cut short", "Cannot read"),
        (b"PK\x03\x04 cut short", "as a workbook"),
        ("@relation t\n@attribute a NUMERIC\n@data\n1\nx\n", "as ARFF"),
        ('{"a": 1}\n[2]', "an object to a row"),
        ('{"a": 1}\n{"a": ', "as JSON Lines"),
        ('{"a": "\\ud800"}', "as JSON Lines"),
    ],
)
def test_what_is_broken_or_ambiguous_is_named(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(content))


def test_options_and_other_columns_settle_what_is_ambiguous(saved):
    dates, numbers = "a,when\n1,01/02/2024\n", "a;b\n1,234;7\n999;8\n"
    assert read_table(saved(dates), dates="day-first")["when"][0].month == 2
    assert read_table(saved(dates), dates="month-first")["when"][0].month == 1
    assert read_table(saved(numbers), decimal=".")["a"][0] == 1234
    assert read_table(saved(numbers.replace("7", "7,5")))["a"][0] == 1.234


@pytest.mark.parametrize(
    ("content", "options", "columns", "warning"),
    [
        (
            "a,b\n1,2\n3\n4,5\n",
            {"ragged": "pad"},
            {"a": [1, 3, 4], "b": [2, -1, 5]},
            "1 ragged line, padded with gaps: 3",
        ),
        (
            "a,b\n1,2\n3\n4,5\n6,7,8\n",
            {"ragged": "skip"},
            {"a": [1, 4], "b": [2, 5]},
            "2 ragged lines, left out: 3, 5",
        ),
        (
            "a,b,c\n1,2\n3,4\n5,6,7\n8,9\n8,9\n",
            {"ragged": "pad"},
            {"a": [1, 3, 5, 8, 8], "b": [2, 4, 6, 9, 9], "c": [-1, -1, 7, -1, -1]},
            "padded",
        ),
        (
            "a,a_2,a\n1,2,3\n",
            {"rename_repeats": True},
            {"a": [1], "a_2": [2], "a_3": [3]},
            "repeats 'a'",
        ),
        ("a,b\nkg,m/s\n1,2\n3,4\n", {}, {"a": [1, 3], "b": [2, 4]}, "holds units"),
        ("a,b\nx,1\ny,2\nGrand total,3\n", {}, {"a": ["x", "y"], "b": [1, 2]}, "holds totals"),
    ],
)
def test_no_line_is_mended_or_left_out_in_silence(saved, content, options, columns, warning):
    with pytest.warns(UserWarning, match=warning):
        assert read_table(saved(content), **options).fillna(-1).to_dict("list") == columns


def test_a_last_row_called_total_that_is_no_sum_is_data(saved):
    assert len(read_table(saved("firm,staff\nShell,5\nEni,7\nTotal,9\n"))) == 3


def test_without_a_header_an_empty_column_keeps_its_place(saved):
    assert read_table(saved("1,,5\n2,,7\n4,,6\n"))["column2"].tolist() == [5, 7, 6]


def test_several_sheets_need_a_choice(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        for name in ("old", "new"):
            pd.DataFrame({"a": [1, 2], name: [3, 4]}).to_excel(book, sheet_name=name, index=False)
    with pytest.raises(InputError, match=r"'old', 'new'.*--sheet"):
        read_table(path)
    assert list(read_table(path, sheet="new")) == ["a", "new"]


def test_floats_and_long_ids_survive_exactly(saved):
    values = np.random.default_rng(0).standard_normal(50) * 1e-7
    frame = read_table(
        saved("x,id\n" + "".join(f"{v!r},9007199254740993\n" for v in values.tolist()))
    )
    assert (frame["x"] == values).all()
    assert frame["id"][0] == "9007199254740993"


def test_a_cell_may_hold_a_long_text(saved):
    assert len(read_table(saved(f'a,b\n1,"{"x" * 5_000_000}"\n2,y\n'))["b"][0]) == 5_000_000


def test_sparse_rows_are_refused_before_they_are_filled_out(saved):
    with pytest.raises(InputError, match="too large"):
        read_table(saved("".join(f'{{"k{i}": 1}}\n' for i in range(30_000))))


def test_limits(saved, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="over the limit"):
        read_table(saved(gzip.compress(b"a,b\n" + b"1,2\n" * 1000)))
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="too large"):
        read_table(saved(CLEAN))
