from itertools import combinations

import numpy as np
import pytest
import slow_twins

from tabscope import InputError, topology
from tabscope.topology.graphs import layer_graphs
from tabscope.topology.neighbours import nearest_neighbours

CLOUDS = {
    "gaussian": lambda rng, n: rng.standard_normal((n, 12)),
    "flat in many dimensions": lambda rng, n: rng.random((n, 2)) @ rng.standard_normal((2, 20)),
    "tied": lambda rng, n: rng.integers(0, 4, (n, 5)),
    "duplicates": lambda rng, n: rng.standard_normal((20, 6))[rng.integers(20, size=n)],
    "all equal": lambda rng, n: np.ones((n, 3)),
    "large offset": lambda rng, n: 1e9 + rng.standard_normal((n, 6)),
    "large offset in float32": lambda rng, n: (1e4 + rng.standard_normal((n, 6))).astype("f4"),
    "tight clusters far apart": lambda rng, n: 1e6 * rng.integers(2, size=(n, 4)) + 1e-3 * rng.random((n, 4)),
    "one outlier": lambda rng, n: np.vstack([rng.random((n - 1, 3)), [[1e25, 0, 0]]]),
    "one dimension": lambda rng, n: rng.random((n, 1)),
    "column-major": lambda rng, n: np.asfortranarray(rng.random((n, 5))),
}  # fmt: skip


@pytest.mark.parametrize("name", CLOUDS)
@pytest.mark.parametrize(("count", "k"), [(5, 4), (130, 1), (700, 4), (600, 15)])
def test_neighbours_match_brute_force(name, count, k):
    points = CLOUDS[name](np.random.default_rng(count), count)
    assert (nearest_neighbours(points, k) == slow_twins.neighbours(points, k)).all()


@pytest.mark.parametrize("scale", [2.0**-700, 2.0**700])
def test_extreme_scales_change_nothing(scale):
    points = np.random.default_rng(0).standard_normal((200, 4))
    assert (nearest_neighbours(points * scale, 4) == slow_twins.neighbours(points, 4)).all()


@pytest.fixture
def states():
    return np.random.default_rng(1).standard_normal((3, 80, 5))


@pytest.mark.parametrize("graph", ["union", "mutual"])
@pytest.mark.parametrize("threads", [1, 3])
def test_an_edge_needs_one_end_or_both(states, graph, threads):
    for layer, edges in zip(
        states, layer_graphs(states, graph=graph, threads=threads).edges, strict=True
    ):
        assert list(map(tuple, edges)) == slow_twins.edges(layer, 4, mutual=graph == "mutual")


def test_cosine_ignores_length(states):
    unit = states / np.linalg.norm(states, axis=2, keepdims=True)
    assert list(map(tuple, layer_graphs(states, metric="cosine").edges[0])) == slow_twins.edges(
        unit[0], 4
    )


def test_a_rips_graph_has_the_shortest_pairs(states):
    points = states[0] * np.where(np.arange(80) < 30, 0.01, 1)[:, None]
    pairs = sorted(
        combinations(range(80), 2), key=lambda p: np.square(points[p[0]] - points[p[1]]).sum()
    )
    assert list(map(tuple, layer_graphs([points], graph="rips").edges[0])) == sorted(pairs[:160])


def test_approximate_neighbours_report_their_recall():
    states = np.random.default_rng(0).standard_normal((1, 3000, 60))
    found, exact = layer_graphs(states, approximate=True), layer_graphs(states)
    shared = len(set(map(tuple, found.edges[0])) & set(map(tuple, exact.edges[0]))) / len(
        exact.edges[0]
    )
    assert 0.8 < found.recall < 1
    assert found.recall == pytest.approx(shared, abs=0.05)
    assert topology.zigzag(states[:, :50]).recall is None


def test_bad_states_are_refused(states):
    with pytest.raises(InputError, match="shape"):
        topology.zigzag(states[0])
    with pytest.raises(InputError, match="needs at least 5 points"):
        topology.zigzag(states[:, :4])
    with pytest.raises(InputError, match="k must be"):
        topology.zigzag(states, k=0)
    with pytest.raises(InputError, match="metric must be"):
        topology.zigzag(states, metric="manhattan")
    states[2, 7, 1] = np.nan
    with pytest.raises(InputError, match="point 7 at layer 2 is NaN"):
        topology.zigzag(states)
