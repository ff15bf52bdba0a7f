"""A fault in one stretch of a long query is found, and the report says where."""

import numpy as np
import pytest
from long_tables import scored, stored, stream_from

import tabscope

QUERY = scored(100_000, 2).drop(columns="y")
FIRST, LAST = 61_500, 65_499


@pytest.fixture(scope="module")
def auditor():
    return tabscope.Auditor(scored(8000, 1), "y", **stored())


def broken(column, change, first=FIRST, last=LAST):
    query = QUERY.copy()
    query.loc[first:last, column] = change(query.loc[first:last, column].to_numpy())
    return query


@pytest.mark.parametrize(
    ("column", "change", "name"),
    [
        ("income", lambda values: 100 * values, "rescaled"),
        ("income", lambda values: np.nan, "gaps"),
        ("age", lambda values: 0, "constant"),
        ("income", np.random.default_rng(0).permutation, "loose"),
        ("score", lambda values: 1 - values, "inverted"),
        ("score", lambda values: 0.5, "stuck"),
        ("score", lambda values: np.nan, "missing"),
        ("score", np.random.default_rng(0).permutation, "unrelated"),
    ],
)
def test_a_fault_in_a_twenty_fifth_of_the_rows_is_named_with_its_place(
    auditor, column, change, name
):
    found = auditor.audit(broken(column, change)).to_dict()
    (fault,) = found["counts"]["stretches"]
    assert (fault["column"], fault["change"]) == (None if column == "score" else column, name)
    assert (fault["first_row"], fault["last_row"]) == pytest.approx((FIRST, LAST), abs=40)
    assert found["verdict"] == "degraded"
    assert found["reasons"][0].startswith(f"In about rows {fault['first_row']:,} to")


def test_the_file_is_named(auditor, tmp_path):
    query = broken("income", lambda values: np.nan, 50_000, 59_999)
    for number in range(10):
        query[10_000 * number :][:10_000].to_parquet(tmp_path / f"day-{number}.parquet")
    result = auditor.audit(tmp_path)
    assert result.reasons[0] == (
        f"In about rows 50,000 to 59,999 of the query (rows 0 to 9,999 of {tmp_path / 'day-5.parquet'}), "
        "'income' is empty. The model relies on it."
    )
    assert "Check 'income'" in result.to_html().replace("&#39;", "'")


def test_a_harmless_fault_is_only_remarked_on(auditor):
    result = auditor.audit(broken("noise", lambda values: np.nan))
    found = result.to_dict()
    assert found["verdict"] == "reliable"
    assert found["reasons"][0].endswith("'noise' is empty. That hardly moves the predictions.")
    assert "In the query it is empty, in about rows 61,500 to 65,499." in result.to_html()
    assert found["distributions"][0]["bins"][-1] == {
        "label": "gaps",
        "kind": "missing",
        "context": 0,
        "query": 4000,
    }


def test_two_stretches_are_told_apart_and_a_tiny_one_decides_nothing(auditor, monkeypatch):
    stream_from(monkeypatch, batch=30_000)
    query = broken("income", lambda values: np.nan, 20_000, 20_799)
    query.loc[90_000:, "region"] = "N/K"
    faults = auditor.audit(query).to_dict()["counts"]["stretches"]
    assert [(f["column"], f["degrades"]) for f in faults] == [("income", False), ("region", False)]


@pytest.mark.parametrize("by", ["income", "debt", "region", "score"])
def test_a_sorted_query_has_no_faulty_stretch(auditor, by):
    found = auditor.audit(QUERY.sort_values(by)).to_dict()
    assert (found["verdict"], found["counts"]["stretches"]) == ("reliable", [])
