import os
import shutil
import time
from dataclasses import replace
from pathlib import Path

import pytest
from distributed import LocalCluster

from tabscope import InputError
from tabscope.core.progress import listening
from tabscope.lab.studies import runner
from tabscope.lab.studies.generalisation import grids
from tabscope.lab.studies.runner import Job, RunStore, run_jobs
from tabscope.lab.studies.study import Setup
from tabscope.models import devices
from tabscope.models.builtin import weights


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
        return [{"sha256": runner.shared_model(model).weights.sha256}]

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


def test_a_gpu_gets_one_process_unless_more_are_asked_for(tmp_path, monkeypatch):
    counts, parallel = [], runner.joblib.Parallel
    monkeypatch.setattr(devices, "_has_gpu", lambda: True)
    monkeypatch.setattr(
        runner.joblib, "Parallel", lambda n, **rest: counts.append(n) or parallel(1, **rest)
    )
    for processes, device in ((-1, "auto"), (-2, "cuda"), (3, "cuda"), (-1, "cpu")):
        run_jobs(grid(tmp_path, 1), RunStore(None), processes, device=device)
    assert counts == [1, 1, 3, -1]


def test_workers_are_told_the_device():
    def told():
        return [{"device": devices.chosen(), "process": os.getpid()}]

    with devices.on_device("cpu"):
        (record,) = run_jobs([Job(told, {})], RunStore(None), 2)
    assert (record["device"], record["process"] != os.getpid()) == ("cpu", True)


def test_where_a_study_trains_is_no_part_of_its_keys(tmp_path):
    (config := tmp_path / "gpu.toml").write_text("device = 'cuda'\nworkers = 3")
    plain, gpu = Setup(quick=True, out=tmp_path), Setup(quick=True, out=tmp_path, config=config)
    (first, *_), (second, *_) = grids.task_count(plain), grids.task_count(gpu)
    assert (first.key, first.needs[0].key) == (second.key, second.needs[0].key)
    assert second.needs[0].resources["workers"] == 3
    assert [s.runs_on() for s in (plain, gpu, replace(gpu, device="cpu"))] == [
        "auto",
        "cuda",
        "cpu",
    ]
