"""The same text is read in one way: as the user says, or else as the context has it."""

import numpy as np
import pandas as pd
import pytest

import tabscope
from tabscope.tables import Preparation, ReadOptions, load, load_query


@pytest.fixture
def encoded(tmp_path):
    def encode(context, query, **options):
        """The query's first column, and the codes of its flags. Rows are divided by bars."""
        for name, text in (("c.csv", context), ("q.csv", query)):
            (tmp_path / name).write_text(text.replace("|", "\n"))
        table = load(tmp_path / "c.csv", "the context", ReadOptions(**options))
        found = Preparation.fit(table).encode(load_query(tmp_path / "q.csv", "q", table, "y"))
        return found.x[:, 0], [flag["code"] for flag in found.flags]

    return encode


@pytest.mark.parametrize(
    ("context", "query", "value"),
    [
        ("v,w|1.200.000,1|3.000,2", "v,w|250.000,1", 250_000),
        ("v,w|1.200.000,0.5|3.000,2", "v,w|250.000,0.25", 250_000),
        ("v;w|1,5;1|3,25;2", "v;w|1,250;1", 1.25),
        ("v;w|1;0,5|3;2", "v;w|1,250;1", 1.25),
        ("v;w|1,200.5;1|300;2", "v;w|1,250;1", 1250),
        ("v,w|1.5,0.5|3.25,2", "v;w|1,25;1", 1.25),
        ("v\tw|1200.5\t0.5|3000\t2", "v\tw|1.250\t0,25", 1250),
        ("v,w|1.125,1|3.375,2", "v;w|1,250;1", 1.25),
        ("v,w|1125,1|3375,2", "v;w|1.250;1", 1250),
        ("v;w|1.125.000;1|375.000;2", "v,w|250.000,1", 250_000),
        ("v,w|45300,1|33750,2", "v,w|45.300,1", 45.3),  # a change of unit is not hidden
        ("v,w|12%,1|30%,2", "v,w|25,1", 0.25),
        ("v,w|12%,1|30%,2", "v,w|0.25,1", 0.25),
        ("v,w|12,1|30,2", "v,w|25%,1", 25),
        ("v,w|0.12,1|0.3,2", "v,w|25%,1", 0.25),
        ("v,w|2 kg,1|3 kg,2", "v,w|500 g,1", 0.5),
        ("v,w|2 kg,1|3 kg,2", "v,w|4,1", 4),
        ("v,w|90 min,1|30 min,2", "v,w|1:15:00,1", 75),
        ("v,w|1:02:10,1|58:30,2", "v,w|20:10,1", 1210),
        ("v,w|09:30,1|17:45,2", "v,w|12:05:00 AM,1", 300),
        ("v,w|09:30,1|17:45,2", "v,w|00:05,1", 300),
    ],
)
def test_a_querys_number_means_what_it_would_in_the_context(encoded, context, query, value):
    values, flags = encoded(context, query, header=True)
    assert (values.tolist(), flags) == ([pytest.approx(value)], [])


def test_zero_is_blank_where_the_context_has_ones_and_blanks(encoded):
    values, flags = encoded("v,w|1,1|,2|1,3", "v,w|1,1|0,2")
    np.testing.assert_array_equal(values, [1, np.nan])
    assert not flags


def test_another_currency_is_flagged(encoded):
    assert encoded("v,w|USD 2,1|USD 3,2", "v,w|EUR 4,1")[1] == ["other_unit"]


@pytest.mark.parametrize(
    ("context", "query", "day"),
    [
        (
            "v,w|25/03/2024,1|01/04/2024,2",
            "v,w" + "|01/02/2024,1" * 40 + "|02/13/2024,1",
            "2024-02-01",
        ),
        ("v,w|25/03/2024,1|01/04/2024,2", "v,w|01/02/2024,1|02/13/2024,1", "2024-01-02"),
        ("v,w|05/03/2024,25/03/2024|01/04/2024,", "v,w|01/02/2024,03/25/2024", "2024-01-02"),
        ("v,w|25/03/55,1|01/04/90,2", "v,w|01/02/35,1", "1935-02-01"),
        ("v,w|1950-03-25,1|1990-04-01,2", "v,w|25/02/35,1", "1935-02-25"),
    ],
)
def test_a_querys_date_means_what_it_would_in_the_context(encoded, context, query, day):
    assert pd.Timestamp(encoded(context, query)[0][0], unit="s") == pd.Timestamp(day)


