"""Labels: which stand, and what they do to their window and to those after it."""

import pandas as pd
import pytest

import tabscope
from tabscope import InputError


def test_late_labels_are_joined_on_the_id(monitor, stream, loans):
    watcher = monitor(id="loan")
    watcher.add_labels(stream[["loan", "default"]][:10])
    watcher.update(stream.drop(columns="default"))
    watcher.add_labels(stream[["default", "loan"]][10:90][::-1])
    first, second, third = (window.observed for window in watcher.windows)
    expected = tabscope.audit(loans(250), "default", stream[:60]).to_dict()["observed"]["value"]
    assert (first["value"], first["rows"], second["rows"], third) == (expected, 60, 30, None)
    assert ">after labels<" in watcher.to_html()
    with pytest.raises(InputError, match="id column"):
        monitor().add_labels(stream)


def test_late_labels_update_their_window_but_never_its_estimate(monitor, stream, flipped):
    watcher = monitor(id="loan")
    (before,) = watcher.update(stream[:60].drop(columns="default"))
    (few,) = watcher.add_labels(flipped(stream)[["loan", "default"]][:10])
    assert (before.verdict, before.alarm, before.with_labels) == ("reliable", False, None)
    assert (few.verdict, few.kind, few.with_labels["labels"]) == ("degraded", "performance", 10)
    (corrected,) = watcher.add_labels(stream[["loan", "default"]][:60])
    assert (corrected.verdict, corrected.alarm) == ("reliable", False)
    assert corrected.with_labels["value"] == pytest.approx(corrected.observed["value"])
    assert before.estimate == few.estimate == corrected.estimate


def test_a_window_gets_the_verdict_of_an_audit_on_the_users_own_metric(monitor, loans, stream):
    rows = stream[:100].assign(default=stream["default"].mask(stream.index % 9 == 0, "yes"))
    (window,) = monitor(window=100, require=["recall>=0.9"], tolerance=0.5).update(rows)
    audit = tabscope.audit(loans(250), "default", rows, require=["recall>=0.9"], tolerance=0.5)
    assert (window.verdict, window.kind, audit.verdict) == ("degraded", "performance", "degraded")
    assert "recall" in window.reason
    assert window.metrics == audit.to_dict()["metrics"]


def test_labels_inform_later_windows_in_whichever_order_they_come(monitor, stream, flipped):
    rows, labels = stream.drop(columns="default"), flipped(stream)[["loan", "default"]][:60]
    early, late = monitor(id="loan"), monitor(id="loan")
    early.add_labels(labels)
    early.update(rows)
    free = late.update(rows)
    assert [window.index for window in late.add_labels(labels)] == [0, 1, 2]
    assert early.windows == late.windows
    second = late.windows[1]
    assert (free[1].verdict, second.verdict, second.with_labels) == ("reliable", "degraded", None)
    assert second.metrics["error_rate"]["value"] > 0.5 > second.estimate["high"]
    late.add_labels(stream[["loan", "default"]][60:120])
    assert (late.windows[0].kind, late.windows[2].kind) == ("performance", None)


def test_no_retry_undoes_a_later_label(monitor, stream, flipped, tmp_path):
    watcher, right = monitor(id="loan", state=tmp_path), stream[:60]
    wrong, keys = flipped(right), ["loan", "default"]
    watcher.update(wrong)
    watcher.add_labels(wrong[keys])
    watcher.add_labels(right[keys])
    expected = watcher.windows
    assert expected[0].observed["value"] < 0.3
    watcher.update(wrong)
    watcher.update(flipped(stream[30:70]))
    watcher.add_labels(wrong[keys][::-1])
    assert watcher.windows == expected
    assert "60 of them have been replaced since" in watcher.notes[-1]
    assert watcher.add_labels(wrong[keys][:50])[0].observed["value"] > 0.6


def test_labels_outrank_a_batch_that_comes_after_them_and_a_batch_may_correct_itself(
    monitor, stream, flipped
):
    first, second = monitor(id="loan"), monitor(id="loan")
    first.add_labels([flipped(stream)[["loan", "default"]], stream[["loan", "default"]]])
    first.update(flipped(stream[:60]))
    second.update(flipped(stream[:60]))
    second.update(stream[:60])
    assert first.windows == second.windows
    assert first.windows[0].observed["value"] < 0.3


