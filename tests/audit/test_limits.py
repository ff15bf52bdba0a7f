"""A limit has one state, and all that a user sees follows from it."""

import re

import numpy as np
import pandas as pd

import tabscope
from tabscope.auditing.limits import Limit
from tabscope.estimation.estimates import Estimate
from tabscope.metrics import METRICS

WORDS = {"met": "", "in_doubt": ": in doubt", "broken": ": not met"}
VERDICTS = {"met": "reliable", "in_doubt": "uncertain", "broken": "degraded"}


def scored(count, seed, wrong=0.0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(count, 3)), columns=list("abc"))
    rows["score"] = 1 / (1 + np.exp(-3 * rows["a"]))
    return rows.assign(y=1 * ((rng.random(count) < rows["score"]) ^ (rng.random(count) < wrong)))


def test_an_estimate_past_its_limit_is_never_met_and_one_well_within_it_always_is():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        name, tolerance, differs = rng.choice(["error_rate", "auc"]), *(rng.random(2) < 0.5)
        labels = int(rng.choice([0, 0, 5, 500]))
        value, bar, reach = rng.uniform(0.3, 0.7), rng.uniform(0.3, 0.7), rng.uniform(0, 0.2)
        limit = Limit(METRICS[name], bar, tolerance)
        state = limit.state(
            Estimate(value, value - reach, value + reach), labels, differs, labels > 0
        )
        excess = bar - value if name == "auc" else value - bar
        assert excess <= 0 or state != "met"
        assert excess <= 1.01 * reach or state == "broken"
        assert excess >= -reach or state == "met"


def test_a_score_that_only_rounding_puts_past_its_limit_meets_it():
    limit = Limit(METRICS["auc"], 0.800001)
    assert limit.state(Estimate(0.8, 0.7, 0.88), 0, False, False) == "met"


def test_the_verdict_the_tables_and_the_status_follow_the_state(run, tmp_path):
    context, seen = scored(500, 0), set()
    context.to_csv(tmp_path / "context.csv", index=False)
    for wrong in (0, 0.11, 0.12, 0.13, 0.4):
        scored(300, 1, wrong).to_csv(tmp_path / "query.csv", index=False)
        status, shown, _ = run(
            *(
                "audit",
                tmp_path / "context.csv",
                "--query",
                tmp_path / "query.csv",
                "--target",
                "y",
            ),
            *(
                "--predictions",
                "score",
                "--fail-on",
                "uncertain",
                "--json",
                tmp_path / "audit.json",
            ),
        )
        result = tabscope.Audit.load(tmp_path / "audit.json")
        error = result.metrics["error_rate"]
        seen.add(state := error["state"])
        assert (result.verdict, status) == (VERDICTS[state], 0 if state == "met" else 3)
        assert result.to_dict()["reason_codes"][0]["code"] == f"limit_{state}"
        limit = f"at most {error['limit']:.1%}{WORDS[state]}"
        assert re.search(rf"{limit}$", shown, re.MULTILINE)
        assert f">{limit}<" in result.to_html()
        assert (result.metrics["auc"]["limit"], result.metrics["auc"]["state"]) == (None, None)
    assert seen == set(VERDICTS)


def test_of_two_limits_on_a_metric_its_entry_has_the_one_that_stands_worst():
    result = tabscope.audit(
        scored(500, 0), "y", scored(300, 1), predictions="score", max_error=0.05
    )
    states = [(limit["tolerance"], limit["state"]) for limit in result.to_dict()["limits"]]
    assert states == [(True, "met"), (False, "broken")]
    assert result.metrics["error_rate"].items() >= {"limit": 0.05, "state": "broken"}.items()


def test_reasons_name_keywords_in_python_and_flags_on_the_command_line(run, tmp_path):
    context, query = scored(300, 0), scored(100, 1).astype({"y": object})
    context["leak"], query["leak"] = context["y"], query["y"]
    query.loc[:49, "y"] = "pending"
    result = tabscope.audit(context, "y", query, predictions="score")
    said = " ".join(result.reasons)
    assert "new_labels='class'" in said and "ignore=" in said and "--" not in said
    assert result.metrics["error_rate"]["state"] == "in_doubt"

    context.to_csv(tmp_path / "context.csv", index=False)
    query.to_csv(tmp_path / "query.csv", index=False)
    tables = (tmp_path / "context.csv", "--query", tmp_path / "query.csv")
    said = " ".join(run("audit", *tables, "--target", "y", "--predictions", "score")[1].split())
    assert "--new-labels class" in said and "--ignore" in said
