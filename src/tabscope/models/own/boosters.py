"""LightGBM, XGBoost and CatBoost: their native models, and the columns that they take as categories."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from tabscope.core.errors import InputError
from tabscope.core.results import TaskName
from tabscope.models.own.parts import comes_from, own_names, parts_of
from tabscope.tables.table import loose

_FOR_CLASSES = ("binary", "multiclass", "multi:", "Logloss", "MultiClass", "Focal")
_FOR_EITHER = ("cross_entropy", "reg:logistic", "CrossEntropy", "custom")
# Settings that name a dataset's columns or a validation set, neither of which a copy has.
_NOT_FOR_A_COPY = ("categorical_", "early_stop", "n_iter_no_change", "num_iterations")


@dataclass
class Booster:
    """A library's native model behind scikit-learn's methods. It knows classes only by number."""

    native: Any
    classes_: list[Any] = field(default_factory=list)  # the label of each number; none for values

    @property
    def objective(self) -> str:
        """The library's name for the loss that it was trained on."""
        raise NotImplementedError

    def outputs(self, rows: Any) -> np.ndarray:
        """Values, the second class's probability, or each class's."""
        raise NotImplementedError

    def trained(self, rows: Any, y: np.ndarray) -> Any:
        """A new native model with the same settings and number of rounds."""
        raise NotImplementedError

    @property
    def task(self) -> TaskName | None:
        """What its objective is for, unless it serves both tasks."""
        if self.objective.startswith(_FOR_EITHER):
            return None
        return "classification" if self.objective.startswith(_FOR_CLASSES) else "regression"

    def refitted(self, rows: Any, labels: pd.Series) -> Self:
        """A copy that is trained on these rows."""
        y = pd.Index(self.classes_).get_indexer(labels) if self.classes_ else labels.to_numpy(float)
        return replace(self, native=self.trained(rows, y))

    def predict_proba(self, rows: Any) -> np.ndarray:
        """Probabilities (rows, classes)."""
        outputs = self.outputs(rows)
        return np.column_stack([1 - outputs, outputs]) if outputs.ndim == 1 else outputs

    def predict(self, rows: Any) -> np.ndarray:
        """The likeliest class, or the value."""
        if not self.classes_:
            return self.outputs(rows)
        return np.array(self.classes_, object)[self.predict_proba(rows).argmax(1)]


class _LightGBM(Booster):
    @property
    def feature_names_in_(self) -> list[str]:
        return list(self.native.feature_name())

    @property
    def objective(self) -> str:
        return str(self.native.dump_model(num_iteration=1).get("objective", "custom"))

    def outputs(self, rows: Any) -> np.ndarray:
        return np.asarray(self.native.predict(rows))

    def trained(self, rows: Any, y: np.ndarray) -> Any:
        import lightgbm

        given = self.native.params.items()
        settings = {name: value for name, value in given if not name.startswith(_NOT_FOR_A_COPY)}
        rounds = self.native.current_iteration()
        return lightgbm.train(settings | {"verbosity": -1}, lightgbm.Dataset(rows, y), rounds)


class _XGBoost(Booster):
    @property
    def feature_names_in_(self) -> list[str] | None:
        return self.native.feature_names

    @property
    def objective(self) -> str:
        return str(json.loads(self.native.save_config())["learner"]["objective"]["name"])

    def outputs(self, rows: Any) -> np.ndarray:
        import xgboost

        matrix = xgboost.DMatrix(rows, enable_categorical=True)
        named = hasattr(rows, "columns")
        if self.objective == "multi:softmax":  # which would give the class alone
            margins = self.native.predict(matrix, output_margin=True, validate_features=named)
            return np.asarray(special.softmax(margins, 1))
        outputs = self.native.predict(matrix, validate_features=named)
        return np.asarray(special.expit(outputs) if "logitraw" in self.objective else outputs)

    def trained(self, rows: Any, y: np.ndarray) -> Any:
        import xgboost

        matrix = xgboost.DMatrix(rows, y, enable_categorical=True)
        copy = xgboost.Booster(cache=[matrix])
        copy.load_config(self.native.save_config())
        for number in range(self.native.num_boosted_rounds()):
            copy.update(matrix, number)
        return copy


