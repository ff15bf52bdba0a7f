"""Audits of tables that are counted row by row, and modelled on a sample."""

import json
import os
import signal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from long_tables import scored, stored, stream_from
from sklearn import metrics as sk
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tabscope
from tabscope.cli import main
from tabscope.models.own.parts import takes_the_likeliest

CONTEXT, QUERY = scored(30_000, 1), scored(40_000, 2)
UNLABELLED = QUERY.drop(columns="y")


@pytest.fixture(scope="module")
def auditor():
    return tabscope.Auditor(CONTEXT, "y", segment="region", **stored())


@pytest.fixture
def streamed(monkeypatch):
    stream_from(monkeypatch)


def as_scikit_learn_scores(table):
    y, p = table["y"].astype(int), table["score"]
    return {
        "error_rate": 1 - sk.accuracy_score(y, p > 0.5),
        "auc": pytest.approx(sk.roc_auc_score(y, p), abs=5e-5),
        "log_loss": sk.log_loss(y, p),
        "recall": sk.recall_score(y, p > 0.5),
    }


def assert_scores(entries, which, table):
    for name, expected in as_scikit_learn_scores(table).items():
        expected = expected if name == "auc" else pytest.approx(expected)
        assert entries[name][which] == expected


def counts_of(result):
    found = result.to_dict()
    return {
        "rows": found["rows"],
        "columns": found["counts"]["columns"],
        "segments": {s["segment"]: s["rows"] for s in found["segments"]["estimates"]},
        "income": next(d for d in found["distributions"] if d["column"] == "income"),
        "flags": {f["code"]: f.get("count", len(f["rows"])) for f in found["flags"]},
        "hash": found["provenance"]["query_sha256"],
    }


def test_counts_and_scores_are_exact_however_the_rows_are_ordered_or_cut(auditor, monkeypatch):
    query = QUERY.assign(income=QUERY["income"] * 1.2, y=QUERY["y"].mask(QUERY["age"] > 55))
    query.loc[query.index % 17 == 0, "region"] = "abroad"
    query.loc[query.index % 999 == 0, "score"] = np.nan
    query.loc[5, "age"] = np.nan
    results = []
    for batch, rows in [(4000, query), (17_001, query.sort_values("score")), (10**5, query[::-1])]:
        stream_from(monkeypatch, batch=batch)
        results.append(auditor.audit(rows))
    counts = counts_of(results[0])
    assert all(counts_of(result) == counts for result in results[1:])
    assert counts["rows"] == {"context": 30_000, "query": 40_000, "left_out": 41}
    assert counts["segments"] == query["region"].value_counts().to_dict()
    assert counts["flags"] == {"unseen_category": 2353, "missing_prediction": 41}
    assert [(c["query_gaps"], c["unseen"]) for c in counts["columns"]] == [
        (0, 0), (1, 0), (query["debt"].isna().sum(), 0), (0, 0), (0, 2353),
    ]  # fmt: skip
    between = next(b for b in counts["income"]["bins"] if b["label"] == "20,000 to 30,000")
    assert between["query"] == query["income"].between(20_000, 30_000, "left").sum()
    labelled = query.dropna(subset=["y", "score"])
    for result in results:
        assert_scores(result.metrics, "observed", labelled)
        assert result.with_labels["labels"] == len(labelled)
        for segment in result.to_dict()["segments"]["estimates"]:
            assert_scores(
                segment["metrics"], "observed", labelled[labelled["region"] == segment["segment"]]
            )


@pytest.mark.parametrize("held", [True, False])
def test_a_fully_labelled_query_has_its_own_scores_and_no_doubt(auditor, monkeypatch, held):
    if not held:
        stream_from(monkeypatch)
    result = auditor.audit(QUERY)
    for end in ("value", "low", "high", "observed"):
        assert_scores(result.metrics, end, QUERY)
    assert result.reasons[0].startswith("The error rate on the query's labels is")
    assert result.rows_to_label() == []


@pytest.mark.parametrize("classes", [0, 3])
def test_other_tasks_are_scored_on_every_row(streamed, classes):
    query = scored(20_000, 2, classes)
    result = tabscope.audit(scored(6000, 1, classes), "y", query, **stored(classes))
    if classes:
        p = query[["p0", "p1", "p2"]].to_numpy()
        expected = {"auc": sk.roc_auc_score(query["y"], p, multi_class="ovr")}
        expected["f1"] = sk.f1_score(query["y"], p.argmax(1), average="macro")
    else:
        expected = {"mae": sk.mean_absolute_error(query["y"], query["score"])}
        expected["r2"] = sk.r2_score(query["y"], query["score"])
    assert {name: result.metrics[name]["observed"] for name in expected} == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize(("classes", "rare"), [(2, False), (2, True), (0, False)])
