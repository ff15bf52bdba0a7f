"""Weights, one's own metrics, limits on two sides, and predictions that are points or classes."""

import numpy as np
import pytest
from long_tables import scored, stored, stream_from
from scipy import special
from sklearn import metrics as sk

import tabscope
from tabscope import InputError, make_metric
from tabscope.auditing.limits import Limits
from tabscope.core.prediction import Prediction
from tabscope.core.sampling import Design, drawn, random_keys


def table(count, seed, classes=2):
    """With a weight ``w`` that is sometimes zero, named classes, and a regression of amounts."""
    rows, rng = scored(count, seed, classes), np.random.default_rng(seed + 100)
    rows["w"] = 30 * rng.lognormal(size=count) * (rng.random(count) > 0.1)
    if not classes:
        return rows.assign(score=np.exp(3.05 + rows["score"] / 3), y=np.exp(3 + rows["y"] / 3))
    return rows.assign(y=np.where(rows["y"], "Bad", "good")) if classes == 2 else rows


def audit(context, query, **options):
    return tabscope.audit(context, "y", query, **stored() | options)


def profit(y_true, y_pred, sample_weight):
    return sample_weight @ np.where(y_pred == "Bad", 0, np.where(y_true == "Bad", -3, 1))


def twins(rows, classes):
    y, score, weights = rows["y"], rows["score"], {"sample_weight": rows["w"]}
    if not classes:
        return {
            "mae": sk.mean_absolute_error(y, score, **weights),
            "r2": sk.r2_score(y, score, **weights),
            "mape": sk.mean_absolute_percentage_error(y, score, **weights),
            "bias": np.average(score - y, weights=rows["w"]),
            "calibration_ratio": rows["w"] @ y / (rows["w"] @ score),
            "median_error": sk.median_absolute_error(y, score, **weights),
        }
    return {
        "error_rate": sk.zero_one_loss(y == "Bad", score > 0.5, **weights),
        "gini": 2 * sk.roc_auc_score(y == "Bad", score, **weights) - 1,
        "recall": sk.recall_score(y == "Bad", score > 0.5, **weights),
        "calibration_ratio": rows["w"] @ (y == "Bad") / (rows["w"] @ score),
        "profit": profit(y, np.where(score > 0.5, "Bad", "good"), rows["w"]),
    }


def part(metrics, key, names):
    return {name: metrics[name][key] for name in names}


@pytest.mark.parametrize("classes", [2, 0])
@pytest.mark.parametrize("length", ["short", "held", "streamed"])
def test_weighted_scores_are_scikit_learns_whole_and_by_segment(classes, length, monkeypatch):
    context, query = table(600, 0, classes), table(400 if length == "short" else 9000, 1, classes)
    if length == "streamed":
        stream_from(monkeypatch)
    options = {"metrics": {"profit": make_metric(profit)}, "positive": "Bad"} if classes else {}
    found = audit(context, query, weight="w", segment="region", **options).to_dict()
    assert found["rows"] == {"context": 600, "query": len(query)}
    assert found["with_labels"]["labels"] == len(query)
    assert not next(column for column in found["columns"] if column["name"] == "w")["used"]
    south = next(own for own in found["segments"]["estimates"] if own["segment"] == "south")
    for metrics, wanted in (
        (found["metrics"], "region == region"),
        (south["metrics"], "region == 'south'"),
    ):
        before, now = (twins(rows.query(wanted), classes) for rows in (context, query))
        assert part(metrics, "reference", before) == pytest.approx(before)
        for key in ("observed", "value"):
            assert part(metrics, key, now) == pytest.approx(
                now, rel=2e-3 if length == "streamed" else 1e-9
            )
    says_so = any("fine histogram" in note or "'profit' was" in note for note in found["notes"])
    assert says_so == (length == "streamed" and not classes)


