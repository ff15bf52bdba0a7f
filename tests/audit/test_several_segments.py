"""Several columns of segments in one audit, and an audit's figures as a table."""

import numpy as np
import pandas as pd
import pytest
from rendered import said
from scipy import special

import tabscope


def rows(count, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=count)
    score = special.expit(2 * x)
    table = pd.DataFrame({"x": x, "score": score, "y": 1 * (rng.random(count) < score)})
    return table.assign(
        region=rng.choice(["N", "S", "=E"], count), store=rng.integers(20, size=count)
    )


@pytest.mark.parametrize("length", [400, 60_000])
def test_each_column_has_its_own_exact_scores(length, tmp_path):
    context, query = rows(600, 0), rows(length, 1)
    result = tabscope.audit(context, "y", query, predictions="score", segment=["region", "store"])
    frame = result.to_frame()
    errors = frame[frame["metric"] == "error_rate"].set_index("segment")
    for table, figure in ((context, "reference"), (query, "observed")):
        wrong = (table["score"] >= 0.5) != table["y"]
        assert errors[figure].iloc[0] == pytest.approx(wrong.mean())
        for column in ("region", "store"):
            found = errors[errors["segment_column"] == column][figure]
            assert found.to_dict() == pytest.approx(
                wrong.groupby(table[column].astype(str)).mean().to_dict()
            )
    assert frame["window"].isna().all()
    assert [own["column"] for own in result.to_dict()["segments"]] == ["region", "store"]
    assert all(f"<h2>By {column}</h2>" in result.to_html() for column in ("region", "store"))
    assert "  in store " in repr(result)
    result.write_json(tmp_path / "audit.json")
    pd.testing.assert_frame_equal(tabscope.Audit.load(tmp_path / "audit.json").to_frame(), frame)


def test_one_column_keeps_its_shape_and_the_table_is_written(run, tmp_path):
    rows(400, 0).to_csv(tmp_path / "rows.csv", index=False)
    options = ["--target", "y", "--predictions", "score", *["--segment", "region"] * 2]
    outputs = ["--json", tmp_path / "audit.json", "--table", tmp_path / "figures.csv"]
    assert run("audit", tmp_path / "rows.csv", *options, *outputs)[0] == 0
    audit = tabscope.Audit.load(tmp_path / "audit.json").to_dict()
    assert (audit["format"], audit["segments"]["column"]) == (2, "region")
    assert set(pd.read_csv(tmp_path / "figures.csv")["segment"].dropna()) == {"N", "S", "'=E"}


def test_quarters_of_large_numbers_have_names_of_their_own():
    context, query = (rows(300, seed).assign(t=lambda t: 1.7e9 + t.index) for seed in (0, 1))
    frame = tabscope.audit(context, "y", query, predictions="score", segment="t").to_frame()
    assert "1700000000 to 1700000074" in set(frame["segment"]) and frame["segment"].nunique() == 4


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_an_audit_of_an_earlier_release_has_a_frame(release, penguins):
    audit = tabscope.Audit.load(penguins.parents[1] / "tests/data/stored" / release / "audit.json")
    first = audit.to_frame().iloc[0]
    assert first["value"] == (audit.with_labels or audit.estimate)["value"]


@pytest.mark.parametrize("length", [300, 8000])
def test_a_segment_has_one_interval_for_its_error_wherever_it_is_shown(length):
    auditor = tabscope.Auditor(rows(400, 0), predictions="score", segment="region")
    query = rows(length, 1)
    blind = auditor.audit(query.drop(columns="y"))
    labelled = auditor.audit(query.assign(y=query["y"][:60]))

    def ends(entry):
        return [entry[end] for end in ("value", "low", "high")]

    def segments(result):
        return {own["segment"]: own for own in result.to_dict()["segments"]["estimates"]}

    assert len(segments(blind)) == 3
    for name, own in segments(blind).items():
        assert ends(own) == ends(own["metrics"]["error_rate"])
        # Like the whole's ``estimate``, a segment's own figures are those without labels.
        assert ends(segments(labelled)[name]) == pytest.approx(ends(own), abs=0.005)
    for result in (blind, labelled):
        frame = result.to_frame().set_index(["segment", "metric"]).sort_index()
        printed, page = " ".join(repr(result).split()), said(result.to_html())
        for name, own in segments(result).items():
            entry = own["metrics"]["error_rate"]
            value, low, high = (f"{end:.1%}" for end in ends(entry))
            assert ends(frame.loc[name, "error_rate"]) == ends(entry)
            assert f"in segment {name} {value} ({low} to {high})" in printed
            assert f"{low} to {high}" in page
