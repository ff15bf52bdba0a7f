import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits, make_friedman1
from sklearn.metrics import r2_score

import tabscope
from tabscope import InputError, synthetic
from tabscope.core.sample import Sample
from tabscope.models import Capture, condition, load_model, on_device
from tabscope.models.builtin import layers
from tabscope.models.builtin.cells import CellEncoder

SHIPPED = Path(tabscope.__file__).parent / "models" / "builtin" / "shipped"


@pytest.fixture(scope="module")
def model():
    with on_device("cpu"):
        return load_model("builtin")


def run(model, x, y, query, classes=2, capture=None):
    return condition(model, Sample.of_numbers(x, y, classes), 0).run(query, capture)


def test_it_learns_digits_and_a_smooth_function(model):
    x, y = load_digits(return_X_y=True)
    assert run(model, x[::3], y[::3], x[1::3], 10).prediction.errors(y[1::3]).mean() < 0.07
    x, y = make_friedman1(900, noise=1, random_state=0)
    prediction = run(model, x[:500], y[:500], x[500:], 0).prediction
    low, high = prediction.quantiles([0.1, 0.9]).T
    assert r2_score(y[500:], prediction.mean) > 0.8
    assert 0.7 < ((low < y[500:]) & (y[500:] < high)).mean() < 0.92


@pytest.mark.parametrize(("level", "limit"), [(0, 0.1), (1, 0.1), (2, 0.1), (3, 0.2), (4, 0.12)])
def test_the_cell_model_finds_the_circle_among_nuisance_columns(level, limit):
    task = synthetic.make("circle", level, seed=11)
    trace = run(
        load_model("builtin-cell"), task.x_context, task.y_context, task.x_query, capture=Capture()
    )
    assert synthetic.reliability(task, trace.prediction.distribution[:, 1])["bayes_error"] < limit
    assert len(trace.states) == 12


def test_the_cell_model_does_not_regress():
    with pytest.raises(InputError, match="only classifies"):
        tabscope.Regressor("builtin-cell").fit(np.eye(12), np.arange(12.0))


def test_what_should_not_matter_does_not(model):
    task = synthetic.make("torus", 2, n_context=150, n_query=1100)
    x, y, query = task.x_context, task.y_context, task.x_query
    plain = run(model, x, y, query).prediction.distribution
    same = {
        "capture": run(
            model, x, y, query, capture=Capture(attention="rows")
        ).prediction.distribution,
        "column order": run(model, x[:, ::-1], y, query[:, ::-1]).prediction.distribution,
        "units and offset": run(model, 1e9 + 1e3 * x, y, 1e9 + 1e3 * query).prediction.distribution,
        "class names": run(model, x, 1 - y, query).prediction.distribution[:, ::-1],
        "other queries": run(model, x, y, query[::-1]).prediction.distribution[::-1],
    }
    for name, probabilities in same.items():
        np.testing.assert_allclose(probabilities, plain, atol=2e-3, err_msg=name)


def test_wild_cells_and_empty_columns_leave_a_sound_answer(model):
    task = synthetic.make("circle", 2)
    x, query = task.x_context.copy(), task.x_query.copy()
    x[0, 1], x[:, 2], query[0, 0], query[:, 3] = 1e300, np.nan, -1e300, np.nan
    probabilities = run(model, x, task.y_context, query).prediction.distribution
    assert synthetic.reliability(task, probabilities[:, 1])["bayes_error"] < 0.08


def test_the_head_on_the_last_state_gives_the_probabilities(model):
    x, y = np.random.default_rng(0).standard_normal((60, 3)), np.arange(60) // 40
    trace = run(model, x, y, x[:9] + 1, capture=Capture())
    logits = model.weights.network.decode(torch.tensor(trace.states[-1]))[0]
    np.testing.assert_allclose(
        logits[:, :2].softmax(-1).detach(), trace.prediction.distribution, atol=1e-6
    )
    assert run(model, x, y, x[:9], capture=Capture("context_label")).states.shape[:2] == (8, 60)