def test_a_label_that_is_no_class_is_named_and_kept_out_until_explained(monitor, stream, tmp_path):
    rows, options = stream[:60], {"id": "loan", "state": tmp_path}
    pending = rows.assign(default=rows["default"].where(rows.index < 30, "pending"))
    (window,) = (watcher := monitor(**options)).update(pending)
    assert (window.observed["rows"], window.verdict) == (30, "uncertain")
    assert "'pending', in 30 rows, is no class" in watcher.notes[-1]
    (window,) = monitor(**options, new_labels="class").recent
    assert (window.observed["rows"], window.kind) == (60, "performance")
    assert monitor(**options, new_labels="placeholder").recent[0].verdict == "reliable"
    watcher.add_labels(rows[["loan", "default"]])
    assert watcher.add_labels(rows[["loan"]].assign(default="pending")) == []
    assert watcher.windows[0].observed["rows"] == 60


def test_a_word_among_a_regressions_labels_is_no_label_and_minus_one_is(loans, stream):
    watcher = tabscope.Monitor(loans(150), "spending", 60, id="loan")
    watcher.update(stream[:60].drop(columns="spending"))
    labels = pd.DataFrame({"loan": ["L0", "L1", "L2"], "spending": ["pending", "-1", "9000"]})
    assert watcher.add_labels(labels)[0].observed["rows"] == 2
    assert "'pending', in 1 row, was taken as no label" in watcher.notes[-1]


@pytest.mark.parametrize("id", [None, "loan"])
def test_an_uncertain_window_asks_for_rows_and_the_sheet_comes_back(monitor, stream, tmp_path, id):
    rows, watcher = (
        stream.assign(loan=[f"00{i}" for i in range(200)]),
        monitor(id=id, tolerance=0.0),
    )
    (first, window, _) = watcher.update(rows.drop(columns="default").assign(age=rows["age"] + 25))
    assert (window.verdict, len(window.to_label)) == ("uncertain", window.labels_needed)
    assert watcher.rows_to_label(5, window=1) == window.to_label[:5]
    assert {int(name) for name in window.to_label} <= set(range(60, 120))
    count = watcher.write_to_label(path := tmp_path / "sheet.csv")
    sheet = pd.read_csv(path)  # as a spreadsheet does, this drops the ids' zeros
    sheet.assign(default=rows["default"][sheet["row"]].to_numpy()).to_csv(path, index=False)
    assert sum(w.observed["rows"] for w in watcher.add_labels(path) if w.observed) == count
    assert count >= len(first.to_label) + len(window.to_label)
    with pytest.raises(InputError, match="holds labels"):
        watcher.write_to_label(path)


def test_fail_on_heeds_labels_in_the_run_that_brings_them(run, loans, stream, flipped, tmp_path):
    files = {"r": loans(250), "b": stream[:60].drop(columns="default"), "c": stream[120:180]}
    for name, rows in (files | {"l": flipped(stream)[["loan", "default"]][:60]}).items():
        rows.to_csv(tmp_path / name, index=False)
    options = f"--target default --id loan --window 60 --fail-on performance --state {tmp_path}/s"
    command, labels = ("monitor", tmp_path / "r", *options.split()), ("--labels", tmp_path / "l")
    steps = [(tmp_path / "b",), labels, labels, (), (tmp_path / "c",)]
    assert [run(*command, *step)[0] for step in steps] == [0, 3, 3, 0, 0]


def test_a_broken_column_stops_paging_once_labels_show_no_harm(monitor, stream):
    watcher, rows = (
        monitor(id="loan", tolerance=0.6),
        stream[:60].assign(income=lambda t: t.income / 12),
    )
    (before,) = watcher.update(rows.drop(columns="default"))
    (after,) = watcher.add_labels(rows[["loan", "default"]])
    assert (before.kind, after.kind, after.verdict) == ("performance", "input", "degraded")
    assert "its labels show no harm" in watcher.to_html()