@pytest.mark.parametrize("positive", ["Bad", "good"])
def test_a_function_of_decisions_is_exact_on_a_long_query_and_others_say_that_they_are_not(
    positive, monkeypatch
):
    stream_from(monkeypatch)
    query = table(9000, 1)
    metrics = {
        "profit": make_metric(profit),
        "mean": make_metric(
            lambda y, p, sample_weight: np.average(p, 0, sample_weight), True, "probability"
        ),
    }
    query["score"] = query["score"] if positive == "Bad" else 1 - query["score"]
    context = table(600, 0)
    context["score"] = context["score"] if positive == "Bad" else 1 - context["score"]
    result = audit(context, query, metrics=metrics, threshold=0.3, positive=positive)
    is_bad = (query["score"] >= 0.3) == (positive == "Bad")
    truth = profit(query["y"], np.where(is_bad, "Bad", "good"), np.ones(9000))
    assert result.metrics["profit"]["observed"] == pytest.approx(truth)
    assert "labels, 'mean' was scored on a weighted sample" in " ".join(result.to_dict()["notes"])


@pytest.mark.parametrize(("classes", "factor"), [(2, 1e-15), (0, 7e9)])
def test_the_unit_of_the_weights_changes_no_mean(classes, factor):
    context, query = table(300, 0, classes), table(200, 1, classes)
    query.loc[40:, "y"] = None
    plain, scaled = (
        audit(context.assign(w=context["w"] * by), query.assign(w=query["w"] * by), weight="w")
        for by in (1, factor)
    )
    for key in ("reference", "value", "low", "high", "observed"):
        assert part(scaled.metrics, key, plain.metrics) == pytest.approx(
            part(plain.metrics, key, plain.metrics), rel=1e-3
        )
    assert scaled.rows_to_label(20) == plain.rows_to_label(20)
    assert query["w"][plain.rows_to_label(20)].median() > 1.5 * query["w"].median()


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows.assign(w=rows["w"].mask(rows.index == 7, -1)), "row 7 .* has '-1"),
        (lambda rows: rows.assign(w=rows["w"].mask(rows.index == 7)), "row 7 .* has none"),
        (lambda rows: rows.assign(w=0), "all zero"),
        (lambda rows: rows.drop(columns="w"), "no column 'w'"),
    ],
)
def test_bad_weights_are_refused(side, spoil, message):
    tables = [table(100, 0), table(60, 1)]
    tables[side] = spoil(tables[side])
    with pytest.raises(InputError, match=message):
        audit(*tables, weight="w")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_rows_without_weight_have_no_score():
    context, query = table(300, 0), table(200, 1)
    query.loc[query["region"] == "east", "w"] = 0
    query["y"] = query["y"].where(query["w"] == 0)
    result = audit(context, query, weight="w", segment="region")
    east = next(
        own for own in result.to_dict()["segments"]["estimates"] if own["segment"] == "east"
    )
    assert {entry["value"] for entry in east["metrics"].values()} == {None}
    assert {entry["observed"] for entry in result.metrics.values()} == {None}
    assert "weighted by" in result.to_html()


def test_a_sample_favours_heavy_rows_and_still_stands_for_all():
    rng = np.random.default_rng(0)
    weights, values = rng.lognormal(0, 2.5, 200_000), Prediction.of_values(rng.random(200_000))
    design = Design.of(values, 0, usual_weight=weights.mean())
    groupings = design.groupings(values, np.full(200_000, np.nan), importance=weights)
    sample = drawn(random_keys(np.arange(200_000), 0), groupings)
    assert np.isin(weights.argsort()[-100:], sample.rows).all()
    assert sample.weights.sum() == pytest.approx(200_000)
    assert sample.weights @ weights[sample.rows] == pytest.approx(weights.sum(), rel=0.03)