def test_attention_is_a_softmax_of_distances_in_which_no_context_row_sees_itself(model):
    block = model.weights.network.blocks[1]
    tokens = torch.randn(1, 20, 128, generator=torch.Generator().manual_seed(0))
    _, weights = block(tokens, block.read(tokens), torch.arange(20)[:, None])
    normal = layers.normalise(tokens[0])
    q, k = (part(normal - normal.mean(0)).view(20, 2, -1) for part in (block.query, block.key))
    sharpness = (3 * (block.sharpness(normal) / 3).tanh()).exp() * 4 * np.log(21) / 64
    scores = -(q[:, None] - k[None]).square().sum(-1) / 2 * sharpness[:, None]
    scores[range(20), range(20)] = -torch.inf
    torch.testing.assert_close(weights[0].mean(0), scores.softmax(1).mean(-1), atol=1e-4, rtol=1e-3)


def test_context_and_query_cells_are_encoded_alike():
    x = torch.tensor(
        np.random.default_rng(0).integers(0, [2, 5, 99], (1, 50, 3)), dtype=torch.float32
    )
    x[0, ::7, 1] = torch.nan
    encoder = CellEncoder()
    context = encoder.fit(x, torch.zeros(1, 3, dtype=torch.bool), x[..., 2:])
    torch.testing.assert_close(encoder.encode(x), context)
    assert encoder.order[0, 0] == 2


@pytest.mark.parametrize("rows", [50, 333, 1001])
def test_columns_that_rank_the_rows_alike_keep_their_order(rows):
    x = np.random.default_rng(rows).standard_normal((1, rows, 4), np.float32)
    alike = np.concatenate([x[..., :1] * 2**power for power in range(37)], -1)
    encoder = CellEncoder()
    encoder.fit(alike, np.zeros((1, 37), bool), x)
    assert encoder.order[0].tolist() == list(range(37))


@pytest.mark.parametrize("classes", [0, 2])
def test_the_order_of_the_rows_does_not_decide_between_equally_relevant_columns(model, classes):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((340, 3))
    y = 1 * (x[:, 0] * x[:, 1] + x[:, 2] > 0.3) if classes else x[:, 0] * x[:, 1] + x[:, 2]
    rare = np.eye(340)[:, :12]
    x = np.column_stack([x, x[:, 2] > 0, x[:, 2] <= 0, -x[:, 0], rare])
    first, *others = (
        run(model, x[rows], y[rows], x[300:], classes).prediction.distribution
        for rows in (rng.permutation(300) for _ in range(6))
    )
    for other in others:
        np.testing.assert_allclose(other, first, atol=1e-3)


def described_otherwise(folder, **change):
    description = json.loads((folder / "model.json").read_text())
    description["shape"] |= change
    (folder / "model.json").write_text(json.dumps(description))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda f: (f / "weights.safetensors").write_bytes(b"cut"),
            "weights.safetensors is damaged",
        ),
        (lambda f: (f / "model.json").write_text("{"), "model.json is damaged"),
        (lambda f: (f / "model.json").write_text('{"format": 2}'), "has format 2.*Upgrade"),
        *(
            (partial(described_otherwise, **change), "model.json does not describe")
            for change in (
                {"width": 64},
                {"layers": 6},
                {"heads": 4},
                {"encoder": "plain"},
                {"tied_keys": True},
                {"looped": True},
                {"gated": True},
                {"architecture": "cell"},
            )
        ),
        (lambda f: (f / "model.json").unlink(), "no finished model"),
    ],
)
def test_damaged_or_newer_weights_are_refused_by_name(tmp_path, damage, message):
    damage(folder := shutil.copytree(SHIPPED / "builtin", tmp_path / "copy"))
    with pytest.raises(InputError, match=message):
        load_model(folder)


def test_unknown_models():
    with pytest.raises(InputError, match="no model 'bultin'"):
        load_model("bultin")
    with pytest.raises(InputError, match="A dict does not learn in context"):
        load_model({})


def test_the_shipped_weights_are_small_and_were_trained_as_their_recipes_say():
    from tabscope.lab.pretrain import Settings, read_settings

    assert sum(path.stat().st_size for path in SHIPPED.rglob("*.*")) < 20e6
    recipes = Path(__file__).parents[2] / "recipes"
    for name, stages in {"builtin": ["", "-2"], "builtin-cell": ["", "-2", "-3"]}.items():
        weights = load_model(name).weights
        for stage, ending in zip(weights.stages, stages, strict=True):
            recipe = read_settings(recipes / f"{name}{ending}.toml")
            free = {"steps": stage["steps"], "minutes": recipe.minutes, "workers": recipe.workers}
            assert Settings(**stage["settings"] | free) == recipe
        assert not [table for table in weights.tables if table.startswith(("kick", "ipums"))]
