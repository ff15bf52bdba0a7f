"""The metric that decides: which it is, and that the terminal, the page and the repair lead with it."""

import pytest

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
