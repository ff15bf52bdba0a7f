"""Estimators, pipelines and stored predictions, in audits and in the monitor."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import tabscope
from tabscope import InputError

Y = "default"
NUMBERS = ["income", "spending", "debt", "age"]
QUIET = {"iterations": 15, "verbose": 0, "thread_count": 1, "allow_writing_files": False}


@pytest.fixture
def context(loans):
    return loans(120)


@pytest.fixture
def query(loans):
    return loans(40, 1)


@pytest.fixture
def other(loans):
    return loans(300, 2)


def pipeline(last=None):
    columns = make_column_transformer((StandardScaler(), NUMBERS), (OneHotEncoder(), ["region"]))
    return make_pipeline(columns, LogisticRegression() if last is None else last)


def lightgbm():
    return LGBMClassifier(n_estimators=15, verbose=-1, n_jobs=1)


def forest():
    return pipeline(RandomForestClassifier(15, random_state=1))


def x_of(table):
    return table.drop(columns=Y)


def fit(model, table, **options):
    return model.fit(x_of(table), table[Y], **options)


def categorical(table):
    return table.astype({"region": "category"})


def accused(result):
    return "training_rows" in [flag["code"] for flag in result.to_dict()["flags"]]


def assert_predicts_as(result, model, rows):
    assert result.predictions["prediction"].tolist() == list(map(str, model.predict(rows)))
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(result.predictions.iloc[:, -2:], model.predict_proba(rows))


@pytest.mark.parametrize(
    "make",
    [
        lambda: GridSearchCV(pipeline(), {"logisticregression__C": [0.1, 1]}, cv=2),
        lambda: pipeline(LinearSVC(class_weight={"yes": 3, "no": 1})),
        lambda: CatBoostClassifier(cat_features=["region"], **QUIET),
    ],
    ids=["search", "scores alone", "CatBoost"],
)
def test_an_unfitted_estimator_is_copied_and_fitted_on_the_context(context, query, make):
    before = pickle.dumps(model := make())
    result = tabscope.audit(context, Y, query, model)
    assert pickle.dumps(model) == before
    assert_predicts_as(result, fit(make(), context), x_of(query))
    assert ("log_loss" in result.metrics) == hasattr(model, "predict_proba")
    assert result.to_dict()["topology"] is None
    assert "builtin" in [challenger["name"] for challenger in result.to_dict()["challengers"]]


def test_a_fitted_one_keeps_its_own_threshold_and_the_context_is_its_reference(
    context, query, other
):
    model = fit(TunedThresholdClassifierCV(pipeline(), scoring="recall_macro", cv=2), other)
    model.best_threshold_ = 0.1
    before = pickle.dumps(model)
    result = tabscope.audit(context, Y, query.assign(note="new").iloc[:, ::-1], model)
    assert pickle.dumps(model) == before
    assert_predicts_as(result, model, x_of(query))
    wrong = model.predict(x_of(context)) != context[Y]
    assert result.metrics["error_rate"]["reference"] == pytest.approx(wrong.mean())


def test_the_estimator_gets_the_users_own_frame_and_cannot_spoil_it(context, query):
    seen = []

    class Careless(ClassifierMixin, BaseEstimator):
        def fit(self, x, y):
            seen.append((x.dtypes.to_dict(), y.dtype))
            self.classes_ = np.unique(y)
            return self

        def predict(self, x):
            seen.append((x.dtypes.to_dict(), np.dtype(bool)))
            return x.pop("income") < 29_000

    context, query = (
        categorical(t).assign(
            day=pd.Timestamp("2024-01-01", tz="UTC"), default=t[Y] == "yes", key=t.index
        )
        for t in (context, query)
    )
    context[Y] = context[Y].where(context.index > 4)  # a gap makes Python objects of the labels
    given = context.copy()
    tabscope.audit(context, Y, query.astype({"region": str}), Careless(), id="key")
    pd.testing.assert_frame_equal(context, given)
    assert seen == [(context.drop(columns=[Y, "key"]).dtypes.to_dict(), bool)] * len(seen) != []


def test_labels_keep_their_type_and_each_class_has_one_spelling(context, query):
    def weighted():
        return pipeline(LogisticRegression(class_weight={6: 3, -1: 1}))

    numbered = context.assign(default=np.where(context[Y] == "yes", 6, -1))
    result = tabscope.audit(numbered, Y, x_of(query), weighted())
    assert_predicts_as(result, fit(weighted(), numbered), x_of(query))
    shouted = context.assign(
        default=context[Y].where(context.index % 4 > 0, context[Y].str.upper())
    )
    result = tabscope.audit(shouted, Y, query, pipeline())
    assert_predicts_as(result, fit(pipeline(), context), x_of(query))


def test_lightgbm_gets_categories_from_files(context, query, other, tmp_path):
    model, query = fit(lightgbm(), categorical(other)), query[query["region"] != "East"]
    context.to_csv(tmp_path / "c.csv", index=False, sep=";", decimal=",")
    query.to_csv(tmp_path / "q.csv", index=False)
    result = tabscope.audit(tmp_path / "c.csv", Y, tmp_path / "q.csv", model)
    assert_predicts_as(result, model, x_of(categorical(query)))


def test_a_query_file_takes_the_types_of_the_context(context, query, other, tmp_path):
    def coded(table, codes):
        return table.assign(
            region=table["region"].map(dict(zip(["North", "South", "East"], codes, strict=True)))
        )

    model = fit(CatBoostClassifier(**QUIET), coded(other, "12X"), cat_features=["region", "age"])
    (query := coded(query, "122")).to_csv(tmp_path / "q.csv", index=False)
    result = tabscope.audit(coded(context, "12X"), Y, tmp_path / "q.csv", model)
    assert_predicts_as(result, model, x_of(query))


def test_true_and_false_in_a_file_are_the_contexts_booleans(context, query, tmp_path):
    context, query = (t.assign(region=t["region"] == "South") for t in (context, query))
    query.to_csv(tmp_path / "q.csv", index=False)
    result = tabscope.audit(context, Y, tmp_path / "q.csv", pipeline())
    assert_predicts_as(result, fit(pipeline(), context), x_of(query))


def test_one_fitted_on_an_array_takes_the_features_by_position(context, other):
    model = CatBoostClassifier(**QUIET).fit(other[NUMBERS].to_numpy(), 1 * (other[Y] == "yes"))
    table = pd.DataFrame(np.c_[context[Y] == "yes", context[NUMBERS]])
    assert_predicts_as(tabscope.audit(table, 0, table, model), model, context[NUMBERS].to_numpy())


@pytest.mark.parametrize("kind", ["polars", "numpy"])
def test_a_table_reaches_the_estimator_as_the_kind_that_it_was_given(context, query, kind):
    if kind == "polars":
        tables = [pl.from_pandas(t).cast({"region": pl.Categorical}) for t in (context, query)]
        step, target = FunctionTransformer(lambda x: x.select(pl.col("income").log())), Y
    else:
        tables = [np.c_[t[NUMBERS], t[Y] == "yes"] for t in (context, query)]
        step, target = FunctionTransformer(lambda x: np.log(x[:, :1])), 4
    result = tabscope.audit(tables[0], target, tables[1], make_pipeline(step, LogisticRegression()))
    twin = LogisticRegression().fit(np.log(context[["income"]]), context[Y])
    expected = twin.predict_proba(np.log(query[["income"]]))
    np.testing.assert_allclose(result.predictions.iloc[:, -2:], expected)


def test_a_fitted_one_gets_its_columns_in_its_order_whatever_their_role(context, query, other):
    def shown(table):
        return table.assign(fixed=1)[["fixed", *NUMBERS[::-1]]].rename(columns=str.upper)

    model = RandomForestClassifier(10, random_state=0).fit(shown(other), other[Y])
    result = tabscope.audit(context.assign(fixed=1), Y, query.assign(fixed=1), model, group="age")
    assert_predicts_as(result, model, shown(query))
    with pytest.raises(InputError, match="lacks the context's 'fixed'"):
        tabscope.audit(context.assign(fixed=1), Y, query, model)


class Rule:
    def predict(self, rows):
        return np.where(rows["income"] < 29_000, "yes", "no")


class Score:
    def predict_proba(self, rows):
        return 1 / (1 + (rows["income"] / 29_000) ** 5)


@pytest.mark.parametrize("model", [Rule(), Score()], ids=["predict", "predict_proba"])
def test_an_object_with_one_method_is_enough(context, query, model):
    result = tabscope.audit(context, Y, query, model)
    assert result.predictions["prediction"].tolist() == Rule().predict(query).tolist()
    assert ("brier" in result.metrics) == isinstance(model, Score)


def test_a_regressor_decides_the_task(context, query):
    context, query = (t[NUMBERS].assign(age=t["age"] // 10) for t in (context, query))
    result = tabscope.audit(context, "age", query, CatBoostRegressor(**QUIET))
    assert list(result.metrics) == [
        "mae",
        "rmse",
        "median_error",
        "mape",
        "r2",
        "bias",
        "calibration_ratio",
    ]


def test_our_own_estimator_is_given_the_context_unless_it_holds_other_rows(context, query):
    plain = tabscope.audit(context, Y, query).to_dict()
    for model in (tabscope.Classifier(), fit(tabscope.Classifier(), context[::-1])):
        assert tabscope.audit(context, Y, query, model).to_dict() == plain
    held_out = tabscope.audit(context, Y, model=fit(tabscope.Classifier(), context))
    assert held_out.to_dict() == tabscope.audit(context, Y).to_dict()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": LogisticRegression}, r"Pass an instance: LogisticRegression\(\)"),
        ({"model": {}}, "has no predict method"),
        ({"model": LogisticRegression()}, "failed to fit the context: could not convert"),
        ({"model": tabscope.Regressor(), "task": "classification"}, "is for regression"),
        ({"model": Rule(), "predictions": "p"}, "not both"),
        (
            {"predictions": {"yes": "income"}},
            "needs a probability from 0 to 1 in every row, and row 0",
        ),
        ({"predictions": "gappy"}, "row 7 has 'inf'"),
        ({"predictions": "q"}, "no column 'q'"),
        ({"predictions": []}, "CLASS=COLUMN for each of 'no', 'yes'"),
        ({"predictions": ["p", "gappy"]}, "CLASS=COLUMN once for each class"),
        ({"predictions": {"maybe": "p"}}, "CLASS=COLUMN for each"),
        ({"predictions": {"yes": "p", "no": "p"}}, "sum to 0.4, not 1"),
        ({"predictions": "p", "require": "mae<=1"}, "metric of a regression"),
        ({"predictions": "p", "require": "cost<=1"}, "needs the cost"),
        ({"predictions": "p", "cost": {"fn": -1}}, "No cost is negative"),
    ],
)
def test_what_cannot_be_audited_is_explained(context, options, message):
    table = context.assign(p=0.2, gappy=np.where(context.index == 7, np.inf, 0.2))
    with pytest.raises(InputError, match=message):
        tabscope.audit(table, Y, table, **options)


# ---- The context is the model's training rows


@pytest.mark.parametrize(
    ("make", "more"),
    [(pipeline, 0), (forest, 0), (forest, 300)],
    ids=["linear", "forest", "part of a forest's"],
)
def test_training_rows_are_noticed_and_do_not_flatter(context, query, other, make, more):
    model = fit(make(), pd.concat([context, other[:more]]).sample(frac=1, random_state=0))
    result = tabscope.audit(context, Y, x_of(query), FrozenEstimator(model) if more else model)
    assert accused(result)
    assert result.metrics["log_loss"]["reference"] > metrics.log_loss(
        context[Y], model.predict_proba(x_of(context))
    )
    assert result.metrics["error_rate"]["reference"] > 0.1
    assert_predicts_as(result, model, x_of(query))


@pytest.mark.parametrize("make", [pipeline, forest])
def test_a_model_fitted_on_many_other_rows_is_not_accused(context, query, loans, make):
    assert not accused(tabscope.audit(context, Y, x_of(query), fit(make(), loans(4000, 2))))


def test_nor_is_one_that_is_perfect_where_that_is_easy(loans, query):
    context, other = (
        t.assign(default=t["age"] + (t["debt"] > 0.5) * 99 > 45)
        for t in (loans(300), loans(4000, 2))
    )
    model = fit(pipeline(DecisionTreeClassifier(random_state=0)), other)
    assert model.score(x_of(context), context[Y]) == 1
    assert not accused(tabscope.audit(context, Y, x_of(query), model))


def test_a_rare_class_does_not_make_it_easy(loans, query):
    context = loans(600).assign(default=lambda t: np.where(t.index % 50, "no", "yes"))
    assert accused(tabscope.audit(context, Y, x_of(query), fit(forest(), context)))


def test_stored_predictions_of_training_rows_are_doubted_until_the_user_says(loans, query):
    model = fit(forest(), loans(300))
    tables = scored(loans(300), model), Y, scored(query, model)
    own = 1 - model.score(x_of(tables[0]).drop(columns="p"), tables[0][Y])
    for said, expected in {
        None: ["maybe_training_rows"],
        False: [],
        True: ["training_rows"],
    }.items():
        result = tabscope.audit(*tables, predictions="p", training_rows=said)
        codes = [flag["code"] for flag in result.to_dict()["flags"]]
        assert [code for code in codes if "training_rows" in code] == expected
        reference = result.metrics["error_rate"]["reference"]
        assert reference > 0.1 if said else reference == pytest.approx(own)


def test_rows_held_out_from_training_rows_are_not_scored(context):
    result = tabscope.audit(context, Y, model=fit(forest(), context))
    assert (accused(result), result.with_labels, result.to_dict()["observed"]) == (True, None, None)


# ---- Stored predictions


def scored(table, model):
    return table.assign(p=model.predict_proba(x_of(table))[:, 1])


def test_stored_predictions_give_every_metric_by_segment(context, query, other):
    model = fit(pipeline(), other)
    context, query = scored(context, model), scored(query, model)
    options = {"threshold": 0.3, "cost": {"fn": 5}, "require": ["auc>=0.999"], "segment": "region"}
    result = tabscope.audit(context, Y, query, predictions="p", **options)
    assert result.verdict != "reliable"
    assert "auc>=0.999" in result.to_dict()["requirements"]
    assert "p" not in result.to_label(3)
    data = result.to_dict()
    assert "p" not in [column["name"] for column in data["columns"] if column["used"]]
    for part in data["segments"]["estimates"]:
        assert part["metrics"].keys() == result.metrics.keys()
        for side, table in (("reference", context), ("observed", query)):
            rows = table[table["region"] == part["segment"]]
            bad, called = rows[Y] == "yes", rows["p"] >= 0.3
            expected = {
                "auc": metrics.roc_auc_score(bad, rows["p"]),
                "recall": metrics.recall_score(bad, called),
                "cost": (5 * (bad & ~called) + (called & ~bad)).mean(),
            }
            assert {n: part["metrics"][n][side] for n in expected} == pytest.approx(expected)


def test_a_column_per_class_on_the_command_line_is_a_mapping_in_python(
    run, context, query, tmp_path
):
    columns, paths = (
        {"North": "n", "South": "s", "East": "e"},
        [tmp_path / "c.csv", tmp_path / "q.csv"],
    )
    rng = np.random.default_rng(0)
    for table, path in zip((context, query), paths, strict=True):
        table[["n", "s", "e"]] = rng.dirichlet([1, 1, 1], len(table)).round(2)
        table.to_csv(path, index=False)
    named = [f"--predictions={name}={column}" for name, column in columns.items()]
    command = ("audit", paths[0], "--target", "region", "--query", paths[1], *named)
    assert run(*command, "--json", tmp_path / "a.json")[0] == 0
    result = tabscope.audit(paths[0], "region", paths[1], predictions=columns)
    assert json.loads((tmp_path / "a.json").read_text()) == result.to_dict()
    np.testing.assert_allclose(result.predictions["p(South)"], query["s"], atol=0.01)
    status, _, said = run(*command[:-1])
    assert (status, "for each of 'East', 'North', 'South'" in said) == (2, True)


def test_stored_values(context, query):
    context, query = (t.assign(guess=0.38 * t["income"]) for t in (context, query))
    found = tabscope.audit(context, "spending", query, predictions="guess").metrics["r2"]
    assert found["reference"] == pytest.approx(
        metrics.r2_score(context["spending"], context["guess"])
    )
    assert found["observed"] == pytest.approx(metrics.r2_score(query["spending"], query["guess"]))


# ---- The monitor


@pytest.mark.parametrize("kind", ["unfitted", "fitted"])
def test_a_monitor_of_an_estimator_carries_waiting_rows_on(context, loans, other, tmp_path, kind):
    stream = loans(70, 1).assign(key=range(70))
    model = forest() if kind == "unfitted" else fit(forest(), other)
    options = {"window": 30, "id": "key", "cost": ["fn=5"], "threshold": 0.3}
    first = tabscope.Monitor(context, Y, model=model, state=tmp_path, **options)
    assert (first.update(stream[:17]), first.waiting) == ([], 17)
    later = tabscope.Monitor(
        context, Y, model=pickle.loads(pickle.dumps(model)), state=tmp_path, **options
    )
    windows = later.update(stream[17:].iloc[:, ::-1])
    assert (len(windows), later.waiting, windows[0].topology) == (2, 10, None)
    audit = tabscope.audit(context, Y, stream[:30], model, id="key")
    assert windows[0].observed["value"] == audit.to_dict()["observed"]["value"]
    assert windows[0].estimate["value"] == pytest.approx(audit.estimate["value"])
    assert windows[0].metrics["cost"]["value"] > 0
    assert "in 2 windows" in later.to_html()
    with pytest.raises(InputError, match="another model"):
        tabscope.Monitor(context, Y, model=fit(pipeline(), other), state=tmp_path, **options)


def test_stored_predictions_are_monitored_across_processes(
    run, context, loans, other, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    model = fit(pipeline(), other)
    stream = x_of(scored(loans(120, 1), model)).assign(
        p=lambda t: t["p"].where(t.index < 60, 1 - t["p"])
    )
    for name, table in {"r": scored(context, model), "a": stream[:25], "b": stream[25:]}.items():
        table.to_csv(f"{name}.csv", index=False)
    command = [
        "monitor",
        "r.csv",
        "--target",
        Y,
        "--predictions",
        "p",
        "--window",
        "60",
        "--require",
        "auc>=0.6",
    ]
    subprocess.run(
        [sys.executable, "-m", "tabscope", *command, "a.csv", "--state", "kept"], check=True
    )
    assert run(*command, "b.csv", "--state", "kept", "--json", "parts.json")[0] == 0
    assert run(*command, "a.csv", "b.csv", "--json", "whole.json")[0] == 0
    parts, whole = (
        json.loads((tmp_path / f"{name}.json").read_text()) for name in ("parts", "whole")
    )
    assert parts == whole
    assert [window["verdict"] == "degraded" for window in whole["windows"]] == [False, True]
