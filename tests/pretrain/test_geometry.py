import numpy as np
import pytest
from sklearn.neighbors import KNeighborsRegressor

from tabscope.lab.pretrain import generators, geometry

rng = np.random.default_rng


def linking_number(first, second):
    """Gauss's integral over two closed polygons."""
    steps = [np.roll(curve, -1, 0) - curve for curve in (first, second)]
    apart = (first + steps[0] / 2)[:, None] - (second + steps[1] / 2)
    turning = np.cross(steps[0][:, None], steps[1])
    return ((apart * turning).sum(-1) / np.linalg.norm(apart, axis=-1) ** 3).sum() / (4 * np.pi)


@pytest.mark.parametrize("seed", range(8))
def test_each_ring_of_a_link_passes_through_the_next_and_no_other(seed):
    count = rng(seed).integers(2, 5)
    points, _ = geometry.link(rng(seed), rng(0), (np.arange(1200) + 0.5) / 1200)
    rings = np.split(points, count)
    found = [abs(linking_number(rings[0], ring)) for ring in rings[1:]]
    np.testing.assert_allclose(found, np.eye(count - 1)[0], atol=0.02)


@pytest.mark.parametrize("figure", [geometry.loop, geometry.knot])
def test_loops_and_knots_close_and_only_knots_wind_more_than_once(figure):
    for seed in range(8):
        points, score = figure(rng(seed), rng(0), np.linspace(0, 1, 600))
        np.testing.assert_allclose([*points[0], score[0]], [*points[-1], score[-1]], atol=1e-9)
        turns = np.ptp(np.unwrap(np.arctan2(points[:, 1], points[:, 0]))) / (2 * np.pi)
        assert (round(turns) > 1) == (figure is geometry.knot)


@pytest.mark.parametrize("kind", geometry.KINDS)
def test_a_figures_score_can_be_learnt_from_fresh_rows_of_the_same_task(kind):
    explained = []
    for seed in range(10):
        one, other = (geometry.random_figure(rng(seed), rng(n), kind, 400, 3) for n in (1, 2))
        explained.append(KNeighborsRegressor().fit(*one).score(*other))
    assert np.median(explained) > 0.5


def test_environments_loosen_and_move_columns_but_keep_categories_valid():
    x = rng(0).standard_normal((4000, 1)).repeat(12, 1)
    categorical = np.arange(12) < 3
    x[:, categorical] = x[:, categorical] > 0
    mixed = generators.in_environments(rng(1), rng(2), x, categorical, 4)
    assert (mixed == x).all(1).mean() == pytest.approx(0.25, abs=0.03)
    assert set(np.unique(mixed[:, categorical])) == {0, 1}
    assert np.corrcoef(mixed[:, 3:].T).min() < 0.8
