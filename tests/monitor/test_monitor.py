"""Windows and their alarms, without labels."""

import json

import numpy as np
import pandas as pd
import pytest

import tabscope
from tabscope import InputError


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


def dated(rows, first, last):
    return rows.assign(day=pd.date_range(first, last, periods=len(rows)).floor("h"))


@pytest.mark.parametrize("time", [None, "day"])
def test_the_calendar_moving_on_is_no_drift(loans, time):
    rows = dated(loans(1000), "2023-01-01", "2025-06-30")
    rows = rows.assign(year=rows["day"].dt.year, month=rows["day"].dt.month_name())
    windows = tabscope.Monitor(rows[:600], "default", 80, time=time).update(rows[600:])
    assert sum(window.alarm for window in windows) <= 1
    assert not any(c["changed"] for window in windows for c in window.drift)


def test_a_column_that_changed_at_new_year_is_not_taken_for_the_year(loans):
    rows = dated(loans(400), "2023-07-01", "2024-06-30")
    rows["plan"] = np.where(rows["day"].dt.year == 2023, 10.0, 12.0)
    later = dated(loans(80, 1), "2024-07-01", "2024-08-30").assign(plan=25.0)
    assert "'plan'" in tabscope.Monitor(rows, "default", 80).update(later)[0].reason


@pytest.fixture
def by_month(loans):
    reference = dated(loans(250), "2024-01-01", "2024-12-31")
    return lambda **more: tabscope.Monitor(
        reference, "default", **{"window": "month", "time": "day"} | more
    )


def test_calendar_windows_end_when_a_later_period_begins(by_month, stream):
    watcher, rows = by_month(id="loan"), dated(stream, "2025-01-10", "2025-03-20")
    counts = rows.groupby(rows["day"].dt.month).size().tolist()
    assert watcher.update(rows[:30]) == []
    windows = watcher.update(rows[30:][::-1])
    assert [(w.start, w.end, w.rows) for w in windows] == [
        ("2025-01-01", "2025-01-31", counts[0]), ("2025-02-01", "2025-02-28", counts[1]),
    ]  # fmt: skip
    assert (watcher.waiting, watcher.close()[0].rows, watcher.waiting) == (counts[2], counts[2], 0)
    assert "Feb 2025" in watcher.to_html()


def test_a_late_row_joins_its_own_period_and_a_stray_date_loses_nothing(by_month, stream):
    watcher, rows = by_month(), dated(stream, "2025-01-10", "2025-03-20")
    rows.loc[100, "day"] = pd.Timestamp("2052-02-14")
    for part in (rows[5:120], rows[:5], rows[120:]):
        watcher.update(part)
    counts = rows.groupby(rows["day"].dt.to_period("M")).size().tolist()
    assert [window.rows for window in watcher.windows] == counts[:2]
    assert watcher.waiting == sum(counts[2:])
    assert any("5 rows came late for the month from 2025-01-01" in n for n in watcher.notes)


@pytest.mark.parametrize(
    ("period", "start", "end"),
    [("day", "02-12", "02-12"), ("week", "02-10", "02-16"), ("quarter", "01-01", "03-31")],
)
def test_each_period_has_its_dates_and_one_row_is_no_alarm(by_month, stream, period, start, end):
    (watcher := by_month(window=period)).update(stream[:1].assign(day="2025-02-12 23:59"))
    (window,) = watcher.close()
    assert (window.start, window.end) == (f"2025-{start}", f"2025-{end}")
    assert (window.verdict, window.kind) in [("cannot_assess", None), ("cannot_assess", "input")]


def test_calendar_windows_need_a_date_in_every_row(by_month, monitor, stream):
    with pytest.raises(InputError, match="need a column of dates"):
        monitor(window="month", time="age")
    with pytest.raises(InputError, match="one of 'day'"):
        by_month(window="fortnight")
    watcher, rows = by_month(), dated(stream, "2025-01-10", "2025-03-20")
    with pytest.raises(InputError, match="no column 'day'"):
        watcher.update(stream)
    with pytest.raises(InputError, match="needs a date in every row, and row 7"):
        watcher.update(rows.assign(day=rows["day"].mask(rows.index == 7)))
    assert watcher.waiting == 0


def test_a_reference_of_few_groups_is_said_to_be_too_few(loans, stream):
    reference = loans(240).assign(branch=np.arange(240) // 40)
    watcher = tabscope.Monitor(reference, "default", 60, group="branch")
    (window,) = watcher.update(stream[:60].assign(branch=9))
    assert "has only 6 held out" in window.reasons[-1]
    assert window.reasons[-1] in watcher.notes


def test_reasons_speak_of_the_window_and_leave_the_users_names_alone(loans):
    reference, rows = (
        loans(150, s).rename(columns={"income": "the query's context"}) for s in (0, 1)
    )
    rows["the query's context"] /= 12
    reason = tabscope.Monitor(reference, "default", 150).update(rows)[0].reason
    assert reason == (
        'The model relies on "the query\'s context", which in the window is 12 times smaller than '
        "in the reference."
    )


@pytest.mark.parametrize(
    ("name", "drifts"), [("day", False), ("created_at", False), ("score", True)]
)
def test_a_number_that_is_named_as_a_time_and_only_rises_is_no_drift(loans, name, drifts):
    rows = loans(300, 2).assign(**{name: np.arange(300) // 5 / 100})
    (window,) = tabscope.Monitor(rows[:200], "default", 100).update(
        rows[200:].drop(columns="default")
    )
    assert window.alarm == drifts
