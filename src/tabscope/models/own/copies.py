"""Copies of an estimator to fit. The user's own is never changed, and no copy writes a file."""

import copy
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from tabscope.models.own.boosters import Booster, as_estimator, fresh_catboost
from tabscope.models.own.parts import (
    can_be_copied,
    comes_from,
    held_by,
    own_names,
    parts_of,
    predicts,
    says_it_is_fitted,
)
from tabscope.tables.table import loose


def fresh(estimator: Any, seed: int) -> Any:
    """An unfitted copy, with the seed wherever the user left the choice to chance.

    Where a fitted booster stopped early, its copy grows as many trees, and needs no validation set.
    """
    if isinstance(estimator, list | tuple):
        return type(estimator)(fresh(item, seed) for item in estimator)
    if isinstance(estimator, FrozenEstimator | type):
        return estimator
    if not can_be_copied(estimator):
        return copy.deepcopy(estimator)
    if comes_from(estimator, "catboost"):
        return fresh_catboost(estimator)
    settings = estimator.get_params(deep=False)
    changes = {name: fresh(value, seed) for name, value in settings.items() if _holds_steps(value)}
    if settings.get("random_state", seed) is None:
        changes["random_state"] = seed
    if isinstance(estimator, Pipeline):
        changes["memory"] = None
    if comes_from(estimator, "lightgbm") and says_it_is_fitted(estimator):
        changes["n_estimators"] = estimator.n_iter_
        changes |= {name: None for name in settings if name.startswith("early_stopping")}
    if comes_from(estimator, "xgboost") and hasattr(estimator, "best_iteration"):
        changes["n_estimators"] = estimator.best_iteration + 1
        changes |= {"early_stopping_rounds": None, "callbacks": None}
    try:
        made = sklearn.clone(estimator)
    except RuntimeError:  # a constructor changes one of its parameters, as CatBoost's does
        made = type(estimator)(**copy.deepcopy(settings))
    if changes:
        made.set_params(**changes)
    return made


def _holds_steps(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_steps, value))
    return can_be_copied(value)


def _group_keyword(estimator: Any) -> str | None:
    """How its ``fit`` is told of the groups, if it has a splitter that needs them."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        keyword = _group_keyword(last)
        routed = sklearn.get_config()["enable_metadata_routing"]
        return keyword if routed or keyword is None else f"{name}__{keyword}"
    return "groups" if "Group" in type(getattr(estimator, "cv", None)).__name__ else None


def fitted_copy(
    estimator: Any, rows: Any, labels: pd.Series, groups: np.ndarray | None, seed: int
) -> Any:
    """A fresh copy, fitted on these rows."""
    if isinstance(estimator, Booster):
        return estimator.refitted(rows, labels)
    made = fresh(estimator, seed)
    keyword = _group_keyword(made)
    made.fit(rows, labels, **({keyword: groups} if keyword and groups is not None else {}))
    return made


def learners_in(estimator: Any) -> list[Any]:
    """The outermost models in a fitted estimator that a copy can learn again from nothing.

    That is the estimator itself, unless it wraps models which were fitted before it was made.
    """
    if isinstance(estimator, Booster):
        return [estimator]
    if "Finetuned" in type(estimator).__name__:  # to fit one is to train a network's weights
        return []
    if hasattr(estimator, "best_estimator_") and not isinstance(estimator, FrozenEstimator):
        return learners_in(estimator.best_estimator_)  # no need to search again
    if can_be_copied(estimator) and not isinstance(estimator, FrozenEstimator):
        frozen = [part for part in parts_of(estimator) if isinstance(part, FrozenEstimator)]
        given = [value for value in estimator.get_params(deep=False).values() if predicts(value)]
        prefitted = any(map(predicts, frozen)) or any(map(says_it_is_fitted, given))
        if says_it_is_fitted(estimator) and not prefitted:
            return [estimator]
    inner = (as_estimator(part) for part in held_by(estimator) if predicts(part))
    learners = [learner for part in inner for learner in learners_in(part)]
    return [learner for learner in learners if not _calibrates(learner)]


def _calibrates(estimator: Any) -> bool:
    """Whether it learns from another model's scores, and not from the rows."""
    return type(estimator).__module__ in ("sklearn.calibration", "sklearn.isotonic") and (
        not hasattr(estimator, "predict_proba")
    )


def relearned(
    estimator: Any, rows: Any, labels: pd.Series, groups: np.ndarray | None, seed: int
) -> Any:
    """A fitted estimator as it would be, had its ``learners_in`` been fitted on these rows."""
    swapped = {}
    for learner in learners_in(estimator):
        own = rows
        if isinstance(rows, pd.DataFrame) and own_names(learner):
            columns = {loose(name): name for name in rows.columns}
            own = rows[[columns[loose(name)] for name in own_names(learner)]]
        made = fitted_copy(learner, own, labels, groups, seed)
        if isinstance(learner, Booster):
            swapped[id(learner.native)] = made.native
        else:
            swapped[id(learner)] = made
    return copy.deepcopy(estimator, swapped)  # which takes them as copies that are already made
