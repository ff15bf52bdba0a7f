"""A monitor's figures as a table, and for Prometheus."""

import csv

import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

import tabscope

NAMES = ['=cmd|"/c x"!A1', 'a"} 1\nevil{b="\\', "(gap)", None, "cr\rhere"]
COLUMNS = "window segment_column segment metric reference value low high observed limit state"


@pytest.fixture(scope="module")
def watcher(regional):
    """A labelled window in which the first segment fails, and then one without labels."""
    options = {"id": "id", "predictions": "score", "segment": "region"}
    monitor = tabscope.Monitor(regional(400, 0, NAMES), "default", 200, **options)
    monitor.update(regional(200, 1, NAMES, failing=NAMES[:1]))
    monitor.update(regional(200, 2, NAMES).drop(columns="default"))
    return monitor


def samples_of(text):
    families = text_string_to_metric_families(text)
    return [sample for family in families for sample in family.samples]


def test_the_frame_has_a_row_for_each_window_segment_and_metric(watcher):
    frame = watcher.to_frame()
    assert list(frame.columns) == COLUMNS.split()
    assert set(frame["segment"].dropna()) == {*NAMES, "((gap))"} - {None}
    assert len(frame) == 2 * 6 * len(watcher.windows[0].metrics)
    for row in frame.astype(object).where(frame.notna(), None).to_dict("records"):
        window = watcher.windows[row["window"]]
        owners = {own["segment"]: own["metrics"] for own in window.segments[0]["estimates"]}
        entry = (owners | {None: window.metrics})[row["segment"]][row["metric"]]
        assert {name: row[name] for name in entry} == entry
        assert row["segment_column"] == (None if row["segment"] is None else "region")


def test_text_stays_text_in_each_kind_of_table(watcher, tmp_path):
    watcher.write_table(tmp_path / "figures.parquet")
    stored, frame = pd.read_parquet(tmp_path / "figures.parquet"), watcher.to_frame()
    pd.testing.assert_frame_equal(stored, frame, check_dtype=False)
    watcher.write_table(tmp_path / "figures.csv")
    with (tmp_path / "figures.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len(frame)
    assert {"'" + NAMES[0], r"cr\rhere", ""} <= {row["segment"] for row in rows}
    with pytest.raises(tabscope.InputError, match=r"Cannot write a \.xlsx table"):
        watcher.write_table(tmp_path / "figures.xlsx")


def test_prometheus_has_the_latest_window_and_the_latest_labelled_one(watcher, tmp_path):
    watcher.write_prometheus(tmp_path / "model.prom")
    samples = samples_of((tmp_path / "model.prom").read_text())
    found = {(own.name, *own.labels.items()): own.value for own in samples}
    assert len(found) == len(samples)
    frame = watcher.to_frame().fillna({"segment_column": "", "segment": ""})
    frame["state"] = frame["state"].map({"met": 0, "in_doubt": 1, "broken": 2})
    for row in frame.to_dict("records"):
        labels = [
            (name, row[name].replace("\r", r"\r"))
            for name in ("metric", "segment", "segment_column")
        ]
        prefix = "tabscope_" if row["window"] else "tabscope_labelled_"
        for name in COLUMNS.split()[4:]:
            expected = None if pd.isna(row[name]) else row[name]
            assert found.get((prefix + name, *labels)) == expected
    assert [found[(f"tabscope_{name}",)] for name in ("performance_alarm", "window")] == [1, 1]


def test_a_monitor_with_no_window_has_an_empty_table_and_its_name_on_each_series(
    scores_monitor, tmp_path
):
    monitor = scores_monitor(name="churn")
    monitor.write_table(tmp_path / "figures.parquet")
    assert list(pd.read_parquet(tmp_path / "figures.parquet").columns) == COLUMNS.split()
    assert [own.labels for own in samples_of(monitor.to_prometheus())] == [{"monitor": "churn"}] * 2
