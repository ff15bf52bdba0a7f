"""The metric that decides: which it is, and that the terminal, the page and the repair lead with it."""

import numpy as np
import pytest
from long_tables import scored, stored
from rendered import changed, said
from scipy import special
from sklearn import metrics as sk

import tabscope
from tabscope.auditing.gains import goes_past
from tabscope.auditing.repair import _limits_by_metric, _with_more_of_rare_classes
from tabscope.core.audit_schema import LimitState
from tabscope.core.results import amount
from tabscope.core.sample import Sample
from tabscope.report.deciding import deciding_metric

ENTRY = {"reference": 0.5, "value": 0.5, "low": 0.4, "high": 0.6, "observed": None}
NAMES = ("error_rate", "balanced_error", "auc", "recall", "precision", "profit")


def result_with(*limits, **entries):
    """Each limit is a metric, with ``!`` if it is the user's own, and a state."""
    pairs = [limit.split() for limit in limits]
    return {
        "estimate": {"metric": "error_rate"},
        "metrics": dict.fromkeys(NAMES, ENTRY) | entries,
        "limits": [
            {"metric": name.rstrip("!"), "tolerance": "!" not in name, "state": state}
            for name, state in pairs
        ],
    }


@pytest.mark.parametrize(
    ("limits", "deciding"),
    [
        ([], "error_rate"),
        (["error_rate met"], "error_rate"),
        (["error_rate met", "auc! met", "profit! met"], "error_rate"),
        (["error_rate met", "recall met"], "error_rate"),  # a threshold, and no rare class
        (["error_rate met", "auc met", "recall met"], "recall"),
        (["error_rate met", "auc met"], "auc"),
        (["error_rate met", "balanced_error met"], "balanced_error"),
        (["error_rate met", "error_rate! met", "auc met", "recall met"], "recall"),
        (["error_rate met", "auc! met", "recall! met"], "auc"),
        (["error_rate met", "profit! met", "auc met", "recall met"], "profit"),
        (["error_rate met", "auc in_doubt", "recall met"], "auc"),
        (["error_rate met", "profit! in_doubt", "auc met", "recall broken"], "recall"),
        (["error_rate broken", "auc in_doubt", "recall in_doubt"], "error_rate"),
        (["error_rate broken", "auc broken", "recall broken"], "recall"),
        (["error_rate broken", "profit! broken", "precision! broken"], "profit"),
        (["error_rate met", "error_rate! broken", "recall broken"], "error_rate"),
    ],
)
def test_the_worst_state_decides_and_equals_have_a_fixed_order(limits, deciding):
    assert deciding_metric(result_with(*limits)) == deciding


def test_an_undefined_metric_decides_only_alone():
    undefined = dict.fromkeys(ENTRY)
    for state, deciding in (("met", "precision"), ("in_doubt", "error_rate")):
        result = result_with(f"error_rate {state}", "precision! in_doubt", precision=undefined)
        assert deciding_metric(result) == deciding


@pytest.mark.parametrize(
    ("verdict", "requirements", "deciding"),
    [
        ("degraded", ["error_rate<=0.55", "auc>=0.55", "recall>=0.45"], "auc"),
        ("degraded", ["error_rate<=0.45", "auc>=0.45", "recall>=0.45"], "error_rate"),
        ("uncertain", ["error_rate<=0.7", "precision>=0.45"], "precision"),
        ("reliable", ["error_rate<=0.7", "precision>=0.45"], "error_rate"),
        ("reliable", ["error_rate<=0.7", "auc>=0.45", "recall>=-0.02"], "auc"),
    ],
)
def test_an_earlier_result_is_judged_by_its_requirements(verdict, requirements, deciding):
    earlier = result_with() | {"verdict": verdict}
    assert deciding_metric(earlier, requirements) == deciding
    assert deciding_metric(earlier | {"metrics": {}}, requirements) == "error_rate"


THRESHOLD = 0.15


def frauds(count, seed):
    """About one row in fifteen is a fraud."""
    rows, rng = scored(count, seed), np.random.default_rng(seed + 100)
    score = special.expit(1.5 * special.logit(rows["score"]) - 4)
    return rows.assign(score=score, y=np.where(rng.random(count) < score, "fraud", "fine"))


@pytest.fixture(scope="module")
def auditor():
    return tabscope.Auditor(frauds(1000, 1), threshold=THRESHOLD, segment="region", **stored())


@pytest.fixture(scope="module")
def query():
    """Most of the rows that the model would catch are gone, so its error rate and its recall fall."""
    rows = frauds(1500, 2)
    return rows[(rows["score"] < THRESHOLD) | (rows.index % 6 == 0)].reset_index(drop=True)


