"""What release 0.1.0 stored opens, and carries on. The files in data/stored are never rewritten."""

import hashlib
import json

import pandas as pd
import pytest
from checkpoints import NARROW_CELL

import tabscope
from tabscope.lab.pretrain import trainer
from tabscope.lab.studies import revisions, runner, study
from tabscope.models import registry

MONITOR = "monitor labelled.csv --target default --id loan_id --window 150 --state monitor-state"
STUDY = "study main --preset quick --out study --jobs 1"
PRETRAIN = "pretrain labelled.csv --out training-run --size 1 --steps 20 --resume"


def read(path):
    return json.loads(path.read_bytes())


def as_released(windows):
    """Less the keys that a window has gained since, which must be empty in an earlier one."""
    gained = "metrics with_labels start end labels_needed to_label lasting_since adaptation limits"
    gained += " reason_codes without_prediction segments failing_segments"
    assert not any(window.pop(key) for window in windows for key in gained.split())
    return windows


def test_the_examples_are_still_the_tables_that_it_was_made_from(stored):
    for line in (stored / "inputs.sha256").read_text().splitlines():
        digest, name = line.split()
        found = hashlib.sha256((stored / name).read_bytes()).hexdigest()
        assert found == digest, f"Put the earlier {name} into tests/data/stored/0.1.0."


def test_the_audit_loads_whole_and_renders(stored):
    audit = tabscope.Audit.load("audit.json")
    assert audit.to_dict() == read(stored / "audit.json")
    assert (audit.verdict, len(audit.predictions)) == ("reliable", 200)
    assert "17.2%" in repr(audit)
    assert "<h1>Reliable" in audit.to_html()


def test_the_calibration_is_accepted_and_set_aside_with_a_note(stored):
    tables = ("labelled.csv", "default", "applicants.csv", "training-run")
    own = tabscope.audit(*tables, calibration="calibration.json")
    assert own.estimate == tabscope.audit(*tables).estimate
    assert any("calibration.json" in n and "set aside" in n for n in own.to_dict()["notes"])


def test_the_monitor_carries_on(stored):
    earlier = read(stored / "timeline.json")["windows"]
    options = {"window": 150, "id": "loan_id", "state": "monitor-state"}
    monitor = tabscope.Monitor("labelled.csv", "default", **options)
    assert (as_released(monitor.to_dict()["windows"]), monitor.waiting) == (earlier, 100)

    assert (monitor.update("week2.csv"), monitor.waiting) == ([], 100)
    assert all(
        words in " ".join(monitor.notes) for words in ("Skipped 200", "weights have changed")
    )

    later = monitor.update("week3.csv")
    assert ([w.first_row for w in later], monitor.waiting) == ([300, 450], 0)
    monitor.add_labels("outcomes.csv")
    assert [window.observed["rows"] for window in monitor.windows] == [150] * 4
    assert [w.estimate for w in monitor.windows[:2]] == [w["estimate"] for w in earlier]

    fresh = tabscope.Monitor("labelled.csv", "default", **options | {"state": None})
    for week in ("week1.csv", "week2.csv", "week3.csv"):
        fresh.update(week)
    assert later[0].estimate["value"] == pytest.approx(fresh.windows[2].estimate["value"])


def test_the_released_file_stays_as_it_is_and_showing_it_writes_nothing(stored):
    before = (path := stored / "monitor-state" / "state.json").read_bytes()
    monitor = tabscope.Monitor("labelled.csv", "default", 150, id="loan_id", state=path.parent)
    monitor.to_html()
    assert list(path.parent.iterdir()) == [path]
    monitor.update("week3.csv")
    assert (path.read_bytes(), len(monitor.windows)) == (before, 4)


def test_late_labels_decide_a_window_that_the_release_judged(run, stored):
    outcomes = pd.read_csv("outcomes.csv")
    outcomes["default"] = outcomes["default"].map({"yes": "no", "no": "yes"})
    outcomes[:40].to_csv("wrong.csv", index=False)
    command = (*MONITOR.split(), "--fail-on", "performance", "--json", "now.json")
    assert run(*command, "--labels", "wrong.csv")[0] == 3
    first, then = (
        read(stored / "now.json")["windows"][0],
        read(stored / "timeline.json")["windows"][0],
    )
    assert (first["verdict"], first["estimate"]) == ("degraded", then["estimate"])
    assert first["with_labels"]["value"] > then["estimate"]["high"]
    assert run(*command, "--labels", "outcomes.csv")[0] == 0
    assert read(stored / "now.json")["windows"][0]["verdict"] == "reliable"


def test_a_monitor_carries_on_when_shipped_weights_and_defaults_have_changed(stored, monkeypatch):
    folder = registry.weights_folder  # the narrow weights are quicker, and as new to this state
    monkeypatch.setattr(
        registry, "weights_folder", lambda m: NARROW_CELL if m == "builtin-cell" else folder(m)
    )
    state = read(path := stored / "monitor-state" / "state.json")
    state["setup"]["model"] = "709425783816083e8f8cb54ddb5a76e781fcfa1ddda5a868735c0680e8b0db07"
    state["setup"]["setting"]["k"] = 7
    path.write_text(json.dumps(state))
    options = {"window": 150, "id": "loan_id", "state": "monitor-state"}
    with pytest.raises(tabscope.InputError, match="another model"):
        tabscope.Monitor("labelled.csv", "default", **options)
    monitor = tabscope.Monitor("labelled.csv", "default", model="builtin-cell", **options)
    assert [w.index for w in monitor.update(pd.read_csv("week3.csv")[:50])] == [2]
    assert any("shipped weights have changed" in note for note in monitor.notes)


