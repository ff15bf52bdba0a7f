import numpy as np
import pytest
from scipy.special import expit

from tabscope import InputError, synthetic


def clean(family, level=0, rows=2000):
    task = synthetic.make(family, level, n_context=rows, noise=0, warp=1)
    return task.x_context.T, task.p_context


@pytest.mark.parametrize("family", synthetic.FAMILIES)
def test_levels_add_nuisance_columns_and_labels_follow_the_probabilities(family):
    own = 2 if family == "circle" else 3
    widths = [synthetic.make(family, level).x_query.shape for level in synthetic.LEVELS]
    assert widths == [(300, own + m) for m in (0, 0, 4, 10, 20, 30, 50, 100, 200)]
    task = synthetic.make(family, 2, n_query=20000)
    likely = task.p_query > 0.5
    assert task.y_query[likely].mean() == pytest.approx(task.p_query[likely].mean(), abs=0.015)
    assert (synthetic.make(family, 2, n_query=20000).x_query == task.x_query).all()


def test_shapes_and_scores_follow_their_definitions():
    (x, y, *_), p = clean("circle", level=3)
    theta = np.arctan2(y, x)
    assert np.hypot(x, y) == pytest.approx(1 + 0.3 * np.sin(3 * theta))
    assert p == pytest.approx(expit(4 * np.sin(theta)))
    (x, y, z), p = clean("torus")
    assert np.hypot(np.hypot(x, y) - 3, z) == pytest.approx(1)
    assert p == pytest.approx(expit(4 * y / np.hypot(x, y)))
    (x, y, z), p = clean("sphere")
    assert x**2 + y**2 + z**2 == pytest.approx(1)
    assert p == pytest.approx(expit(4 * z))
    (x, _, z), p = clean("swiss_roll")
    assert p == pytest.approx(expit(4 * ((np.hypot(x, z) - np.pi) / (2 * np.pi) - 0.5)))
    (x, _, _), p = clean("hopf")
    assert ((p > 0.5) == (x < 0.75)).all()
    assert (clean("trefoil")[1] > 0.5).mean() == 0.5


def test_only_hopf_linked_passes_through_the_first_ring():
    for family, linked in (("hopf", False), ("hopf_linked", True)):
        (x, y, z), _ = clean(family)
        assert ((np.abs(z) < 0.05) & (np.hypot(x, y) < 0.9)).any() == linked


def test_metrics_worked_by_hand():
    p, y = np.array([0.9, 0.5, 0.2, 0.6]), np.array([1, 0, 0, 1])
    found = synthetic.reliability(
        synthetic.Task(*[None] * 4, y, p), np.array([0.85, 0.8, 0.05, 0.3])
    )
    expected = [0.2, 0.175, 0.5, 0.25, 0.75, 0.5]
    assert list(found.values()) == pytest.approx(expected)


def test_unknown_family_or_level():
    with pytest.raises(InputError, match="no family 'cube'"):
        synthetic.make("cube")
    with pytest.raises(InputError, match="0 to 8"):
        synthetic.make("circle", level=9)