class _CatBoost(Booster):
    @property
    def feature_names_in_(self) -> list[str]:
        return list(self.native.feature_names_)

    @property
    def objective(self) -> str:
        return str(self.native.get_all_params()["loss_function"])

    def outputs(self, rows: Any) -> np.ndarray:
        kind = "Probability" if self.classes_ else "RawFormulaVal"
        return np.asarray(self.native.predict(rows, prediction_type=kind))

    def trained(self, rows: Any, y: np.ndarray) -> Any:
        return fresh_catboost(self.native).fit(rows, y)


def _is_native_lightgbm(model: Any) -> bool:
    return comes_from(model, "lightgbm") and hasattr(model, "dump_model")


def _is_native_xgboost(model: Any) -> bool:
    return comes_from(model, "xgboost") and hasattr(model, "save_config")


def as_estimator(model: Any) -> Any:
    """A native model as a ``Booster``. Anything else is returned as it is."""
    if _is_native_lightgbm(model):
        return _LightGBM(model)
    if _is_native_xgboost(model):
        return _XGBoost(model)
    if comes_from(model, "catboost") and not hasattr(model, "score") and model.is_fitted():
        return _CatBoost(model, list(model.classes_))
    return model


def fresh_catboost(model: Any) -> Any:
    """An unfitted copy that writes no files. That of a fitted model grows as many trees as it has."""
    settings = model.get_params()
    dropped = ["verbose", "silent", "logging_level", "verbose_eval"]
    changes = {"allow_writing_files": False, "logging_level": "Silent"}
    if model.is_fitted():
        dropped += ["n_estimators", "num_boost_round", "num_trees", "eta", "use_best_model"]
        dropped += ["early_stopping_rounds", "od_type", "od_wait", "od_pval"]
        changes |= {"iterations": model.tree_count_, "learning_rate": model.learning_rate_}
        chosen = model.get_all_params()  # these defaults depend on the number of trees
        tied = chosen.keys() & {"leaf_estimation_iterations", "max_ctr_complexity"}
        changes |= {name: chosen[name] for name in tied}
        changes["cat_features"] = model.get_cat_feature_indices()  # ``fit`` may have been told
    fresh = type(model)()
    fresh.set_params(**{name: settings[name] for name in settings if name not in dropped} | changes)
    return fresh


def is_text(column: pd.Series) -> bool:
    """Whether it holds strings, and is not of pandas' type for categories."""
    return bool(pd.api.types.infer_dtype(column) == "string")


def _holds_numbers(column: pd.Series) -> bool:
    return not is_text(column) and column.dtype != "category"


def with_plain_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """With floats for numbers that are Arrow's or Python's, which a booster refuses."""
    frame = frame.copy(deep=False)
    for name, column in frame.items():
        foreign = column.dtype == object or isinstance(column.dtype, pd.ArrowDtype)
        if foreign and pd.api.types.infer_dtype(column) in (
            "integer",
            "floating",
            "boolean",
            "empty",
        ):
            frame[name] = column.to_numpy(float, na_value=np.nan)
    return frame


def _columns_named(names: list[str], frame: pd.DataFrame) -> list[Any]:
    """For each name, the frame's column or None. A ColumnTransformer puts a prefix to its names."""
    columns = {loose(name): name for name in frame.columns}
    return [columns.get(loose(name), columns.get(loose(name.split("__")[-1]))) for name in names]


def _fills(column: pd.Series, categories: list[Any]) -> bool:
    """Whether its values and these categories are mostly the same."""
    values = set(column.dropna().unique())
    return len(values & set(categories)) > len(values | set(categories)) / 2


