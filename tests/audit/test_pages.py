"""What the pages and the terminal say. Figures are set here or read from the audit, never pinned."""

import json
import re

import numpy as np
import pytest
from rendered import changed, said
from sklearn.linear_model import LogisticRegression

import tabscope
from tabscope.core.audit_schema import StoredAudit
from tabscope.core.results import VERDICTS, amount, title
from tabscope.drift.separation import Separation
from tabscope.report import audit_plots

NUMBERS = ["income", "debt", "age"]
NASTY = "<b>&$x^$_\x1b[31m"
REPAIR = {"model": "builtin", "metric": "error_rate", "labels": 40, "before": 0.4, "after": 0.25}


def three_scores(entry, name):
    keys = ("reference", "value", "low", "high", "observed")
    reference, value, low, high, observed = (amount(entry[key], name) for key in keys)
    return f"{reference} {value} {f'{low} to {high} ' * (low != high)}{observed}"


@pytest.fixture(scope="module")
def fitted(loans):
    """A fitted estimator, with ids, segments, a requirement and 40 labels."""
    training, context, query = (
        loans(rows, seed).assign(
            income=lambda t: np.log(t.income), key=lambda t: "k" + t.index.astype(str)
        )
        for rows, seed in ((300, 9), (150, 0), (120, 1))
    )
    model = LogisticRegression(max_iter=1000).fit(training[NUMBERS], training["default"])
    query["default"] = query["default"].where(query.index < 40)
    return tabscope.audit(
        context, "default", query, model, id="key", segment="region", require=["auc>=0.6"]
    )


@pytest.fixture(scope="module")
def rescaled(loans):
    """The built-in model on a regression whose main column is in other units, without labels."""
    query = loans(80, 1).drop(columns="spending").assign(income=lambda t: t.income / 1000)
    return tabscope.audit(loans(150), "spending", query)


@pytest.fixture(scope="module")
def stored_values(loans):
    context, query = (loans(100, s).assign(guess=lambda t: 0.38 * t.income) for s in (0, 1))
    return tabscope.audit(context, "spending", query, predictions="guess")


def test_what_decides_comes_first(fitted):
    page = fitted.to_html()
    marks = [
        "<h1>",
        *(
            f'id="{name}"'
            for name in (
                "next",
                "columns",
                "error",
                "metrics",
                "calibration",
                "segments-auc",
                "to-label",
                "separation",
                "by-table",
                "by-outcome",
            )
        ),
    ]
    assert sorted(marks, key=page.index) == marks


def test_the_error_stands_without_and_with_labels_beside_the_challengers(fitted):
    data, table = fitted.to_dict(), said(fitted.to_html(), "error")
    for label, key in (("without labels", "estimate"), ("with 40 labels", "with_labels")):
        value, low, high = (f"{data[key][end]:.1%}" for end in ("value", "low", "high"))
        assert f"{label} {low} to {high} {value}" in table
        assert re.search(rf"{label} +{value} \({low} to {high}\)", repr(fitted))
    assert f"40 labelled rows {data['observed']['value']:.1%}" in table
    table = said(fitted.to_html(), "challengers")
    names = ("logistic regression", "random forest", "the built-in model")
    for name, challenger in zip(names, data["challengers"], strict=True):
        better = " (clearly better)" * challenger["better"]
        assert f"Challenger: {name}{better} {challenger['error']:.1%}" in table


def test_every_metric_is_shown_overall_and_by_segment(fitted):
    page, printed = fitted.to_html(), " ".join(re.sub(r"[()]", "", repr(fitted)).split())
    assert len(fitted.metrics) >= 9
    for name, entry in fitted.metrics.items():
        assert three_scores(entry, name) in said(page, "metrics")
        assert f"{title(name)} {three_scores(entry, name)}" in printed
        for part in fitted.to_dict()["segments"]["estimates"]:
            row = (
                f"{part['segment']} {part['rows']} rows {three_scores(part['metrics'][name], name)}"
            )
            assert row in said(page, f"segments-{name}")


