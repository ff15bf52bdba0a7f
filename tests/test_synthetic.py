import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.special import expit, logit
from scipy.stats import truncnorm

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


HIDDEN = ["circle", "torus", "sphere", "swiss_roll", "hopf_linked"]


def figure_eight(u, level):
    t = 2 * np.pi * u[0]
    return np.column_stack([np.sin(t), np.sin(2 * t)]), np.cos(t)


EIGHT = synthetic.Family("eight", figure_eight)


@pytest.mark.parametrize("level", [0, 4, 8])
@pytest.mark.parametrize(
    "family", [*synthetic.FAMILIES, EIGHT], ids=lambda f: getattr(f, "name", f)
)
def test_the_oracle_is_calibrated(family, level):
    """In each fifth of its own values and of the first column, nothing of the truth is left over."""
    task = synthetic.make(family, level, n_query=1500, nuisance=1)
    for truth in (task.p_query, task.y_query):
        for order in (task.p_oracle.argsort(), task.x_query[:, 0].argsort()):
            left = (truth - task.p_oracle)[order].reshape(5, -1)
            spread = (
                left.std(1)
                if truth is task.p_query
                else np.sqrt((task.p_oracle * (1 - task.p_oracle))[order].reshape(5, -1).mean(1))
            )
            assert (np.abs(left.mean(1)) <= 4 * spread / np.sqrt(left.shape[1]) + 1e-4).all()


@pytest.mark.parametrize("level", [3, 7])
@pytest.mark.parametrize("family", [*HIDDEN, EIGHT], ids=lambda f: getattr(f, "name", f))
def test_the_oracle_equals_a_weighted_mean_over_many_clean_points(family, level):
    task = synthetic.make(family, level, n_query=12, noise=0.6, warp=1.5, nuisance=0)
    many = synthetic.make(family, level, 1, 400_000, noise=0, warp=1.5, nuisance=0)
    likelihoods = np.exp(-cdist(task.x_query, many.x_context, "sqeuclidean") / (2 * 0.6**2))
    weights = likelihoods / likelihoods.sum(1, keepdims=True)
    wanted = weights @ many.p_context
    error = np.linalg.norm(weights * (many.p_context - wanted[:, None]), axis=1)
    assert (np.abs(task.p_oracle - wanted) < 4 * error + 3e-4).all()


@pytest.mark.parametrize("noise", [0.002, 0.02, 0.3, 3])
def test_the_oracle_of_a_line_is_the_integral_over_a_cut_normal(noise):
    line = synthetic.Family("line", lambda u, level: (u.T, 2 * u[0] - 1))
    task = synthetic.make(line, n_query=8, noise=noise)
    wanted = [
        truncnorm(-x / noise, (1 - x) / noise, x, noise).expect(lambda u: expit(8 * u - 4))
        for x in task.x_query[:, 0]
    ]
    assert task.p_oracle == pytest.approx(wanted, abs=1e-4)


def test_the_oracle_is_the_truth_where_nothing_is_hidden():
    tasks = [synthetic.make(family, 6) for family in ("hopf", "trefoil")]
    for task in [*tasks, synthetic.make("torus", noise=0)]:
        assert synthetic.reliability(task, task.p_oracle)["mar"] == 0
    nearly = synthetic.make("circle", noise=1e-9)
    assert nearly.p_oracle == pytest.approx(nearly.p_query, abs=1e-4)


def test_the_oracle_is_no_floor_for_mar():
    task = synthetic.make("circle", 7, n_query=3000)
    bolder = expit(2 * logit(task.p_oracle))
    oracle, bold = (synthetic.reliability(task, p)["mar"] for p in (task.p_oracle, bolder))
    assert bold < oracle
    assert np.square(bolder - task.p_query).mean() > np.square(task.p_oracle - task.p_query).mean()
    assert synthetic.oracle_distance(task, bolder) == np.abs(bolder - task.p_oracle).mean() > 0.05


