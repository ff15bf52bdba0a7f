"""Workers summarise files and Dask frames, on a cluster of two processes on loopback."""

import operator
import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tabscope
from tabscope import InputError, read_table
from tabscope.auditing import queries
from tabscope.core.progress import listening
from tabscope.tables import ReadOptions
from tabscope.tables.sources import open_source

distributed = pytest.importorskip("distributed")
dask_frames = pytest.importorskip("dask.dataframe")
pytestmark = pytest.mark.usefixtures("small_batches")
FRAME = pd.DataFrame({"x": np.arange(1200) / 2, "w": ["a", "b", "c"] * 400})
EXPECTED = list(enumerate(FRAME["x"]))


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as local:
        yield local


def lister(processes=None, fatal=None):
    """A summary that shows the order. The first worker to come to the ``fatal`` row is killed."""

    def summarise(batches):
        found = []
        for batch in batches:
            found += zip(batch.frame.index, batch.frame["x"].astype(float), strict=True)
            if processes:
                (processes / str(os.getpid())).touch()
            if fatal in batch.frame.index and not (processes / "killed").exists():
                (processes / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return found

    return summarise


def on(cluster, given):
    return open_source(given, "the query", ReadOptions(scheduler=cluster.scheduler_address))


def test_one_file_is_shared_by_row_groups_and_a_killed_worker_changes_nothing(cluster, tmp_path):
    FRAME.to_parquet(tmp_path / "t.parquet", row_group_size=100)
    (processes := tmp_path / "processes").mkdir()
    source, shares = on(cluster, tmp_path / "t.parquet"), []
    with listening(lambda _, share: shares.append(share)):
        assert source.reduce(lister(processes, fatal=700), operator.add) == EXPECTED
    seen = {path.name for path in processes.iterdir()}
    assert "killed" in seen and len(seen) >= 3 and str(os.getpid()) not in seen
    assert shares == sorted(shares) and len(shares) > 4 and shares[-1] == 1


def test_the_rows_of_text_files_have_the_same_numbers_as_here(cluster, tmp_path):
    for place, rows in enumerate([slice(500), slice(0), slice(500, None)]):
        FRAME[rows].to_csv(tmp_path / f"{place}.csv", index=False)
    assert on(cluster, tmp_path).reduce(lister(), operator.add) == EXPECTED


def test_a_workers_error_reaches_the_user(cluster, tmp_path):
    FRAME.to_csv(tmp_path / "1.csv", index=False)
    Path(tmp_path, "2.csv").write_text("x,other\n1.5,a\n")
    with pytest.raises(InputError, match=r"^\S*2.csv has other columns"):
        on(cluster, tmp_path).reduce(lister(), operator.add)


def test_an_address_that_is_none(tmp_path):
    FRAME.to_parquet(tmp_path / "t.parquet")
    source = open_source(tmp_path / "t.parquet", "t", ReadOptions(scheduler="none://"))
    with pytest.raises(InputError, match="Cannot use the Dask scheduler none://"):
        source.reduce(lister(), operator.add)


@pytest.mark.parametrize("runs_on", ["default", "client", "address"])
def test_a_dask_frame_with_empty_partitions(cluster, tmp_path, runs_on):
    frame = dask_frames.from_pandas(FRAME, npartitions=12)
    frame = frame[(frame["x"] >= 100) & (frame["x"] < 500)]
    values = FRAME["x"][200:1000].tolist()
    client = distributed.Client(cluster, set_as_default=runs_on == "client")
    with client:
        source = (
            on(cluster, frame) if runs_on == "address" else open_source(frame, "t", ReadOptions())
        )
        assert source.reduce(lister(tmp_path), operator.add) == list(enumerate(values))
        assert (tmp_path / str(os.getpid())).exists() == (runs_on == "default")
        assert source.if_short(799, 10**6) is None
        assert source.head().frame["x"].tolist() == values[:64]
        assert source.take(np.array([0, 799])).frame["x"].to_dict() == {0: 100, 799: 499.5}
        assert [x for batch in source.batches() for x in batch.frame["x"]] == values
        assert read_table(frame)["x"].tolist() == values


def test_an_audit_is_the_same_here_and_on_workers(cluster, tmp_path, monkeypatch, loans):
    monkeypatch.undo()  # the workers' batches have the usual length
    monkeypatch.setattr(queries, "MOST_HELD_QUERY", 100)
    frame = loans(1500).assign(score=lambda rows: rows["debt"].clip(0.01, 0.99))
    for start in range(300, 1500, 400):
        frame[start : start + 400].to_csv(tmp_path / f"{start}.csv", index=False)
    here, there = (
        tabscope.audit(frame[:300], "default", tmp_path, predictions="score", scheduler=address)
        for address in (None, cluster.scheduler_address)
    )
    ours, theirs = (pd.json_normalize(result.to_dict()["metrics"]) for result in (here, there))
    pd.testing.assert_frame_equal(theirs, ours, rtol=1e-9)  # sums are added in another order
    assert there.to_dict()["estimate"] == here.to_dict()["estimate"]
