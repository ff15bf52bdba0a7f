"""A fitted model is audited as it is, and its training rows are told from others."""

import pickle

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from checkpoints import checkpoint
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, GroupKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import tabscope
from tabscope import InputError
from tabscope.auditing.inputs import ModelAndContext
from tabscope.auditing.options import Options

LIGHTGBM = {"verbose": -1, "n_jobs": 1, "min_child_samples": 5}


def rows(count, seed, task="binary"):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(count, 3)), columns=["a", "b", "c"])
    signal = 2 * table["a"] - table["b"]
    if task == "regression":
        return table.assign(y=signal + 0.3 * rng.normal(size=count))
    if task == "three":
        return table.assign(y=np.digitize(signal + 0.5 * rng.normal(size=count), [-1, 1]))
    return table.assign(y=1 * (signal + rng.logistic(size=count) > 0))


TRAIN, CONTEXT, QUERY = rows(250, 0), rows(120, 1), rows(40, 2)


def x(table):
    return table.drop(columns="y")


def fit(model, table=TRAIN, **options):
    return model.fit(x(table), table["y"], **options)


def exposure(result):
    return [f["code"] for f in result.to_dict()["flags"] if "training_rows" in f["code"]]


def answers(result):
    return result.predictions["prediction"].astype(float).to_numpy()


def reference(result):
    return result.metrics["error_rate"]["reference"]


# ---- Wrappers


class Plain:
    def __init__(self, model):
        self.models = {"main": model}

    def predict(self, table):
        return self.models["main"].predict(table)

    def predict_proba(self, table):
        return self.models["main"].predict_proba(table)


class Holding(ClassifierMixin, BaseEstimator):
    """It has no attribute that ends in an underscore, so scikit-learn takes it for unfitted."""

    def __init__(self, model):
        self.model = model

    def fit(self, table, y):
        self.model.fit(table, y)
        return self

    def predict(self, table):
        return self.model.predict(table)


class Means(ClassifierMixin, BaseEstimator):
    def fit(self, table, y):
        self.means = table.groupby(y).mean().to_numpy()
        return self

    def predict(self, table):
        return (table.to_numpy() @ self.means.T).argmax(1)


class Flagged(Means):
    is_fitted = False

    def fit(self, table, y):
        self.is_fitted = True
        return super().fit(table, y)


WRAPPERS = {
    "threshold": lambda model: FixedThresholdClassifier(model, threshold=0.4),
    "frozen": FrozenEstimator,
    "threshold of a frozen one": lambda model: FixedThresholdClassifier(FrozenEstimator(model)),
    "calibration": lambda model: fit(CalibratedClassifierCV(FrozenEstimator(model)), rows(200, 5)),
    "pipeline": lambda model: Pipeline([("model", FrozenEstimator(model))]),
    "plain": Plain,
    "holding": Holding,
}
STALE = TRAIN.assign(y=1 * (TRAIN["a"] + TRAIN["c"] > 0))


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapper_of_a_fitted_model_is_not_refitted(wrapper):
    model = WRAPPERS[wrapper](fit(LogisticRegression(), STALE))
    before = pickle.dumps(model)
    result = tabscope.audit(CONTEXT.iloc[:, ::-1], "y", QUERY, model)
    np.testing.assert_array_equal(answers(result), model.predict(x(QUERY)))
    assert (exposure(result), pickle.dumps(model)) == ([], before)


@pytest.mark.parametrize("make", [Means, Flagged, lambda: Holding(LogisticRegression())])
def test_an_estimator_that_keeps_no_convention_is_told_fitted_from_unfitted(make):
    for model, frozen in ((make(), False), (fit(make(), STALE), True)):
        assert ModelAndContext(CONTEXT, "y", Options(model=model)).model.frozen == frozen


def test_a_wrapper_that_lacks_a_column_is_refused_and_not_refitted():
    model = FixedThresholdClassifier(fit(LogisticRegression()))
    with pytest.raises(InputError, match="failed to predict"):
        tabscope.audit(CONTEXT.drop(columns="c"), "y", model=model)


# ---- Training rows


