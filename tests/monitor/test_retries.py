"""What is a retry and what is not, and that neither a retry nor a wrong date loses an alarm."""

import numpy as np
import pandas as pd
import pytest

import tabscope
from tabscope import InputError
from tabscope.monitor.cutting import Cutting

Y = "default"


def kinds(windows):
    return [window.kind for window in windows]


@pytest.fixture
def harmed(scored):
    return scored(150, 1).drop(columns=Y).assign(score=lambda rows: 1 - rows["score"])


CHANGES = {
    "another time": {"day": pd.Timestamp("2025-02-15")},
    "another score": {"score": 0.5},
    "other values": {"a": 0.0},
    "other values.": {"run": "February"},
}


def test_an_id_that_comes_again_with_any_other_value_is_refused(scores_monitor, scored, flipped):
    rows = scored(60, 1).assign(day=pd.Timestamp("2025-01-15"), run="January")
    watcher = scores_monitor("month", time="day")
    watcher.update(rows)
    january = watcher.close()
    for message, change in CHANGES.items():
        with pytest.raises(
            InputError, match=f"'R1x0' has already been given to a row with {message}"
        ):
            watcher.update(flipped(rows).assign(**change))
        with pytest.raises(InputError, match="'R2x0' has already been given"):
            twice = scored(1, 2).assign(day=rows["day"][0], run="January")
            watcher.update(pd.concat([twice, twice.assign(**change)]))
    assert (watcher.windows, watcher.waiting) == (january, 0)


def test_the_same_row_with_a_new_label_or_noise_is_a_retry(
    scores_monitor, scored, flipped, tmp_path
):
    rows, watcher = scored(60, 1).assign(paid=None, other=lambda t: t.score / 3), scores_monitor()
    (before,) = watcher.update(rows)
    noisy = flipped(rows).astype({"score": "float32", "other": "float32"})
    noisy.assign(paid="2025-03-01", checked="yes").to_csv(tmp_path / "again.csv", index=False)
    assert watcher.update(tmp_path / "again.csv") == []
    (after,) = watcher.windows
    assert after.observed["value"] == pytest.approx(1 - before.observed["value"])


@pytest.mark.parametrize("id", [None, "id"])
def test_a_retry_with_close_gives_the_same_alarm(scores_monitor, scored, harmed, tmp_path, id):
    def run(*batches):
        watcher = scores_monitor(200, id=id, state=tmp_path)
        for batch in batches:
            watcher.update(batch)
        watcher.close()
        return kinds(watcher.recent)

    assert run(harmed) == run(harmed) == run() == ["performance"]
    assert "performance" not in run(scored(100, 2).drop(columns=Y))
    assert run(harmed) == ["performance"]


def test_a_retry_that_is_cut_or_sorted_otherwise_gives_the_same_alarm(
    scores_monitor, harmed, tmp_path
):
    watcher = scores_monitor(150, state=tmp_path)
    watcher.update(harmed[:70])
    watcher.update(harmed[70:])
    for batch, expected in ((harmed[::-1], ["performance"]), (harmed[:70], [])):
        watcher = scores_monitor(150, state=tmp_path)
        assert (watcher.update(batch), kinds(watcher.recent)) == ([], expected)


@pytest.mark.parametrize("mistyped", ["2052-01-01", "2026-01-01", "1925-01-01", "0205-01-01"])
def test_one_mistyped_year_ends_no_window_and_hides_no_alarm(
    scores_monitor, scored, harmed, mistyped
):
    rows = harmed.assign(day=np.repeat(pd.date_range("2025-01-01", periods=30), 5).astype(str))
    rows.loc[3, "day"] = mistyped
    february = scored(5, 2).drop(columns=Y).assign(day="2025-02-03")
    watcher = scores_monitor("month", time="day")
    given = [watcher.update(batch) for batch in (rows[:50], rows[50:], february)]
    assert [kinds(windows) for windows in given] == [[], [], ["performance"]]
    assert (given[2][0].rows, watcher.waiting) == (149, 6)
    assert any(f"from {mistyped} is far from" in note for note in watcher.notes)
    assert sorted(window.rows for window in watcher.close()) == [1, 5]
    assert "Performance alarm in the latest window" in watcher.to_html()


