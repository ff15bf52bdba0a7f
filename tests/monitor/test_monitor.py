import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tabscope
from tabscope import InputError
from tabscope.estimation.basis import Basis
from tabscope.models import load_model
from tabscope.models.conditioning import InContext
from tabscope.models.inputs import Prepared
from tabscope.monitor import alarm
from tabscope.tables import load


@pytest.fixture
def monitor(loans):
    return lambda **options: tabscope.Monitor(loans(250), "default", **{"window": 60} | options)


@pytest.fixture
def stream(loans):
    return loans(200, 1).assign(loan=[f"L{i}" for i in range(200)])


def test_false_alarms_agree_with_the_stated_rate(loans):
    model, p_values = load_model("builtin"), []
    for seed in range(40):
        branch = np.random.default_rng(seed).zipf(1.5, 550).astype(str)  # many are never seen again
        table = load(loans(550, seed).assign(branch=np.char.add("b", branch)), "the stream")
        prepared = Prepared.of(table.take(np.arange(150)), "default", None, {})
        basis, rng = Basis.of(InContext(model), prepared.context, seed), np.random.default_rng(seed)
        windows = np.split(prepared.preparation.encode(table).x[150:], 10)
        p_values += [
            alarm.examine(basis, basis.context.query(x), 0.05, rng).p_value for x in windows
        ]
    for rate in (0.05, 0.2):
        assert stats.binomtest(int(np.sum(np.array(p_values) <= rate)), 400, rate).pvalue > 0.01


def test_columns_that_follow_the_calendar_raise_no_alarm_in_an_unchanged_stream():
    rng = np.random.default_rng(0)
    days = pd.Series(pd.date_range("2020-01-01", periods=1000)).sample(frac=1, random_state=0)
    busy = (days.dt.day_of_week < 5).to_numpy()
    rows = pd.DataFrame(
        {
            "day": days.to_numpy(),
            "price": (days - days.min()).dt.days.to_numpy() + rng.normal(0, 20, 1000),
            "weekday": days.dt.day_name().to_numpy(),
            "riders": 10 * busy + rng.normal(size=1000),
        }
    )
    windows = tabscope.Monitor(rows[:400], "riders", window=100).update(rows[400:])
    assert sum(bool(window.alarm) for window in windows) <= 1
    data = tabscope.audit(rows[:400], "riders", rows[400:]).to_dict()
    assert not any(column["changed"] for column in data["attribution"]["columns"])


def test_every_drifted_window_alarms_with_its_kind(monitor, loans):
    watcher, rows = monitor(window=100), loans(200, 1)
    harmless = watcher.update(rows.assign(age=rows["age"] + 25))
    harmful = watcher.update(rows.assign(income=rows["income"] / 12))
    assert [(w.index, w.alarm, w.kind) for w in harmless + harmful] == [
        (0, True, "input"), (1, True, "input"), (2, True, "performance"), (3, True, "performance"),
    ]  # fmt: skip
    assert "'age'" in harmless[0].reason
    assert "'income'" in harmful[0].reason


def test_batches_of_any_size_give_the_same_windows_and_the_rest_waits(monitor, stream):
    whole, pieces = monitor(), monitor()
    counts = [len(pieces.update(stream[a:b])) for a, b in ((0, 59), (59, 61), (61, 200))]
    assert (counts, pieces.waiting) == ([0, 1, 2], 20)
    assert whole.update(stream) == pieces.windows
    json.dumps(whole.to_dict(), allow_nan=False)


def test_a_window_of_equal_rows_gives_no_nan(monitor, stream):
    watcher = monitor()
    assert "No window yet" in watcher.to_html()
    assert watcher.update(stream.iloc[[0] * 60])[0].alarm
    json.dumps(watcher.to_dict(), allow_nan=False)


def test_late_labels_are_joined_on_the_id(monitor, stream, loans):
    watcher = monitor(id="loan")
    watcher.add_labels(stream[["loan", "default"]][:10])
    watcher.update(stream.drop(columns="default"))
    watcher.add_labels(stream[["default", "loan"]][10:90][::-1])
    first, second, third = (window.observed for window in watcher.windows)
    expected = tabscope.audit(loans(250), "default", stream[:60]).to_dict()["observed"]["value"]
    assert (first["value"], first["rows"], second["rows"], third) == (expected, 60, 30, None)
    assert ">observed<" in watcher.to_html()
    with pytest.raises(InputError, match="id column"):
        monitor().add_labels(stream)


@pytest.mark.parametrize("id", [None, "loan"])
def test_state_carries_on_and_takes_no_batch_twice(monitor, stream, tmp_path, id):
    stream.loc[75, "income"] = np.nan
    monitor(state=tmp_path, id=id).update(stream[:80])
    later = monitor(state=tmp_path, id=id)
    assert later.update(stream[:80]) == []
    later.update(stream[50:] if id else stream[80:])
    unbroken = monitor(id=id)
    unbroken.update(stream)
    assert later.to_dict() == unbroken.to_dict()


def test_a_failed_batch_leaves_the_state_as_it_was(monitor, stream, tmp_path, monkeypatch):
    watcher = monitor(state=tmp_path, id="loan")
    watcher.update(stream[:30])
    with pytest.raises(InputError, match="'L3' has already been given"):
        watcher.update(stream[30:].assign(loan=["new", "L3", *stream["loan"][32:]]))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(alarm, "examine", lambda *_: 1 / 0)
        watcher.update(stream[30:])
    assert (watcher.waiting, watcher.windows) == (30, [])
    assert len(watcher.update(stream[30:])) == 3


def test_state_of_another_setup_or_a_newer_format_is_refused(monitor, stream, tmp_path):
    monitor(state=tmp_path).update(stream[:5])
    with pytest.raises(InputError, match="another window"):
        monitor(state=tmp_path, window=70)
    (tmp_path / "state.json").write_text('{"format": 7}')
    with pytest.raises(InputError, match="format 7"):
        monitor(state=tmp_path)


@pytest.fixture
def command(loans, stream, tmp_path):
    loans(250).to_csv(tmp_path / "reference.csv", index=False)
    stream[:100].to_csv(tmp_path / "a.csv", index=False)
    stream[100:].assign(income=1).to_csv(tmp_path / "b.csv", index=False)
    return [
        "monitor",
        tmp_path / "reference.csv",
        "--target",
        "default",
        "--window",
        "50",
        "--state",
        tmp_path / "state",
    ]


def test_a_scheduler_that_retries_gets_the_same_exit_status(run, command, tmp_path):
    statuses = [
        run(*command, tmp_path / name, "--fail-on", "performance")[0]
        for name in ("a.csv", "b.csv", "b.csv")
    ]
    assert statuses == [0, 3, 3]
    run(*command, "--json", tmp_path / "m.json")
    assert pd.DataFrame(json.loads((tmp_path / "m.json").read_text())["windows"])[
        "first_row"
    ].tolist() == [0, 50, 100, 150]


def test_two_runs_at_once_lose_nothing(command, tmp_path):
    runs = [
        subprocess.Popen([sys.executable, "-m", "tabscope", *command, tmp_path / name])
        for name in ("a.csv", "b.csv")
    ]
    assert [process.wait(300) for process in runs] == [0, 0]
    assert len(json.loads((tmp_path / "state" / "state.json").read_text())["windows"]) == 4
