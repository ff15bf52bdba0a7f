import json
import tracemalloc
from collections import Counter
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import slow_twins

from tabscope import InputError, topology
from tabscope.topology import limits
from tabscope.topology.triangles import needed_triangles

CASES = sorted((Path(__file__).parents[1] / "data" / "zigzag").glob("*.json"))


def wandering_graphs(seed):
    rng = np.random.default_rng(seed)
    n, density, churn = rng.integers(5, 10), rng.uniform(0.25, 0.85), rng.uniform(0.05, 0.6)
    pairs = np.array(list(combinations(range(n), 2)))
    present, layers = rng.random(len(pairs)) < density, []
    for _ in range(rng.integers(1, 7)):
        layers.append(pairs[present].tolist())
        redrawn = rng.random(len(pairs)) < churn
        present = np.where(redrawn, rng.random(len(pairs)) < density, present)
    return int(n), layers


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_bars_confirmed_by_other_libraries(path):
    case = json.loads(path.read_text())
    barcode = topology.zigzag_from_graphs(case["n"], case["edges_per_layer"], case["max_dim"])
    assert barcode.rows().tolist() == case["bars"]


@pytest.mark.parametrize("path", CASES[:9], ids=lambda path: path.stem)
def test_the_slow_twin_gives_the_confirmed_bars_too(path):
    case = json.loads(path.read_text())
    assert slow_twins.bars(case["n"], case["edges_per_layer"], case["max_dim"]) == case["bars"]


@pytest.mark.parametrize("seed", range(150))
def test_random_graphs_match_the_definition(seed):
    n, layers = wandering_graphs(seed)
    found = topology.zigzag_from_graphs(n, layers, seed % 4)
    assert found.rows().tolist() == slow_twins.bars(n, layers, seed % 4)


@pytest.mark.parametrize("seed", range(30))
def test_dense_graphs_that_change_little_match_the_definition(seed):
    rng = np.random.default_rng(seed)
    points = rng.standard_normal((18, 4)) + 0.08 * rng.standard_normal((4, 18, 4)).cumsum(0)
    points /= np.linalg.norm(points, axis=2, keepdims=True)
    k, max_dim = 5 + seed % 5, 1 + seed % 2
    expected = slow_twins.bars(18, [slow_twins.edges(layer, k) for layer in points], max_dim)
    assert topology.zigzag(points, k, max_dim).rows().tolist() == expected


@pytest.mark.parametrize("seed", range(40))
def test_the_needed_triangles_fill_what_all_do_in_every_prefix(seed):
    rng = np.random.default_rng(seed)
    pairs = np.array(list(combinations(range(n := 60 if seed % 2 else 14), 2)))
    # The larger graphs are sparse but for three hubs, whose edges are not all read.
    density = np.where(pairs[:, 0] < 3, 0.95, 0.03) if seed % 2 else rng.uniform(0.3, 1)
    edges = rng.permutation(pairs[rng.random(len(pairs)) < density])
    every, needed = slow_twins.triangles(n, edges), needed_triangles(n, edges).tolist()
    assert all(sorted(row, reverse=True) in every for row in needed)
    assert slow_twins.filled_by_prefix(needed) == slow_twins.filled_by_prefix(every)


def test_a_complete_graph_needs_one_triangle_per_loop():
    edges = np.array(list(combinations(range(40), 2)))
    assert len(needed_triangles(40, edges)) == len(edges) - 39


def test_a_three_sphere_is_filled_and_opens_again():
    sphere = [(u, v) for u, v in combinations(range(8), 2) if u // 2 != v // 2]
    bars = topology.zigzag_from_graphs(8, [sphere, [*sphere, (0, 1)], sphere], max_dim=5).rows()
    assert bars.tolist() == [[0, 0, 4], [3, 0, 1], [3, 3, 4]]


def test_reversing_the_layers_and_renaming_the_points_mirrors_the_bars():
    rng = np.random.default_rng(0)
    states = rng.standard_normal((1500, 3)) + 0.04 * rng.standard_normal((6, 1500, 3)).cumsum(0)
    forward = topology.zigzag(states, k=6, max_dim=2)
    back = topology.zigzag(states[::-1, rng.permutation(1500)], k=6, max_dim=2)
    mirrored = zip(back.dim, 10 - back.death, 10 - back.birth, strict=True)
    assert Counter(mirrored) == Counter(map(tuple, forward.rows()))


def test_order_repeats_and_loops_in_the_edges_make_no_difference():
    untidy = [[(1, 0), (2, 2), (3, 0), (0, 1), (2, 1), (2, 3)], []]
    assert [1, 0, 0] in topology.zigzag_from_graphs(4, untidy).rows().tolist()


@pytest.mark.parametrize(
    ("n", "layers", "message"),
    [
        (3, [[(0, 1)], [(1, 3)]], r"\[1, 3\] of layer 1 ends at a missing vertex"),
        (3, [[(-1, 1)]], "missing vertex"),
        (3, [[(0.5, 1)]], "pairs of whole numbers"),
        (3, [[(0, 1), (2,)]], "pairs of whole numbers"),
        (3, [], "At least one layer"),
        (0, [[]], "n must be"),
    ],
)
def test_bad_graphs_are_refused(n, layers, message):
    with pytest.raises(InputError, match=message):
        topology.zigzag_from_graphs(n, layers)


def test_many_neighbours_fit_in_modest_memory():
    states = np.random.default_rng(0).standard_normal((2, 400, 3))
    topology.zigzag(states[:, :20])  # compiling takes memory of its own
    tracemalloc.start()
    try:
        barcode = topology.zigzag(states, k=200)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert barcode.rows().tolist() == [[0, 0, 2]]
    assert peak < 40e6  # far less than a list of its triangles


def test_triangles_are_refused_only_if_they_must_be_listed(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 96 * 2000)
    complete = list(combinations(range(45), 2))
    tripartite = [(u, v) for u, v in complete if (u - v) % 3]  # no tetrahedra, so all are needed
    assert len(topology.zigzag_from_graphs(45, [complete])) == 1
    for graph, max_dim in ((complete, 2), (tripartite, 1)):
        with pytest.raises(InputError, match=r"over 2,000 simplices of dimension 2.*Lower k"):
            topology.zigzag_from_graphs(45, [graph], max_dim)


def test_the_limit_is_on_an_exact_count_over_all_layers(monkeypatch):
    states = np.ones((3, 1000, 1))  # a few hubs, which a sample would misjudge
    tetrahedra = 3 * (70 + 56 * 992)
    monkeypatch.setattr(limits, "MAX_BYTES", 128 * tetrahedra)
    assert len(topology.zigzag(states, k=8, max_dim=2)) == 1
    monkeypatch.setattr(limits, "MAX_BYTES", 128 * tetrahedra - 1)
    with pytest.raises(InputError, match="simplices of dimension 3"):
        topology.zigzag(states, k=8, max_dim=2)


@pytest.mark.parametrize("seed", range(60))
def test_long_loops_are_the_longest_bars_and_their_cycles_are_holes(seed):
    n, layers = wandering_graphs(seed)
    barcode, loops = topology.zigzag_from_graphs(n, layers), topology.longest_loops(n, layers)
    lengths = sorted(barcode.persistence[(barcode.dim == 1) & (barcode.persistence > 1)])
    assert [loop.death // 2 - (loop.birth + 1) // 2 + 1 for loop in loops] == lengths[::-1][:3]
    for loop in loops:
        sides = (set(map(tuple, layers[at])) for at in (loop.death // 2, (loop.death + 1) // 2))
        assert slow_twins.is_hole(n, set.intersection(*sides), loop.edges.tolist())
