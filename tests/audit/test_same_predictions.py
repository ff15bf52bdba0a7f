"""A model predicts in an audit, and in a monitor, what it predicts alone, whatever the source."""

import itertools
from functools import cache

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import skrub
import xgboost
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import tabscope
from tabscope import InputError
from tabscope.auditing.inputs import ModelAndContext
from tabscope.auditing.options import Options

SHOPS = {"?": -2.0, "north ": 2.0, "South": -1.0, "west": 1.0}
BRANCHES = {10: 1.5, 20: -1.5, 30: 1.0, 40: -1.0}
COLUMNS = ["branch", "visits", "shop", "the size"]  # the model's order, which is not the table's
CATEGORIES = ["branch", "shop"]
LIGHTGBM = {"verbose": -1, "n_jobs": 1, "min_child_samples": 5, "min_data_per_group": 5}
CATBOOST = {"iterations": 8, "verbose": 0, "thread_count": 1, "allow_writing_files": False}


def rows(count, seed):
    """Text that a reader might clean, numbered categories, and whole numbers with gaps."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "the size": rng.normal(size=count).round(3),
            "shop": rng.choice(list(SHOPS), count),
            "visits": np.where(rng.random(count) < 0.1, np.nan, rng.integers(9, size=count)),
            "branch": rng.choice(list(BRANCHES), count),
        }
    )
    signal = table["the size"] + table["shop"].map(SHOPS) + table["branch"].map(BRANCHES)
    signal += 0.3 * (table["visits"].fillna(9) - 4)
    return table.assign(y=1 * (signal + rng.logistic(size=count) > 0))


TRAIN, CONTEXT = rows(400, 0), rows(100, 1)
QUERY = rows(90, 2).query("shop != '?' and branch != 10")[:30]  # the first of each is absent


def plain(table):
    return table[COLUMNS]


def coded(table):
    return plain(table).astype({name: TRAIN[name].astype("category").dtype for name in CATEGORIES})


def encoder():
    text = make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder(handle_unknown="ignore"))
    return make_column_transformer(
        (text, ["shop"]), (OneHotEncoder(), ["branch"]), remainder=SimpleImputer()
    )


def passed_on():
    columns = make_column_transformer(("passthrough", CATEGORIES), remainder=SimpleImputer())
    return columns.set_output(transform="pandas")


def lgbm():
    return lightgbm.LGBMClassifier(n_estimators=8, **LIGHTGBM)


def xgb():
    return xgboost.XGBClassifier(n_estimators=8, n_jobs=1, enable_categorical=True)


def searched(model, **grid):
    return GridSearchCV(model, grid, cv=2)


def estimator(model, shown, **fitting):
    model.fit(shown(TRAIN), TRAIN["y"], **fitting)
    return model, lambda table: model.predict_proba(shown(table))[:, 1]


def native_lightgbm():
    data = lightgbm.Dataset(coded(TRAIN), TRAIN["y"])
    model = lightgbm.train(LIGHTGBM | {"objective": "binary"}, data, 8)
    model = lightgbm.Booster(model_str=model.model_to_string())  # as one that is loaded from a file
    return model, lambda table: model.predict(coded(table))


def native_xgboost():
    def matrix(table):
        return xgboost.DMatrix(coded(table), table["y"], enable_categorical=True)

    model = xgboost.train({"objective": "binary:logistic", "nthread": 1}, matrix(TRAIN), 8)
    return model, lambda table: model.predict(matrix(table))


def native_catboost():
    model = catboost.CatBoost(CATBOOST | {"loss_function": "Logloss"})
    model.fit(plain(TRAIN), TRAIN["y"], cat_features=CATEGORIES)
    return model, lambda table: model.predict(plain(table), prediction_type="Probability")[:, 1]


MODELS = {
    "pipeline": lambda: estimator(make_pipeline(encoder(), LogisticRegression()), plain),
    "pipeline in a search": lambda: estimator(
        searched(make_pipeline(encoder(), LogisticRegression()), logisticregression__C=[1]), plain
    ),
    "HistGradientBoosting": lambda: estimator(HistGradientBoostingClassifier(max_iter=8), coded),
    "LightGBM": lambda: estimator(lgbm(), coded),
    "LightGBM in a search": lambda: estimator(searched(lgbm(), num_leaves=[8]), coded),
    "LightGBM in a pipeline": lambda: estimator(make_pipeline(passed_on(), lgbm()), coded),
    "native LightGBM": native_lightgbm,
    "XGBoost": lambda: estimator(xgb(), coded),
    "XGBoost in a search": lambda: estimator(searched(xgb(), max_depth=[3]), coded),
    "XGBoost in a pipeline": lambda: estimator(make_pipeline(passed_on(), xgb()), coded),
    "native XGBoost": native_xgboost,
    "CatBoost": lambda: estimator(
        catboost.CatBoostClassifier(**CATBOOST), plain, cat_features=CATEGORIES
    ),
    "CatBoost in a search": lambda: estimator(
        searched(catboost.CatBoostClassifier(**CATBOOST), depth=[3]), plain, cat_features=CATEGORIES
    ),
    "CatBoost in a pipeline": lambda: estimator(
        make_pipeline(
            FunctionTransformer(), catboost.CatBoostClassifier(cat_features=CATEGORIES, **CATBOOST)
        ),
        plain,
    ),
    "native CatBoost": native_catboost,
}


@cache
def fitted(name):
    """The model, and a function that gives its probabilities of a table when it is used alone."""
    return MODELS[name]()


def source(kind, table, path):
    whole = table.astype({"visits": "Int64"}) if "visits" in table else table
    path = path.with_suffix("." + kind)
    if kind in ("csv", "xlsx"):
        (whole.to_csv if kind == "csv" else whole.to_excel)(path, index=False)
    elif kind == "parquet":
        pl.from_pandas(whole).write_parquet(path)  # with no word of pandas' types
    elif kind == "jsonl":
        whole.to_json(path, orient="records", lines=True)
    elif kind == "polars":
        return pl.from_pandas(whole)
    elif kind == "arrow-backed":
        return whole.convert_dtypes(dtype_backend="pyarrow")
    else:
        return table.to_numpy() if kind == "array" else table
    return path


KINDS = ["pandas", "arrow-backed", "polars", "parquet", "csv", "xlsx", "jsonl"]
PAIRS = [(kind, kind) for kind in KINDS]
PAIRS += [("pandas", kind) for kind in ("csv", "polars", "array")]
PAIRS += [("csv", "pandas"), ("csv", "polars"), ("parquet", "xlsx"), ("polars", "csv")]


def sources(pair, folder, context=CONTEXT, query=QUERY):
    return source(pair[0], context, folder / "context"), source(pair[1], query, folder / "query")


def predicted(model, context, query):
    """What an audit would be told of the context and of the query, without the rest of its work."""
    inputs = ModelAndContext(context, "y", Options(model=model))
    predictor = inputs.model.condition(inputs.context, 0)
    samples = inputs.context, inputs.read_query(query).sample
    return [predictor.predict(sample).distribution[:, -1] for sample in samples]


@pytest.mark.parametrize("pair", PAIRS, ids="+".join)
@pytest.mark.parametrize("name", MODELS)
def test_every_library_from_every_source(tmp_path, name, pair):
    model, alone = fitted(name)
    of_context, of_query = predicted(model, *sources(pair, tmp_path))
    np.testing.assert_allclose(of_context, alone(CONTEXT), atol=1e-6)
    np.testing.assert_allclose(of_query, alone(QUERY), atol=1e-6)


@pytest.mark.parametrize(("name", "pair"), zip(MODELS, itertools.cycle(PAIRS)), ids=str)
@pytest.mark.slow
def test_a_whole_audit_and_a_monitor_of_each(tmp_path, monkeypatch, name, pair):
    model, alone = fitted(name)
    context, query = sources(pair, tmp_path)
    monkeypatch.chdir(tmp_path)
    files = set(tmp_path.iterdir())
    result = tabscope.audit(context, "y", query, model)
    np.testing.assert_allclose(result.predictions["p(1)"], alone(QUERY), atol=1e-6)
    assert not [flag for flag in result.to_dict()["flags"] if "training_rows" in flag["code"]]
    (window,) = tabscope.Monitor(context, "y", model=model, window=len(QUERY)).update(query)
    expected = metrics.log_loss(QUERY["y"], alone(QUERY))
    assert window.metrics["log_loss"]["observed"] == pytest.approx(expected, rel=1e-4)
    assert set(tmp_path.iterdir()) == files


@pytest.mark.parametrize("name", ["HistGradientBoosting", "native XGBoost", "CatBoost in a search"])
def test_a_copy_gets_a_files_columns_as_the_model_did_and_so_shows_its_training_rows(
    tmp_path, name
):
    context, query = sources(("csv", "csv"), tmp_path, context=TRAIN)
    flags = tabscope.audit(context, "y", query, fitted(name)[0]).to_dict()["flags"]
    assert "training_rows" in [flag["code"] for flag in flags]


@pytest.mark.parametrize(
    "fit",
    [
        lambda x, y: lgbm().fit(x, y),
        lambda x, y: lgbm().fit(x, y).booster_,
        lambda x, y: xgb().fit(x, y),
        lambda x, y: xgb().fit(x, y).get_booster(),
    ],
    ids=["LightGBM", "native LightGBM", "XGBoost", "native XGBoost"],
)
@pytest.mark.parametrize("pair", [("array", "array"), ("csv", "csv")], ids="+".join)
def test_one_that_was_fitted_on_an_array(tmp_path, fit, pair):
    train, context, query = (t.drop(columns="shop") for t in (TRAIN, CONTEXT, QUERY))
    model = fit(train.to_numpy()[:, :3], train["y"])
    context, given = sources(pair, tmp_path, context, query)
    result = tabscope.audit(context, 3 if pair[0] == "array" else "y", given, model)
    x = query.to_numpy()[:, :3]
    if hasattr(model, "predict_proba"):
        expected = model.predict_proba(x)[:, 1]
    else:
        expected = getattr(model, "inplace_predict", model.predict)(x)
    np.testing.assert_allclose(result.predictions.iloc[:, -1], expected, atol=1e-6)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("make", [lgbm, xgb])
def test_a_booster_keeps_its_own_order_of_categories(tmp_path, make, ordered):
    if make is xgb and not hasattr(xgboost.Booster, "get_categories"):
        pytest.skip("XGBoost keeps its categories from version 3.1 on")
    types = {"shop": list(SHOPS)[::-1], "branch": list(BRANCHES)[::-1]}
    types = {name: pd.CategoricalDtype(values, ordered) for name, values in types.items()}
    model, alone = estimator(make(), lambda table: plain(table).astype(types))
    found = predicted(model, *sources(("csv", "csv"), tmp_path))[1]
    np.testing.assert_allclose(found, alone(QUERY), atol=1e-6)


@pytest.mark.parametrize("kind", ["pandas", "csv"])
def test_a_pipeline_that_makes_its_own_categories_gets_the_numbers(tmp_path, kind):
    def binned(table):
        return pd.cut(table["the size"], [-9, -1, 0, 1, 9], labels=list("abcd")).to_frame()

    model, alone = estimator(make_pipeline(FunctionTransformer(binned), lgbm()), plain)
    found = predicted(model, *sources((kind, kind), tmp_path))[1]
    np.testing.assert_allclose(found, alone(QUERY), atol=1e-6)


@pytest.mark.parametrize("pair", [("csv", "csv"), ("polars", "xlsx")], ids="+".join)
def test_an_adapted_classifier_from_files(tmp_path, pair):
    model = tabscope.Classifier().fit(plain(CONTEXT), CONTEXT["y"])
    model.adapt(plain(TRAIN[:50]), TRAIN["y"][:50])
    context, query = sources(pair, tmp_path)
    result = tabscope.audit(context, "y", query, model)
    expected = model.predict_proba(plain(QUERY))[:, 1]
    np.testing.assert_allclose(result.predictions["p(1)"], expected, atol=1e-5)
    assert "training_rows" in [flag["code"] for flag in result.to_dict()["flags"]]
    (window,) = tabscope.Monitor(context, "y", model=model, window=len(QUERY)).update(query)
    loss = metrics.log_loss(QUERY["y"], expected)
    assert window.metrics["log_loss"]["observed"] == pytest.approx(loss, rel=1e-4)


def test_xgboost_that_keeps_only_codes_needs_a_context_with_every_category(tmp_path):
    codes = coded(TRAIN).assign(**{name: coded(TRAIN)[name].cat.codes for name in CATEGORIES})
    kinds = {"feature_names": COLUMNS, "feature_types": ["c", "q", "c", "q"]}
    matrix = xgboost.DMatrix(codes.to_numpy(), TRAIN["y"], **kinds)
    model = xgboost.train({"objective": "binary:logistic", "nthread": 1}, matrix, 8)
    found = predicted(model, *sources(("csv", "csv"), tmp_path))[1]
    expected = model.predict(xgboost.DMatrix(coded(QUERY), enable_categorical=True))
    np.testing.assert_allclose(found, expected, atol=1e-6)
    notes = tabscope.audit(CONTEXT, "y", QUERY, model).to_dict()["notes"]
    assert any("'branch', 'shop', which were taken to be in sorted" in note for note in notes)
    with pytest.raises(InputError, match="only by their codes"):
        predicted(model, *sources(("csv", "csv"), tmp_path, context=QUERY))


# ---- Where readers differ, the model shows which one it was fitted on


def read_as_written(path):
    return pd.read_csv(path, keep_default_na=False, na_values="")


READERS = {
    "read_csv": pd.read_csv,
    "as written": read_as_written,
    "read_table": tabscope.read_table,
}
SPELLINGS = {
    "gap words": ["N/A", "None", "null", "west"],
    "spaces": [" east", "north ", "?", "west"],
    "both": ["None", "north ", "?", np.nan],
    "zeros": ["007", "010", "300", "042"],
    "flags": [True, False, True, False],
}


def one_hot(columns):
    steps = SimpleImputer(strategy="constant"), OneHotEncoder(handle_unknown="ignore")
    as_objects = FunctionTransformer(lambda x: x.astype(object))
    encoding = make_column_transformer((make_pipeline(as_objects, *steps), columns))
    return make_pipeline(encoding, DecisionTreeClassifier(random_state=0))


def respelt(folder, spellings):
    shops = dict(zip(SHOPS, spellings, strict=True))
    tables = {"train": TRAIN, "context": CONTEXT, "query": rows(60, 2)}
    return [
        source("csv", table.assign(shop=table["shop"].map(shops)), folder / name)
        for name, table in tables.items()
    ]


@pytest.mark.parametrize("spellings", SPELLINGS)
@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("library", ["scikit-learn", "LightGBM", "CatBoost"])
def test_a_file_is_read_as_it_was_for_the_model(tmp_path, library, reader, spellings):
    train, context, query = respelt(tmp_path, SPELLINGS[spellings])
    as_text = FunctionTransformer(lambda x: x.astype(object).fillna("gap").astype(str))
    model, types = {
        "scikit-learn": (make_pipeline(as_text, one_hot(["shop"])), {}),
        "LightGBM": (lgbm(), {"shop": "category"}),
        "CatBoost": (
            make_pipeline(as_text, catboost.CatBoostClassifier(cat_features=["shop"], **CATBOOST)),
            {},
        ),
    }[library]

    def held(path):
        return READERS[reader](path)[["shop"]].astype(types)

    model.fit(held(train), TRAIN["y"])
    for path, found in zip((context, query), predicted(model, context, query), strict=True):
        np.testing.assert_allclose(found, model.predict_proba(held(path))[:, 1])


def test_digits_stay_text_for_a_model_that_knows_them_so(tmp_path):
    train, context, query = respelt(tmp_path, ["1", "2", "3", "4"])
    encoding = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["shop"]))
    model = make_pipeline(encoding, LogisticRegression())
    model.fit(pd.read_csv(train, dtype={"shop": str}), TRAIN["y"])
    expected = model.predict_proba(pd.read_csv(query, dtype={"shop": str}))[:, 1]
    np.testing.assert_allclose(predicted(model, context, query)[1], expected)


def test_stray_spaces_in_a_query_reach_the_model_and_spaces_throughout_are_refused(tmp_path):
    train, context, query = (pd.read_csv(path) for path in respelt(tmp_path, list("abcd")))
    model = one_hot(["shop"]).fit(train[["shop"]], train["y"])
    stray = query.assign(shop=query["shop"].replace({"b": "b "}))
    found = predicted(model, context, source("csv", stray, tmp_path / "stray"))[1]
    np.testing.assert_allclose(found, model.predict_proba(stray[["shop"]])[:, 1])
    padded = source("csv", query.assign(shop=" " + query["shop"]), tmp_path / "padded")
    with pytest.raises(InputError, match=r"'shop' .* have spaces around them"):
        predicted(model, context, padded)


# ---- Times


def visits(count, seed, days=50):
    """The label follows the local hour. The clocks go forward on the 70th day."""
    rng = np.random.default_rng(seed)
    hours = pd.to_timedelta(rng.integers(0, 24 * days, count), "h")
    at = pd.Timestamp("2024-01-01", tz="America/Denver") + hours
    return pd.DataFrame({"at": at, "y": 1 * ((at.hour >= 9) & (at.hour < 18))})


def by_the_hour(train):
    hour = make_column_transformer((skrub.DatetimeEncoder(add_total_seconds=False), "at"))
    model = make_pipeline(hour, DecisionTreeClassifier(max_depth=2, random_state=0))
    return model.fit(train[["at"]], train["y"])


@pytest.mark.parametrize("pair", [("parquet", "parquet"), ("polars", "csv"), ("pandas", "csv")])
def test_times_keep_their_zone(tmp_path, pair):
    model, query = by_the_hour(visits(300, 0, 200)), visits(60, 2, 200)
    found = predicted(model, *sources(pair, tmp_path, visits(100, 1, 200), query))[1]
    np.testing.assert_array_equal(found, query["y"])


def test_times_without_an_offset_are_on_the_contexts_clock(tmp_path):
    model, query = by_the_hour(visits(300, 0)), visits(60, 2)
    bare = source("csv", query.assign(at=query["at"].dt.tz_localize(None)), tmp_path / "query")
    np.testing.assert_array_equal(predicted(model, visits(100, 1), bare)[1], query["y"])


def test_times_in_a_file_are_text_or_dates_as_the_model_takes_them(tmp_path):
    train, context, query = (visits(count, count) for count in (300, 100, 60))
    hour = FunctionTransformer(lambda x: x["at"].str[11:13].astype(int).to_frame())
    model = make_pipeline(hour, DecisionTreeClassifier())
    model.fit(train[["at"]].astype(str), train["y"])
    files = sources(("csv", "csv"), tmp_path, context, query)
    np.testing.assert_array_equal(predicted(model, *files)[1], query["y"])

    train, context, query = (
        t.assign(at=t["at"].dt.tz_localize(None)) for t in (train, context, query)
    )
    files = sources(("csv", "xlsx"), tmp_path, context, query)
    np.testing.assert_array_equal(predicted(by_the_hour(train), *files)[1], query["y"])


@pytest.mark.parametrize("days", [50, 200])
def test_a_file_that_leaves_the_models_clock_open_is_refused(tmp_path, days):
    files = sources(("csv", "csv"), tmp_path, visits(100, 1, days), visits(60, 2, days))
    with pytest.raises(InputError, match=r"more than one way.*'at'"):
        predicted(by_the_hour(visits(300, 0, days)), *files)
