"""Predictions that break while the inputs do not."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import tabscope
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.drift import Profile
from tabscope.drift.predictions import Imitation

GRADES = {"a": "p_a", "b": "p_b", "c": "p_c"}


def scored(kind, count, seed, moved=0.0):
    """Four columns, the true prediction from them, and the label."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        rng.normal(size=(count, 4)) + np.array([moved, 0, moved, 0]), columns=list("stuv")
    )
    signal = 3 * rows["s"] - 2 * rows["t"]
    if kind == "values":
        return rows.assign(score=20 + signal, y=20 + signal + rng.normal(size=count))
    if kind == "grades":
        chances = softmax(2 * rows[["s", "t", "u"]].to_numpy(), 1)
        labels = np.array(list(GRADES))[(rng.random((count, 1)) > chances.cumsum(1)).sum(1)]
        return rows.assign(**dict(zip(GRADES.values(), chances.T, strict=True)), y=labels)
    score = expit(signal / 2 - 5) if kind == "rare" else expit(signal)
    return rows.assign(score=score, y=np.where(rng.random(count) < score, "yes", "no"))


def unlabelled(kind, count=400, seed=1, moved=0.0):
    return scored(kind, count, seed, moved).drop(columns="y")


@pytest.fixture(scope="module")
def auditors():
    return {
        kind: tabscope.Auditor(
            scored(kind, 800, 0), predictions=GRADES if kind == "grades" else "score"
        )
        for kind in ("binary", "rare", "values", "grades")
    }


def cause(result):
    first = result.to_dict()["reason_codes"][0]
    return result.verdict, first["code"], first["figures"].get("change")


def shuffled(score):
    return np.random.default_rng(0).permutation(score)


@pytest.mark.parametrize(
    ("kind", "damage", "change"),
    [
        ("binary", lambda s: 1 - s, "inverted"),
        ("binary", shuffled, "unrelated"),
        ("binary", lambda s: np.roll(s, 1), "unrelated"),
        ("binary", lambda s: np.r_[s[:200], shuffled(s[200:])], "loose"),
        ("binary", lambda s: 0.0, "stuck"),
        ("binary", lambda s: s.where(s.index < 200, s[199]), "stuck"),
        ("binary", lambda s: 100 * s, "not_probabilities"),
        ("binary", lambda s: np.log(s / (1 - s)), "not_probabilities"),
        ("binary", lambda s: s / 100, "other_scale"),
        ("binary", lambda s: s.where(s.index < 300), "missing"),
        ("binary", lambda s: np.nan, "missing"),
        ("rare", lambda s: 0.0, "stuck"),
        ("rare", shuffled, "unrelated"),
        ("values", lambda s: 1000 * s, "rescaled"),
        ("values", lambda s: s / 2.2046, "rescaled"),
        ("values", lambda s: 1.8 * s + 32, "other_scale"),
        ("values", lambda s: 20 + (s - 20) / 2, "other_scale"),
        ("values", lambda s: 40 - s, "inverted"),
        ("values", lambda s: s.mean(), "stuck"),
        ("values", lambda s: "n/a", "missing"),
    ],
)
def test_broken_scores_are_degraded_and_named_as_the_cause(auditors, kind, damage, change):
    query = unlabelled(kind)
    result = auditors[kind].audit(query.assign(score=damage(query["score"])))
    assert cause(result) == ("degraded", "broken_predictions", change)
    assert result.reasons[0].startswith("The model's predictions are broken: in the query they")
    assert "Check how the predictions were made" in result.to_html()


def test_two_classes_that_changed_places_are_named(auditors):
    query = unlabelled("grades").rename(columns={"p_a": "p_b", "p_b": "p_a"})
    assert cause(auditors["grades"].audit(query)) == ("degraded", "broken_predictions", "swapped")


def test_the_factor_of_a_change_of_units_is_named(auditors):
    query = unlabelled("values")
    result = auditors["values"].audit(query.assign(score=1000 * query["score"]))
    assert "are 1,000 times larger" in result.reasons[0]


@pytest.mark.parametrize("moved", [0.5, 1.5])
def test_scores_that_break_are_found_among_rows_that_have_moved(auditors, moved):
    query = unlabelled("binary", moved=moved)
    result = auditors["binary"].audit(query.assign(score=shuffled(query["score"])))
    assert cause(result) == ("degraded", "broken_predictions", "unrelated")


@pytest.mark.parametrize("kind", ["binary", "rare", "values", "grades"])
@pytest.mark.parametrize(("count", "moved"), [(30, 0), (400, 0), (400, 1), (400, 4)])
def test_sound_predictions_are_not_blamed_however_the_rows_move(auditors, kind, count, moved):
    query = unlabelled(kind, count, seed=count + moved, moved=moved)
    data = auditors[kind].audit(query.round(3)).to_dict()
    assert not [r for r in data["reason_codes"] if r["code"].endswith("_predictions")]
    assert moved or data["verdict"] == "reliable"