@pytest.fixture(scope="module")
def missing(auditor, query):
    return auditor.audit(query)


def test_a_fallen_recall_leads_everywhere_although_the_error_fell(missing):
    data, recall, error = missing.to_dict(), *map(missing.metrics.get, ("recall", "error_rate"))
    assert (missing.verdict, error["value"] < error["reference"]) == ("degraded", True)
    assert missing.deciding_metric == data["deciding_metric"] == "recall"
    assert missing.reasons[0].startswith("The recall ")
    value, reference = (amount(recall[key], "recall") for key in ("value", "reference"))

    page = missing.to_html()
    assert said(page, "headline").startswith(f"Recall of 'fraud': {value} at least")
    assert f"On held-out context rows {reference}" in said(page, "deciding")
    assert said(page, "metrics").split("Observed ")[1].startswith("Recall at least")
    marks = ['id="deciding"', 'id="error"', 'id="segments-recall"', 'id="segments-error_rate"']
    assert sorted(marks, key=page.index) == marks
    assert "the lowest recall first" in said(page)

    recalls = {s["segment"]: s["metrics"]["recall"]["value"] for s in data["segments"]["estimates"]}
    order = sorted(recalls, key=lambda name: 2 if recalls[name] is None else recalls[name])
    assert sorted(order, key=said(page, "segments-error_rate").index) == order
    printed = repr(missing).split("\n\n")[2].splitlines()
    assert printed[0].startswith("Recall of 'fraud', with")
    assert printed[2].split()[:3] == ["in", "segment", order[0]]


def test_a_verdict_that_a_fault_decided_has_no_headline_figure(missing):
    met = [limit | {"state": "met"} for limit in missing.to_dict()["limits"]]
    assert 'id="headline"' not in changed(missing, limits=met).to_html()
    page = changed(missing, limits=met, verdict="reliable", repair=None).to_html()
    assert said(page, "headline").startswith("Recall")
    assert "Decide whether the recall is good enough." in said(page, "next")


def test_an_undefined_metric_can_lead(missing):
    limit = {"metric": "precision", "limit": 0.3, "at_least": True, "tolerance": False}
    metrics = missing.metrics | {"precision": dict.fromkeys(ENTRY)}
    result = changed(missing, metrics=metrics, limits=[limit | {"state": "in_doubt"}])
    assert said(result.to_html(), "headline") == "Precision of 'fraud': – at least 30.0%: in doubt"
    assert "Precision of 'fraud', with" in repr(result)


def test_a_mended_column_is_not_praised_for_the_error_unless_that_decides(missing):
    attribution = missing.to_dict()["attribution"]
    fault = {"changed": True, "fault": "is too small", "fix": "multiply by 100", "gain": 0.02}
    columns = [attribution["columns"][0] | fault]
    page = said(changed(missing, attribution=attribution | {"columns": columns}).to_html())
    assert "multiply by 100. That should undo what it does to the recall." in page
    assert "2.0 points" not in page


def test_the_repair_is_measured_in_each_watched_metric(missing, query):
    repair, is_fraud = missing.to_dict()["repair"], query["y"] == "fraud"
    assert (repair["metric"], repair["labels"]) == ("error_rate", 1000)
    assert repair["metrics"].keys() == {"error_rate", "auc", "recall"}
    assert repair["metrics"]["error_rate"]["gain"] == repair["gain"]
    recall, auc = repair["metrics"]["recall"], repair["metrics"]["auc"]
    # Every fraud is scored, although only 1,000 rows teach.
    assert recall["before"] == pytest.approx(sk.recall_score(is_fraud, query["score"] >= THRESHOLD))
    assert auc["before"] == pytest.approx(sk.roc_auc_score(is_fraud, query["score"]), abs=0.01)
    assert auc["gain"] == pytest.approx(auc["after"] - auc["before"])
    assert auc["low"] < auc["gain"] < auc["high"]


def test_labels_with_hardly_a_fraud_advise_no_repair(auditor, query):
    rows = query[:300]
    labelled = (rows["y"] == "fine") | ((rows["y"] == "fraud").cumsum() <= 3)
    result = auditor.audit(rows.assign(y=rows["y"].where(labelled & (rows.index % 2 == 0))))
    assert result.to_dict()["repair"]["metrics"]["recall"] is None
    assert "too few to show what it would do to the" in said(result.to_html(), "repair")


