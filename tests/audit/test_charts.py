"""The SVG of a chart puts things where matplotlib does, and labels its scales truly."""

from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure

from tabscope.report.chart_svg import svg, ticks
from tabscope.report.charts import Chart, Line, Scale, on_axes


@pytest.mark.parametrize("seed", range(40))
def test_ticks_are_on_the_scale_and_read_as_their_values(seed):
    rng = np.random.default_rng(seed)
    kind, size = ("whole", "share", "plain")[seed % 3], 10.0 ** rng.integers(-6, 9)
    size = max(size, 10) if kind == "whole" else 1 if kind == "share" else size
    ends = size * rng.permutation(rng.normal() + np.array([0, 0.3 + rng.random()]))
    found = ticks(Scale("", *ends, kind), 6)
    assert 1 <= len(found) == len(set(found.values())) <= 6
    for value, label in found.items():
        read = float(label.replace(",", "").rstrip("%")) / (100 if kind == "share" else 1)
        assert (read, min(ends) <= value <= max(ends)) == (pytest.approx(value), True)


def test_points_lie_where_matplotlib_puts_them_and_text_stays_text():
    line = Line([0, 1, 3], [5, 2, 9], "#0072b2", "<b>&")
    chart = Chart(Scale("x", -0.5, 3.5), Scale("y", 10, 0), [line])
    on_axes(axes := Figure().subplots(), chart)
    expected = axes.transLimits.transform(axes.lines[0].get_xydata())
    picture = ElementTree.fromstring(svg(chart))
    points = picture.find("{*}polyline").get("points").replace(",", " ").split()
    frame = picture.find("{*}path").get("d").translate(str.maketrans("MVH", "   ")).split()
    left, top, bottom, right = map(float, frame)
    found = (np.reshape(points, (-1, 2)).astype(float) - [left, bottom]) / [
        right - left,
        top - bottom,
    ]
    assert found == pytest.approx(expected, abs=1e-3)
    assert "<b>&" in set(picture.itertext())