def stopped_lightgbm():
    stopping = {"callbacks": [lightgbm.early_stopping(10, verbose=False)]}
    valid = {"eval_X": x(CONTEXT), "eval_y": CONTEXT["y"]}
    return fit(lightgbm.LGBMClassifier(n_estimators=300, **LIGHTGBM), **valid, **stopping)


def stopped_xgboost():
    model = xgboost.XGBClassifier(n_estimators=300, early_stopping_rounds=10, n_jobs=1)
    return fit(model, eval_set=[(x(CONTEXT), CONTEXT["y"])], verbose=False)


def stopped_catboost():
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    model = catboost.CatBoostClassifier(
        iterations=300, learning_rate=0.3, use_best_model=True, **quiet
    )
    return fit(model, eval_set=(x(CONTEXT), CONTEXT["y"]), early_stopping_rounds=10)


def forest():
    return fit(RandomForestClassifier(15, random_state=0))


@pytest.mark.parametrize(
    "make",
    [
        stopped_lightgbm,
        stopped_xgboost,
        stopped_catboost,
        lambda: stopped_lightgbm().booster_,
        lambda: stopped_xgboost().get_booster(),
        lambda: Plain(stopped_lightgbm()),
        *(lambda wrap=wrap: wrap(forest()) for wrap in WRAPPERS.values()),
    ],
    ids=["LightGBM", "XGBoost", "CatBoost", "native LightGBM", "native XGBoost", "both", *WRAPPERS],
)
def test_training_rows_of_early_stopped_and_wrapped_models_are_noticed(make):
    result = tabscope.audit(TRAIN, "y", x(QUERY), make())
    assert exposure(result) == ["training_rows"]
    assert reference(result) > 0.15


class Counting(LogisticRegression):
    fits = 0

    def fit(self, table, y):
        Counting.fits += 1
        return super().fit(table, y)


def test_an_honest_model_is_cleared_by_two_fits_at_most_and_by_the_users_word_with_none():
    model = fit(Counting(), rows(3000, 0))
    for said, most in ((None, 2), (False, 0)):
        Counting.fits = 0
        assert not exposure(tabscope.audit(CONTEXT, "y", QUERY, model, training_rows=said))
        assert Counting.fits <= most


def test_the_users_word_brings_the_copies_reference():
    said = tabscope.audit(CONTEXT, "y", QUERY, fit(LogisticRegression()), training_rows=True)
    copies = tabscope.audit(CONTEXT, "y", QUERY, LogisticRegression())
    assert (exposure(said), reference(said)) == (["training_rows"], reference(copies))


@pytest.mark.parametrize("noise", [0.3, 0])
def test_a_model_that_knows_more_than_the_table_keeps_its_reference(noise):
    def table(count, seed, miss):
        rng, table = np.random.default_rng(seed), rows(count, seed + 10)
        truth = 3 * table["a"] + 3 * rng.normal(size=count)
        y, score = (truth + spread * rng.normal(size=count) for spread in (noise, miss))
        return table.assign(y=y, score=score)

    context = table(300, 0, 0)
    result = tabscope.audit(context, "y", table(150, 1, 2), predictions="score")
    own = (context["y"] - context["score"]).abs().mean()
    assert result.metrics["mae"]["reference"] == pytest.approx(own)
    assert (exposure(result), result.verdict == "reliable") == (["maybe_training_rows"], False)


# ---- In-context estimators that hold rows


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_our_own_estimator_on_other_rows_is_audited_as_it_is(task):
    train, context, query = (rows(count, count, task) for count in (200, 100, 40))
    model = fit(tabscope.Classifier() if task == "binary" else tabscope.Regressor(), train)
    result = tabscope.audit(context, "y", query, model)
    np.testing.assert_allclose(answers(result), model.predict(x(query)), atol=1e-5)
    assert exposure(result) == []


