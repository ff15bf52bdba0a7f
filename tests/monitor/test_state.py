"""Nothing is lost or counted twice, whatever happens between batches."""

import copy
import json
import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import tabscope
from tabscope import InputError
from tabscope.monitor import alarm, history, records
from tabscope.monitor.blocks import Place
from tabscope.monitor.rows import Rows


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
    with closing(sqlite3.connect(tmp_path / "state.db")) as file:
        file.execute("PRAGMA user_version = 7")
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


def test_two_runs_at_once_lose_nothing(run, command, tmp_path):
    runs = [
        subprocess.Popen([sys.executable, "-m", "tabscope", *command, tmp_path / name])
        for name in ("a.csv", "b.csv")
    ]
    assert [process.wait(300) for process in runs] == [0, 0]
    run(*command, "--json", tmp_path / "m.json")
    assert len(json.loads((tmp_path / "m.json").read_text())["windows"]) == 4


def test_a_batch_is_a_repeat_only_if_the_users_own_rows_are(monitor, stream, tmp_path):
    watcher, row = monitor(state=tmp_path), stream[:1].drop(columns=["loan", "default"])
    new = [row.assign(ticket=t) for t in "ab"] + [row.assign(region=r) for r in ("West", "Abroad")]
    for batch in [*new, row.assign(default="yes"), row.assign(default="no")]:
        watcher.update(batch)
    assert watcher.waiting == 6
    new[0].iloc[:, ::-1].to_csv(tmp_path / "again.csv", index=False)
    for batch in (tmp_path / "again.csv", new[2], row.assign(default="no"), row):
        watcher.update(batch)
    assert watcher.waiting == 6


def test_a_batch_that_comes_again_with_labels_gives_only_those(monitor, stream, flipped, tmp_path):
    watcher, rows = monitor(state=tmp_path), stream[:60].drop(columns="loan")
    for batch in (rows.drop(columns="default"), flipped(rows), rows, flipped(rows)):
        watcher.update(batch)
    (window,) = watcher.windows
    assert (watcher.waiting, window.observed["rows"], window.verdict) == (0, 60, "reliable")


KILLED = """
import os, signal, sys
from tabscope.cli import main
from tabscope.monitor.history import History

def killed(history, *_):
    history._run("CREATE TABLE spill AS SELECT zeroblob(9000000)")  # so that the file is half changed
    os.kill(os.getpid(), signal.SIGKILL)

History.put_delivery = killed
main(sys.argv[1:])
"""


def test_a_kill_loses_only_the_batch_in_hand(run, command, tmp_path):
    def timeline(*batches):
        assert run(*command, *batches, "--json", tmp_path / "m.json")[0] == 0
        return json.loads((tmp_path / "m.json").read_text())

    before = timeline(tmp_path / "a.csv")
    killed = subprocess.run([sys.executable, "-c", KILLED, *command, tmp_path / "b.csv"])
    assert killed.returncode == -signal.SIGKILL
    assert (tmp_path / "state" / "state.db-journal").exists()
    assert timeline() == before
    assert len(timeline(tmp_path / "b.csv")["windows"]) == 4


def test_a_full_disk_loses_nothing(monitor, stream, tmp_path):
    (watcher := monitor(state=tmp_path, id="loan")).update(stream[:70])
    before, limits = watcher.to_dict(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((tmp_path / "state.db").stat().st_size, limits[1]))
    try:
        with pytest.raises(InputError, match=r"Cannot use .*state\.db"):
            watcher.update(stream[70:])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert watcher.to_dict() == before
    assert (len(watcher.update(stream[70:])), watcher.waiting) == (2, 20)


