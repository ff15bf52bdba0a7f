"""Folders, streams and long files: each row counts once, and a run with nothing new fits nothing."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression

import tabscope
from tabscope import InputError
from tabscope.core.progress import listening
from tabscope.estimation.fitted_context import FittedContext
from tabscope.tables.sources import base

Y = "default"


@pytest.fixture
def short_batches(monkeypatch):
    monkeypatch.setattr(base, "MOST_BATCH_ROWS", 45)


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log").mkdir()
    return tmp_path / "log"


def kinds(windows):
    return [window.kind for window in windows]


@pytest.mark.parametrize("id", [None, "id"])
def test_a_folder_a_pattern_and_a_stream_give_what_one_frame_does(
    scores_monitor, scored, log, monkeypatch, id
):
    rows, whole = scored(200, 1), scores_monitor(id=id)
    served = whole.update_and_predict(rows)
    monkeypatch.setattr(base, "MOST_BATCH_ROWS", 45)
    rows[:110].to_parquet(log / "part-2.parquet")
    rows[110:].to_parquet(log / "part-10.parquet")
    for source in (log, log / "*.parquet", pa.Table.from_pandas(rows).to_reader(30)):
        watcher = scores_monitor(id=id)
        pd.testing.assert_frame_equal(watcher.update_and_predict(source), served)
        assert (watcher.windows, watcher.waiting) == (whole.windows, 20)


@pytest.mark.parametrize("id", [None, "id"])
@pytest.mark.parametrize("grows", ["folder", "file"])
def test_a_log_that_has_grown_gives_its_new_rows_and_no_old_alarm(
    scores_monitor, scored, log, tmp_path, short_batches, id, grows
):
    rows = scored(240, 1).drop(columns=Y)
    rows.loc[:59, "score"] = 1 - rows["score"]

    def run(start, end):
        if grows == "folder":
            rows[start:end].to_csv(log / f"{start}.csv", index=False)
        else:
            rows[:end].to_csv(log / "all.csv", index=False)
        watcher = scores_monitor(id=id, state=tmp_path / "state")
        watcher.update(log)
        taken = sum(window.rows for window in watcher.windows) + watcher.waiting
        return taken, [window.index for window in watcher.recent], watcher.notes[-1]

    assert run(0, 70)[:2] == run(0, 70)[:2] == (70, [0])
    assert run(70, 75)[:2] == (75, [])
    assert run(75, 190) == (190, [1, 2], f"Skipped 75 rows of {log}, already taken in.")
    assert run(75, 190) == (190, [1, 2], f"Skipped 190 rows of {log}, already taken in.")


def test_a_long_batch_without_ids_is_known_in_any_format(
    scores_monitor, scored, tmp_path, monkeypatch
):
    rows = scored(200, 1)
    rows = pd.concat([rows[:45], rows[:45], rows[90:]])  # two equal pieces are different rows
    monkeypatch.setattr(base, "MOST_BATCH_ROWS", 45)
    scores_monitor(200, id=None, state=tmp_path).update(rows.drop(columns=Y))
    monkeypatch.setattr(base, "MOST_BATCH_ROWS", 31)
    rows.to_parquet(tmp_path / "again.parquet")
    watcher = scores_monitor(200, id=None, state=tmp_path)
    assert watcher.update(tmp_path / "again.parquet") == []
    assert ([w.observed["rows"] for w in watcher.windows], watcher.waiting) == ([200], 0)


@pytest.mark.parametrize("fault", ["corrupt", "conflict"])
def test_one_bad_file_among_many_leaves_the_state_as_it_was(
    scores_monitor, scored, log, tmp_path, fault
):
    watcher = scores_monitor(state=tmp_path / "state")
    watcher.update(scored(70, 1))
    before = (tmp_path / "state" / "state.db").read_bytes()
    for seed in (2, 3):
        scored(100, seed).to_parquet(log / f"{seed}.parquet")
    scored(100, 1).assign(a=0.0).to_parquet(log / "4.parquet")
    if fault == "corrupt":
        whole = (log / "3.parquet").read_bytes()
        (log / "4.parquet").write_bytes(whole[:4] + bytes(600) + whole[604:])
    with pytest.raises(InputError, match=r"4\.parquet"):
        watcher.update(log)
    assert (tmp_path / "state" / "state.db").read_bytes() == before
    (log / "4.parquet").unlink()
    assert (len(watcher.update(log)), watcher.waiting) == (3, 30)


def test_months_that_are_spread_over_the_files_are_each_judged_once(scores_monitor, scored, log):
    for seed in (1, 2, 3):
        days = np.resize(["2025-01-05", "2025-02-05", "2025-03-05"], 90)
        scored(90, seed).assign(day=days).to_csv(log / f"region{seed}.csv", index=False)
    watcher = scores_monitor("month", time="day")
    windows = watcher.update(log)
    assert [(w.start, w.observed["rows"]) for w in windows] == [
        ("2025-01-01", 90), ("2025-02-01", 90),
    ]  # fmt: skip
    assert (watcher.waiting, "came late" in " ".join(watcher.notes)) == (90, False)


def test_a_folder_of_labels_that_has_grown_undoes_no_correction(
    scores_monitor, scored, flipped, log, short_batches
):
    rows, watcher = scored(120, 1), scores_monitor()
    watcher.update(rows.drop(columns=Y))
    flipped(rows)[["id", Y]][:60].to_csv(log / "1.csv", index=False)
    assert kinds(watcher.add_labels(log))[0] == "performance"
    watcher.add_labels(rows[["id", Y]][:60])
    rows[["id", Y]][60:].to_csv(log / "2.csv", index=False)
    for _ in range(2):
        assert [window.index for window in watcher.add_labels(log)] == [1]
    assert "performance" not in kinds(watcher.windows)


def test_the_notes_on_a_long_batch_count_all_its_rows(monitor, loans, short_batches):
    watcher = monitor(window=500)
    watcher.update(loans(200, 1).assign(region="Abroad", default="pending"))
    said = " ".join(watcher.notes)
    assert said.count("had categories") == said.count("'pending'") == 1
    assert "In 200 rows (#0, #1, #2 and 197 more)" in said
    assert "'pending', in 200 rows" in said


def test_out_has_the_columns_that_later_rows_gain(monitor, loans, tmp_path, short_batches):
    rows = loans(200, 1)
    rows[Y] = rows[Y].mask(rows["age"] > 50, "retired")
    options = {"window": 100, "adapt": True, "new_labels": "class"}
    monitor(**options).update_and_write([rows], tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    assert written["p(retired)"].isna().tolist() == [True] * 100 + [False] * 100
    expected = monitor(**options).update_and_predict(rows)
    pd.testing.assert_frame_equal(written, expected, check_dtype=False)


@pytest.mark.parametrize(
    "options",
    [
        {"predictions": "score"},
        {"ignore": ["score"], "adapt": True},
        {"ignore": ["score", "id"], "model": LogisticRegression()},
    ],
)
@pytest.mark.parametrize("id", [None, "id"])
def test_a_run_with_nothing_new_does_no_modelling(scored, tmp_path, monkeypatch, options, id):
    rows = scored(100, 1).assign(row=range(100))
    batch, labels = rows.drop(columns=[Y, "row"]), rows[["row", Y]][:50]

    def run():
        watcher = tabscope.Monitor(scored(150), Y, 40, id=id, state=tmp_path, **options)
        watcher.add_labels(labels)
        served = watcher.update_and_predict(batch)
        watcher.close()
        shown = watcher.to_dict(), watcher.to_html(), watcher.recent, watcher.requirements
        return shown, served.to_dict(), watcher.predict(batch).to_dict()

    first = run()
    monkeypatch.setattr(FittedContext, "of", lambda *_, **__: 1 / 0)
    assert run() == first
    with pytest.raises(ZeroDivisionError):
        tabscope.Monitor(scored(150), Y, id=id, state=tmp_path, **options).update(scored(50, 2))


@pytest.mark.parametrize("id", [None, "id"])
def test_a_daily_job_reads_its_reference_rows_and_labels_from_a_database(
    run, scored, tmp_path, monkeypatch, short_batches, id
):
    monkeypatch.chdir(tmp_path)
    rows = scored(200, 1).assign(row=range(200))
    queries = {"reference": "* FROM reference", "log": "a, b, c, score, id FROM log"}
    for name, query in (queries | {"labels": f'row, "{Y}" FROM log'}).items():
        (tmp_path / f"{name}.sql").write_text(f"SELECT {query}")
    command = (
        "monitor reference.sql log.sql --labels labels.sql --target default --predictions score"
    )
    command += " --window 60 --database sqlite:///log.db --state state --json m.json"
    for end in (70, 70, 200):
        with closing(sqlite3.connect("log.db")) as database:
            scored(250).to_sql("reference", database, index=False, if_exists="replace")
            rows[:end].to_sql("log", database, index=False, if_exists="replace")
        assert run(*command.split(), *(["--id", id] if id else []))[0] == 0
        timeline = json.loads((tmp_path / "m.json").read_text())
        assert [window["observed"]["rows"] for window in timeline["windows"]] == [60] * (end // 60)
        assert timeline["waiting"] == end % 60


def test_a_dask_frame_is_the_same_rows_however_it_is_partitioned(scores_monitor, scored, tmp_path):
    frames = pytest.importorskip("dask.dataframe")
    rows = scored(200, 1).assign(row=range(200))
    watcher = scores_monitor(id=None, state=tmp_path)
    for partitions in (3, 5):
        watcher.update(frames.from_pandas(rows.drop(columns=[Y, "row"]), npartitions=partitions))
    watcher.add_labels(frames.from_pandas(rows[["row", Y]], npartitions=4))
    assert ([w.observed["rows"] for w in watcher.windows], watcher.waiting) == ([60] * 3, 20)


def test_a_long_reference_is_counted_and_its_state_carries_on(scored, tmp_path, monkeypatch):
    monkeypatch.setattr("tabscope.auditing.inputs.MOST_HELD_ROWS", 500)
    monkeypatch.setattr("tabscope.counting.context.MOST_HELD_ROWS", 500)
    reference, options = scored(3000), {"id": "id", "predictions": "score", "state": tmp_path}
    for seed in (1, 2):
        stream = pa.Table.from_pandas(reference).to_reader(700)
        watcher = tabscope.Monitor(stream, Y, **options)
        assert len(watcher.update(scored(300, seed))) == 1
    error = ((reference["score"] > 0.5) != (reference[Y] == "yes")).mean()
    found = watcher.to_dict()["reference"]
    assert (watcher.window, found["rows"], found["error"]) == (300, 3000, pytest.approx(error))


def test_no_password_reaches_the_state(scores_monitor, scored, tmp_path):
    watcher = scores_monitor(state=tmp_path, database="postgresql://me:hunter2@127.0.0.1/log")
    watcher.update(scored(60, 1))
    assert b"hunter2" not in (tmp_path / "state.db").read_bytes()
    assert "hunter2" not in json.dumps(watcher.to_dict()) + watcher.to_html()


def test_a_long_batch_shows_its_progress(scores_monitor, scored, short_batches):
    watcher, stages = scores_monitor(), []
    with listening(lambda stage, done: stages.append((stage, done))):
        watcher.update(scored(180, 1))
    assert [done for stage, done in stages if stage == "Reading the batch"] == [0, 0.25, 0.5, 0.75]
    assert ("Assessing the windows", 2 / 3) in stages