def test_an_option_beats_a_stray_cell_which_is_flagged(encoded, tmp_path):
    table = "v;w" + "|1,250;1|2,500;2" * 10 + "|0.5;3"
    values, flags = encoded(table, table, decimal=",")
    np.testing.assert_array_equal(values[[0, -1]], [1.25, np.nan])
    assert flags == ["unparsed"]
    days = [f"{day % 12 + 1:02}/04/2024" for day in range(100)] + ["04/13/2024"]
    pd.DataFrame({"day": days, "n": range(101)}).to_csv(tmp_path / "t.csv", index=False)
    with pytest.warns(UserWarning, match="04/13/2024"):
        frame = tabscope.read_table(tmp_path / "t.csv", dates="day-first")
    assert frame["day"][0] == pd.Timestamp("2024-04-01")


def test_an_option_for_one_file_does_not_ruin_the_other(encoded):
    values, flags = encoded("v;w|1,250;1|2,500;2", "v,w|0.5,1|1.25,2|1.125,3", decimal=",")
    assert (values.tolist(), flags) == ([0.5, 1.25, 1.125], ["overruled_option"])


@pytest.mark.parametrize(
    ("name", "ahead", "centuries"),
    [("date_of_birth", 3, -1), ("day", 3, 0), ("day", 25, -1), ("maturity", 25, 0)],
)
def test_a_two_digit_year_is_in_the_future_only_if_it_can_be(tmp_path, name, ahead, centuries):
    year = pd.Timestamp.now().year + ahead
    (tmp_path / "t.csv").write_text(f"{name},x\n25/03/{year % 100},1\n26/03/05,2\n")
    years = tabscope.read_table(tmp_path / "t.csv")[name].dt.year
    assert years.tolist() == [year + 100 * centuries, 2005]


@pytest.mark.parametrize("names", [[2021, 2022], [0, 1], [1, 0], [5, "b"]])
def test_numbered_columns_are_matched_by_name(loans, names):
    table = loans(80)
    x, y = table[["income", "debt"]].set_axis(names, axis=1), table["default"]
    swapped = x[60:][names[::-1]]
    fitted = tabscope.Classifier().fit(x[:60], y[:60])
    np.testing.assert_array_equal(fitted.predict_proba(swapped), fitted.predict_proba(x[60:]))
    context = load(x[:60].assign(y=y), "the context")
    encoded = Preparation.fit(context, {"y": "the target"}).encode(
        load_query(swapped, "q", context, "y")
    )
    np.testing.assert_array_equal(encoded.x, x[60:])


def test_a_named_index_can_have_a_role_and_is_otherwise_no_column(loans):
    table = loans(120).assign(day=pd.date_range("2024", periods=120), key=range(500, 620))
    roles = {"time": "day", "id": "key"}
    indexed = table.set_index(["day", "key"])
    found = tabscope.audit(indexed[:90], "default", indexed[90:], **roles).to_dict()
    assert found == tabscope.audit(table[:90], "default", table[90:], **roles).to_dict()
    assert "day" not in load(indexed, "the table").frame


def test_two_sheets_of_one_workbook_are_context_and_query(loans, tmp_path, run):
    with pd.ExcelWriter(book := tmp_path / "book.xlsx") as writer:
        loans(60).to_excel(writer, sheet_name="train", index=False)
        loans(7, 1).drop(columns="default").to_excel(writer, sheet_name="new", index=False)
    command = ["predict", book, "--query", book, "--target", "default", "--sheet", "train"]
    status, _, said = run(*command, "--out", tmp_path / "p.csv")
    assert (status, "--query-sheet" in said) == (2, True)
    assert run(*command, "--query-sheet", "new", "--out", tmp_path / "p.csv")[0] == 0
    assert len(pd.read_csv(tmp_path / "p.csv")) == 7
