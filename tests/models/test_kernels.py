"""The quick ways of training, each against its slow twin. A GPU's ways are run on the CPU."""

import copy

import pytest
import torch
from checkpoints import NARROW_CELL
from tabpfn.architectures.tabpfn_v2 import get_architecture

from tabscope.models import load_model
from tabscope.models.builtin import arrays, cells, kernels

CONTEXT = 40


@pytest.fixture
def cell(on_cpu):
    return load_model(NARROW_CELL).weights.network


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    return lambda: monkeypatch.setattr(arrays, "on_gpu", lambda _: True)


def tasks(features=6):
    """Two tasks, with gaps, a wild cell, an empty column and constant ones."""
    x = torch.randn(2, 56, 6, generator=torch.Generator().manual_seed(0))
    y = torch.stack([1.0 * (x[0, :, 0] > 0), x[1, :, 0].round().clamp(-1, 1) + 1])
    x[:, ::5, 1], x[0, -1, 2], x[1, :, 3], x[0, :, 4], x[1, :CONTEXT, 5] = (
        torch.nan, 1e6, torch.nan, 3, -2,
    )  # fmt: skip
    kinds = torch.zeros(2, features, dtype=torch.bool)
    return x[..., :features], y[:, :CONTEXT], kinds, torch.tensor([2, 3])


def with_gradient(network, logits):
    loss = logits.log_softmax(-1)[..., 0].mean()
    parts = torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)
    return logits.detach(), torch.cat([part.flatten() for part in parts])


def by_tabpfn(network, x, y):
    """The library's own network and forward pass, on cells tamed as its classifier tames them."""
    own = get_architecture(network.config)
    own.load_state_dict(network.tabpfn.state_dict())
    for block in own.blocks[network.depth :]:
        block.forward = lambda tokens, *_: (tokens.pop(), None)
    mean = x[:, :CONTEXT].nanmean(1, keepdim=True)
    reach = 12 * (x[:, :CONTEXT] - mean).square().nanmean(1, keepdim=True).sqrt()
    tame = x.clamp(mean - reach, mean + reach)
    return with_gradient(own, own(tame.transpose(0, 1), y.T).transpose(0, 1))


@pytest.mark.parametrize(("features", "depth"), [(6, 12), (1, 12), (3, 3)])
def test_the_cell_network_trains_the_function_that_tabpfn_predicts_with(cell, features, depth):
    network, batch = copy.copy(cell), tasks(features)
    network.depth = depth
    fast = with_gradient(network, network(*batch)[0])
    torch.testing.assert_close(fast, by_tabpfn(network, *batch[:2]), atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("way", ["written out", "fused in float32", "as on a GPU"])
def test_in_bfloat16_it_is_near_to_that(cell, monkeypatch, as_on_a_gpu, way):
    if way == "fused in float32":
        monkeypatch.setattr(kernels, "_MOST_WRITTEN_OUT", 0)
    elif way == "as on a GPU":
        as_on_a_gpu()
    batch = tasks()
    with torch.autocast("cpu", torch.bfloat16):
        logits = cell(*batch)[0]
    (logits, gradient), slow = with_gradient(cell, logits), by_tabpfn(cell, *batch[:2])
    assert 1e-4 < (logits.softmax(-1) - slow[0].softmax(-1)).abs().max() < 0.05
    assert torch.cosine_similarity(gradient, slow[1], 0) > 0.99


def test_the_column_embeddings_do_not_depend_on_the_type(cell):
    single = cell.tabpfn.add_column_embeddings(torch.zeros(5, 48))
    double = copy.deepcopy(cell.tabpfn).double().add_column_embeddings(torch.zeros(5, 48).double())
    torch.testing.assert_close(double.float(), single)


def test_the_row_network_trains_the_same_function_on_a_gpu(on_cpu, as_on_a_gpu, monkeypatch):
    network = load_model("builtin").weights.network.train()
    slow, fused, calls = with_gradient(network, network(*tasks())[0]), kernels.fused_attention, []
    as_on_a_gpu()
    monkeypatch.setattr(kernels, "fused_attention", lambda *a: calls.append(a) or fused(*a))
    fast = with_gradient(network, network(*tasks())[0])
    torch.testing.assert_close(fast, slow, atol=1e-3, rtol=1e-3)
    assert len(calls) == 15  # eight blocks for the query, and seven for the context


def test_whitening_by_iteration_is_that_by_eigenvalues(as_on_a_gpu):
    x = torch.randn(3, cells.MAX_COLUMNS, 4096, generator=torch.Generator().manual_seed(0))
    x[1], x[2, 2:] = x[1, :1], 0  # the worst: all columns alike, and nearly all of them empty
    slow = cells._decorrelate(x)
    as_on_a_gpu()
    torch.testing.assert_close(cells._decorrelate(x), slow)


def test_a_batch_too_large_for_one_kernel_is_taken_in_parts(monkeypatch):
    monkeypatch.setattr(kernels, "_LARGEST_BATCH", 2)
    q, k, v = torch.randn(3, 5, 2, 7, 4, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(kernels.fused_attention(q, k, v), (q @ k.mT).softmax(-1) @ v)