def test_sampling_moves_an_estimate_by_under_a_quarter_of_its_interval(monkeypatch, classes, rare):
    options = stored(classes) | ({"threshold": 0.1} if rare else {})
    auditor = tabscope.Auditor(scored(10_000, 1, classes, rare), "y", **options)
    query = scored(20_000, 2, classes, rare).drop(columns="y")
    monkeypatch.setattr("tabscope.auditing.context_counts.MOST_MODELLED", len(query))
    whole = auditor.audit(query).metrics
    monkeypatch.undo()
    stream_from(monkeypatch)
    for seed in range(3):
        sampled = auditor.audit(query.sample(frac=1, random_state=seed)).metrics
        for name, entry in sampled.items():
            assert (
                abs(entry["value"] - whole[name]["value"]) < (entry["high"] - entry["low"]) / 4
            ), name


@pytest.mark.parametrize("seed", range(2))
def test_a_small_segment_of_a_long_reference_has_its_exact_scores(seed):
    result = tabscope.audit(
        CONTEXT, "y", UNLABELLED[:3000], segment="region", seed=seed, **stored()
    )
    for segment in result.to_dict()["segments"]["estimates"]:
        assert_scores(
            segment["metrics"], "reference", CONTEXT[CONTEXT["region"] == segment["segment"]]
        )
    assert "All 30,000 rows of the context were counted, for its scores" in " ".join(
        result.to_dict()["notes"]
    )


def test_a_context_that_is_too_long_to_hold_is_still_counted_whole(streamed, monkeypatch):
    monkeypatch.setattr("tabscope.auditing.inputs.MOST_HELD_ROWS", 6000)
    monkeypatch.setattr("tabscope.counting.context.MOST_HELD_ROWS", 3000)
    context = CONTEXT.assign(
        y=CONTEXT["y"].mask(CONTEXT.index < 4500)
    )  # a whole batch has no label
    context.loc[[5000, 9000, 20_000], "region"] = ["moon", "mars", "venus"]
    query = UNLABELLED[:2000].assign(income=UNLABELLED["income"] * 1.3)
    query.loc[:3, "region"] = ["moon", "mars", "venus", "pluto"]
    found = tabscope.audit(context, "y", query, segment="region", **stored()).to_dict()
    labelled = context.dropna(subset="y")
    assert found["rows"]["context"] == 25_500
    assert_scores(found["metrics"], "reference", labelled)
    isles = next(s for s in found["segments"]["estimates"] if s["segment"] == "isles")
    assert_scores(isles["metrics"], "reference", labelled[labelled["region"] == "isles"])
    flags = {flag["code"]: flag for flag in found["flags"]}
    assert flags["unseen_category"]["rows"] == [3]
    assert flags["no_label"]["count"] == 4500
    gaps = {column["name"]: column["context_gaps"] for column in found["counts"]["columns"]}
    assert gaps == {
        "income": 0,
        "age": 0,
        "debt": labelled["debt"].isna().sum(),
        "noise": 0,
        "region": 0,
    }
    assert [d["column"] for d in found["distributions"]] == ["income"]


def test_a_sampled_context_keeps_a_class_of_a_few_rows(monkeypatch):
    monkeypatch.setattr("tabscope.auditing.inputs.MOST_HELD_ROWS", 6000)
    monkeypatch.setattr("tabscope.counting.context.MOST_HELD_ROWS", 3000)
    context = CONTEXT.drop(columns="score").astype({"y": str})
    context.loc[[11, 22_222], "y"] = "fraud"
    inputs = tabscope.auditing.inputs.ModelAndContext(
        context, "y", tabscope.auditing.options.Options()
    )
    assert inputs.prepared.target.classes == ["0", "1", "fraud"]
    totals = np.bincount(inputs.context.y, inputs.context.weights)
    assert totals == pytest.approx(context["y"].value_counts().sort_index().to_numpy())


def test_a_large_segment_that_comes_late_is_scored_too(auditor, streamed):
    query = QUERY.assign(region=QUERY["region"].mask(QUERY.index >= 30_000, "Abroad"))
    found = auditor.audit(query).to_dict()["segments"]["estimates"]
    late = next(segment for segment in found if segment["segment"] == "Abroad")
    assert_scores(late["metrics"], "observed", query[30_000:])


