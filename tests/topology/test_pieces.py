"""The points behind bars of dimension 0, against the definition."""

from itertools import combinations

import numpy as np
import pytest

from tabscope import InputError, topology


def sparse_graphs(seed):
    rng = np.random.default_rng(seed)
    n, churn = int(rng.integers(3, 11)), rng.uniform(0.05, 0.5)
    pairs, density = np.array(list(combinations(range(n), 2))), rng.uniform(0.5, 2.5) / n
    present, layers = rng.random(len(pairs)) < density, []
    for _ in range(rng.integers(1, 8)):
        layers.append(set(map(tuple, pairs[present].tolist())))
        redrawn = rng.random(len(pairs)) < churn
        present = np.where(redrawn, rng.random(len(pairs)) < density, present)
    return n, layers


def components(n, edges):
    """As bit sets."""
    found = {1 << vertex for vertex in range(n)}
    for u, v in edges:
        touched = {piece for piece in found if piece & (1 << u | 1 << v)}
        found = found - touched | {sum(touched)}
    return found


def matched_with_zero(n, graphs, start, end):
    """Every set of vertices at position ``end`` whose class the zigzag links to 0 at ``start``."""

    def homology_class(chain, pieces):
        return frozenset(piece for piece in pieces if (piece & chain).bit_count() % 2)

    linked = {0}
    for graph in graphs[start : end + 1]:
        pieces = components(n, graph)
        classes = {homology_class(chain, pieces) for chain in linked}
        linked = {chain for chain in range(2**n) if homology_class(chain, pieces) in classes}
    return linked


@pytest.mark.parametrize("seed", range(120))
def test_each_piece_stands_for_its_own_bar(seed):
    n, layers = sparse_graphs(seed)
    barcode, pieces = (
        topology.zigzag_from_graphs(n, layers, 0),
        topology.longest_pieces(n, layers, 99),
    )
    lasting = barcode.rows()[barcode.persistence > 1, 1:].tolist()
    if len(layers) > 1:
        lasting.remove([0, 2 * len(layers) - 2])
    assert sorted([piece.birth, piece.death] for piece in pieces) == lasting
    lengths = [piece.death // 2 - (piece.birth + 1) // 2 for piece in pieces]
    assert lengths == sorted(lengths, reverse=True)
    assert len({(piece.death, piece.points[0]) for piece in pieces}) == len(pieces)

    graphs = [layers[p // 2] & layers[(p + 1) // 2] for p in range(2 * len(layers) - 1)]
    for piece in pieces:
        last = piece.death // 2
        own, others = (int(np.sum(1 << part)) for part in (piece.points, piece.apart_from))
        parts = {part for part in components(n, layers[last]) if part & (own | others)}
        assert own in parts
        assert (sum(parts), min(map(int.bit_count, parts))) == (own + others, own.bit_count())
        chain = sum(part & -part for part in parts)  # one vertex of each
        assert chain not in matched_with_zero(n, graphs, piece.birth + piece.birth % 2, 2 * last)
        if piece.birth:
            assert chain in matched_with_zero(n, graphs, piece.birth - 1, 2 * last)
        if piece.death % 2:
            met = components(n, layers[last] | layers[last + 1])
            assert not any((part & chain).bit_count() % 2 for part in met)


def test_a_planted_cluster_is_found_and_not_the_crowd_that_it_left():
    rng = np.random.default_rng(0)
    states = np.repeat(rng.standard_normal((1, 300, 3)), 7, 0)
    states[2:5, :12] += 50
    edges = topology.knn_graphs(states)
    (piece,) = topology.longest_pieces(300, edges, 1)
    assert (piece.birth, piece.death, piece.points.tolist()) == (3, 9, list(range(12)))
    assert len(piece.apart_from) == 288


@pytest.mark.parametrize("longest", [topology.longest_pieces, topology.longest_loops])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [((3, []), "At least one layer"), ((0, [[]]), "n must be"), ((3, [[]], -1), "count must be")],
)
def test_bad_input_is_refused(longest, arguments, message):
    with pytest.raises(InputError, match=message):
        longest(*arguments)
