import numpy as np
import pytest
import torch

from tabscope import InputError
from tabscope.core.sample import Sample
from tabscope.lab.pretrain import read_settings
from tabscope.models import Capture, condition, load_model
from tabscope.models.builtin.weights import Shape, save_weights

VARIANTS = [
    {"encoder": "plain"},
    {"tied_keys": True},
    {"looped": True},
    {"looped": True, "gated": True},
    {"encoder": "plain", "tied_keys": True, "looped": True, "gated": True},
]
TASK = (
    torch.arange(120.0).sin().view(1, 30, 4),
    torch.arange(20.0)[None] % 2,
    torch.zeros(1, 4).bool(),
    torch.tensor([2]),
)


def network(**variant):
    """With no layer left silent."""
    torch.manual_seed(0)
    built = Shape.of_size("row", 2, **variant).build(seed=0)
    for parameter in built.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    return built


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
@pytest.mark.parametrize("columns", [5, 140])
def test_a_variant_is_stored_whole_and_its_queries_never_see_each_other(tmp_path, variant, columns):
    save_weights(tmp_path, network(**variant), Shape.of_size("row", 2, **variant), {})
    x = np.random.default_rng(0).standard_normal((90, columns))
    x[::7, 1], x[:, 2], x[:60, 3] = np.nan, 5, np.nan
    predictor = condition(load_model(tmp_path), Sample.of_numbers(x[:60], np.arange(60) % 3, 3), 0)
    trace = predictor.run(x[60:], Capture(attention="rows"))
    assert (trace.states.shape, trace.attention.shape) == ((4, 30, 64), (4, 30, 60))
    assert trace.prediction.distribution.std(0).min() > 1e-3
    alone = predictor.run(x[60:62]).prediction.distribution
    np.testing.assert_allclose(alone, trace.prediction.distribution[:2], atol=1e-5)


def test_a_loop_is_the_unshared_network_with_equal_blocks():
    looped, unshared = network(looped=True), network()
    shared = looped.state_dict()
    unshared.load_state_dict(
        {
            n: shared[".".join("0" if p.isdigit() else p for p in n.split("."))]
            for n in unshared.state_dict()
        }
    )
    torch.testing.assert_close(looped(*TASK), unshared(*TASK))


def test_tied_keys_are_free_keys_that_equal_the_queries():
    tied, free = network(tied_keys=True), network()
    shared = tied.state_dict()
    free.load_state_dict({n: shared[n.replace(".key.", ".query.")] for n in free.state_dict()})
    torch.testing.assert_close(tied(*TASK), free(*TASK))


def test_a_shut_gate_leaves_the_tokens_as_they_were():
    block, tokens = network(gated=True).blocks[0], torch.randn(1, 9, 64)
    asked = tokens, block.read(tokens), torch.arange(9)[:, None]
    assert not torch.allclose(block(*asked)[0], tokens, atol=0.01)
    block.gate.bias.data.fill_(-50)
    torch.testing.assert_close(block(*asked)[0], tokens)


def test_the_cell_network_has_no_variants():
    with pytest.raises(InputError, match="row architecture only"):
        read_settings(None, architecture="cell", network={"looped": True})