@pytest.mark.parametrize(
    "score",
    [
        lambda x, rng: 1.0 * (x[:, 0] + x[:, 1] > 3.3),
        lambda x, rng: expit(3 * x[:, 0] - 9).round(2),
        lambda x, rng: np.exp(2 * x[:, 0] + x[:, 1]),
        lambda x, rng: 0.2 * x[:, 0] + rng.standard_t(2, len(x)),
    ],
    ids=["nearly all 0", "rounded to 0", "a long tail", "mostly from other columns"],
)
def test_short_queries_of_lopsided_scores_are_not_blamed_by_chance(score):
    rng = np.random.default_rng(0)
    reference = Sample.of_numbers(rng.normal(size=(600, 6)), rng.integers(2, size=600), 2)
    imitation = Imitation(reference, Prediction.of_values(score(reference.x, rng)), 0)
    profile = Profile(reference, 0)
    for count in (20, 50, 200, 1000) * 5:
        query = reference.query(rng.normal(size=(count, 6)))
        prediction = Prediction.of_values(score(query.x, rng))
        assert imitation.compare(query, prediction, profile.compare(query)) is None


def test_a_broken_column_is_the_cause_of_what_it_does_to_the_predictions(auditors):
    query = unlabelled("values")
    query = query.assign(s=1000 * query["s"], score=20 + 3000 * query["s"] - 2 * query["t"])
    codes = [r["code"] for r in auditors["values"].audit(query).to_dict()["reason_codes"]]
    assert codes[0] == "broken_column"
    assert not {"broken_predictions", "changed_predictions"} & set(codes)


def test_a_pipeline_that_capital_letters_upset_is_degraded_and_the_column_is_named():
    def homes(count, seed):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame(
            {"a": rng.normal(size=count), "home": rng.choice(["rent", "own"], count)}
        )
        risk = 0.5 * rows["a"] + 4 * (rows["home"] == "rent") - 1.5 + 0.3 * rng.logistic(size=count)
        return rows, np.where(risk > 0, "yes", "no")

    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["home"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, LogisticRegression()).fit(*homes(1000, 0))
    (context, y), (query, _) = homes(600, 1), homes(400, 2)
    query["home"] = query["home"].str.upper()
    result = tabscope.audit(context.assign(y=y), "y", query, model)
    assert cause(result)[:2] == ("degraded", "broken_predictions")
    assert "'home' is written otherwise" in result.reasons[1]


def test_the_monitor_pages_for_scores_that_are_joined_to_the_wrong_rows():
    batch = unlabelled("binary", 400)
    batch.loc[200:, "score"] = shuffled(batch["score"][200:])
    sound, broken = tabscope.Monitor(scored("binary", 800, 0), predictions="score").update(batch)
    assert (sound.kind, broken.kind, broken.verdict) == (None, "performance", "degraded")
    assert "predictions are broken: in the window" in broken.reason


@pytest.mark.parametrize("gap", [np.nan, np.inf, -1, "error"])
def test_a_few_missing_scores_are_flagged_and_are_in_no_score(auditors, gap):
    query = scored("binary", 400, 1).astype({"score": object})
    query.loc[[3, 90], "score"] = gap
    result = auditors["binary"].audit(query)
    data, rest = result.to_dict(), query.drop([3, 90])
    assert (data["verdict"], data["rows"]["query"], data["rows"]["left_out"]) == (
        "reliable",
        400,
        2,
    )
    assert data["flags"] == [{"code": "missing_prediction", "columns": [], "rows": [3, 90]}]
    truth = log_loss(rest["y"] == "yes", rest["score"].astype(float))
    assert data["metrics"]["log_loss"]["observed"] == pytest.approx(truth)
    assert result.predictions["prediction"].isna().to_numpy().nonzero()[0].tolist() == [3, 90]


def test_rows_keep_their_numbers_beside_one_without_a_score(auditors, tmp_path):
    query = unlabelled("binary", 100).assign(v=lambda rows: rows["v"] + 1)
    query.loc[0, "score"] = np.nan
    result = auditors["binary"].audit(query)
    assert result.rows_to_label(100) == list(range(1, 100))
    riskiest = result.to_dict()["attribution"]["rows"][0]["row"]
    assert 0.1 < query["score"][riskiest] < 0.9
    result.write_json(tmp_path / "audit.json")
    assert tabscope.Audit.load(tmp_path / "audit.json").to_html() == result.to_html()


def test_a_context_row_without_a_score_is_left_out_with_a_flag():
    context = scored("binary", 200, 0)
    context.loc[7, "score"] = np.nan
    data = tabscope.audit(context, "y", unlabelled("binary"), predictions="score").to_dict()
    assert data["flags"] == [{"code": "no_prediction", "columns": ["score"], "rows": [7]}]
    assert data["rows"]["context"] == 199


@pytest.mark.parametrize("predictions", ["score", {"yes": "score"}])
def test_a_threshold_applies_to_the_stored_score_though_its_class_is_the_commoner(predictions):
    context, query = (scored("binary", 500, seed, moved=0.5).round(1) for seed in (0, 1))
    result = tabscope.audit(context, "y", query, predictions=predictions, threshold=0.7)
    recall = recall_score(query["y"] == "yes", query["score"] >= 0.7)
    assert (query["score"] == 0.7).any()
    assert result.metrics["recall"]["observed"] == pytest.approx(recall)
    assert result.to_dict()["performance"]["positive"] == "yes"


def test_stored_probabilities_may_name_a_class_that_the_context_lacks():
    context, query = (scored("grades", 200, seed) for seed in (0, 1))
    plain = tabscope.audit(context, "y", query, predictions=GRADES)
    for table in (context, query):
        table[list(GRADES.values())] *= 0.9
        table["p_d"] = 0.1
    result = tabscope.audit(context, "y", query, predictions=GRADES | {"d": "p_d"})
    assert result.metrics["log_loss"]["observed"] == pytest.approx(
        plain.metrics["log_loss"]["observed"]
    )
