import numpy as np
import pytest
import slow_twins

from tabscope import InputError, topology
from tabscope.topology import neighbours
from tabscope.topology.graphs import layer_graphs
from tabscope.topology.neighbours import nearest_neighbours

CLOUDS = {
    "gaussian": lambda rng, n: rng.standard_normal((n, 12)),
    "flat in many dimensions": lambda rng, n: rng.random((n, 2)) @ rng.standard_normal((2, 20)),
    "tied": lambda rng, n: rng.integers(0, 4, (n, 5)),
    "duplicates": lambda rng, n: rng.standard_normal((20, 6))[rng.integers(20, size=n)],
    "all equal": lambda rng, n: np.ones((n, 3)),
    "half equal": lambda rng, n: rng.standard_normal((n, 4)) * rng.integers(2, size=(n, 1)),
    "tied duplicates": lambda rng, n: rng.integers(0, 3, (n, 2)),
    "duplicates but for one column": lambda rng, n: np.eye(20)[1] * rng.integers(n // 4, size=(n, 1)),
    "column-major duplicates": lambda rng, n: np.asfortranarray(rng.integers(0, 2, (n, 3))),
    "distances that round to zero": lambda rng, n: [1, 1e-200] * rng.integers(0, 3, (n, 2)),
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
    assert (
        np.sort(nearest_neighbours(points, k)) == np.sort(slow_twins.neighbours(points, k))
    ).all()


@pytest.mark.parametrize("scale", [2.0**-700, 2.0**700])
def test_extreme_scales_change_nothing(scale):
    points = np.random.default_rng(0).standard_normal((200, 4))
    found = nearest_neighbours(points * scale, 4)
    assert (np.sort(found) == np.sort(slow_twins.neighbours(points, 4))).all()


@pytest.mark.parametrize(("graph", "most"), [("union", 3 * 5), ("rips", 3 * 17)])
def test_only_the_first_copies_of_a_point_are_searched(monkeypatch, graph, most):
    sizes, search = [], neighbours._nearest
    monkeypatch.setattr(neighbours, "_nearest", lambda x, k: sizes.append(len(x)) or search(x, k))
    points = np.random.default_rng(0).choice([-1.0, -0.0, 0.0, 1.0], (3000, 1))
    layer_graphs([points], graph=graph)
    assert max(sizes) == most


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


@pytest.mark.parametrize("name", ["gaussian", "tied", "duplicates", "all equal", "half equal"])
@pytest.mark.parametrize(("count", "k"), [(5, 4), (80, 1), (120, 4)])
def test_a_rips_graph_has_the_shortest_pairs(name, count, k):
    points = CLOUDS[name](np.random.default_rng(count), count)
    points = points * np.where(np.arange(count) < 30, 2.0**-7, 1)[:, None]
    found = layer_graphs([points], k, graph="rips").edges[0]
    assert list(map(tuple, found)) == slow_twins.shortest_pairs(points, k)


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