def test_the_monitors_command_draws_the_timeline(run, stored):
    assert run(*MONITOR.split(), "--html", "timeline.html")[0] == 0
    assert "in 2 windows" in (stored / "timeline.html").read_text()


def test_the_study_redraws(run, stored):
    assert run(*STUDY.split(), "--redraw")[0] == 0
    assert "9 runs" in (stored / "study" / "index.html").read_text()


def test_the_study_resumes_at_the_revision_and_weights_that_made_it(run, stored, monkeypatch):
    before, execute, made = pd.read_csv("study/results.csv"), runner._execute, []
    (stored / "study" / "results.csv").unlink()
    (stored / "study" / "runs" / f"{before['run'][0]}.json").unlink()
    monkeypatch.setitem(revisions.REVISIONS, "topology.runs.suite_run", 1)
    monkeypatch.setattr(study, "weights_hash", read(stored / "study" / "study.json")["weights"].get)
    monkeypatch.setattr(
        runner, "_execute", lambda job, *rest: made.append(job.key) or execute(job, *rest)
    )
    assert run(*STUDY.split())[0] == 0
    assert made == [before["run"][0]]
    pd.testing.assert_frame_equal(pd.read_csv("study/results.csv")[before.columns][1:], before[1:])


def test_with_todays_weights_the_study_is_run_again_and_keeps_its_earlier_runs(run, stored):
    earlier = {path: path.read_bytes() for path in (stored / "study" / "runs").iterdir()}
    assert run(*STUDY.split())[0] == 0
    assert {path.stem for path in earlier}.isdisjoint(pd.read_csv("study/results.csv")["run"])
    assert {path: path.read_bytes() for path in earlier} == earlier


def test_the_training_run_predicts_as_it_did(run, stored):
    command = "predict labelled.csv --target default --query applicants.csv --model training-run"
    assert run(*command.split(), "--out", "now.csv")[0] == 0
    now, then = (pd.read_csv(name) for name in ("now.csv", "training-run-predictions.csv"))
    pd.testing.assert_frame_equal(now, then, atol=1e-4)


def test_the_training_run_resumes(run, stored, monkeypatch):
    before = read(stored / "training-run" / "model.json")["sha256"]
    (stored / "training-run" / "model.json").unlink()
    assert run(*PRETRAIN.split())[0] == 0
    assert read(stored / "training-run" / "model.json")["sha256"] == before

    monkeypatch.setattr(trainer, "_share_done", lambda _, state: state.step / 22)
    curve = pd.read_csv("training-run/curve.csv")
    assert run(*PRETRAIN.split())[0] == 0
    after = read(stored / "training-run" / "model.json")
    assert (after["steps"], after["sha256"] != before) == (22, True)
    pd.testing.assert_frame_equal(pd.read_csv("training-run/curve.csv")[:20], curve)


UNTIDY = {"window": 40, "id": "key", "state": "untidy/state"}


def test_a_monitor_whose_reference_is_now_prepared_otherwise_carries_on(stored):
    earlier = read(stored / "untidy" / "timeline.json")["windows"]
    monitor = tabscope.Monitor("untidy/reference.csv", "region", **UNTIDY)
    assert (as_released(monitor.to_dict()["windows"]), monitor.waiting) == (earlier, 20)

    stream = pd.read_csv("untidy/stream.csv", dtype=str, keep_default_na=False)
    assert monitor.update(stream[:60]) == monitor.update(stream[10:50]) == []
    assert (monitor.update(stream[60:70]), monitor.waiting) == ([], 30)
    monitor = tabscope.Monitor("untidy/reference.csv", "region", **UNTIDY)
    begun, later = monitor.update(stream[55:])
    assert (begun.first_row, begun.observed["rows"] > 20, monitor.waiting) == (40, True, 10)

    fresh = tabscope.Monitor("untidy/reference.csv", "region", **UNTIDY | {"state": None})
    own = fresh.update(stream)[2]
    assert (later.estimate, later.drift, later.observed) == (own.estimate, own.drift, own.observed)
    assert {"ticked", "weight"} <= {column["name"] for column in later.drift}


def test_the_window_that_such_a_state_began_can_be_closed_early(stored):
    monitor = tabscope.Monitor("untidy/reference.csv", "region", **UNTIDY)
    stream = pd.read_csv("untidy/stream.csv", dtype=str, keep_default_na=False)
    assert [(w.first_row, w.rows) for w in monitor.close() + monitor.update(stream)] == [
        (40, 20),
        (60, 40),
    ]


def test_such_a_state_still_refuses_another_reference(stored):
    other = pd.read_csv("untidy/reference.csv", dtype=str, keep_default_na=False)[5:]
    with pytest.raises(tabscope.InputError, match="another reference"):
        tabscope.Monitor(other, "region", **UNTIDY)


def test_a_training_run_whose_table_is_now_prepared_otherwise_resumes(run, stored, monkeypatch):
    command = "pretrain --out untidy/run --size 1 --steps 2 --resume --config untidy/run.toml"
    monkeypatch.setattr(trainer, "_share_done", lambda _, state: state.step / 3)
    assert "other values of: tables" in run(*command.split(), "untidy/stream.csv")[2]
    for _ in range(2):
        assert run(*command.split(), "untidy/reference.csv")[0] == 0
    assert read(stored / "untidy" / "run" / "model.json")["steps"] == 3
