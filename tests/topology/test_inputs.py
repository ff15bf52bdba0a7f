"""What researchers hand to the public calls, and what those hand to other libraries."""

import numpy as np
import pandas as pd
import pytest
import torch
from gudhi import bottleneck_distance

from tabscope import InputError, topology

# Whole numbers below 256, which every precision holds exactly.
STATES = np.random.default_rng(0).integers(0, 200, (4, 70, 3)).astype(np.float32)
SQUARE = [(0, 1), (1, 2), (2, 3), (3, 0)]


@pytest.fixture(scope="module")
def barcode():
    return topology.zigzag(STATES)


@pytest.mark.parametrize(
    "form",
    [
        lambda t: t.requires_grad_(),
        lambda t: t.bfloat16(),
        lambda t: t.half(),
        lambda t: torch.nn.Parameter(t),
        lambda t: t[:, None],
        lambda t: tuple(layer[None].requires_grad_() for layer in t),
        lambda t: [layer[:, None].bfloat16() for layer in t],
        lambda t: [list(layer.requires_grad_()) for layer in t],
        lambda t: iter(t),
        lambda t: [pd.DataFrame(layer.numpy()).convert_dtypes() for layer in t],
    ],
)
def test_states_are_taken_as_torch_and_pandas_give_them(barcode, form):
    assert np.array_equal(topology.zigzag(form(torch.tensor(STATES))).rows(), barcode.rows())
    edges = topology.knn_graphs(form(torch.tensor(STATES)))
    assert all(map(np.array_equal, edges, topology.knn_graphs(STATES)))


@pytest.mark.parametrize("call", [topology.zigzag, topology.knn_graphs])
@pytest.mark.parametrize(
    "states",
    [
        None,
        3,
        "states.npy",
        dict(enumerate(STATES)),
        STATES[0],
        np.stack([STATES, STATES], 1),
        [[[0.0, 1.0], [2.0]]],
        np.ma.masked_less(STATES, 5),
        torch.tensor(STATES) * 1j,
    ],
    ids=lambda states: type(states).__name__,
)
def test_what_is_not_layers_of_points_is_refused(call, states):
    with pytest.raises(InputError, match="state"):
        call(states)


def test_narrow_numpy_integers_count_as_whole_numbers(barcode):
    found = topology.zigzag(STATES, np.uint8(4), np.uint8(1))
    assert np.array_equal(found.rows(), barcode.rows())
    edges = topology.knn_graphs(STATES)
    for longest in (topology.longest_loops, topology.longest_pieces):
        ends = [[(b.birth, b.death) for b in longest(n, edges)] for n in (70, np.int8(70))]
        assert ends[0] == ends[1]


@pytest.mark.parametrize(
    "call", [topology.zigzag_from_graphs, topology.longest_loops, topology.longest_pieces]
)
@pytest.mark.parametrize("edges", [None, 4, {0: SQUARE}, [[(0, 1), (2,)]], [None]], ids=repr)
def test_what_is_not_layers_of_edges_is_refused(call, edges):
    with pytest.raises(InputError, match="edges"):
        call(4, edges)


BY_DIMENSION = [
    topology.betti_curve,
    topology.birth_histogram,
    topology.heat_map,
    topology.Barcode.diagram,
]


@pytest.mark.parametrize("call", BY_DIMENSION)
@pytest.mark.parametrize("dim", [2, -1, 0.5, "1", None, True])
def test_a_dimension_that_was_never_computed_is_refused(barcode, call, dim):
    with pytest.raises(InputError, match="dim"):
        call(barcode, dim)


@pytest.mark.parametrize("call", [*BY_DIMENSION[:3], topology.describe])
def test_states_in_place_of_a_barcode_are_refused(call):
    with pytest.raises(InputError, match="must come from zigzag"):
        call(STATES, 1)


@pytest.mark.parametrize("alpha", [np.nan, np.inf, 1000, "1", None])
def test_a_power_that_would_give_no_shares_is_refused(barcode, alpha):
    with pytest.raises(InputError, match="alpha"):
        topology.describe(barcode, alpha)


def test_a_diagram_has_every_bar_off_the_diagonal(barcode):
    for dim in (0, 1):
        diagram = barcode.diagram(dim)
        assert (diagram.dtype, len(diagram)) == (float, (barcode.dim == dim).sum())
        assert np.diff(diagram).min() == 1
        alive = [((diagram[:, 0] <= at) & (at < diagram[:, 1])).sum() for at in range(0, 8, 2)]
        assert alive == topology.betti_curve(barcode, dim).tolist()


def test_gudhi_sees_a_bar_of_one_position_and_takes_an_empty_diagram():
    brief, never = (topology.zigzag_from_graphs(4, [first, []]) for first in (SQUARE, []))
    assert (brief.diagram(1).tolist(), never.diagram(1).shape) == ([[0, 1]], (0, 2))
    assert bottleneck_distance(brief.diagram(1), never.diagram(1)) == pytest.approx(0.5)
