import os
import shutil
import time
from pathlib import Path

import pytest
from distributed import LocalCluster

from tabscope import InputError
from tabscope.core.progress import listening
from tabscope.models.builtin import weights
from tabscope.studies import runner
from tabscope.studies.runner import Job, RunStore, run_jobs


def grid(folder, count=6, depends=(), fatal=None):
    def square(number, log, fatal):
        marks = Path(log)
        (marks / f"{number}-{os.getpid()}-{time.monotonic_ns()}").touch()
        if number == 3 and fatal == "raise":
            raise RuntimeError
        if number == 3 and fatal == "die" and len(list(marks.glob("3-*"))) == 1:
            os._exit(1)
        return [{"square": number**2, "nothing": float("nan")}]

    (folder / "log").mkdir(exist_ok=True)
    resources = {"log": str(folder / "log"), "fatal": fatal}
    return [Job(square, {"number": n}, resources, depends, {"n": n}) for n in range(count)]


def started(folder):
    return sorted(int(path.name.split("-")[0]) for path in (folder / "log").iterdir())


def test_a_broken_study_resumes_and_a_changed_one_is_not_mixed_in(tmp_path):
    store = RunStore(tmp_path / "runs")
    with pytest.raises(RuntimeError):
        run_jobs(grid(tmp_path, fatal="raise"), store, 1)
    records = run_jobs(grid(tmp_path), store, 1)
    assert [(r["n"], r["square"], r["nothing"]) for r in records] == [
        (n, n * n, None) for n in range(6)
    ]
    assert started(tmp_path) == [0, 1, 2, 3, 3, 4, 5]
    assert len(run_jobs(grid(tmp_path, 2, depends=("other weights",)), store, 1)) == 2
    assert started(tmp_path) == [0, 0, 1, 1, 2, 3, 3, 4, 5]


def test_several_processes_give_the_grids_order_and_show_progress(tmp_path):
    shares = []
    with listening(lambda _, done: shares.append(done)):
        records = run_jobs(grid(tmp_path), RunStore(None), 2)
    assert [record["square"] for record in records] == [0, 1, 4, 9, 16, 25]
    assert shares == [n / 6 for n in range(7)]


def test_a_dask_cluster_survives_the_death_of_a_worker(tmp_path):
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster:
        records = run_jobs(
            grid(tmp_path, 8, fatal="die"),
            RunStore(tmp_path / "runs"),
            -1,
            cluster.scheduler_address,
        )
    assert [record["square"] for record in records] == [n * n for n in range(8)]
    assert started(tmp_path).count(3) == 2


def test_a_worker_forgets_a_model_whose_folder_was_trained_again(stored):
    def loaded(model):
        return [{"sha256": runner.cached_model(model).weights.sha256}]

    found, job = set(), Job(loaded, {}, {"model": str(stored / "model")})
    for folder in (Path(weights.__file__).parent / "shipped" / "builtin", stored / "training-run"):
        shutil.copytree(folder, stored / "model", dirs_exist_ok=True)
        found.add(run_jobs([job], RunStore(None), 1)[0]["sha256"])
    assert len(found) == 2


def test_a_worker_with_other_code_stores_nothing(tmp_path):
    with pytest.raises(InputError, match="another revision"):
        runner._execute(grid(tmp_path)[0], "the key at the client's revision", "")
    assert started(tmp_path) == []


def test_a_wrong_scheduler_address(tmp_path):
    with pytest.raises(InputError, match="Cannot use the Dask scheduler"):
        run_jobs(grid(tmp_path), RunStore(None), -1, "nonsense://127.0.0.1:1")
