"""A window is judged on the predictions that its rows were served, and some rows have none."""

import json

import numpy as np
import pandas as pd
import pytest

Y = "default"


def error(predictions, rows):
    return (predictions["prediction"].to_numpy() != rows[Y].to_numpy()).mean()


def test_the_command_judges_what_out_wrote_and_a_retry_writes_the_same(
    run, loans, stream, flipped, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    rows = flipped(stream)
    for name, table in {"r": loans(200), "a": rows[:130], "b": rows[130:]}.items():
        table.to_csv(name, index=False)
    command = "monitor r a b --target default --id loan --window 50 --adapt --state s --json t.json"
    assert run(*command.split(), "--out", "first.csv")[0] == 0
    written = pd.read_csv("first.csv")
    windows = json.loads((tmp_path / "t.json").read_text())["windows"]
    served = [error(written[at : at + 50], rows[at : at + 50]) for at in range(0, 200, 50)]
    assert [window["observed"]["value"] for window in windows] == pytest.approx(served)
    assert (served[0] > 0.7, served[-1] < 0.4) == (True, True)
    assert written["row"].tolist() == list(range(200))
    assert run(*command.split(), "--out", "again.csv")[0] == 0
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), written)


@pytest.mark.parametrize("id", [None, "loan"])
def test_labels_between_predict_and_update_do_not_change_what_is_judged(
    monitor, stream, flipped, tmp_path, id
):
    rows, options = flipped(stream).assign(row=range(200)), {"id": id, "state": tmp_path}
    batches = rows.drop(columns=[Y, "row"])
    watcher = monitor(**options, adapt=True)
    watcher.update(batches[:60])
    served = watcher.predict(batches[60:120])
    watcher.add_labels(rows[["loan", "row", Y]])
    (window,) = monitor(**options, adapt=True).update(batches[60:120])
    assert window.observed["value"] == error(served, rows[60:120]) > 0.7
    assert (window.kind, window.adaptation) == ("performance", None)
    pd.testing.assert_frame_equal(watcher.predict(batches[60:120]), served)
    assert served["row"].tolist() == list(range(60, 120))
    assert error(watcher.predict(batches[120:180]), rows[120:180]) < 0.4


def test_rows_that_wait_keep_the_predictions_that_they_had(monitor, stream, flipped):
    rows, watcher = flipped(stream), monitor(id="loan", adapt=True)
    early = watcher.update_and_predict(rows[:100].drop(columns=Y))
    watcher.add_labels(rows[["loan", Y]])
    late = watcher.update_and_predict(rows[100:120].drop(columns=Y))
    window, served = watcher.windows[1], pd.concat([early[60:], late])
    assert window.observed["value"] == window.adaptation["after"] == error(served, rows[60:120])
    assert error(late, rows[100:120]) < 0.5 < window.observed["value"]


def test_out_numbers_the_rows_of_a_stream_without_ids_or_a_state(run, scored, tmp_path):
    scored(150).drop(columns="id").to_csv(tmp_path / "r", index=False)
    scored(30, 1).drop(columns=["id", Y]).to_csv(tmp_path / "a", index=False)
    options = f"--target default --predictions score --out {tmp_path}/out.csv".split()
    assert run("monitor", *(tmp_path / name for name in "raa"), *options)[0] == 0
    assert pd.read_csv(tmp_path / "out.csv")["row"].tolist() == list(range(60))


@pytest.mark.parametrize("gap", [np.nan, -999.0])
def test_a_few_rows_without_a_score_are_flagged_kept_and_in_no_score(scores_monitor, scored, gap):
    rows, watcher = scored(100, 1), scores_monitor(100)
    holed = rows.assign(score=rows["score"].mask(rows.index < 3, gap))
    (window,) = watcher.update(holed.drop(columns=Y))
    assert (window.rows, window.without_prediction, window.kind) == (100, 3, None)
    assert "no usable prediction for 3 rows of the window" in " ".join(window.reasons)
    assert "no usable prediction for 3 rows of the batch" in " ".join(watcher.notes)
    assert set(watcher.rows_to_label(100)) == set(rows["id"][3:])
    (window,) = watcher.add_labels(rows[["id", Y]])
    wrong = ((rows["score"] > 0.5) != (rows[Y] == "yes"))[3:]
    assert window.observed == {"metric": "error_rate", "value": wrong.mean(), "rows": 97}
    assert watcher.update(holed) == []
    assert watcher.predict(holed)["prediction"].isna().tolist() == [True] * 3 + [False] * 97


@pytest.mark.parametrize("missing", [40, 95, 100])
def test_many_rows_without_a_score_page_whatever_the_labels_of_the_others_show(
    scores_monitor, scored, missing
):
    rows, watcher = scored(200, 1), scores_monitor(100, tolerance=0.3, adapt=True)
    holed = rows.assign(score=rows["score"].mask(rows.index % 100 < missing))
    first, second = watcher.update(holed)
    assert (first.kind, first.verdict, first.without_prediction) == (
        "performance",
        "degraded",
        missing,
    )
    assert "are missing from" in first.reason
    assert (first.observed or {"rows": 0})["rows"] == 100 - missing
    assert second.adaptation["labels"] == 100
    json.dumps(watcher.to_dict(), allow_nan=False)
    assert "Performance alarm" in watcher.to_html()


def test_scores_that_are_joined_to_the_wrong_rows_page(scores_monitor, scored):
    rows = scored(200, 1).drop(columns=Y)
    watcher = scores_monitor(200)
    (window,) = watcher.update(rows.assign(score=rows["score"].to_numpy()[::-1]))
    assert (window.kind, window.reason_codes[0]["code"]) == ("performance", "broken_predictions")
    page = watcher.to_html()
    assert "Check how the predictions were made" in page
    assert "adapt the model" not in page
