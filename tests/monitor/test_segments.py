"""A monitor's segments: their figures, their limits, and when they page."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics

import tabscope
from tabscope.auditing.limits import Limit
from tabscope.core.prediction import Prediction
from tabscope.metrics import METRICS, DecisionRule
from tabscope.monitor import served
from tabscope.monitor.rows import Rows
from tabscope.monitor.segment_test import Pool
from tabscope.report import terminal
from tabscope.report.timeline import windows_summary

TWENTY = [f"R{number}" for number in range(20)]


def watching(reference, window, **options):
    options = {"id": "id", "predictions": "score", "segment": "region"} | options
    return tabscope.Monitor(reference, "default", window, **options)


def parts_of(window, place=0):
    return {part["segment"]: part for part in window.segments[place]["estimates"]}


def failing(window):
    return [own["segment"] for own in window.failing_segments]


def error_of(rows):
    return np.average((rows["score"] > 0.5) != (rows["default"] == "yes"), weights=rows.get("w"))


def test_a_failing_segment_pages_inside_a_healthy_whole_once_its_labels_come(regional, tmp_path):
    reference, batch = regional(1200, 0, TWENTY), regional(1000, 1, TWENTY, failing=["R7"])
    (before,) = watching(reference, 1000, state=tmp_path).update(batch.drop(columns="default"))
    assert (before.kind != "performance", failing(before)) == (True, [])
    for part in parts_of(before).values():
        entry = part["metrics"]["error_rate"]
        assert entry["low"] < entry["value"] < entry["high"] and entry["observed"] is None

    later = watching(reference, 1000, state=tmp_path, segment=None)  # the state has the column
    (after,) = later.add_labels(batch[["id", "default"]])
    assert (after.kind, after.verdict, failing(after)) == ("performance", "degraded", ["R7"])
    assert after.metrics["error_rate"]["state"] != "broken"
    assert after.reason.startswith("In region 'R7', the error rate on its 50 labels is ")
    assert (after.labels_needed, after.to_label) == (None, [])
    for name, part in parts_of(after).items():
        own, theirs = (rows[rows["region"] == name] for rows in (batch, reference))
        entry = part["metrics"]["error_rate"]
        assert [
            entry["reference"],
            entry["limit"],
            entry["value"],
            entry["observed"],
        ] == pytest.approx(
            [error_of(theirs), error_of(theirs) + 0.05, error_of(own), error_of(own)]
        )
        assert (part["state"] == "broken") == (name == "R7")
    page = later.to_html()
    assert "Find what has changed in region &#39;R7&#39;." in page
    assert ">segment alarm<" in page and 'id="segments-0"' in page
    printed = terminal.plain(windows_summary([vars(after)], 1000))
    assert printed[printed.index("worst segments") :].splitlines()[2].startswith("region 'R7'")


def test_segments_that_were_always_hard_do_not_page_for_the_users_limits(regional):
    def rows(seed, worse=0.0):
        table = regional(1500, seed, ["Hard", *["Easy"] * 9])
        flips = (table["region"] == "Hard") & (
            np.random.default_rng(seed).random(1500) < 0.3 + worse
        )
        return table.assign(
            default=table["default"].mask(flips, table["default"].map({"yes": "no", "no": "yes"}))
        )

    monitor = watching(rows(0), 1500, require=["auc>=0.8"], max_error=0.25)
    (same,), (worse,) = monitor.update(rows(1)), monitor.update(rows(2, worse=0.3))
    hard = parts_of(same)["Hard"]["metrics"]["auc"]
    room = same.metrics["auc"]["reference"] - 0.8
    assert hard["value"] < 0.8 and hard["limit"] == pytest.approx(hard["reference"] - room)
    assert parts_of(same)["Easy"]["metrics"]["auc"]["limit"] == 0.8
    assert (failing(same), failing(worse)) == ([], ["Hard"])


def test_no_shift_seldom_pages_however_many_segments_pass_a_limit(regional):
    windows = watching(regional(1000, 0, TWENTY), 500).update(regional(6000, 1, TWENTY))
    parts = [part for window in windows for part in parts_of(window).values()]
    entries = [part["metrics"]["error_rate"] for part in parts]
    assert sum(entry["value"] > entry["limit"] for entry in entries) > 30
    assert sum(window.kind == "performance" for window in windows) <= 1


def test_several_columns_with_weights_gaps_and_quarters_in_a_long_window(regional):
    def rows(count, seed, **options):
        table = regional(count, seed, [*["North"] * 48, "Isles", None], **options)
        return table.assign(w=1 + np.arange(count) % 3)

    reference, batch = rows(2500, 0), rows(7000, 1, failing=["Isles"])
    batch["region"] = batch["region"].str.upper()
    monitor = watching(reference, 7000, segment=["region", "c"], weight="w")
    monitor.update(batch[:6000].drop(columns="default"))
    monitor.update(batch[6000:].drop(columns="default"))
    (window,) = monitor.add_labels(batch[["id", "default"]])
    assert failing(window) == ["Isles"]
    assert [part["rows"] for part in parts_of(window).values()] == [6720, 140, 140]
    for name, part in parts_of(window).items():
        own = batch[batch["region"].fillna("(GAP)") == name.upper()]
        auc = metrics.roc_auc_score(own["default"] == "yes", own["score"], sample_weight=own["w"])
        assert part["metrics"]["error_rate"]["observed"] == pytest.approx(error_of(own))
        assert part["metrics"]["auc"]["observed"] == pytest.approx(auc, abs=1e-3)
    cut = reference["c"].quantile(0.25)
    assert parts_of(window, 1)[f"up to {cut:g}"]["rows"] == (batch["c"] <= cut).sum()


def test_a_new_segment_is_held_to_the_whole_and_a_tiny_one_to_nothing(regional):
    batch = regional(
        400, 1, [*["North"] * 29, *["Abroad"] * 10, "Moon"], failing=["Abroad", "Moon"]
    )
    (window,) = watching(regional(400), 400).update(batch)
    abroad, moon = (parts_of(window)[name] for name in ("Abroad", "Moon"))
    assert failing(window) == ["Abroad"]
    assert abroad["metrics"]["error_rate"]["reference"] is None
    assert abroad["metrics"]["error_rate"]["limit"] == window.metrics["error_rate"]["limit"]
    assert (moon["rows"], moon["state"], moon["limits"]) == (10, None, [])


def test_a_segment_whose_scores_are_missing_pages(regional):
    batch = regional(800, 1, [*["North"] * 24, "South"]).drop(columns="default")
    batch.loc[batch["region"] == "South", "score"] = np.nan
    (window,) = watching(regional(400), 800).update(batch)
    assert (
        window.reason == "In region 'South', the model has no usable prediction for 32 of 32 rows."
    )


@pytest.mark.parametrize(("column", "names"), [("a", ["South"]), ("c", [])])
def test_a_column_that_is_broken_in_one_segment_pages_if_the_model_relies_on_it(
    regional, column, names
):
    regions = ["South", *["North"] * 9]
    batch = regional(1000, 1, regions).drop(columns="default")
    batch.loc[batch["region"] == "South", column] *= 100
    batch["score"] = special.expit(3 * batch["a"] - 2 * batch["b"])
    (window,) = watching(regional(1000, 0, regions), 1000).update(batch)
    assert failing(window) == names
    if names:
        assert "In region 'South', the model relies on 'a', which is " in " ".join(window.reasons)


def test_a_segment_whose_columns_never_went_together_has_no_fault_when_one_changes(regional):
    def rows(seed, step):
        table = regional(2000, seed, ["South", *["North"] * 9])
        is_south = table["region"] == "South"
        table["c"] = (table["a"] + 0.1 * table["c"]).mask(is_south, table["c"])
        table["a"] = table["a"].mask(is_south, (table["a"] / step).round() * step)
        return table.assign(score=special.expit(3 * table["a"] - 2 * table["b"]))

    monitor = watching(rows(0, 0.001), 2000, tolerance=0.5)
    (window,) = monitor.update(rows(1, 0.6).drop(columns="default"))
    assert failing(window) == []


def test_an_alarm_names_the_columns_that_changed_in_its_segment_by_their_effect(regional):
    batch = regional(1000, 1, ["South", *["North"] * 9], failing=["South"])
    batch.loc[batch["region"] == "South", ["a", "c"]] += [1.0, 1.5]  # the score never used c
    (window,) = watching(regional(1000, 0, ["South", *["North"] * 9]), 1000).update(batch)
    (reason,) = (own for own in window.reason_codes if own["code"] == "segment_broken")
    assert reason["figures"]["columns"] == ["a", "c"]


def test_an_input_alarm_leads_with_the_column_that_matters(scores_monitor, scored):
    batch = scored(200, 1).drop(columns="default")
    batch = batch.assign(a=batch["a"] + 0.7, c=batch["c"] + 1.5)
    (window,) = scores_monitor(200, predictions=None, ignore=["score"]).update(batch)
    assert window.reason.startswith("The window differs from the reference in 'a', 'c'")


def test_a_total_of_ones_own_is_not_held_against_a_smaller_segment(regional):
    def right(y_true, y_pred, sample_weight):
        return sample_weight @ (y_true == y_pred)

    options = {"metrics": {"right": tabscope.make_metric(right)}, "require": ["right>=200"]}
    (window,) = watching(regional(900), 300, **options).update(regional(300, 1))
    assert (window.metrics["right"]["state"], failing(window)) == ("met", [])
    assert sum(
        own["metrics"]["right"]["value"] for own in parts_of(window).values()
    ) == pytest.approx(window.metrics["right"]["value"])


def test_columns_can_be_added_to_a_state_and_dropped(regional, tmp_path):
    def carried_on(segment, seed):
        monitor = watching(regional(250), 90, state=tmp_path, segment=segment)
        (window,) = monitor.update(regional(100, seed))
        return [sum(part["rows"] for part in own["estimates"]) for own in window.segments]

    choices = [None, "region", None, []]
    assert [carried_on(own, seed) for seed, own in enumerate(choices, 1)] == [[], [80], [90], []]


def test_a_column_that_cannot_serve_is_refused_and_nothing_is_taken(regional):
    for name, message in (("regoin", "Did you mean 'region'"), ("default", "is the target")):
        with pytest.raises(tabscope.InputError, match=message):
            watching(regional(250), 60, segment=name)
    monitor = watching(regional(250), 60, ignore=["region"])
    with pytest.raises(tabscope.InputError, match=r"no column 'region' \(the segment\)"):
        monitor.update(regional(70, 1).drop(columns="region"))
    assert (monitor.windows, monitor.waiting) == ([], 0)


# ---- The permutation test


def side(scores, y, rng, **columns):
    prediction = Prediction(np.column_stack([1 - scores, scores]))
    rows = Rows.of(
        prediction=served.packed(prediction), y=1.0 * y, lot=rng.random(len(y)), **columns
    )
    return rows, prediction


def is_worse(window, reference, metric, level, rng, is_selected=False):
    pool = Pool.of(window[0], reference[0], reference[1], is_selected)
    return pool.is_worse(Limit(METRICS[metric], 0.5), DecisionRule(positive=1), level, rng)


def test_the_test_agrees_with_every_way_of_dealing_the_rows():
    rng = np.random.default_rng(0)
    errors = np.array([1, 1, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0])
    exact = np.mean([sum(own) >= 4 for own in itertools.combinations(errors, 6)])
    sides = [side(np.full(len(y), 0.1), y, rng) for y in (errors[:6], errors[6:])]
    found = [is_worse(*sides, "error_rate", level, rng) for level in (exact / 4, exact * 2.5)]
    assert found == [False, True]


@pytest.mark.parametrize("case", ["rare class", "groups", "hardest labelled"])
def test_the_test_holds_its_level(case):
    rng, metric, found = np.random.default_rng(0), "error_rate", []

    def drawn(count, is_window):
        scores, columns = rng.beta(1, 1, count), {}
        if case == "rare class":
            scores = rng.beta(0.03, 1, count)
        if case == "hardest labelled" and is_window:
            scores = rng.uniform(0.4, 0.6, count)
        y = rng.random(count) < scores
        if case == "groups":
            scores, y = (own[: count // 10].repeat(10) for own in (scores, y))
            columns = {"group": np.arange(count) // 10}
        return side(scores, y, rng, **columns)

    if case == "rare class":
        metric = "recall"
    for _ in range(300):
        sides = drawn(100, True), drawn(400, False)
        found.append(is_worse(*sides, metric, 0.02, rng, is_selected=case == "hardest labelled"))
    assert sum(found) <= 12


@pytest.mark.slow
def test_the_rates_with_twenty_segments_in_windows_of_4000_rows(regional):
    regions, quiet, harmed = ["First", "First", *TWENTY[:18]], [], []
    for seed in range(0, 30, 3):
        monitor = watching(regional(4000, seed, regions), 4000)
        quiet += monitor.update(regional(24_000, seed + 1, regions))
        batch = regional(8000, seed + 2, regions)
        answers = pd.Series(np.where(batch["score"] > 0.5, "yes", "no"))
        is_right = (batch["region"] == "First") & (batch["default"] == answers)
        flips = batch[is_right].sample(160, random_state=seed).index
        batch.loc[flips, "default"] = answers[flips].map({"yes": "no", "no": "yes"})
        harmed += monitor.update(batch)
    assert np.mean([window.kind == "performance" for window in quiet]) <= 0.05
    assert np.mean(["First" in failing(window) for window in harmed]) >= 0.9
