"""Whether an estimator is fitted, and which columns and classes it was fitted on."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from tabscope.core.errors import InputError, quoted
from tabscope.core.results import TaskName
from tabscope.core.sample import Sample
from tabscope.models.own import copies, parts
from tabscope.models.own.boosters import Booster
from tabscope.models.own.estimator import EstimatorModel, explained
from tabscope.tables.table import loose

_TRIAL_ROWS = 50


def task_of(estimator: Any) -> TaskName | None:
    """The task that an estimator says it is for."""
    if isinstance(estimator, Booster):
        return estimator.task
    tasks: dict[Any, TaskName] = {"classifier": "classification", "regressor": "regression"}
    try:
        kind = estimator.__sklearn_tags__().estimator_type
    except (AttributeError, TypeError):
        kind = getattr(estimator, "_estimator_type", None)
    return tasks.get(kind, "classification" if hasattr(estimator, "predict_proba") else None)


def inputs_of(estimator: Any, columns: list[Any], features: list[Any]) -> dict[Any, Any]:
    """The columns that an estimator gets, in order, each with its name for it.

    Args:
        columns: All of the context's, but for the target.
        features: Those that have no role, such as the id.
    """
    names = parts.own_names(estimator)
    wrapper = not names
    if wrapper:
        names = parts.inner_names(estimator)
    # A name may differ in case or spacing: LightGBM itself puts underscores for spaces.
    ours = {loose(name): name for name in columns} | {str(name): name for name in columns}
    matches = {name: ours.get(name, ours.get(loose(name))) for name in names}
    found = {own: name for name, own in matches.items() if own is not None}
    complete = bool(found) and len(found) == len(names)
    numbered = names == [str(place) for place in range(len(names))]  # CatBoost, of an array
    if wrapper and not type(estimator).__module__.startswith("sklearn."):
        if complete and set(features) <= set(found):
            return {name: name for name in found}
        # It may need columns that the model inside it does not.
        return {name: name for name in columns if name in found or name in features}
    if complete or (found and not numbered and not wrapper):
        return found
    if getattr(estimator, "n_features_in_", None) == len(columns):
        features = columns
    if numbered and len(names) == len(features):
        return dict(zip(features, names, strict=True))
    return {name: name for name in features}


def first_answers(model: EstimatorModel, context: Sample) -> np.ndarray:
    """What a frozen model predicts of the context's first few rows."""
    rows = context.take(np.arange(min(_TRIAL_ROWS, len(context.y))))
    return model.condition(context, 0).predict(rows).distribution


def is_fitted(model: EstimatorModel, context: Sample) -> bool:
    """Whether it has learned anything. A wrapper need not say so, and is then tried on a few rows."""
    if parts.says_it_is_fitted(model.estimator):
        return True
    inside = filter(parts.predicts, parts.parts_of(model.estimator))
    holds_a_fitted_one = any(map(parts.says_it_is_fitted, inside))
    try:
        own = first_answers(model, context)
    except InputError as error:  # scikit-learn's NotFittedError is an AttributeError too
        return holds_a_fitted_one and not isinstance(error.__cause__, AttributeError)
    if holds_a_fitted_one:
        return True
    unfitted = replace(model, estimator=copies.fresh(model.estimator, 0))
    try:
        return not np.array_equal(own, first_answers(unfitted, context))
    except InputError:
        return True


def with_named_classes(model: EstimatorModel, context: Sample) -> EstimatorModel:
    """Give a native booster's numbered classes the context's labels, as LabelEncoder would."""
    booster, target, frame = model.estimator, model.columns.target, context.frame
    if not isinstance(booster, Booster) or booster.classes_ or not target.classes:
        return model
    assert frame is not None
    with explained(model.name, "predict"):
        scores = replace(booster, classes_=[0, 1]).predict_proba(model.columns.shown(frame))
    count = scores.shape[1]
    labels = pd.Series(frame[model.columns.label].to_numpy()).groupby(context.y).first().tolist()
    if set(labels) <= set(range(count)):
        by_number = {int(label): label for label in labels}
        classes = [by_number.get(number, number) for number in range(count)]
        return replace(model, estimator=replace(booster, classes_=classes))
    by_class = np.eye(context.classes)[context.y].T @ (scores - scores.mean(0))
    likeliest = linear_sum_assignment(np.nan_to_num(by_class), maximize=True)[1]
    if count != len(labels) or likeliest.tolist() != list(range(count)):
        raise InputError(
            f"The {model.name} numbers its {count} classes from 0, and its predictions do not show "
            f"them to be {quoted(target.classes)} in that order. Give the target as those numbers."
        )
    note = f"Its classes, from 0, were taken to be {quoted(target.classes)}."
    return replace(model, estimator=replace(booster, classes_=labels), notes=(*model.notes, note))