def test_a_long_query_is_cut_at_the_quartiles_of_its_context(streamed):
    found = tabscope.audit(CONTEXT, "y", UNLABELLED, segment="age", **stored()).to_dict()
    sizes = {segment["segment"]: segment["rows"] for segment in found["segments"]["estimates"]}
    assert sizes["up to 38"] == (QUERY["age"] <= 38).sum()
    assert sizes["over 45, up to 52"] == QUERY["age"].between(45, 52, "right").sum()


@pytest.mark.parametrize("by", ["id", "text id", "row"])
def test_asked_for_rows_are_labelled_and_joined(auditor, streamed, tmp_path, by):
    query = (
        UNLABELLED.assign(id="case " + QUERY["id"].astype(str)) if by == "text id" else UNLABELLED
    )
    sheet = auditor.audit(query).to_label(40)
    assert sheet["income"].tolist() == query["income"][sheet["row"]].tolist()
    sheet["y"] = QUERY["y"][sheet["row"]].to_numpy()
    sheet.drop(columns="id" if by == "row" else "row").to_csv(tmp_path / "sheet.csv", index=False)
    result = auditor.audit(query, labels=tmp_path / "sheet.csv")
    assert_scores(result.metrics, "observed", QUERY.loc[sheet["row"]])
    assert result.with_labels["labels"] == 40
    assert not set(result.rows_to_label(500)) & set(sheet["row"])


def test_many_late_labels_replace_placeholders_and_the_rest_are_counted(auditor, streamed):
    query = QUERY.assign(y=QUERY["y"].astype(str).mask(QUERY.index >= 5000, "pending"))
    late = QUERY.loc[10_000:29_999, ["id", "y"]][::-1]
    found = auditor.audit(
        query, labels=[late, pd.DataFrame({"id": [1, QUERY["id"][0]], "y": "pending"})]
    ).to_dict()
    assert_scores(found["metrics"], "observed", pd.concat([QUERY[:5000], QUERY[10_000:30_000]]))
    unknown = next(reason for reason in found["reason_codes"] if reason["code"] == "unknown_labels")
    assert unknown["figures"] == {"labels": ["pending"], "rows": 15_000}
    assert "1 row of the labels matched no row of the query." in found["notes"]
    entry, truth = found["metrics"]["error_rate"], as_scikit_learn_scores(QUERY)["error_rate"]
    assert entry["low"] < truth < entry["high"] < entry["low"] + 0.02


def test_labels_for_no_row_are_refused(auditor, streamed):
    with pytest.raises(tabscope.InputError, match="No row of the labels is a row of the query"):
        auditor.audit(UNLABELLED, labels=pd.DataFrame({"id": [1, 2], "y": [0, 1]}))


def test_scores_that_are_no_probabilities_are_a_fault_in_a_long_query_too(auditor, streamed):
    found = auditor.audit(QUERY.assign(score=100 * QUERY["score"])).to_dict()
    assert found["reason_codes"][0]["figures"]["change"] == "not_probabilities"
    assert found["observed"]["rows"] == found["rows"]["query"] == 40_000


def test_a_long_result_lists_no_rows_but_still_gives_every_prediction(
    auditor, monkeypatch, tmp_path
):
    held = auditor.audit(UNLABELLED)
    assert len(held.to_dict()["predictions"]["row"]) == len(held.rows_to_label(10**6)) == 40_000
    stream_from(monkeypatch)
    reader = pa.Table.from_pandas(UNLABELLED).to_reader(7000)  # it can be read only once
    result = auditor.audit(reader)
    pd.testing.assert_frame_equal(result.predictions, held.predictions)
    result.write_json(tmp_path / "audit.json")
    assert json.loads((tmp_path / "audit.json").read_text())["predictions"] is None
    loaded = tabscope.Audit.load(tmp_path / "audit.json")
    assert loaded.to_html() == result.to_html()
    assert str(QUERY["id"][loaded.rows_to_label()[0]]) in loaded.to_html()
    with pytest.raises(tabscope.InputError, match="write them with --out"):
        loaded.predictions  # noqa: B018


class Counting:
    """A fitted model that notes how many rows it is given at a time."""

    def __init__(self, model):
        self.model, self.classes_, self.calls = model, model.classes_, []

    def predict_proba(self, rows):
        self.calls.append(len(rows))
        return self.model.predict_proba(rows)


def test_a_fitted_model_predicts_every_row_in_batches(streamed):
    training = scored(2000, 3)
    scaled = make_column_transformer((StandardScaler(), ["income", "age"]))
    model = Counting(
        make_pipeline(scaled, LogisticRegression()).fit(training[["income", "age"]], training["y"])
    )
    result = tabscope.audit(CONTEXT[:3000], "y", QUERY, model, id="id", ignore=["score"])
    assert max(model.calls) == 4000
    assert_scores(result.metrics, "observed", QUERY.assign(score=model.predict_proba(QUERY)[:, 1]))


