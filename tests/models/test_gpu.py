"""A GPU against the CPU. These run only where there is one."""

import numpy as np
import pytest
import torch
from checkpoints import ARCHITECTURES, checkpoint

import tabscope
from tabscope.core.sample import Sample
from tabscope.lab.pretrain.finetuning import fine_tuned
from tabscope.models import Capture, condition, load_model, on_device

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

X = np.random.default_rng(0).standard_normal((260, 5))
CLASSES = Sample.of_numbers(X[:200], 1 * (X[:200, 0] * X[:200, 1] > 0), 2)
VALUES = Sample.of_numbers(X[:200], X[:200, 0] + X[:200, 1] ** 2, 0)


def on_both(work):
    found = []
    for device in ("cpu", "cuda"):
        torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_allocated()
        with on_device(device):
            found.append(work())
        assert (torch.cuda.max_memory_allocated() > held) == (device == "cuda")
    return found


def assert_alike(model, context):
    cpu, gpu = on_both(lambda: condition(load_model(model), context, 0).run(X[200:], Capture()))
    np.testing.assert_allclose(gpu.prediction.distribution, cpu.prediction.distribution, atol=1e-3)
    np.testing.assert_allclose(gpu.states, cpu.states, atol=1e-3 * np.abs(cpu.states).max())


@pytest.mark.parametrize(
    ("model", "context"), [("builtin", CLASSES), ("builtin", VALUES), ("builtin-cell", CLASSES)]
)
def test_a_shipped_model_gives_the_cpus_predictions_and_states(model, context):
    assert_alike(model, context)


# TabPFN v2.x draws other column embeddings on each device.
@pytest.mark.parametrize("architecture", [a for a in ARCHITECTURES if "_v2" not in a])
def test_so_does_a_library(tmp_path, architecture):
    assert_alike(checkpoint(tmp_path, architecture), CLASSES)


@pytest.mark.parametrize("model", ["builtin", "builtin-cell"])
def test_fine_tuning_moves_the_weights_as_far(model):
    cpu, gpu = on_both(lambda: fine_tuned(load_model(model), CLASSES, 0, 2)[1])
    assert gpu == pytest.approx(cpu, rel=0.02)


def test_an_audit_comes_to_the_same_verdict(loans):
    context, query = loans(400), loans(200, 1).drop(columns="default")
    cpu, gpu = on_both(lambda: tabscope.audit(context, target="default", query=query).to_dict())
    assert gpu["verdict"] == cpu["verdict"]
    assert gpu["estimate"]["value"] == pytest.approx(cpu["estimate"]["value"], abs=0.005)