def test_any_form_of_a_function_gets_the_estimate_of_its_kind(tmp_path):
    def fragile(y_true, y_pred, sample_weight):
        return sample_weight.sum() / (len(y_true) > 150 or 1 / 0)

    forms = {
        "<b>Wrong_rows, in %": lambda y, p: np.mean(y != p),
        "ignoring": lambda y, p, sample_weight: np.mean(y != p),
        "unnormalised": lambda y, p, sample_weight: np.mean(sample_weight * (y != p)),
        "count": lambda y, p: np.sum(y != p) / 800,
        "total": lambda y, p, sample_weight: sample_weight @ (y != p) / 800,
        "fragile": fragile,
        "never": lambda y, p, sample_weight: np.nan,
    }
    metrics = {name: make_metric(f, higher_is_better=False) for name, f in forms.items()}
    metrics["area"] = make_metric(
        lambda y, p, sample_weight: sk.roc_auc_score(y, p, sample_weight=sample_weight),
        response="probability",
    )
    context, query = table(400, 0), table(800, 1).drop(columns="y")
    result = audit(
        context, query, metrics=metrics, require=["<b>Wrong_rows, in % <= 90%", "never<=1"]
    )
    found, ends = result.metrics, ("value", "low", "high")
    for name, twin in [*((name, "error_rate") for name in list(forms)[:5]), ("area", "auc")]:
        assert [found[name][end] for end in ends] == pytest.approx(
            [found[twin][end] for end in ends], abs=0.02
        )
    assert found["<b>Wrong_rows, in %"]["state"] == "met"
    assert (found["never"]["value"], found["never"]["state"]) == (None, "in_doubt")
    assert found["fragile"]["value"] == pytest.approx(800)
    assert found["auc"] == audit(context, query).metrics["auc"]

    result.write_json(tmp_path / "audit.json")
    loaded = tabscope.Audit.load(tmp_path / "audit.json")
    assert "&lt;b&gt;Wrong_rows" in loaded.to_html()
    assert "<b>Wrong_rows" in repr(loaded)


@pytest.mark.parametrize("in_a_file", [False, True])
@pytest.mark.parametrize("labels", [(True, False), (10, 2), ("Yes", "no")])
def test_a_function_gets_the_users_own_labels_and_decisions(labels, in_a_file, tmp_path):
    rows, seen = table(200, 0), set()
    rows["y"] = np.where(rows["y"] == "Bad", *labels)
    rows.to_csv(tmp_path / "rows.csv", index=False)

    def called(y_true, y_pred, sample_weight):
        seen.update((type(label), label) for label in [*y_true.tolist(), *y_pred.tolist()])
        return sample_weight @ (y_pred == labels[0])

    source = tmp_path / "rows.csv" if in_a_file else rows
    result = audit(source, source, threshold=0.2, metrics={"called": make_metric(called)})
    assert seen == {(type(label), label) for label in labels}
    assert result.metrics["called"]["observed"] == (rows["score"] >= 0.2).sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": {"profit": profit}}, "with make_metric"),
        ({"metrics": {"AUC": make_metric(profit)}}, "Choose another"),
        ({"metrics": {"p": make_metric(lambda y, p: 1 / 0)}}, "'p' fails .* ZeroDivisionError"),
        ({"metrics": {"p": make_metric(lambda y, p: y == p)}}, "must give one number"),
        ({"metrics": {"p": make_metric(sk.confusion_matrix)}}, "must give one number"),
        (
            {"metrics": {"p": make_metric(lambda y, p: np.mean(y == p))}, "weight": "w"},
            "cannot be weighted",
        ),
        ({"metrics": {"p": make_metric(profit)}, "require": ["p<=1"]}, "A higher p is better"),
        ({"require": ["1.1<=calibration_ratio<=0.9"]}, "No model can meet both"),
    ],
)
def test_what_cannot_be_measured_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        audit(table(100, 0), table(60, 1), **options)


def test_a_range_is_two_limits():
    limits = Limits(require=["-1.5 <= Bias <= 1e+6", "calibration_ratio>90%"]).required()
    assert list(map(str, limits)) == ["bias>=-1.5", "bias<=1e+06", "calibration_ratio>=0.9"]


def test_bias_and_the_ratio_break_on_either_side():
    require = ["-3<=bias<=3", "0.9<=calibration_ratio<=1.1"]
    auditor = tabscope.Auditor(table(600, 0, 0), require=require, **stored())
    query = table(600, 1, 0)
    for factor, broken in ((1, []), (1.4, [True, False]), (0.7, [False, True])):
        limits = auditor.audit(query.assign(y=query["y"] * factor)).to_dict()["limits"][1:]
        assert [limit["at_least"] for limit in limits if limit["state"] != "met"] == broken