def test_an_in_context_model_is_judged_on_the_sample_and_out_has_every_row(
    streamed, monkeypatch, tmp_path
):
    monkeypatch.setattr("tabscope.core.sampling._PLAIN", 500)
    monkeypatch.setattr("tabscope.core.sampling._LABELLED", 200)
    query = QUERY[:12_000]
    CONTEXT[:300].to_csv(tmp_path / "context.csv", index=False)
    (tmp_path / "query").mkdir()
    for number in range(2):
        query[6000 * number :][:6000].to_parquet(tmp_path / "query" / f"{number}.parquet")
    common = [
        tmp_path / "context.csv",
        "--query",
        tmp_path / "query",
        "--target",
        "y",
        "--id",
        "id",
        "--ignore",
        "score",
    ]
    for command in (["audit", "--json", tmp_path / "audit.json"], ["predict"]):
        with pytest.raises(SystemExit, match="0"):
            main([*map(str, [*command, *common, "--out", tmp_path / f"{command[0]}.parquet"])])
    written, found = (
        pd.read_parquet(tmp_path / "audit.parquet"),
        json.loads((tmp_path / "audit.json").read_text()),
    )
    pd.testing.assert_frame_equal(written, pd.read_parquet(tmp_path / "predict.parquet"), atol=1e-5)
    assert written["id"].tolist() == query["id"].tolist()
    assert found["counts"]["query"] == {"counted": 12_000, "scored": 1500, "modelled": 1500}
    assert "The observed scores, the estimates" in " ".join(found["notes"])
    entry = found["metrics"]["error_rate"]
    assert entry["low"] < (written["prediction"].astype(int) != query["y"]).mean() < entry["high"]


def test_a_quarter_of_one_long_table_is_held_out(streamed):
    result = tabscope.audit(QUERY, "y", **stored())
    rows = result.predictions["row"]
    assert len(rows) == 10_000
    assert_scores(result.metrics, "observed", QUERY.loc[rows])


def test_workers_count_a_folder_and_a_dask_frame_as_one_process_does(auditor, streamed, tmp_path):
    """One of the two is killed by the model, in the middle of its work."""
    distributed, frames = pytest.importorskip("distributed"), pytest.importorskip("dask.dataframe")
    query = QUERY.assign(income=1.2 * QUERY["income"])
    (tmp_path / "query").mkdir()
    for number in range(8):
        query[5000 * number :][:5000].to_parquet(tmp_path / "query" / f"{number}.parquet")
    here, killed, fatal = os.getpid(), tmp_path / "killed", QUERY["id"][22_222]

    class Model:
        classes_ = (0, 1)
        feature_names_in_ = np.array(["id", "score"])

        def predict_proba(self, rows):
            if os.getpid() != here and (rows["id"] == fatal).any() and not killed.exists():
                killed.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return np.column_stack([1 - rows["score"], rows["score"]])

    alone = auditor.audit(tmp_path / "query")
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**settings) as cluster:
        options = {"segment": "region", "id": "id", "scheduler": cluster.scheduler_address}
        shared = tabscope.audit(
            CONTEXT, "y", tmp_path / "query", Model(), ignore=["score"], **options
        )
        with distributed.Client(cluster):
            partitioned = auditor.audit(frames.from_pandas(query, npartitions=5))
    assert killed.exists()
    for result in (shared, partitioned):
        assert counts_of(result) == counts_of(alone)
        assert_scores(result.metrics, "observed", query)
        assert result.estimate["value"] == pytest.approx(alone.estimate["value"])


@pytest.mark.parametrize(
    "kind",
    [
        "lightgbm.LGBMClassifier",
        "xgboost.XGBClassifier",
        "sklearn.ensemble.RandomForestClassifier",
        "sklearn.ensemble.HistGradientBoostingClassifier",
    ],
)
@pytest.mark.parametrize("classes", [2, 3])
def test_a_model_that_takes_the_likeliest_class_is_run_once(kind, classes):
    module, _, name = kind.rpartition(".")
    kind, table = getattr(pytest.importorskip(module), name), scored(600, 1, classes)
    x = table[["income", "age"]]
    model = make_pipeline(StandardScaler(), kind()).fit(x[:300], table["y"][:300])
    assert takes_the_likeliest(model)
    assert np.array_equal(model.predict(x), model.predict_proba(x).argmax(1))

    class Cautious(kind):
        def predict(self, rows):
            return self.predict_proba(rows)[:, 1] > 0.9

    assert not takes_the_likeliest(Cautious())
    assert not takes_the_likeliest(FixedThresholdClassifier(model))