def gain(before, after, breaks_limit=False, sign=1):
    change = sign * (after - before)
    ends = {"low": change - 0.01, "high": change + 0.01}
    return {"before": before, "after": after, "gain": change, "breaks_limit": breaks_limit, **ends}


@pytest.mark.parametrize(
    ("gains", "phrase", "advised"),
    [
        ({"recall": gain(0.4, 0.1)}, "not help: on those rows its recall is 10.0%", False),
        ({"recall": gain(0.1, 0.4)}, "takes the recall on those rows from 10.0% to 40.0%", True),
        ({"error_rate": gain(0.01, 0.02, sign=-1)}, "also takes the error rate from 1.0%", True),
        ({"error_rate": gain(0.01, 0.3, True, -1)}, "but the error rate from 1.0% to 30.0%", False),
        ({"auc": None}, "too few to show what it would do to the AUC.", False),
        (None, "it is not known what it would do to the recall.", False),  # as of 0.2.0
    ],
)
def test_the_deciding_metric_says_whether_to_repair(missing, gains, phrase, advised):
    error = gain(0.05, 0.02, sign=-1)
    usual = {"error_rate": error, "auc": gain(0.8, 0.9), "recall": gain(0.1, 0.4)}
    repair = missing.to_dict()["repair"] | error | {"metrics": usual | gains if gains else {}}
    result = changed(missing, repair=repair)
    page, printed = result.to_html(), " ".join(repr(result).split())
    assert phrase in said(page, "next" if advised else "repair")
    assert phrase in printed
    assert ("predict ... --labels" in said(page), "predict --labels" in printed) == (advised,) * 2
    assert "from 5.0% to 2.0%" not in printed


def floor(metric, limit):
    return LimitState(metric=metric, limit=limit, at_least=True, tolerance=True, state="met")


@pytest.mark.parametrize(
    ("metric", "value", "change", "breaks"),
    [
        ("auc", 0.9, -0.09, False),
        ("auc", 0.81, -0.02, True),
        ("auc", 0.7, -0.02, False),
        ("auc", 0.7, -0.06, True),
        ("auc", 0.7, 0.06, False),
        ("recall", 0.7, -0.02, True),
    ],
)
def test_a_loss_breaks_a_limit_by_crossing_it_or_by_more_than_chance(metric, value, change, breaks):
    assert goes_past(floor(metric, 0.8), value, change, reach=0.05) == breaks


def test_a_recall_too_low_for_a_limit_may_not_fall():
    (limit,) = _limits_by_metric([floor("auc", 0.8)])["recall"]
    assert goes_past(limit, 0.09, -0.01, reach=0.05)
    assert not goes_past(limit, 0.09, 0.0, reach=0.05)


def test_a_repair_is_judged_by_ones_own_total_and_may_learn_a_new_class():
    def wrong(y_true, y_pred, sample_weight):
        return sample_weight @ (y_true != y_pred)

    context, query = scored(300, 1), scored(120, 2)
    query["y"] = np.where(query.index % 10 == 0, 7, 1 - query["y"])
    result = tabscope.audit(
        context,
        "y",
        query,
        metrics={"wrong": tabscope.make_metric(wrong, higher_is_better=False)},
        require=["wrong<=40", "cost<=0.4", "balanced_error<=0.4"],
        cost={"fn": 2},
        new_labels="class",
        **stored(),
    )
    gains = result.to_dict()["repair"]["metrics"]
    assert result.deciding_metric == "wrong"
    assert result.metrics["wrong"]["value"] == result.metrics["wrong"]["observed"]
    for name in ("cost", "balanced_error"):
        assert gains[name]["before"] == pytest.approx(result.metrics[name]["observed"])
    assert gains["wrong"]["before"] == pytest.approx(result.metrics["wrong"]["observed"])
    assert gains["wrong"]["gain"] == pytest.approx(
        gains["wrong"]["before"] - gains["wrong"]["after"]
    )


def test_further_rows_of_a_rare_class_keep_its_share_and_their_own_weights():
    rng = np.random.default_rng(0)
    y, weights = 1.0 * (rng.random(5000) < 0.02), rng.choice([1.0, 30.0], 5000)
    sample = Sample(np.zeros((5000, 1)), y, 2, np.zeros(1, bool), np.zeros(1), weights=weights)
    known = sample.evenly(np.arange(5000), rng)
    rows, found = _with_more_of_rare_classes(sample, y, known)
    assert rows[:1000].tolist() == known[:1000].tolist()
    assert y[rows].sum() == y.sum()
    rare = y[rows] == 1
    assert found[rare] / found.sum() == pytest.approx(weights[rows][rare] / weights.sum())
