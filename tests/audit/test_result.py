"""What an audit promises about its result."""

import json

import numpy as np
import pandas as pd
import pytest

import tabscope
from tabscope import topology
from tabscope.core.sample import Structure
from tabscope.models import Capture, load_model


@pytest.fixture(scope="module")
def result(loans):
    return tabscope.audit(loans(300), "default", loans(100, 1))


def test_the_keys_of_the_format(result):
    data = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert data == result.to_dict()
    assert (data["format"], data["task"], data["rows"]) == (
        2,
        "classification",
        {"context": 300, "query": 100},
    )
    assert [c["name"] for c in data["columns"] if c["used"]] == [
        "income",
        "spending",
        "debt",
        "region",
        "age",
    ]
    estimate = data["estimate"]
    assert (estimate["metric"], estimate["level"], estimate["method"]) == (
        "error_rate",
        0.9,
        "blend",
    )
    assert 0 < estimate["low"] < estimate["value"] < estimate["high"]
    of_sampling = (estimate["value"] * (1 - estimate["value"]) * (1 / 300 + 1 / 100)) ** 0.5
    assert estimate["high"] - estimate["low"] < 1.2 * 2 * 1.645 * of_sampling
    moved = sum(signal["moved"] for signal in estimate["signals"])
    assert estimate["value"] == pytest.approx(data["baselines"]["cross_validation"] + moved)
    assert data["topology"]["reference"]["rows"] == 60
    assert data["provenance"]["weights_licence"] == "Apache-2.0"
    for side in ("columns", "rows", "context_rows"):
        scores = [entry["score"] for entry in data["attribution"][side]]
        assert scores
        assert scores == sorted(scores, reverse=True)


def test_observed_and_confidence_are_what_the_predictions_give(result, loans):
    predictions, data = result.predictions, result.to_dict()
    assert (
        data["observed"]["value"] == (predictions["prediction"] != loans(100, 1)["default"]).mean()
    )
    assert data["baselines"]["confidence"] == pytest.approx(
        predictions[["p(no)", "p(yes)"]].min(axis=1).mean()
    )


def test_the_descriptors_are_those_of_all_query_rows_with_the_whole_context(result, loans):
    classifier = tabscope.Classifier().fit(loans(300).iloc[:, :-1], loans(300)["default"])
    x = classifier.preparation_.encode(tabscope.tables.load(loans(100, 1), "q")).x
    described = topology.describe(topology.zigzag(classifier.predictor_.run(x, Capture()).states))
    assert described.items() <= result.to_dict()["topology"].items()


def label_free(result):
    """All of an audit that the query's labels must not reach."""
    data = result.to_dict()
    informed = ("verdict", "reasons", "notes", "observed", "with_labels", "metrics", "performance")
    for key in (
        *informed,
        "reason_codes",
        "limits",
        "deciding_metric",
        "labels_needed",
        "repair",
        "calibration_curves",
        "labelling",
    ):
        del data[key]
    return data


@pytest.mark.parametrize(
    "relabel",
    [
        lambda q: q.drop(columns="default"),
        lambda q: q.assign(default=q["default"].to_numpy()[::-1]),
        lambda q: q.assign(default=["never seen", None] * 50),
    ],
)
def test_query_labels_change_neither_the_estimate_nor_its_causes(result, loans, relabel):
    other = tabscope.audit(loans(300), "default", relabel(loans(100, 1)))
    assert other.with_labels != result.with_labels
    assert label_free(other) == label_free(result)


def test_held_out_labels_change_neither(loans):
    table = loans(200)
    flipped = table.copy()
    flipped.loc[Structure().hold_out(200, 0)[1], "default"] = "yes"
    first, second = (tabscope.audit(t, "default") for t in (table, flipped))
    assert first.with_labels != second.with_labels
    assert label_free(first) == label_free(second)