def test_the_draws_are_those_of_the_stored_studies():
    sums = [synthetic.make(f, 4, 3).x_query[:, :2].sum().round(6) for f in synthetic.FAMILIES]
    assert sums == pytest.approx(
        [-39.600455, -42.785426, 2.529355, 150.312536, 48.613176, 1433.59651, 195.695714]
    )


def test_a_family_of_ones_own_gets_the_levels_noise_and_columns():
    task = synthetic.make(EIGHT, 3, noise=0, warp=1)
    x, y = task.x_query[:, :2].T
    assert task.x_query.shape == (300, 12)
    assert task.p_query == pytest.approx(expit(4 * y / (2 * x)))
    observed = synthetic.Family("seen", lambda u, _: (u.T, lambda x, context: x[:, 0]), 2)
    task = synthetic.make(observed, 5)
    assert task.p_oracle == pytest.approx(expit(4 * task.x_query[:, 0]))


@pytest.mark.parametrize(
    ("shape", "said"),
    [
        (lambda u, _: u.T, "a pair"),
        (lambda u, _: (u, u[0]), r"shape \(700, axes\)"),
        (lambda u, _: (u[0], u[0]), r"shape \(700, axes\)"),
        (lambda u, _: (u.T, 0.5), r"shape \(700,\)"),
        (lambda u, _: (u.T * np.inf, u[0]), "infinite"),
        (lambda u, _: (u.T, u[0] * np.nan), "NaN"),
        (lambda u, _: (np.random.default_rng().permutation(u.T), u[0]), "at random"),
    ],
)
def test_a_shape_that_gives_something_else_is_refused(shape, said):
    with pytest.raises(InputError, match=said):
        _ = synthetic.make(synthetic.Family("mine", shape)).p_oracle


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"family": ["circle"]}, "no family"),
        ({"family": synthetic.Family("circle", figure_eight)}, "another name"),
        ({"level": True}, "level"),
        ({"level": np.array([1, 2])}, "level"),
        ({"seed": -1}, "seed"),
        ({"seed": None}, "seed"),
        ({"n_context": 10.5}, "n_context"),
        ({"n_query": 0}, "n_query"),
        ({"noise": -0.1}, "noise"),
        ({"noise": np.nan}, "noise"),
        ({"nuisance": -1}, "nuisance"),
        ({"warp": "2"}, "warp"),
        ({"warp": 0}, "warp"),
    ],
)
def test_a_wrong_setting_is_refused(given, said):
    with pytest.raises(InputError, match=said):
        synthetic.make(**{"family": "circle"} | given)


@pytest.mark.parametrize(
    "form",
    [
        list,
        lambda p: p[:, None],
        lambda p: np.column_stack([1 - p, p]),
        lambda p: pd.Series(p, np.arange(len(p))[::-1]),
        lambda p: pd.DataFrame({"p": p}, dtype="Float64"),
        lambda p: torch.tensor(p, requires_grad=True),
    ],
)
def test_a_perfect_model_is_perfect_in_any_form(form):
    task = synthetic.make("hopf")
    assert synthetic.reliability(task, form(task.p_query)) == synthetic.reliability(
        task, task.p_query
    )
    assert synthetic.oracle_distance(task, form(task.p_query)) == 0


@pytest.mark.parametrize("score", [synthetic.reliability, synthetic.oracle_distance])
@pytest.mark.parametrize(
    "form",
    [
        lambda p: 0.5,
        lambda p: p[:1],
        lambda p: p[1:],
        lambda p: p[None],
        lambda p: 100 * p,
        lambda p: p - 0.5,
        lambda p: p.astype(str),
        lambda p: np.column_stack([p, p]),
        lambda p: np.where(p > 0.9, np.nan, p),
        lambda p: np.ma.masked_greater(p, 0.9),
    ],
)
def test_what_is_not_a_probability_for_each_row_is_refused(score, form):
    task = synthetic.make("hopf")
    with pytest.raises(InputError, match="predicted must"):
        score(task, form(task.p_query))
    with pytest.raises(InputError, match="task must"):
        score(task.p_query, task)
