import numpy as np
import pandas as pd
import pytest
from checkpoints import checkpoint
from sklearn.metrics import roc_auc_score

import tabscope
from tabscope.auditing import skill
from tabscope.auditing.sections import topology as topology_section
from tabscope.core.sample import Sample
from tabscope.estimation.fitted_context import FittedContext
from tabscope.models import (
    Capture,
    Prediction,
    Trace,
    challengers,
    condition,
    load_model,
    reference,
)
from tabscope.models.cutting import Cut
from tabscope.models.in_context import InContext
from tabscope.models.protocol import Identity


@pytest.fixture
def rng():
    return np.random.default_rng(0)


class Counter:
    """A model that predicts the class shares of the rows that it read."""

    name, regresses, max_classes, max_context = "counter", False, 10, 600

    def __init__(self, context=None):
        self.context = context

    def condition(self, context, seed):
        return Counter(context)

    def identity(self):
        return Identity("", "")

    def run(self, x, capture=None):
        shares = np.bincount(self.context.y) / len(self.context.y)
        return Trace(Prediction(np.tile(shares, (len(x), 1))))


def short(name, rows):
    model = load_model(name)
    model.max_context = rows
    return model


def test_a_rare_class_survives_the_cut_of_a_long_context(rng):
    x = rng.normal(size=(200_000, 20))
    y = rng.random(len(x)) < 1 / (1 + np.exp(7.2 - 0.7 * x[:, :4].sum(1)))
    query = np.r_[np.flatnonzero(y[100_000:]), np.flatnonzero(~y[100_000:])[:1500]] + 100_000
    p = tabscope.Classifier().fit(x[:100_000], y[:100_000]).predict_proba(x[query])[:, 1]
    assert roc_auc_score(y[query], p) > roc_auc_score(y[query], x[query, :4].sum(1)) - 0.05
    assert 0.5 < p[~y[query]].mean() / y.mean() < 2


@pytest.mark.parametrize("counts", [[20_000, 9], [9000, 7000, 50, 1], [5000] * 3 + [8, 40] * 11])
def test_rare_classes_are_kept_and_their_shares_restored(rng, counts):
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    context = Sample.of_numbers(np.zeros((len(y), 1)), y, len(counts))
    rows = Cut.of(context, 600, 0).rows
    assert len(np.unique(rows)) == 600
    assert (np.bincount(y[rows]) >= np.minimum(counts, 12)).all()
    predictor = condition(Counter(), context, 0)
    shares = predictor.run(context.x[:1]).prediction.distribution[0]
    np.testing.assert_allclose(shares, np.array(counts) / len(y))
    assert "corrected" in predictor.identity().notes[1]


def test_with_no_rare_class_the_cut_is_a_plain_sample(rng):
    y = rng.choice(3, 5000, p=[0.6, 0.3, 0.1])
    context = Sample.of_numbers(np.zeros((len(y), 1)), y, 3)
    plain = np.random.default_rng(4).permutation(5000)[:600]
    shares = condition(Counter(), context, 4).run(context.x[:1]).prediction.distribution[0]
    np.testing.assert_array_equal(shares, np.bincount(y[plain]) / 600)


def test_the_topology_of_a_cut_context_names_the_rows_that_were_read(rng, monkeypatch):
    x = rng.normal(size=(900, 2))
    table = pd.DataFrame(x).assign(y=np.where(x[:, 0] > 2.2, "rare", "common"))
    model, contexts, drawn = short("builtin", 100), [], []
    read, draw = model.condition, topology_section._long_bar
    model.condition = lambda context, seed: contexts.append(context) or read(context, seed)
    monkeypatch.setattr(
        topology_section, "_long_bar", lambda *given: drawn.append(given[2]) or draw(*given)
    )
    tabscope.audit(table, "y", table[:30], model, scope="context_label")
    assert contexts[0].y.sum() >= 5
    np.testing.assert_array_equal(contexts[0].x, x[drawn[0]])


def test_a_rare_class_counts_in_the_test_of_skill_and_among_the_challengers(rng, monkeypatch):
    monkeypatch.setattr(reference, "MOST_HELD_OUT", 100)
    monkeypatch.setattr(challengers, "_MOST_ROWS", 400)
    x, y = rng.normal(size=(20_000, 2)), np.arange(20_000) < 25
    x[y] += 2.5
    context, model = Sample.of_numbers(x, y.astype(int), 2), InContext(short("builtin", 400))
    learned = FittedContext.of(model, context)
    held = learned.reference
    assert held.sample.y.sum() >= 20
    assert np.average(held.sample.y, weights=held.weights) == pytest.approx(y.mean(), rel=0.05)
    assert skill.skill(learned).learned
    assert max(challenger.error for challenger in skill.challengers(learned)) < 0.005

    noise = Sample.of_numbers(rng.normal(size=x.shape), context.y, 2)
    assert not skill.skill(FittedContext.of(model, noise)).learned


@pytest.mark.parametrize("categorical", [False, True])
@pytest.mark.parametrize("name", ["builtin", "builtin-cell", "tabpfn_v3", "tabicl", "tabdpt"])
def test_one_value_and_gaps_is_a_mark_of_being_filled(tmp_path, rng, name, categorical):
    model = load_model(name if name.startswith("builtin") else checkpoint(tmp_path, name))
    filled, other = rng.integers(2, size=90), rng.normal(size=90)
    found = []
    for column in (np.where(filled, 7.0, np.nan), filled * 1.0):
        x, kinds = np.column_stack([column, other]), np.array([categorical, False])
        context = Sample(x[:60], filled[:60], 2, kinds, np.arange(2))
        found.append(condition(model, context, 0).run(x[60:]).prediction.distribution)
    np.testing.assert_array_equal(*found)


def test_builtin_learns_from_the_gaps_of_an_ordinary_column(rng):
    x, y = rng.normal(size=(300, 3)), rng.integers(2, size=300)
    x[y == 1, 0] = np.nan
    predictor = condition(load_model("builtin"), Sample.of_numbers(x[:200], y[:200], 2), 0)
    assert predictor.run(x[200:]).prediction.errors(y[200:]).mean() < 0.05


def test_many_classes_are_predicted_alike_after_their_passes_are_released():
    rng = np.random.default_rng(0)
    context = Sample.of_numbers(rng.normal(size=(120, 3)), np.arange(120) % 24, 24)
    predictor = condition(load_model("builtin"), context, 0)
    before = predictor.run(context.x[:9], Capture())
    predictor.release()
    np.testing.assert_array_equal(predictor.states(context.x[:9]), before.states)
    assert [later.read for later in predictor.later] == [None, None]
    after = predictor.run(context.x[:9]).prediction
    np.testing.assert_array_equal(after.distribution, before.prediction.distribution)
