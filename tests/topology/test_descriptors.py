import numpy as np
import pytest
import slow_twins

from tabscope import topology

# Over three layers: persistence 3, 0, 1 in dimension 0, and 2, 1, 1 in dimension 1.
BARS = np.array([[0, 0, 4], [0, 1, 1], [0, 1, 3], [1, 1, 4], [1, 2, 2], [1, 4, 4]])
BARCODE = topology.Barcode(*BARS.T, layers=3, max_dim=1)


def test_every_descriptor_of_a_barcode_worked_by_hand():
    assert topology.describe(BARCODE) == pytest.approx(
        {
            "h0_count": 3, "h0_total": 4, "h0_mean": 4 / 3, "h0_max": 3, "h0_durable": 3,
            "h0_durable_fraction": 0.75, "h0_early": 0.25, "h0_middle": 0.5, "h0_late": 0.25,
            "h0_peak_layer": 0,
            "h1_count": 3, "h1_area": 4, "h1_mean": 4 / 3, "h1_max": 2, "h1_durable": 2,
            "h1_durable_fraction": 0.5, "h1_early": 0, "h1_middle": 0.5, "h1_late": 0.5,
            "h1_peak_layer": 1,
        }
    )  # fmt: skip


def test_curves_worked_by_hand():
    assert topology.betti_curve(BARCODE, 0).tolist() == [1, 2, 1]
    assert topology.birth_histogram(BARCODE, 1, alpha=2) == pytest.approx([0, 5 / 6, 1 / 6])
    assert topology.birth_histogram(BARCODE, 0, alpha=0) == pytest.approx([0.5, 0.5, 0])
    assert topology.heat_map(BARCODE, 0).tolist() == [[0, 0, 0, 1], [1, 1, 0, 0], [0, 0, 0, 0]]


def test_no_loops_give_zeros_and_no_nan():
    described = topology.describe(topology.zigzag_from_graphs(3, [[], []]))
    assert {value for name, value in described.items() if name.startswith("h1")} == {0}


def test_totals_are_the_sums_of_the_layers_betti_numbers():
    states = np.random.default_rng(0).standard_normal((4, 22, 3))
    alone = [
        bar[0] for layer in states for bar in slow_twins.bars(22, [slow_twins.edges(layer, 3)], 1)
    ]
    described = topology.describe(topology.zigzag(states, k=3))
    assert (described["h0_total"], described["h1_area"]) == (alone.count(0), alone.count(1))
