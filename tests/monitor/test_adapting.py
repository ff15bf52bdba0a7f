"""Keeping the context current, and the pages that show it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import tabscope


def test_adapting_repairs_the_model_in_the_same_history(monitor, loans, flipped, tmp_path):
    rows, options = flipped(loans(400, 1)), {"window": 100, "state": tmp_path}
    (first,) = monitor(**options).update(rows[:100])
    watcher = monitor(**options, adapt=True)
    predicted = watcher.predict(rows[100:200])["prediction"]
    second, _, last = watcher.update(rows[100:])
    assert (first.kind, first.adaptation, last.index) == ("performance", None, 3)
    assert (second.adaptation["labels"], last.adaptation["labels"]) == (100, 300)
    assert last.adaptation["before"] > 0.7 > 0.3 > last.adaptation["after"]
    assert (last.observed["value"], last.kind) == (last.adaptation["after"], None)
    wrong = predicted.to_numpy() != rows["default"][100:200].to_numpy()
    assert wrong.mean() == second.adaptation["after"]
    assert ">not adapted<" in watcher.to_html()


def test_a_window_is_never_adapted_on_its_own_labels_or_later_ones(monitor, stream, flipped):
    watcher, labels = monitor(id="loan", adapt=True), flipped(stream)[["loan", "default"]]
    watcher.add_labels(labels[60:])
    assert [bool(w.adaptation) for w in watcher.update(stream.drop(columns="default"))] == [
        False,
        False,
        True,
    ]
    before = watcher.windows[2].adaptation
    watcher.add_labels(labels[:60])
    assert [window.adaptation for window in watcher.windows] == [None, None, before]


def test_a_model_that_cannot_adapt_gets_builtin_beside_it(loans, flipped):
    reference, rows = (loans(n, n)[["income", "debt", "default"]] for n in (200, 300))
    watcher = tabscope.Monitor(reference, "default", 100, model=LogisticRegression(), adapt=True)
    last = watcher.update(flipped(rows))[-1]
    assert (last.adaptation["model"], last.adaptation["judged"]) == ("builtin", False)
    assert (last.kind, last.observed["value"]) == ("performance", last.adaptation["before"])
    assert last.adaptation["after"] < 0.35


def test_adapting_learns_a_new_class(monitor, loans):
    rows = loans(200, 1)
    rows["default"] = rows["default"].mask(rows["age"] > 50, "retired")
    watcher = monitor(window=100, adapt=True, new_labels="class")
    served = watcher.update_and_predict(rows)["prediction"][100:]
    window, truth = watcher.windows[-1], rows["default"][100:]
    found = window.adaptation
    assert window.observed["value"] == found["after"] == (served != truth).mean()
    recall = (served[truth == "yes"] == "yes").mean()
    assert window.metrics["recall"]["observed"] == pytest.approx(recall)
    assert (found["new_classes"], found["after"] < found["before"] - 0.15) == (["retired"], True)
    assert "retired" in set(watcher.predict(rows)["prediction"])


def sites(count, seed, names, task="classification"):
    """Rows whose target follows the site alone: it is high in the north and the east."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"a": rng.normal(size=count), "site": rng.choice(names, count)})
    high = rows["site"].str.lower().isin(["north", "east"])
    if task == "regression":
        return rows.assign(y=1.0 * high + 0.05 * rng.normal(size=count))
    return rows.assign(y=np.where(high ^ (rng.random(count) < 0.03), "yes", "no"))


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_adapting_learns_new_categories_and_nothing_else_sees_them(tmp_path, task):
    reference = sites(150, 0, ["north", "south"], task)
    first = sites(80, 1, ["east", "west", "south"], task)
    second = sites(80, 2, ["EAST", "West", "south"], task)
    tabscope.Monitor(reference, "y", 80, state=tmp_path).update(first)
    (adapted,) = tabscope.Monitor(reference, "y", 80, state=tmp_path, adapt=True).update(second)
    assert adapted.adaptation["after"] < 0.12 < 0.2 < adapted.adaptation["before"]
    assert adapted.kind == "input"

    plain = tabscope.Monitor(reference, "y", 80).update(pd.concat([first, second]))[1]
    assert (plain.p_value, plain.observed["value"]) == (
        adapted.p_value,
        pytest.approx(adapted.adaptation["before"], abs=1e-4),
    )


def test_adapting_takes_up_a_column_that_had_one_value():
    reference = sites(150, 0, ["north", "south"]).assign(side=lambda rows: rows["site"])
    reference["site"] = "north"
    rows = sites(160, 1, ["north", "west"]).assign(side="north")
    watcher = tabscope.Monitor(reference, "y", 80, adapt=True)
    last = watcher.update(rows)[-1]
    assert last.adaptation["after"] < 0.15 < 0.35 < last.adaptation["before"]


def test_rows_that_differ_only_in_a_new_category_are_judged_each_on_its_own_prediction():
    watcher = tabscope.Monitor(sites(150, 0, ["north", "south"]), "y", 80, adapt=True)
    watcher.update(sites(80, 1, ["east", "west"]))
    rows = sites(80, 2, ["east", "west", "never labelled"]).assign(a=0.0)
    served = watcher.predict(rows)["prediction"]
    (window,) = watcher.update(rows)
    assert window.observed["value"] == (served != rows["y"]).mean()
    assert set(served[rows["site"] == "east"]) == {"yes"} != set(served[rows["site"] == "west"])


def test_a_broken_column_alarms_until_it_is_learned_and_is_forgotten_once_mended(monitor, loans):
    rows = loans(400, 1)
    rows.loc[100:299, "income"] /= 12
    watcher = monitor(window=100, adapt=True)
    windows = watcher.update(rows)
    assert (windows[1].kind, windows[1].estimate["value"] > 0.35) == ("performance", True)
    assert (windows[2].adaptation["faults"], windows[2].kind) == (["income"], "input")
    assert (windows[3].adaptation["labels"], windows[3].kind) == (100, None)


def test_the_command_writes_the_adapted_predictions(run, loans, flipped, tmp_path):
    rows = flipped(loans(200, 1))
    for name, table in {"r": loans(150), "a": rows[:100], "b": rows[100:]}.items():
        table.to_csv(tmp_path / name, index=False)
    options = f"--target default --window 100 --adapt --out {tmp_path}/p.csv".split()
    status, printed, _ = run("monitor", *(tmp_path / name for name in "rab"), *options)
    wrong = pd.read_csv(tmp_path / "p.csv")["prediction"] != rows["default"]
    assert (status, wrong[:100].mean() > 0.7, wrong[100:].mean() < 0.4) == (0, True, True)
    assert f"{wrong[100:].mean():.1%}" in printed