def test_a_belief_near_zero_leaves_the_relative_error_sane():
    context, query = table(1000, 0, 0), table(1000, 1, 0)
    for rows in (context, query):  # a linear model of skewed amounts, some of which are zero
        rows["score"] = 28 + 27 * np.log(rows["score"] / 21)
        rows.loc[::10, "y"] = 0
    paid = query[query["y"] > 0]
    truth = sk.mean_absolute_percentage_error(paid["y"], paid["score"])
    found = audit(context, query.drop(columns="y")).metrics["mape"]
    assert 0.7 * truth < found["low"] < truth < found["high"] < 1.4 * truth
    with pytest.raises(InputError, match="needs a target of amounts"):
        audit(scored(100, 0, 0), scored(60, 1, 0), require=["mape<=0.2"])


def in_points(rows, direction=-1):
    return rows.assign(score=(600 + direction * 30 * special.logit(rows["score"])).round())


@pytest.mark.parametrize("direction", [-1, 1])
def test_points_rank_and_decide_at_their_cut_off(direction):
    context, query = (in_points(table(1000, seed), direction) for seed in (0, 1))
    auditor = tabscope.Auditor(context, threshold=620, **stored())
    result, bad = auditor.audit(query), query["y"] == "Bad"
    called = query["score"] >= 620 if direction > 0 else query["score"] < 620
    truth = {
        "auc": sk.roc_auc_score(bad, direction * query["score"]),
        "recall": sk.recall_score(bad, called),
        "error_rate": sk.zero_one_loss(bad, called),
    }
    assert part(result.metrics, "observed", truth) == pytest.approx(truth)
    assert not {"log_loss", "brier", "calibration_ratio"} & result.metrics.keys()
    assert list(result.predictions) == ["row", "id", "prediction"]
    assert result.to_dict()["performance"]["threshold"] == 620
    assert result.to_dict()["calibration_curves"] is None

    query = query.drop(columns="y")
    unlabelled = auditor.audit(query)
    assert unlabelled.verdict == "reliable"
    assert part(unlabelled.metrics, "value", truth) == pytest.approx(truth, abs=0.05)
    for score in (
        table(1000, 1)["score"],
        query["score"] * 10,
        query["score"] + 100,
        1200 - query["score"],
    ):
        codes = auditor.audit(query.assign(score=score)).to_dict()["reason_codes"]
        assert codes[0]["code"] == "broken_predictions"


@pytest.mark.parametrize("bad", [{3: 1.7}, {3: 55, 9: -1}, dict.fromkeys(range(40), -999)])
def test_bad_cells_do_not_make_points_of_probabilities(bad):
    context = table(100, 0)
    context.loc[list(bad), "score"] = list(bad.values())
    with pytest.raises(InputError, match="needs a probability from 0 to 1"):
        audit(context, table(60, 1))


@pytest.mark.parametrize("classes", [2, 3])
def test_classes_alone_have_the_metrics_of_decisions(classes):
    def answered(rows):
        if classes == 2:
            return rows.assign(score=np.where(rows["score"] > 0.4, "Bad", "good"))
        return rows.assign(score=rows[["p0", "p1", "p2"]].to_numpy().argmax(1)).drop(
            columns=["p0", "p1", "p2"]
        )

    context, query = (answered(table(600, seed, classes)) for seed in (0, 1))
    error = sk.zero_one_loss(query["y"], query["score"])
    result = audit(context, query)
    assert list(result.metrics) == ["error_rate", "balanced_error", "precision", "recall", "f1"]
    assert result.metrics["error_rate"]["observed"] == pytest.approx(error)
    assert result.estimate["low"] < error < result.estimate["high"]
    assert "as classes" in result.to_html()
    assert "threshold" not in repr(result)
    with pytest.raises(InputError, match="gini needs scores"):
        audit(context, query, require=["gini>=0.3"])
    with pytest.raises(InputError, match=r"needs one of .* row 0 has 'maybe'"):
        audit(context.assign(score=["maybe", *context["score"][1:]]), query)
