"""What an estimator is made of, and what its fitted parts know of their columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from tabscope.tables.table import loose

_LIKELIEST = {
    ("lightgbm", "LGBMClassifier.predict"),
    ("xgboost", "XGBClassifier.predict"),
    ("sklearn", "ForestClassifier.predict"),
    ("sklearn", "HistGradientBoostingClassifier.predict"),
    ("tabscope", "Booster.predict"),
}


def comes_from(estimator: Any, library: str) -> bool:
    """Whether its class, or one that it inherits from, is of this package."""
    return any(kind.__module__.partition(".")[0] == library for kind in type(estimator).__mro__)


def predicts(estimator: Any) -> bool:
    """Whether it has a method that gives predictions."""
    return hasattr(estimator, "predict") or hasattr(estimator, "predict_proba")


def held_by(estimator: Any) -> list[Any]:
    """The estimators and transformers among its attributes, or in their lists and mappings."""
    found, values = [], list(getattr(estimator, "__dict__", {}).values())
    while values:
        value = values.pop()
        if isinstance(value, list | tuple):
            values.extend(value)
        elif isinstance(value, dict):
            values.extend(value.values())
        elif not isinstance(value, type) and (predicts(value) or hasattr(value, "fit")):
            found.append(value)
    return found[::-1]


def parts_of(estimator: Any) -> Iterator[Any]:
    """The estimator and everything inside it, once each, the outermost first."""
    queue, met = [estimator], {id(estimator)}
    for part in queue:
        yield part
        for inner in held_by(part):
            if id(inner) not in met:
                met.add(id(inner))
                queue.append(inner)


def final_step(estimator: Any) -> Any:
    """The estimator whose answers a pipeline, a fitted search or a frozen estimator passes on."""
    if isinstance(estimator, Pipeline):
        return final_step(estimator[-1])
    if isinstance(estimator, FrozenEstimator):
        return final_step(estimator.estimator)
    if hasattr(estimator, "best_estimator_"):
        return final_step(estimator.best_estimator_)
    return estimator


def takes_the_likeliest(estimator: Any) -> bool:
    """Whether its ``predict`` is a library's own, and known to be the argmax of ``predict_proba``."""
    if type(estimator) is Pipeline:
        return takes_the_likeliest(estimator[-1])
    method = getattr(estimator, "predict", None)
    package = str(getattr(method, "__module__", "")).partition(".")[0]
    return (package, getattr(method, "__qualname__", "")) in _LIKELIEST


def can_be_copied(estimator: Any) -> bool:
    """Whether a new one can be made from its parameters, and fitted."""
    return hasattr(estimator, "fit") and hasattr(estimator, "get_params")


def says_it_is_fitted(estimator: Any) -> bool:
    """By its own flag, or by scikit-learn's convention. One that cannot be copied counts as fitted."""
    if not can_be_copied(estimator):
        return True
    flag = getattr(estimator, "is_fitted", False)
    if callable(flag):
        return bool(flag())
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return bool(flag)
    return True


def own_names(estimator: Any) -> list[str]:
    """The names of the columns that this very estimator was fitted on, if it kept them."""
    names = getattr(estimator, "feature_names_in_", None)
    if names is None:
        names = getattr(estimator, "feature_names_", None)  # CatBoost
    names = [] if names is None else list(names)
    if names == [f"Column_{place}" for place in range(len(names))]:  # LightGBM, of an array
        return []
    return names


def inner_names(estimator: Any) -> list[str]:
    """The same, of the outermost model that a wrapper holds."""
    models = (part for part in parts_of(estimator) if predicts(part))
    return next(filter(None, map(own_names, models)), [])


def vocabulary(estimator: Any) -> set[str]:
    """All the text that its encoders have learned as categories, of whichever column."""
    learned = (getattr(part, "categories_", None) for part in parts_of(estimator))
    columns = (values for found in learned if isinstance(found, list) for values in found)
    return {value for values in columns for value in np.ravel(values) if isinstance(value, str)}


def known_categories(estimator: Any) -> dict[str, list[Any]]:
    """The categories that its encoders have learned, by the ``loose`` name of their column."""
    known: dict[str, list[Any]] = {}
    for part in parts_of(estimator):
        encoder = part
        if isinstance(part, Pipeline):  # an imputer passes on the columns, but not their names
            steps = (step for _, step in part.steps if not hasattr(step, "statistics_"))
            encoder = next(steps, None)
        names, categories = own_names(part), getattr(encoder, "categories_", None)
        if isinstance(categories, list) and len(categories) == len(names):
            for name, values in zip(names, categories, strict=True):
                known.setdefault(loose(name), list(values))
    return known
