"""What release 0.2.0 stored opens, and carries on. The files in data/stored are never rewritten.

That release also made three small states from generated tables: ``carried`` from the ``untidy`` state
of 0.1.0, ``misread`` with amounts and times that are read otherwise today, and ``timed`` in a zone.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import tabscope
from tabscope import InputError
from tabscope.inference.trace_result import Trace
from tabscope.monitor.history import History

pytestmark = pytest.mark.usefixtures("stored_by_0_2")

UNTIDY = Path(__file__).parent / "data" / "stored" / "0.1.0" / "untidy"


def read(path):
    return json.loads(Path(path).read_bytes())


def as_released(monitor):
    """Its windows, less the keys that they have gained since, which must be empty."""
    windows = monitor.to_dict()["windows"]
    gained = ("limits", "reason_codes", "without_prediction", "segments", "failing_segments")
    assert not any(window.pop(key) for window in windows for key in gained)
    return windows


def credit(**more):
    options = {"window": 150, "id": "loan_id", "state": "monitor-state", "adapt": True} | more
    return tabscope.Monitor("labelled.csv", "default", **options)


def calendar(**more):
    options = {"id": "key", "time": "day", "predictions": "score", "state": "calendar-state"} | more
    return tabscope.Monitor("scored-reference.csv", "y", "month", **options)


def format_of(folder):
    with closing(sqlite3.connect(f"{folder}/state.db")) as file:
        return file.execute("PRAGMA user_version").fetchone()[0]


def test_the_audit_and_the_trace_load_whole():
    audit = tabscope.Audit.load("audit.json")
    assert audit.to_dict() == read("audit.json")
    assert "<h1>Degraded" in audit.to_html()
    assert len(Trace.load("trace.safetensors").predictions) == 40


def test_the_sheet_comes_back_and_the_calibration_is_set_aside_with_a_note():
    sheet = pd.read_csv("sheet.csv")
    truth = pd.read_csv("branch_labels.csv").set_index("loan_id")["default"]
    sheet["default"] = sheet["loan_id"].map(truth).fillna("no")
    options = {"labels": sheet, "calibration": "calibration.json", "ignore": ["loan_id"]}
    result = tabscope.audit("labelled.csv", "default", "branch.csv", **options)
    assert result.with_labels["labels"] == len(sheet)
    (note,) = [own for own in result.to_dict()["notes"] if "calibration.json" in own]
    assert "was set aside" in note and "Run tabscope calibrate again" in note


def test_the_study_redraws(run):
    assert run("study", "main", "--preset", "quick", "--out", "study", "--redraw")[0] == 0
    assert "9 runs" in Path("study/index.html").read_text()


def test_the_training_run_predicts_as_it_did_and_resumes(run):
    command = "predict labelled.csv --target default --query applicants.csv --model training-run"
    assert run(*command.split(), "--out", "now.csv")[0] == 0
    now, then = (pd.read_csv(name) for name in ("now.csv", "training-run-predictions.csv"))
    pd.testing.assert_frame_equal(now, then, atol=1e-4)
    before = read("training-run/model.json")["sha256"]
    Path("training-run/model.json").unlink()
    command = "pretrain labelled.csv --out training-run --size 1 --steps 20 --resume"
    assert run(*command.split())[0] == 0
    assert read("training-run/model.json")["sha256"] == before


def test_the_monitor_is_shown_without_a_write_and_carries_on():
    before, earlier = Path("monitor-state/state.db").read_bytes(), read("timeline.json")["windows"]
    monitor = credit()
    assert (as_released(monitor), monitor.waiting) == (earlier, 100)
    assert "in 2 windows" in monitor.to_html()
    assert Path("monitor-state/state.db").read_bytes() == before

    served = monitor.update_and_predict("week2.csv")
    assert ([w.index for w in monitor.recent], monitor.waiting, format_of("monitor-state")) == (
        [1],
        100,
        4,
    )
    truth = pd.read_csv("outcomes.csv").set_index("loan_id")["default"]
    served = pd.concat([monitor.predict("week1.csv"), served])[150:300]
    wrong = served["prediction"] != served["id"].map(truth)
    assert wrong.mean() == earlier[1]["observed"]["value"]
    assert monitor.add_labels("outcomes.csv") == []
    assert as_released(monitor) == earlier

    later = credit().update("week3.csv")
    assert [(w.first_row, w.observed["rows"], w.adaptation["judged"]) for w in later] == [
        (300, 150, True), (450, 150, True),
    ]  # fmt: skip
    assert later[0].kind != "performance"


def test_a_migration_that_fails_leaves_the_state_as_it_was(monkeypatch):
    before = Path("calendar-state/state.db").read_bytes()
    monkeypatch.setattr(History, "put_delivery", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        calendar()
    assert Path("calendar-state/state.db").read_bytes() == before


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE windows SET json = replace(json, 'verdict', 'word')",
        "UPDATE rows SET x = substr(x, 9)",
        "UPDATE rows SET extras = substr(extras, 2) WHERE number = 3",
        "UPDATE deliveries SET json = '{}'",
        "DELETE FROM about",
        "DROP TABLE labels",
    ],
)
def test_a_damaged_state_is_named_and_never_started_afresh(damage):
    with closing(sqlite3.connect("calendar-state/state.db")) as file, file:
        file.execute(damage)
    with pytest.raises(InputError, match=r"state\.db is damaged"):
        calendar()


def test_the_calendar_monitor_carries_on_and_knows_its_rows():
    monitor, earlier = calendar(), read("calendar-timeline.json")
    assert (as_released(monitor), monitor.waiting) == (earlier["windows"], earlier["waiting"])
    first = pd.read_csv("scored-first.csv", dtype={"key": str})
    for change, message in (({"day": "2025-06-01"}, "time"), ({"score": 0.5}, "score")):
        with pytest.raises(InputError, match=f"with another {message}"):
            monitor.update(first.assign(**change))
    assert (monitor.update("scored-first.csv"), len(monitor.recent)) == ([], 2)

    monitor.update("scored-next.csv")
    monitor.add_labels(pd.read_csv("scored-later-labels.csv"))  # which loses the ids' zeros
    windows = monitor.windows + monitor.close()
    given = sum(len(pd.read_csv(f"scored-{name}-labels.csv")) for name in ("january", "later"))
    assert sum(w.observed["rows"] for w in windows if w.observed) == given
    assert sum(w.rows for w in windows) == len(first) + len(pd.read_csv("scored-next.csv"))
    assert windows[1].estimate == earlier["windows"][1]["estimate"]


def test_a_state_of_stored_scores_is_refused_for_another_model():
    with pytest.raises(InputError, match="another column of predictions"):
        calendar(predictions=None, ignore=["score"])
    assert format_of("calendar-state") == 2


def test_a_state_that_was_carried_on_from_the_first_release_carries_on_again():
    stream = pd.read_csv(UNTIDY / "stream.csv", dtype=str, keep_default_na=False)
    options = {"window": 40, "id": "key", "state": "carried/state"}
    monitor = tabscope.Monitor(UNTIDY / "reference.csv", "region", **options)
    assert (as_released(monitor), monitor.waiting) == (read("carried/timeline.json")["windows"], 30)
    assert (monitor.update(stream[:60]), monitor.update(stream[50:70])) == ([], [])
    begun, _ = monitor.update(stream)
    assert (begun.first_row, begun.observed["rows"], begun.alarm) == (
        40,
        28,
        False,
    )  # NA is no label


def test_a_state_whose_tables_are_read_otherwise_today_carries_on():
    options = {"window": 40, "state": "misread/state"}
    monitor = tabscope.Monitor("misread/reference.csv", "y", **options)
    earlier = read("misread/timeline.json")
    assert (
        monitor.to_dict()["provenance"]["context_sha256"] != earlier["provenance"]["context_sha256"]
    )
    assert (as_released(monitor), monitor.waiting) == (earlier["windows"], 30)
    assert (monitor.update("misread/batch1.csv"), monitor.waiting) == ([], 30)
    windows = monitor.update("misread/batch2.csv")
    assert [(w.first_row, w.observed["rows"], w.alarm) for w in windows] == [
        (40, 40, False), (80, 40, False),
    ]  # fmt: skip


def test_such_a_state_still_refuses_another_reference():
    other = pd.read_csv("misread/reference.csv")[5:]
    with pytest.raises(InputError, match="another reference"):
        tabscope.Monitor(other, "y", window=40, state="misread/state")


def test_a_state_keeps_its_cuts_in_utc_and_its_ids_that_are_times():
    options = {"id": "at", "time": "day", "state": "timed/state"}
    monitor = tabscope.Monitor("timed/reference.parquet", "y", "month", **options)
    rows = pd.read_parquet("timed/batch.parquet")
    assert (monitor.update(rows.drop(columns="y")[::2]), monitor.waiting) == ([], 19)
    (january,) = monitor.add_labels(rows[["at", "y"]][::2])  # that release joined none of these
    assert (january.rows, january.observed["rows"]) == (61, 31)
    midnight = pd.Timestamp("2025-03-01")
    monitor.update(rows[:1].assign(at=midnight, day=midnight.tz_localize("Europe/Berlin")))
    assert [(window.start, window.rows) for window in monitor.close()] == [("2025-02-01", 20)]


def test_a_state_whose_reference_would_now_be_sampled_still_holds_it_whole(monkeypatch):
    monkeypatch.setattr("tabscope.auditing.inputs.MOST_HELD_ROWS", 100)
    monkeypatch.setattr("tabscope.counting.context.MOST_HELD_ROWS", 100)
    assert as_released(calendar()) == read("calendar-timeline.json")["windows"]
    calendar().update("scored-next.csv")
    assert (format_of("calendar-state"), calendar().update("scored-next.csv")) == (4, [])


def test_a_batch_that_would_now_be_read_in_pieces_is_still_known(monkeypatch):
    monkeypatch.setattr("tabscope.tables.sources.base.MOST_BATCH_ROWS", 25)
    monitor = tabscope.Monitor("misread/reference.csv", "y", state="misread/state")
    assert (monitor.update("misread/batch1.csv"), monitor.waiting, monitor.window) == ([], 30, 40)
