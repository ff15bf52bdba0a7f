"""Choosing a device. torch's ``meta`` stands in for a GPU: it holds no data, and is not the CPU."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from checkpoints import checkpoint

import tabscope
from tabscope import InputError
from tabscope.core.sample import Sample
from tabscope.models import Capture, condition, devices, load_model, on_device, registry
from tabscope.models.builtin import cell_network

X = np.random.default_rng(0).standard_normal((40, 3))
Y = 1 * (X[:, 0] > 0)


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(devices, "_has_gpu", lambda: False)


@pytest.fixture
def gpu(monkeypatch):
    """Networks that are sent to the GPU go to ``meta``, from which ones come back."""
    move, fetch = torch.nn.Module.to, torch.Tensor.cpu
    monkeypatch.setattr(devices, "_has_gpu", lambda: True)
    monkeypatch.setattr(torch.nn.Module, "to", lambda n, to: move(n, {"cuda": "meta"}.get(to, to)))
    monkeypatch.setattr(
        torch.Tensor, "cpu", lambda t: torch.ones(t.shape, dtype=t.dtype) if t.is_meta else fetch(t)
    )
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # meta has none
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda _: False)
    registry.forget_shared()
    yield
    registry.forget_shared()


def place(model):
    return str(model.network.directions.device)


def test_a_choice_holds_inside_its_block_and_its_thread(gpu):
    with on_device("cpu"), ThreadPoolExecutor(1) as thread:
        with on_device("auto"):
            assert devices.resolved() == "cpu"
        with on_device("cuda"):
            assert devices.resolved() == "cuda"
        assert (devices.resolved(), thread.submit(devices.resolved).result()) == ("cpu", "cuda")
    assert devices.resolved() == "cuda"


@pytest.mark.parametrize(
    ("driver", "installed", "expected"),
    [(True, True, "cuda"), (True, False, "cpu"), (False, True, "cpu")],
)
def test_torch_is_imported_to_find_a_gpu_only_where_there_is_a_driver(
    tmp_path, monkeypatch, driver, installed, expected
):
    monkeypatch.setattr(devices, "_DRIVERS", [tmp_path if driver else tmp_path / "absent"])
    monkeypatch.setattr(devices, "find_spec", lambda _: installed)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    imported = {}
    monkeypatch.setattr(devices, "sys", SimpleNamespace(modules=imported))
    monkeypatch.setattr(devices, "require", lambda *_: imported.update(torch=torch))
    assert (devices.resolved(), bool(imported)) == (expected, expected == "cuda")
    assert devices.resolved("cuda") == "cuda"


def test_the_judge_follows_the_choice(gpu):
    with on_device("cpu"):
        judge = registry.shared_model("builtin")
        assert registry.shared_model("builtin") is judge
    assert (place(judge), place(registry.shared_model("builtin"))) == ("cpu", "meta")


def test_an_estimator_keeps_its_device(gpu):
    fitted = tabscope.Classifier(device="cpu").fit(X, Y)
    assert fitted.adapt(X[:5], Y[:5]).score(X, Y) > 0.9
    assert place(tabscope.Regressor().fit(X, X[:, 0])._network) == "meta"


@pytest.mark.parametrize("capture", [Capture(attention="rows"), Capture("context_label")])
def test_the_row_model_takes_its_inputs_to_the_device_and_brings_the_results_back(gpu, capture):
    model = load_model("builtin")
    trace = condition(model, Sample.of_numbers(X, Y, 2), 0).run(X, capture)
    assert (place(model), trace.states.shape) == ("meta", (8, 40, 128))
    assert (trace.prediction.distribution == 0.5).all()


@pytest.mark.parametrize("name", ["builtin", "builtin-cell"])
def test_a_training_pass_stays_on_the_device(gpu, name):
    network = load_model(name).weights.network.train()
    with torch.device("meta"):
        batch = torch.ones(2, 9, 3), torch.ones(2, 6), torch.ones(2, 3).bool(), torch.ones(2).long()
    logits = network(*batch)[0]
    assert (logits.is_meta, logits.shape) == (True, (2, 3, 10))


def test_the_cell_model_takes_the_cpus_column_embeddings_to_its_device(gpu, monkeypatch):
    model, draw, drawn = load_model("builtin-cell"), torch.randn, []
    monkeypatch.setattr(torch, "randn", lambda *a, **k: drawn.append(draw(*a, **k)) or drawn[-1])
    cell_network._column_noise.cache_clear()
    tokens = torch.zeros(1, 4, 5, 192, device="meta")
    assert model.weights.network.tabpfn.add_column_embeddings(tokens).is_meta
    assert torch.equal(drawn[0], draw(5, 48, generator=torch.Generator().manual_seed(0)))
    assert model.by_name(classify=True).device == "meta"


@pytest.mark.parametrize(("name", "own_choice"), [("tabpfn_v2", "auto"), ("tabicl", None)])
def test_a_library_is_told_the_device_or_left_to_choose(tmp_path, name, own_choice):
    spec = checkpoint(tmp_path, name)
    with on_device("cpu"):
        told = load_model(spec)
    assert [m.template(True).device for m in (told, load_model(spec))] == ["cpu", own_choice]


def test_tabdpt_stays_on_the_cpu_beside_a_gpu(tmp_path, monkeypatch):
    with on_device("cpu"):
        model = load_model(checkpoint(tmp_path, "tabdpt"))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert model.template(True).device == "cpu"


@pytest.mark.parametrize(
    ("device", "message"),
    [("cuda", "torch finds no GPU"), ("gpu", "no device 'gpu'"), (None, "no device None")],
)
def test_a_device_that_is_not_there(no_gpu, device, message):
    with pytest.raises(InputError, match=message):
        tabscope.Classifier(device=device).fit(X, Y)


@pytest.mark.parametrize(
    "command",
    [
        "audit absent.csv --target y",
        "predict absent.csv --target y --query absent.csv --out out.csv",
        "pretrain absent.csv --out out",
        "evaluate absent",
        "calibrate absent --out out.json",
        "study main --out out",
    ],
)
def test_each_command_refuses_an_absent_gpu_before_any_work(
    no_gpu, run, tmp_path, monkeypatch, command
):
    monkeypatch.chdir(tmp_path)
    status, _, said = run(*command.split(), "--device", "cuda")
    assert (status, "finds no GPU" in said, list(tmp_path.iterdir())) == (2, True, [])