def test_mistyped_years_that_add_up_over_batches_end_no_window(scores_monitor, scored):
    watcher = scores_monitor("month", time="day")
    for seed in range(1, 5):
        days = ["2052-01-05"] * 8 + ["2025-01-05"] * 22
        assert watcher.update(scored(30, seed).assign(day=days)) == []
    (january,) = watcher.update(scored(30, 5).assign(day="2025-02-05"))
    assert (january.start, january.rows, watcher.waiting) == ("2025-01-01", 88, 62)


def test_update_gives_a_window_that_late_rows_have_harmed(scores_monitor, scored, harmed):
    watcher = scores_monitor("month", time="day")
    watcher.update(scored(25, 2).drop(columns=Y).assign(day="2025-01-02"))
    watcher.update(scored(40, 3).drop(columns=Y).assign(day="2052-01-03"))
    assert kinds(watcher.update(harmed.assign(day="2025-01-04"))) == ["performance"]


LOCAL = pd.to_datetime(["2025-03-01 00:00", "2025-03-31 23:30", "2025-04-01 00:30"])


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York"])
@pytest.mark.parametrize("form", [None, "%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%d %H:%M %z", "as text"])
def test_a_period_is_that_of_the_columns_own_zone(scores_monitor, scored, zone, form):
    times = LOCAL.tz_localize(zone)
    if form:
        times = times.astype(str) if form == "as text" else times.strftime(form)
    watcher = scores_monitor("month", time="day")
    windows = watcher.update(scored(3, 1).assign(day=times)) + watcher.close()
    assert [(w.start, w.rows) for w in windows] == [("2025-03-01", 2), ("2025-04-01", 1)]


@pytest.mark.parametrize(("role", "word"), [("time", "time column"), ("group", "group column")])
def test_a_state_refuses_another_time_or_group(scored, tmp_path, role, word):
    reference = scored(200).assign(one=np.arange(200) // 4, two=np.arange(200) // 5)

    def opened(column, other):
        options = {role: column, "ignore": [other], "predictions": "score", "state": tmp_path}
        return tabscope.Monitor(reference, Y, id="id", **options)

    opened("one", "two").update(scored(5, 1).assign(one=60, two=60))
    with pytest.raises(InputError, match=f"another {word}"):
        opened("two", "one")


def test_relabel_undoes_a_bad_upload(run, scored, flipped, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = scored(60, 1)
    tables = {"r": scored(200), "b": rows.drop(columns=Y), "good": rows, "bad": flipped(rows)}
    for name, table in tables.items():
        table.to_csv(name, index=False)
    command = "monitor r --target default --id id --predictions score --window 60 --state s"
    command += " --fail-on performance --labels"
    status, _, said = run(*command.split(), "good", "b")
    assert (status, "No row has yet arrived" in said) == (0, False)
    assert run(*command.split(), "bad")[0] == 3
    status, _, said = run(*command.split(), "good")
    assert (status, "unless you pass --relabel" in said) == (0, True)
    assert run(*command.split(), "bad")[0] == 3
    assert run(*command.split(), "good", "--relabel")[0] == 0
    assert run(*command.split(), "bad")[0] == 0


@pytest.mark.parametrize(
    ("period", "code"), [("day", "D"), ("week", "W"), ("month", "M"), ("quarter", "Q")]
)
def test_periods_are_those_of_pandas(period, code):
    times = np.random.default_rng(0).uniform(-2e9, 4e9, 300).round()
    theirs, cutting = pd.to_datetime(times, unit="s").to_period(code), Cutting(period, dated=True)
    ours = {at: name for name, places in cutting.by_period(times, 0, 0).items() for at in places}
    assert ours == dict(enumerate(theirs.asfreq("D", "start").astype(str)))
    assert cutting.dates(times)[1] == str(theirs.max().asfreq("D", "end"))


def test_a_retry_gives_the_alarm_that_new_labels_raised(scores_monitor, scored, tmp_path):
    scores_monitor(state=tmp_path).update(scored(60, 1).assign(default="fraud"))
    for _ in range(2):
        watcher = scores_monitor(state=tmp_path, new_labels="class")
        watcher.update(scored(5, 2))
        assert kinds(watcher.recent) == ["performance"]