def test_the_seed_fixes_the_result_whatever_the_table_came_in(result, loans, tmp_path):
    loans(300).to_csv(tmp_path / "c.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    query = loans(100, 1)
    query.assign(region=" " + query["region"].str.upper()).rename(columns=str.title).to_parquet(
        tmp_path / "q.parquet"
    )
    again = tabscope.audit(
        tmp_path / "c.csv", "default", tmp_path / "q.parquet", load_model("builtin")
    )
    assert again.to_dict() == result.to_dict()
    assert again.to_html() == result.to_html()
    assert tabscope.audit(loans(300), "default", query, seed=1).estimate != result.estimate


def test_a_stored_audit_opens_and_renders_the_same(result, tmp_path):
    result.write_json(tmp_path / "a.json")
    result.write_html(tmp_path / "a.html")
    assert tabscope.Audit.load(tmp_path / "a.json").to_html() == (tmp_path / "a.html").read_text()
    assert repr(result).startswith("RELIABLE")
    assert result._repr_html_().startswith("<iframe sandbox")
    (tmp_path / "a.json").write_text('{"format": 4}')
    with pytest.raises(tabscope.InputError, match="format 4"):
        tabscope.Audit.load(tmp_path / "a.json")


def test_a_regression(loans):
    data = tabscope.audit(loans(300), "spending", loans(150, 1)).to_dict()
    assert (data["task"], data["estimate"]["metric"], data["verdict"]) == (
        "regression",
        "mae",
        "reliable",
    )
    assert data["observed"]["value"] == pytest.approx(data["estimate"]["value"], rel=0.25)
    assert data["baselines"]["confidence"] == pytest.approx(
        data["baselines"]["cross_validation"], rel=0.25
    )


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_a_tiny_query_cannot_be_assessed_but_is_still_estimated(loans, rows):
    result = tabscope.audit(loans(100), "default", loans(rows, 1))
    assert result.verdict == "cannot_assess"
    assert result.estimate["high"] - result.estimate["low"] > 0.25
    assert "Cannot assess" in result.to_html()


def test_threshold_segments_and_ids(loans):
    context, query = loans(500), loans(400, 1)
    for table in (context, query):
        noisy = table["region"] == "East"
        table.loc[noisy, "default"] = np.random.default_rng(0).choice(["yes", "no"], noisy.sum())
        table.insert(0, "loan", [f"L{i:03}" for i in range(len(table))])
    options = {"id": "loan", "segment": "region", "threshold": 0.3}
    data = tabscope.audit(context, "default", query.drop(columns="default"), **options).to_dict()
    observed = tabscope.audit(context, "default", query, **options).to_dict()["observed"]
    assert (data["performance"]["positive"], data["performance"]["threshold"]) == ("yes", 0.3)
    for name in ("auc", "precision", "recall"):
        assert data["performance"][name] == pytest.approx(observed[name], abs=0.1)
    parts = data["segments"]["estimates"]
    assert parts[0]["segment"] == "East"
    assert sum(p["value"] * p["rows"] for p in parts) / 400 == pytest.approx(
        data["estimate"]["value"], abs=0.002
    )
    worst = data["attribution"]["rows"][0]
    assert worst["id"] == f"L{worst['row']:03}"


def test_other_scopes_and_complexes(loans):
    options = {
        "scope": "context_feature",
        "sub_blocks": True,
        "k": 3,
        "metric": "cosine",
        "graph": "mutual",
        "max_dim": 2,
    }
    result = tabscope.audit(loans(80), "default", model="builtin-cell", **options)
    shape = result.to_dict()["topology"]
    assert (shape["layers"], shape["points"], shape["k"], "h2_count" in shape) == (36, 60, 3, True)
    assert "The context rows, layer by layer" in result.to_html()
    with pytest.raises(tabscope.InputError, match="builtin has no scope 'context_feature'"):
        tabscope.audit(loans(80), "default", scope="context_feature")


def test_a_long_context_is_sampled_and_the_report_says_so(loans):
    model = load_model("builtin")
    model.max_context = 100
    result = tabscope.audit(loans(400), "default", model=model, scope="context_label")
    assert "random sample of the 300" in result.to_html()


def test_dates_gaps_and_unusual_columns_pass_through(loans):
    """The query has its labels, and enough of them that chance does not decide the verdict."""
    table = loans(1500).assign(
        opened=pd.date_range("2024-01-01", periods=1500, tz="Europe/Oslo"), fixed=1
    )
    table.loc[::9, ["income", "region"]] = None
    data = tabscope.audit(table[:1000], "default", table[1000:]).to_dict()
    assert data["with_labels"]["labels"] == 500
    assert data["verdict"] == "reliable"
    assert {c["name"]: c["kind"] for c in data["columns"]}["opened"] == "date"


def test_numbered_columns_and_numpy_options():
    x = np.random.default_rng(0).standard_normal((80, 3))
    options = {"k": np.int64(3), "tolerance": np.float32(0.25), "seed": np.int64(1)}
    data = tabscope.audit(pd.DataFrame(np.c_[x, 2 * x[:, 1]]), 3, **options).to_dict()
    assert json.loads(json.dumps(data))["provenance"]["settings"]["tolerance"] == 0.25
    assert {"code": "target_leak", "columns": ["column1"], "rows": []} in data["flags"]