@pytest.mark.parametrize("part", ["old", "new", "both"])
def test_an_adapted_classifier_is_audited_as_it_is_and_not_flattered_by_its_rows(part):
    new = rows(100, 3).assign(y=lambda table: 1 - table["y"])
    model = fit(tabscope.Classifier(), CONTEXT).adapt(x(new), new["y"])
    context = {"old": CONTEXT, "new": new, "both": pd.concat([CONTEXT, new])}[part]
    auditor = tabscope.Auditor(context, "y", model)
    result = auditor.audit(QUERY)
    np.testing.assert_allclose(
        result.predictions["p(1)"], model.predict_proba(x(QUERY))[:, 1], atol=1e-6
    )
    assert exposure(result) == ["training_rows"]

    fitted = auditor.assessor.fitted
    held = context.iloc[fitted.folds[0].held]
    old, new = (table[~table["a"].isin(held["a"])] for table in (CONTEXT, new))
    twin = fit(tabscope.Classifier(), old).adapt(x(new), new["y"])
    found = fitted.reference.prediction.distribution[: len(held)]
    np.testing.assert_allclose(found, twin.predict_proba(x(held)), atol=1e-5)


def test_rows_that_repeat_by_chance_are_not_taken_for_its_own():
    train, context = (rows(count, count).round() for count in (300, 200))
    assert exposure(tabscope.audit(context, "y", QUERY, fit(tabscope.Classifier(), train))) == []


def test_tabpfn_keeps_its_states_on_its_own_context_and_otherwise_its_rows(tmp_path):
    from tabpfn import TabPFNClassifier

    settings = {
        "model_path": checkpoint(tmp_path, "tabpfn_v2").removeprefix("tabpfn:"),
        "n_estimators": 1,
    }
    tables = [table.assign(site=table.index % 10) for table in (TRAIN[:60], CONTEXT[:60], QUERY)]
    for train, group_col, states in ((1, None, True), (0, None, False), (0, "site", False)):
        model = fit(TabPFNClassifier(**settings, device="cpu", group_col=group_col), tables[train])
        result = tabscope.audit(tables[1], "y", tables[2], model)
        expected = model.predict_proba(x(tables[2]))[:, 1]
        np.testing.assert_allclose(result.predictions["p(1)"], expected, atol=1e-5)
        assert (result.to_dict()["topology"] is not None) == states
    unfitted = TabPFNClassifier(**settings, device="cpu", group_col="site")
    result = tabscope.audit(tables[1], "y", tables[2], unfitted, group="site")
    expected = fit(unfitted, tables[1]).predict_proba(x(tables[2]))[:, 1]
    np.testing.assert_allclose(result.predictions["p(1)"], expected, atol=1e-5)


# ---- Native boosters, and scores


def native(library, task, train):
    """A model that was trained on its own order of columns, and a function for its outputs."""
    order, y = ["b", "c", "a"], train["y"]
    if library == "LightGBM":
        settings = (
            {"objective": "multiclass", "num_class": 3} if task == "three" else {"objective": task}
        )
        model = lightgbm.train(settings | LIGHTGBM, lightgbm.Dataset(train[order], y), 10)
        return model, lambda table: model.predict(table[order])
    if library == "XGBoost":
        settings = {"objective": "multi:softmax", "num_class": 3} if task == "three" else {}
        model = xgboost.train(settings | {"nthread": 1}, xgboost.DMatrix(train[order], y), 10)
        return model, lambda table: model.predict(xgboost.DMatrix(table[order]))
    settings = {"loss_function": "MultiClass" if task == "three" else "RMSE", "iterations": 10}
    model = catboost.CatBoost(settings | {"verbose": 0, "allow_writing_files": False})
    return model.fit(train[order], y), lambda table: model.predict(table[order])


@pytest.mark.parametrize("task", ["three", "regression"])
@pytest.mark.parametrize("library", ["LightGBM", "XGBoost", "CatBoost"])
def test_a_native_booster_gives_classes_or_values(library, task):
    train, context, query = (rows(count, count, task) for count in (300, 100, 40))
    model, alone = native(library, task, train)
    expected = alone(query) if alone(query).ndim == 1 else alone(query).argmax(1)
    np.testing.assert_allclose(answers(tabscope.audit(context, "y", query, model)), expected)


def test_a_boosters_numbers_are_the_sorted_labels_only_if_its_predictions_bear_that_out():
    model, alone = native("LightGBM", "binary", TRAIN)
    context, query = (t.assign(y=np.where(t["y"], "yes", "no")) for t in (CONTEXT, QUERY))
    result = tabscope.audit(context, "y", query, model)
    np.testing.assert_allclose(result.predictions["p(yes)"], alone(QUERY))
    with pytest.raises(InputError, match="Give the target as those numbers"):
        tabscope.audit(CONTEXT.assign(y=np.where(CONTEXT["y"], "bad", "good")), "y", model=model)


