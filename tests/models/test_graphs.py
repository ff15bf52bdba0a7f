"""The exported graphs against the torch definition. If they differ, run ``make graphs``."""

import multiprocessing
import os
import pickle
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_limits

from tabscope.core.sample import Sample
from tabscope.models import Capture, condition, load_model
from tabscope.models.builtin import exported, model, stack
from tabscope.models.builtin.weights import Shape, save_weights

pytestmark = pytest.mark.usefixtures("on_cpu")

SHAPES = [
    Shape("row", 32, 2, 1),
    Shape("row", 96, 3, 4),
    Shape("row", 64, 4, 2, encoder="plain"),
    Shape("row", 64, 4, 2, tied_keys=True),
    Shape("row", 64, 4, 2, looped=True),
    Shape("row", 64, 4, 2, gated=True),
    Shape("row", 32, 2, 16, encoder="plain", tied_keys=True, looped=True, gated=True),
]


def task(rows=70, columns=9, classes=3, asked=40):
    """A context and a query with gaps, ties, a category, a wild cell and columns that say nothing."""
    rng = np.random.default_rng(rows)
    x = rng.standard_normal((rows + asked, max(columns, 9)))
    score = x[:rows, 0] + x[:rows, 1] * x[:rows, 2]
    y = score.argsort().argsort() * classes // rows if classes else score
    x[:, 1], x[:, 2], x[:, 3], x[:rows, 4] = x[:, 1].round(1), x[:, 2] > 0, 5, np.nan
    x[::5, 5], x[0, 6], x[-1, 6] = np.nan, 1e12, -1e12
    context = Sample.of_numbers(x[:rows, :columns], y, classes)
    return replace(context, categorical=np.arange(columns) == 2), x[rows:, :columns]


def untrained(folder, shape):
    """A model in which no weight is left at zero, so that every one counts."""
    network, generator = shape.build(seed=0), torch.Generator().manual_seed(0)
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn(parameter.shape, generator=generator)
    save_weights(folder, network, shape, {})
    return load_model(folder)


def assert_as_in_torch(loaded, context, query):
    assert isinstance(loaded.network, exported.ExportedNetwork)
    twins = [loaded, replace(loaded, network=loaded.weights.network)]
    predictors = [condition(twin, context, 0) for twin in twins]
    for capture in (Capture(attention="rows"), Capture("context_label")):
        graph, defined = (predictor.run(query, capture) for predictor in predictors)
        np.testing.assert_allclose(
            graph.prediction.distribution, defined.prediction.distribution, atol=1e-4
        )
        atol = 1e-4 * np.abs(defined.states).max()
        np.testing.assert_allclose(graph.states, defined.states, atol=atol)
        if capture.attention:
            np.testing.assert_allclose(graph.attention, defined.attention, atol=2e-4)


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_graphs_compute_the_definition_of_every_row_network(tmp_path, shape, classes):
    assert_as_in_torch(untrained(tmp_path, shape), *task(classes=classes))


@pytest.mark.parametrize(
    ("rows", "columns", "classes"), [(600, 9, 10), (300, 140, 0), (40, 1, 2), (2, 1, 2), (1, 3, 0)]
)
def test_and_of_builtin_on_tables_of_any_size(rows, columns, classes):
    assert_as_in_torch(load_model("builtin"), *task(rows, columns, classes))


def test_the_graphs_can_be_exported_afresh(tmp_path, monkeypatch):
    from tabscope.lab.pretrain.export import export_graphs

    export_graphs(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {p.name for p in exported.GRAPHS.iterdir()}
    for path in (*tmp_path.iterdir(), *exported.GRAPHS.iterdir()):
        assert not re.search(rb"\.py\b|site-packages|tabscope", path.read_bytes())
        assert path.stat().st_size < 50_000  # it holds no weights
    monkeypatch.setattr(exported, "GRAPHS", tmp_path)
    for shape in (SHAPES[1], SHAPES[-1]):
        assert_as_in_torch(untrained(tmp_path, shape), *task())


def test_rows_taken_a_few_at_a_time_are_those_taken_together(monkeypatch):
    context, query = task()
    whole = condition(load_model("builtin"), context, 0).run(query, Capture())
    for module in (stack, model):
        monkeypatch.setattr(module, "ROWS_AT_ONCE", 23)
    parts = condition(load_model("builtin"), context, 0).run(query, Capture())
    np.testing.assert_allclose(parts.states, whole.states, atol=1e-4 * np.abs(whole.states).max())


@pytest.mark.parametrize("columns", [1, 9, 50, 140])
def test_a_row_is_predicted_to_the_last_bit_whatever_is_beside_it_or_captured(columns):
    context, query = task(columns=columns, asked=300)
    predictor = condition(load_model("builtin"), context, 0)
    whole = predictor.run(query).prediction.distribution
    for rows in (np.r_[7], np.r_[299:0:-1], np.r_[250:283], np.r_[0:200:2]):
        for capture in (None, Capture(attention="rows")):
            found = predictor.run(query[rows], capture).prediction.distribution
            np.testing.assert_array_equal(found, whole[rows])


def test_only_the_context_used_last_keeps_its_keys_and_values():
    context, query = task(rows=1000)
    loaded = load_model("builtin")
    first = condition(loaded, context, 0)
    expected = first.run(query).prediction.distribution
    second = condition(loaded, context.take(np.arange(500)), 0)
    assert list(model._last_used) == [second.first]
    np.testing.assert_array_equal(first.run(query).prediction.distribution, expected)
    assert len(pickle.dumps(first)) - len(pickle.dumps(loaded)) < 5_000 * len(context.y)
    del first
    assert not model._last_used


def predicted():
    context, query = task(rows=300, asked=300)
    return condition(load_model("builtin"), context, 0).run(query).prediction.distribution


def test_the_number_of_threads_changes_no_bit():
    with threadpool_limits(1):
        serial = predicted()
    with threadpool_limits(3):
        np.testing.assert_array_equal(predicted(), serial)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_predicts_as_its_parent_did():
    context = multiprocessing.get_context("fork")
    with threadpool_limits(2):
        expected, results = predicted(), context.Queue()
        worker = context.Process(target=lambda: results.put(predicted()), daemon=True)
        worker.start()
    np.testing.assert_array_equal(results.get(timeout=120), expected)
    worker.join()


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_onnxruntime_starts_no_thread_and_keeps_no_telemetry(tmp_path):
    program = """
import os, numpy as np
x = np.random.default_rng(0).random((600, 3))
from tabscope.core.sample import Sample
from tabscope.models import condition, load_model, on_device
import tabscope.models.builtin.exported
before = len(os.listdir("/proc/self/task"))
with on_device("cpu"):
    condition(load_model("builtin"), Sample.of_numbers(x, x[:, 0], 0), 0).run(x)
print(len(os.listdir("/proc/self/task")) - before, os.environ["ORT_DISABLE_TELEMETRY"])
"""
    given = {name: value for name, value in os.environ.items() if "ORT_" not in name}
    given |= {"OMP_NUM_THREADS": "1", "HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    said = subprocess.check_output([sys.executable, "-c", program], env=given, text=True)
    assert (said.split(), list(tmp_path.iterdir())) == (["0", "1"], [])