def test_a_damaged_state_is_named_and_never_started_afresh(monitor, stream, tmp_path):
    (watcher := monitor(state=tmp_path, id="loan")).update(stream[:70].drop(columns="default"))
    whole = (path := tmp_path / "state.db").read_bytes()
    statements = [
        "UPDATE windows SET json = replace(json, 'reliable', 'fine')",
        "UPDATE blocks SET data = substr(data, 9)",
        "UPDATE blocks SET data = zeroblob(length(data)) WHERE number = 1",
        "DELETE FROM about",
        "DROP TABLE row_ids",
    ]
    for damage in [b"", b"words", whole[:5000], *statements]:
        path.write_bytes(damage if isinstance(damage, bytes) else whole)
        if isinstance(damage, str):
            with closing(sqlite3.connect(path)) as file, file:
                file.execute(damage)
        with pytest.raises(InputError, match=r"state\.db is damaged"):
            watcher.add_labels(stream[["loan", "default"]])


def test_the_work_of_a_batch_does_not_grow_with_the_history(monitor, loans, tmp_path, monkeypatch):
    """Counted in steps of SQLite's own machine, with the history made long by copying."""
    steps, make = [], history.History.__init__

    def counting(self, connection, path):
        connection.set_progress_handler(lambda: steps.append(1), 10)
        make(self, connection, path)

    def work(seed):
        rows = loans(60, seed).assign(loan=[f"{seed}-{i}" for i in range(60)])
        steps.clear()
        watcher.update(rows.drop(columns="default"))
        watcher.add_labels(rows[["loan", "default"]])
        return len(steps)

    monkeypatch.setattr(history.History, "__init__", counting)
    watcher = monitor(state=tmp_path, id="loan")
    early = [work(seed) for seed in range(1, 9)][-1]
    with watcher._store.changing() as kept:
        window, rows = kept.window(7), kept.rows.numbered(np.arange(420, 480))
        for index in range(8, 300):
            keys, first = [f"0{index}{i:02}" for i in range(60)], 60 * index
            copied = rows.with_columns(number=first + np.arange(60), key=keys)
            kept.rows.add(copied, Place(index, str(index)))
            ahead = pd.DataFrame({"key": keys, "row": -1, "padded": True, "y": 0.0, "text": "no"})
            kept.early_labels.add(ahead.assign(key=ahead["key"] + "x", sheet=-1))
            window.index = index
            kept.put_window(window)
            kept.put_delivery(records.Delivery(digest=keys[0], first_row=first))
        kept.change_about(rows=60 * 300)
    assert 0 < work(9) < 1.2 * early


def test_a_copy_of_a_monitor_carries_on_by_itself(monitor, stream):
    (watcher := monitor(id="loan")).update(stream[:70])
    twin = copy.deepcopy(watcher)
    later = twin.update(stream[70:])
    assert (len(twin.windows), len(watcher.windows)) == (3, 1)
    assert watcher.update(stream[70:]) == later


def test_late_labels_score_the_answers_of_the_weights_that_gave_them(monitor, stream):
    (watcher := monitor(id="loan")).update(stream[:60].drop(columns="default"))
    with watcher._store.changing() as kept:  # as if earlier weights had said "no" of every row
        kept.rows.change(Rows.of(number=np.arange(60), prediction=np.tile([0, 0.9, 0.1], (60, 1))))
    (window,) = watcher.add_labels(stream[["loan", "default"]])
    assert window.observed["value"] == (stream["default"][:60] == "yes").mean()
    assert window.kind == "performance"
    assert "Performance alarm" in watcher.to_html()


def test_a_batch_whose_dates_a_spreadsheet_has_respelt_is_still_a_repeat(loans, tmp_path):
    reference, rows = loans(150).assign(day=pd.date_range("2024-01-01", periods=150)), loans(9, 1)
    watcher, days = (
        tabscope.Monitor(reference, "default", time="day", state=tmp_path),
        pd.date_range("2025-01-13", periods=9),
    )
    for written in (days, days.strftime("%d/%m/%Y"), days + pd.Timedelta(days=1)):
        watcher.update(rows.assign(day=written))
    assert watcher.waiting == 18