@pytest.mark.parametrize(
    ("metric", "limit", "state", "shown"),
    [
        ("auc", 0.75, "met", "AUC at least 0.75 0.9"),
        ("auc", 0.85, "in_doubt", "AUC at least 0.85: in doubt 0.9"),
        ("auc", 0.85, "broken", "AUC at least 0.85: not met 0.9"),
        ("log_loss", 0.95, "met", "Log loss at most 0.95 0.9"),
        ("log_loss", 1e-5, "broken", "Log loss at most 1e-05: not met 0.9"),
    ],
)
def test_a_limit_stands_by_its_metric(stored_values, metric, limit, state, shown):
    entry = {"reference": 0.9, "value": 0.8, "low": 0.7, "high": 0.88, "observed": None}
    metrics = {"auc": entry, "log_loss": entry, "precision": dict.fromkeys(entry)}
    watched = {"metric": metric, "limit": limit, "at_least": metric == "auc", "tolerance": False}
    result = changed(stored_values, metrics=metrics, limits=[watched | {"state": state}])
    table = said(result.to_html(), "metrics")
    assert shown in table
    assert table.count(" at ") == 1
    assert table.endswith("Precision – –")


def test_an_earlier_audit_shows_its_limits_but_none_that_cannot_be_broken(fitted):
    earlier = changed(fitted, limits=[], requirements=["recall>=-0.07", "log_loss<=1e-05"])
    table = said(earlier.to_html(), "metrics")
    assert "Log loss at most 1e-05 " in table
    assert "at least" not in table


def test_faults_lead_and_columns_of_no_effect_are_folded(stored_values):
    data = stored_values.to_dict()["attribution"]
    columns = [
        {"name": name, "score": score, "drift": 0.5, "changed": True, "fault": fault}
        for name, score, fault in (
            ("big", 0.5, None),
            ("broken", 0.1, "is empty"),
            ("idle", 0, None),
        )
    ]
    page = changed(stored_values, attribution=data | {"columns": columns}).to_html()
    marks = ["<h3>broken", "<h3>big", "<summary>1 more column: idle", "<h3>idle"]
    assert sorted(marks, key=page.index) == marks


def test_a_long_list_of_reasons_is_folded_and_none_is_lost(stored_values):
    reasons = [f"Reason {n}." for n in range(6)]
    page = changed(stored_values, reasons=reasons, reason_codes=[]).to_html()
    assert "Reason 3. 2 more reasons Reason 4. Reason 5." in said(page)


def test_an_uncertain_audit_says_how_many_labels_and_how_to_get_them(fitted, rescaled):
    result = changed(rescaled, verdict="uncertain", labels_needed=20)
    step = said(page := result.to_html(), "next")
    assert "Label 20 rows." in step
    assert "--to-label sheet.csv --budget 20" in step
    assert "--labels sheet.csv" in step
    assert said(page, "to-label") == ", ".join(map(str, result.rows_to_label(20)))

    result = changed(fitted, verdict="uncertain", labels_needed=50)
    step = said(page := result.to_html(), "next")
    assert "Label 50 more rows." in step
    assert 'write_to_label("more.csv", 50)' in step
    assert said(page, "to-label") == ", ".join(f"k{row}" for row in result.rows_to_label(50))


def test_a_fix_leads_with_its_gain_and_no_other_reason_is_lost(rescaled):
    page, column = rescaled.to_html(), rescaled.to_dict()["attribution"]["columns"][0]
    gain = amount(column["gain"], "mae")
    assert said(page, "next").startswith("Next: Mend 'income' in the query: multiply by 1,000.")
    assert f"mean absolute error by {gain}." in said(page, "next")
    assert f"Fix: multiply by 1,000, to gain {gain}" in said(page, "columns")
    lost = [reason for reason in rescaled.reasons if reason not in said(page)]
    assert [reason[:16] for reason in lost] == ["To mend 'income'"]


