"""Models that are saved, copied, or shared by threads."""

import copy
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from checkpoints import ARCHITECTURES, checkpoint
from tabdpt import TabDPTClassifier
from tabicl import TabICLClassifier
from tabpfn import TabPFNClassifier

import tabscope
from tabscope.core.sample import Sample
from tabscope.lab.pretrain.finetuning import fine_tuned
from tabscope.models import Capture, condition, load_model
from tabscope.models.exclusive import seeded

X = np.random.default_rng(0).standard_normal((70, 14))
CLASSES = (X[:, 0] > 0).astype(int)


def named(folder, name, classify=True):
    return name if name.startswith("builtin") else checkpoint(folder, name, classify)


def twins(fitted):
    saved, copied = pickle.loads(pickle.dumps(fitted)), copy.deepcopy(fitted)
    return saved, copied, copy.deepcopy(saved), pickle.loads(pickle.dumps(copied))


@pytest.mark.parametrize(
    ("name", "classify"),
    [("builtin-cell", True), *((n, c) for n in ("builtin", *ARCHITECTURES) for c in (True, False))],
)
def test_a_fitted_estimator_can_be_saved_and_copied_without_its_file(tmp_path, name, classify):
    kind, y = (tabscope.Classifier, CLASSES) if classify else (tabscope.Regressor, X[:, 0])
    method = "predict_proba" if classify else "predict"
    fitted = kind(named(tmp_path, name, classify)).fit(X[:50], y[:50])
    expected = getattr(fitted, method)(X[50:])
    for path in tmp_path.iterdir():
        path.unlink()
    for twin in twins(fitted):
        np.testing.assert_array_equal(getattr(twin, method)(X[50:]), expected)


@pytest.mark.parametrize("changed", [False, True])
@pytest.mark.parametrize("name", ["tabpfn_v2", "tabicl", "tabdpt"])
def test_so_can_one_around_an_own_estimator(tmp_path, name, changed):
    path = checkpoint(tmp_path, name).partition(":")[2]
    if name == "tabdpt":
        own = TabDPTClassifier(model_weight_path=path)
    else:
        own = (TabICLClassifier if name == "tabicl" else TabPFNClassifier)(
            model_path=path, n_estimators=1
        )
    if changed:
        own.fit(X, CLASSES)
        next(load_model(own).network(own).parameters()).data *= 1.3
    fitted = tabscope.Classifier(own).fit(X[:50], CLASSES[:50])
    for twin in twins(fitted):
        np.testing.assert_array_equal(twin.predict_proba(X[50:]), fitted.predict_proba(X[50:]))


@pytest.mark.parametrize("name", ["builtin", "builtin-cell", "tabpfn_v3", "tabicl", "tabdpt"])
def test_threads_that_share_a_model_get_the_serial_result(tmp_path, name):
    spec = named(tmp_path, name)

    def states(model, seed):
        x = np.random.default_rng(seed).standard_normal(X.shape)
        context = Sample.of_numbers(x[:40], CLASSES[:40], 2)
        if seed == 3:
            model = fine_tuned(model, context.keep(np.arange(4)), seed, steps=1)[0]
        return condition(model, context, seed).run(x[40:], Capture()).states

    serial = [states(load_model(spec), seed) for seed in range(8)]
    shared, start, before = load_model(spec), threading.Barrier(4), torch.get_rng_state()
    with ThreadPoolExecutor(4, initializer=start.wait) as pool:
        jobs = [pool.submit(states, shared, seed) for seed in range(8)]
    np.testing.assert_array_equal([job.result() for job in jobs], serial)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_library_sends_no_work_to_the_callers_cluster(tmp_path):
    """The cluster's other threads may all be waiting for this call to end."""

    class Cluster(joblib.parallel.ThreadingBackend):
        def submit(self, *_, **__):
            pytest.fail("sent work to the cluster")

    x = pd.DataFrame({"number": X[:, 0], "kind": np.where(X[:, 1] > 0, "a", "b")})
    with joblib.parallel_config(Cluster(), n_jobs=2):
        for name in ("builtin-cell", "tabicl"):
            tabscope.Classifier(named(tmp_path, name)).fit(x, CLASSES).predict(x)


@pytest.mark.slow
def test_threaded_dask_workers_give_the_same_topology(tmp_path):
    from distributed import LocalCluster

    def areas(folder, *options):
        study = "study", "main", "--preset", "quick", "--model", "builtin-cell"
        command = [sys.executable, "-m", "tabscope", *study, *options, "--out", folder]
        subprocess.run(command, check=True, cwd=tmp_path, timeout=900)
        return pd.read_csv(tmp_path / folder / "results.csv").h1_area.tolist()

    with LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        threads = areas("threads", "--scheduler", cluster.scheduler_address)
    assert threads == areas("alone", "--jobs", "1")


@pytest.mark.parametrize("name", ["builtin-cell", "tabicl", "tabdpt"])
def test_a_model_on_the_cpu_seeds_no_gpu(tmp_path, monkeypatch, name):
    spec, seeds = named(tmp_path, name), []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeds.append)
    tabscope.Classifier(spec).fit(X, CLASSES).predict(X)
    assert seeds == []


def test_the_gpu_in_use_is_seeded_and_then_put_back(monkeypatch):
    gpu = {"state": "the user's"}
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda _: gpu["state"])
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, _: gpu.update(state=state))
    monkeypatch.setattr(torch.cuda, "manual_seed", lambda seed: gpu.update(state=seed))
    with seeded(5, "cuda:1"):
        assert gpu["state"] == 5
    assert gpu["state"] == "the user's"
