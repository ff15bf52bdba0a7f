"""What a barcode draws is what it holds."""

import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from tabscope import InputError, topology

SQUARE = [(0, 1), (1, 2), (2, 3), (3, 0)]


@pytest.fixture(autouse=True)
def no_windows():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def wandering(layers, points):
    rng = np.random.default_rng(0)
    steps = 0.1 * rng.standard_normal((layers, points, 4))
    return topology.zigzag(rng.standard_normal((points, 4)) + steps.cumsum(0), max_dim=2)


def boxes(axes):
    return [path.get_extents() for path in axes.collections[0].get_paths()]


def test_each_bar_is_drawn_over_its_layers():
    barcode = topology.zigzag_from_graphs(4, [SQUARE, SQUARE, [*SQUARE, (0, 2)]])
    axes = barcode.plot()
    assert [(box.x0, box.x1) for box in boxes(axes)] == [(-0.25, 2.25), (-0.25, 1.75)]
    assert [text.get_text() for text in axes.get_legend().get_texts()][:2] == ["pieces", "loops"]
    assert len(boxes(barcode.plot(1))) == 1


def test_many_bars_form_bands_that_still_give_the_betti_curve():
    barcode = wandering(6, 300)
    bands = boxes(barcode.plot(dim=1))
    drawn = [sum(box.height for box in bands if box.containsx(layer)) for layer in range(6)]
    assert drawn == topology.betti_curve(barcode, 1).tolist()
    assert len(bands) < np.count_nonzero(barcode.dim == 1)


def test_curves_and_heat_maps_go_on_the_axes_given():
    first, second = wandering(6, 300), wandering(4, 50)
    left, right = Figure().subplots(1, 2)
    assert first.plot_betti(ax=left, label="$a^$") is second.plot_betti(ax=left, label="b") is left
    for line, barcode in zip(left.lines, (first, second), strict=True):
        assert line.get_ydata().tolist() == topology.betti_curve(barcode, 1).tolist()
        assert line.get_ydata().max() < left.get_ylim()[1]
    assert left.lines[0].get_color() != left.lines[1].get_color()
    assert first.plot_heat_map(1, right) is right
    counts, cells = topology.heat_map(first, 1), [(b.x0 + 0.5, b.y0 + 0.5) for b in boxes(right)]
    assert np.array_equal(cells, np.argwhere(counts))
    lightness = right.collections[0].get_facecolor().sum(1)
    assert (np.diff(lightness[counts[counts > 0].argsort()]) <= 0).all() and np.ptp(lightness) > 1
    left.figure.draw_without_rendering()
    assert pyplot.get_fignums() == []


def test_models_side_by_side_share_their_scales():
    grid = topology.plot_side_by_side({"small $^$": wandering(4, 50), "large": wandering(6, 300)})
    assert [axes.get_title() for axes in grid[0]] == ["small $^$", "large"]
    assert grid[0, 0].get_ylim() == grid[0, 1].get_ylim()
    assert grid[1, 0].get_ylim() == grid[1, 1].get_ylim()
    small, large = (
        [p.get_facecolor() for p in axes.get_legend().get_patches()] for axes in grid[2]
    )
    assert small == large
    grid[0, 0].figure.draw_without_rendering()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dim", [0, 1, 4])
def test_one_layer_and_no_bars_can_be_drawn(dim):
    barcode = topology.zigzag_from_graphs(2, [[]], max_dim=4)
    grid = topology.plot_side_by_side({"empty": barcode}, dim)
    grid[0, 0].figure.draw_without_rendering()
    assert len(boxes(grid[0, 0])) == 2 * (dim == 0)


def test_a_notebook_gets_a_picture_and_no_figure_is_left_open():
    picture = ElementTree.fromstring(wandering(4, 50)._repr_svg_())
    assert {"layer", "pieces", "loops"} <= set(picture.itertext())
    assert pyplot.get_fignums() == []


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda b: b.plot(3), "up to dimension 2"),
        (lambda b: b.plot_betti(-1), "dim must be"),
        (lambda b: b.plot_heat_map(ax=Figure().subplots(1, 2)), "one matplotlib Axes"),
        (lambda b: topology.plot_side_by_side([b, b]), "map names to barcodes"),
        (lambda b: topology.plot_side_by_side({"a": b}, 3), "up to dimension 2"),
    ],
)
def test_bad_input_is_refused_before_a_figure_is_made(draw, message):
    with pytest.raises(InputError, match=message):
        draw(wandering(3, 20))
    assert pyplot.get_fignums() == []


def test_heavy_libraries_load_only_when_needed():
    loaded = "print(sorted({'torch', 'numba', 'matplotlib'} & sys.modules.keys()))"
    code = f"import sys, tabscope; {loaded}; tabscope.topology.Barcode; {loaded}"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.splitlines() == ["[]", "['numba']"]