@pytest.mark.parametrize(
    ("verdict", "gain", "low", "phrase", "leads"),
    [
        ("reliable", 0.15, 0.05, "a gain of 15.0 points (5.0 to 30.0 points).", True),
        ("degraded", 0.15, -0.01, "which chance could explain", True),
        ("reliable", 0.15, -0.01, "which chance could explain", False),
        ("degraded", -0.1, -0.2, "would not help", False),
    ],
)
def test_a_repair_is_offered_only_if_it_may_help(fitted, verdict, gain, low, phrase, leads):
    repair = REPAIR | {"gain": gain, "low": low, "high": 0.3}
    result = changed(fitted, verdict=verdict, repair=repair)
    page, printed = result.to_html(), " ".join(repr(result).split())
    assert phrase in said(page, "next" if leads else "repair")
    assert phrase in printed
    assert "Switching to the built-in model" in printed
    assert ("predict ... --labels" in said(page), "predict --labels" in printed) == (leads, leads)


@pytest.mark.parametrize("verdict", VERDICTS)
def test_every_verdict_has_a_next_step(stored_values, verdict):
    assert said(changed(stored_values, verdict=verdict).to_html(), "next").startswith("Next: ")


def test_each_kind_of_calibration_plot_names_its_axes(fitted, rescaled, stored_values):
    curves = fitted.to_dict()["calibration_curves"] | {"of": "confidence"}
    for result, axis, labelled in (
        (fitted, "predicted probability", True),
        (changed(fitted, calibration_curves=curves), "confidence in the predicted class", True),
        (rescaled, "predicted quantile", False),
        (stored_values, "mean true value", True),
    ):
        page = result.to_html()
        assert f">{axis}</text>" in page
        assert (">labelled query rows</text>" in page) == labelled


def test_a_prediction_interval_has_its_coverage_shown(rescaled, stored_values):
    entry, table = rescaled.metrics["interval_coverage"], said(rescaled.to_html(), "coverage")
    assert f"context rows {entry['reference']:.1%}" in table
    assert table.endswith(f"{entry['value']:.1%}")
    assert 'id="coverage"' not in stored_values.to_html()


@pytest.mark.parametrize("level", [0.0, 0.069, 0.071, 0.9])
def test_the_sentence_on_separation_agrees_with_the_verdicts_test(stored_values, level):
    found = {"by_layer": [level] * 4, "chance": 0.02, "novelty": 0.0}
    significant = Separation(np.full(4, level), 0.02, 0.0).significant
    assert audit_plots.parted(found) == significant
    sentence = said(changed(stored_values, separation=found).to_html(), "separation")
    assert ("no further" in sentence) != significant


def test_a_users_model_is_not_described_as_one_of_ours(fitted, stored_values, rescaled):
    ours = ("learns from", "Weights hash", "licence", "Barcode", "Inside the model")
    assert all(phrase in said(rescaled.to_html()) for phrase in ours)
    for result in (fitted, stored_values):
        assert [phrase for phrase in (*ours, "None") if phrase in said(result.to_html())] == []
    assert "confidence" not in said(stored_values.to_html(), "challengers") + repr(stored_values)


def test_users_text_stays_text_in_every_section(fitted, rescaled):
    for result in (changed(fitted, verdict="uncertain", labels_needed=20), rescaled):
        stored = json.dumps(result.to_dict())
        stored = re.sub(
            r'"(income|default|North|region|yes|k\d+)"', lambda _: json.dumps(NASTY), stored
        )
        nasty = tabscope.Audit(StoredAudit.model_validate_json(stored))
        page = nasty.to_html()
        assert "&lt;b&gt;&amp;$x^$_\\x1b[31m" in page
        assert "<b>&$" not in page
        assert "\x1b" not in page + repr(nasty)


def test_what_release_0_1_0_stored_still_renders(stored):
    old = tabscope.Audit.load("audit.json")
    page, data = old.to_html(), old.to_dict()
    assert f"Recall – {data['performance']['recall']:.1%}" in said(page, "metrics")
    assert "Barcode" in page
    assert "The query rows, layer by layer" in page
    assert 'id="to-label"' not in page