def test_pairwise_margins_are_no_class_scores():
    train, context, query = (rows(count, count, "three") for count in (300, 100, 60))
    pairwise, per_class = (
        fit(make_pipeline(StandardScaler(), SVC(decision_function_shape=shape)), train)
        for shape in ("ovo", "ovr")
    )
    scores = special.softmax(per_class.decision_function(x(query)), 1)
    result = tabscope.audit(context, "y", query, pairwise)
    expected = roc_auc_score(query["y"], scores, multi_class="ovr")
    assert result.metrics["auc"]["observed"] == pytest.approx(expected, abs=0.01)
    assert pairwise[-1].decision_function_shape == "ovo"


class Gappy:
    def predict_proba(self, table):
        return special.expit(2 * table["a"] - table["b"])


class GappyValues:
    def predict(self, table):
        return 2 * table["a"] - table["b"]


@pytest.mark.parametrize(("model", "task"), [(Gappy(), "binary"), (GappyValues(), "regression")])
def test_a_few_rows_without_an_answer_are_flagged_in_a_query_and_refused_in_a_context(model, task):
    context, query = rows(100, 1, task), rows(100, 2, task)
    query.loc[[3, 90], "a"] = np.nan
    flags = tabscope.audit(context, "y", query, model).to_dict()["flags"]
    assert [flag["rows"] for flag in flags if flag["code"] == "missing_prediction"] == [[3, 90]]
    with pytest.raises(InputError, match="no prediction for 2 of the context's rows"):
        tabscope.audit(query, "y", context, model)


# ---- Copies


@pytest.mark.parametrize("in_a_pipeline", [False, True])
def test_a_grouped_search_is_given_the_groups(in_a_pipeline):
    search = GridSearchCV(LogisticRegression(), {"C": [1.0]}, cv=GroupKFold(3))
    model = make_pipeline(StandardScaler(), search) if in_a_pipeline else search
    result = tabscope.audit(
        CONTEXT.assign(site=CONTEXT.index // 5), "y", QUERY, model, group="site"
    )
    twin = make_pipeline(StandardScaler() if in_a_pipeline else None, LogisticRegression())
    np.testing.assert_allclose(
        result.predictions["p(1)"], fit(twin, CONTEXT).predict_proba(x(QUERY))[:, 1]
    )


@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingClassifier(max_iter=5),
        GridSearchCV(lightgbm.LGBMClassifier(n_estimators=5, **LIGHTGBM), {"max_depth": [2]}, cv=2),
        xgboost.XGBClassifier(n_estimators=5, n_jobs=1, enable_categorical=True),
    ],
    ids=["HistGradientBoosting", "LightGBM in a search", "XGBoost"],
)
def test_an_unfitted_booster_gets_a_files_text_as_categories(tmp_path, model):
    table = CONTEXT.assign(shop=np.where(CONTEXT["y"], "north", "south"))
    table.to_csv(tmp_path / "table.csv", index=False)
    result = tabscope.audit(tmp_path / "table.csv", "y", model=model)
    assert result.to_dict()["observed"]["value"] == 0


def test_no_audit_writes_a_folder_or_prints(tmp_path, monkeypatch, capfd):
    model = catboost.CatBoostClassifier(iterations=3, thread_count=1, train_dir=tmp_path / "logs")
    fit(model, verbose=0).save_model(tmp_path / "model.cbm")
    (tmp_path / "clean").mkdir()
    monkeypatch.chdir(tmp_path / "clean")
    loaded = catboost.CatBoostClassifier().load_model(tmp_path / "model.cbm")
    assert exposure(tabscope.audit(TRAIN, "y", QUERY, loaded)) == ["training_rows"]
    unfitted = catboost.CatBoostClassifier(iterations=3, thread_count=1)
    tabscope.audit(CONTEXT, "y", QUERY, make_pipeline(StandardScaler(), unfitted, memory="cache"))
    assert (list((tmp_path / "clean").iterdir()), capfd.readouterr().out) == ([], "")
