"""Repair uses what it is given: new categories, many rows in any order, and the query's labels."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

import tabscope
from tabscope.core.sample import Sample
from tabscope.models import load_model
from tabscope.models.adapting import adapt


def sites(count, seed, names):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"a": rng.normal(size=count), "site": rng.choice(names, count)})
    return table.assign(y=1 * (table["site"].isin(["north", "east"]) ^ (rng.random(count) < 0.03)))


def flipped(count, seed, flip=True):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(count, 2)).round(3), columns=["a", "b"])
    return table.assign(y=1 * ((table["a"] + 0.1 * rng.normal(size=count) > 0) ^ flip))


def x(table):
    return table.drop(columns="y")


@pytest.mark.parametrize("old_sites", [["north", "south"], ["north"]], ids=["two", "constant"])
@pytest.mark.parametrize("kind", [tabscope.Classifier, tabscope.Regressor])
def test_a_category_that_only_the_new_rows_have_is_learned(kind, old_sites):
    old, query = sites(200, 0, old_sites), sites(200, 3, ["east", "west"])
    model = kind().fit(x(old), old["y"])
    for new in (sites(60, 1, ["west"]), sites(60, 2, ["east"])):
        model.adapt(x(new), new["y"])
    assert np.abs(model.predict(x(query)) - query["y"]).mean() < 0.15
    assert model.preparation_.used[1].categories.tolist() == [*old_sites, "west", "east"]


@dataclass
class Recording:
    """A network that reads 200 rows, and keeps them."""

    name = "recording"
    max_context = 200
    max_classes = None

    def condition(self, context, seed):
        self.context = context


@pytest.mark.parametrize("classes", [3, 0])
def test_too_many_new_rows_are_sampled_alike_in_any_order(classes):
    rng = np.random.default_rng(0)
    old = Sample.of_numbers(rng.normal(size=(100, 2)), np.arange(100) % 2, classes)
    new_x, new_y = rng.normal(size=(3000, 2)), np.repeat([2, 0, 1], [4, 1498, 1498])

    def read(order, seed=0):
        network = Recording()
        adapt(network, old, new_x[order], new_y[order], seed)
        return np.column_stack([network.context.x, network.context.y])

    in_order = read(np.arange(3000))
    np.testing.assert_array_equal(read(rng.permutation(3000)), in_order)
    assert not np.array_equal(read(np.arange(3000), seed=1), in_order)
    counts = np.bincount(in_order[in_order[:, 2] == 1, 3].astype(int), minlength=3)
    assert counts.sum() == 150
    assert counts[:2].min() > 55
    assert counts[2] == 4 or not classes


@pytest.fixture
def predict(run, tmp_path):
    def command(context, query, sheet=None):
        context.to_csv(tmp_path / "c.csv", index=False)
        query.to_csv(tmp_path / "q.csv", index=False)
        words = ["--target", "y", "--query", tmp_path / "q.csv", "--out", tmp_path / "p.csv"]
        if sheet is not None:
            sheet.to_csv(tmp_path / "l.csv", index_label="row")
            words += ["--labels", tmp_path / "l.csv"]
        status, _, said = run("predict", tmp_path / "c.csv", *words)
        assert status == 0, said
        return pd.read_csv(tmp_path / "p.csv"), " ".join(said.split())

    return command


def half_labelled(table):
    return table.assign(y=table["y"].where(table.index % 2 == 0))


@pytest.mark.parametrize(
    ("context", "query"),
    [
        (flipped(150, 0, flip=False), flipped(200, 1)),
        (sites(150, 0, ["north", "south"]), sites(200, 1, ["east", "west"])),
    ],
    ids=["new relation", "new categories"],
)
def test_predict_learns_from_the_querys_own_column_and_says_so(predict, context, query):
    found, said = predict(context, half_labelled(query))
    assert (found["prediction"] != query["y"]).mean() < 0.15
    assert "100 labelled rows of the query joined the context" in said


@pytest.mark.parametrize("apart", [False, True], ids=["own column", "table of labels"])
def test_no_row_is_predicted_from_its_own_label_nor_from_its_copys(predict, apart):
    context, query = flipped(80, 0), flipped(40, 1)
    query.loc[6] = query.loc[4]
    found = []
    for label in (0, 1):
        query.loc[[4, 6], "y"] = label
        tables = (x(query), query[["y"]]) if apart else (half_labelled(query),)
        found.append(predict(context, *tables)[0]["p(1)"])
    np.testing.assert_array_equal(found[0][[4, 6]], found[1][[4, 6]])
    assert not found[0].equals(found[1])


def test_a_query_with_every_label_is_a_test_table(predict):
    context, query = flipped(80, 0, flip=False), flipped(60, 1)
    found, said = predict(context, query)
    pd.testing.assert_frame_equal(found, predict(context, x(query))[0])
    assert "test table" in said


def test_a_sample_of_a_long_context_adapts_to_more_rows_than_fit_with_a_rare_class():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((4500, 3)), 1 * (rng.random(4500) < 0.02)
    context = replace(Sample.of_numbers(x[:300], y[:300], 2), weights=np.full(300, 50.0))
    adapted = adapt(load_model("builtin"), context, x[300:], y[300:], 0)
    assert adapted.predict(context.query(x[:50])).distribution[:, 1].mean() < 0.1