def _of_lightgbm(booster: Any, frame: pd.DataFrame) -> dict[Any, list[Any] | None]:
    """It keeps a list for each column of pandas' categories, in order, but not whose it is."""
    lists = booster.pandas_categorical or []
    declared = booster.params.get("categorical_column") or booster.params.get("categorical_feature")
    found = _columns_named(booster.feature_name(), frame)
    names = {place: name for place, name in enumerate(found) if name is not None}
    columns = [
        name
        for place, name in names.items()
        if place in (declared or []) or not _holds_numbers(frame[name])
    ]
    # Numbers may have been declared as codes themselves, and ordered categories are not declared.
    if lists and len(columns) != len(lists):
        columns = [
            name
            for name in names.values()
            if not _holds_numbers(frame[name]) or any(_fills(frame[name], own) for own in lists)
        ]
    return dict(zip(columns, lists, strict=True)) if len(columns) == len(lists) else {}


def _of_xgboost(booster: Any, frame: pd.DataFrame) -> dict[Any, list[Any] | None]:
    """It keeps the categories themselves from version 3.1 on, and then recodes a frame's."""
    names = booster.feature_names or []
    lists = {}
    if hasattr(booster, "get_categories") and "c" in (booster.feature_types or []):
        stored = booster.get_categories(export_to_arrow=True)
        pairs = [] if stored.empty() else stored.to_arrow()
        lists = {name: values.to_pylist() for name, values in pairs if values is not None}
    kinds = zip(names, _columns_named(names, frame), booster.feature_types or [], strict=False)
    columns = {name: own for name, own, kind in kinds if kind == "c" and own is not None}
    for name, own in columns.items():
        if name not in lists and frame[own].dtype != "category":
            _check_codes(booster, name, frame[own])
    return {own: lists.get(name) for name, own in columns.items()}


def _check_codes(booster: Any, name: str, column: pd.Series) -> None:
    """Refuse a column whose sorted values cannot be the categories that XGBoost has codes for."""
    splits = booster.trees_to_dataframe()
    codes = splits["Category"][splits["Feature"] == name].explode().dropna().astype(int)
    if codes.max() >= column.nunique():
        raise InputError(
            f"This XGBoost model knows the categories of {column.name!r} only by their codes, and the "
            "context lacks some of them. Pass frames in which it has the type that it had in training."
        )


def _goes_by_dtype(estimator: Any) -> bool:
    """Whether it is a HistGradientBoosting that takes pandas' categories as its own."""
    return str(getattr(estimator, "categorical_features", None)) == "from_dtype"


def category_columns(estimator: Any, frame: pd.DataFrame) -> dict[Any, list[Any] | None]:
    """The columns that its fitted boosters take as pandas' categories, each with those if known."""
    found: dict[Any, list[Any] | None] = {}
    for part in parts_of(estimator):
        if _is_native_lightgbm(part):
            found |= _of_lightgbm(part, frame)
        elif _is_native_xgboost(part):
            found |= _of_xgboost(part, frame)
        elif _goes_by_dtype(part) and getattr(part, "is_categorical_", None) is not None:
            kinds = zip(_columns_named(own_names(part), frame), part.is_categorical_, strict=False)
            found |= {name: None for name, is_category in kinds if is_category and name is not None}
    return found


def guessed_codes(estimator: Any, frame: pd.DataFrame) -> list[Any]:
    """The columns whose categories neither the frame nor an XGBoost model puts in order."""
    return [
        name
        for booster in filter(_is_native_xgboost, parts_of(estimator))
        for name, categories in _of_xgboost(booster, frame).items()
        if categories is None and frame[name].dtype != "category"
    ]


def takes_no_text(estimator: Any) -> bool:
    """Whether the frame goes straight to a booster, which needs its text as categories."""
    estimator = getattr(estimator, "native", estimator)
    steps = getattr(estimator, "steps", None)
    inner = steps[0][1] if steps else getattr(estimator, "estimator", None)
    if inner is not None and type(estimator).__module__.startswith("sklearn."):
        return takes_no_text(inner)
    booster = comes_from(estimator, "lightgbm") or comes_from(estimator, "xgboost")
    return booster or _goes_by_dtype(estimator)
