"""The SVG of a chart puts things where matplotlib does, and labels its scales truly."""

from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure

from tabscope.report.chart_svg import svg, ticks
from tabscope.report.charts import Chart, Scale, Series
from tabscope.topology.plots import on_axes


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
    line = Series([0, 1, 3], [5, 2, 9], "#0072b2", "<b>&")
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


def test_a_missing_point_breaks_its_line_and_an_empty_series_has_no_key():
    gapped = Series(range(5), [1, 2, None, 3, 4], "#0072b2", "gapped")
    empty = Series(range(5), [np.nan] * 5, "#e69f00", "empty")
    picture = ElementTree.fromstring(svg(Chart(Scale("", 0, 4), Scale("", 0, 4), [gapped, empty])))
    assert [len(line.get("points").split()) for line in picture.findall("{*}polyline")] == [2, 2]
    assert {"gapped", "empty"} & set(picture.itertext()) == {"gapped"}


def test_long_names_keep_both_ends_and_are_given_whole_on_hover():
    names = [f"customer_{'long_' * 20}{days}d" for days in (30, 90)]
    chart = Chart(Scale("", -0.5, 0.5, names=["May"]), Scale("", 1.5, -0.5, names=names))
    picture = ElementTree.fromstring(svg(chart))
    shown = [text.text for text in picture.findall("{*}g/{*}text")]
    assert [(text[:4], text[-3:]) for text in shown] == [("cust", "30d"), ("cust", "90d")]
    assert [title.text for title in picture.findall("{*}g/{*}title")] == names
