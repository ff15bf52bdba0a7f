"""From whatever the user offers as a model to a ``Model``, and the frames that it reads."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from tabscope.core.errors import InputError, quoted
from tabscope.core.results import TaskName
from tabscope.models import frames
from tabscope.models.builtin import SHIPPED
from tabscope.models.estimator import Columns, EstimatorModel, is_fitted, task_of
from tabscope.models.estimators import Classifier, Regressor
from tabscope.models.in_context import InContext
from tabscope.models.protocol import Model
from tabscope.models.registry import LIBRARIES, is_network, load_model, shared_model
from tabscope.models.stored import StoredModel
from tabscope.tables import Table
from tabscope.tables.prepared import Prepared


@dataclass(frozen=True)
class Offer:
    """What the user gave. ``table`` is the context's labelled rows, with the target."""

    model: Any
    predictions: dict[object, str] | None
    positive: int | None
    table: Table
    prepared: Prepared
    roles: set[str]  # the columns that are not features


class Source(NamedTuple):
    """A model, the context's frame for it, and how to make a query's. A network needs none."""

    model: Model
    frame: pd.DataFrame | None = None
    query_frame: Callable[[Table], pd.DataFrame | None] = lambda _: None


def _stored(offer: Offer) -> Source | None:
    if offer.predictions is None:
        return None
    if not (isinstance(offer.model, str) and offer.model == "builtin"):
        raise InputError("Give either a model or its stored predictions, not both.")
    model = StoredModel.of(
        offer.predictions,
        offer.table,
        offer.prepared.target,
        offer.prepared.context.y,
        offer.positive,
    )
    return Source(model, model.read(offer.table), model.read)


def _network(offer: Offer) -> Source | None:
    model = offer.model.model if isinstance(offer.model, Classifier | Regressor) else offer.model
    if isinstance(model, str) and model in SHIPPED:  # it never changes, and is the judge too
        return Source(InContext(shared_model(model)))
    return Source(InContext(load_model(model))) if is_network(model) else None


def _estimator(offer: Offer) -> Source | None:
    if not (hasattr(offer.model, "predict") or hasattr(offer.model, "predict_proba")):
        return None
    prepared, frame = offer.prepared, frames.own_frame(offer.table)
    names = frames.own_names(offer.table, frame)
    if (target := prepared.target.name) not in names:  # it was the frame's index
        frame, names = (
            frame.assign(**{target: offer.table.frame[target].to_numpy()}),
            names | {target: target},
        )
    if prepared.target.classes:
        frame = frames.with_one_label_per_class(frame, names[target], prepared.context.y)
    features = [own for name, own in names.items() if name != target and name not in offer.roles]
    columns = Columns(prepared.target, names[target], features, offer.table.as_given)
    model = EstimatorModel(offer.model, columns, is_fitted(offer.model))
    return Source(
        model, frame, lambda query: frames.query_frame(query, names, frame, prepared.preparation)
    )


KINDS = (_stored, _network, _estimator)


def source_of(offer: Offer) -> Source:
    """The first kind that takes the offer."""
    for kind in KINDS:
        if source := kind(offer):
            return source
    raise InputError(
        f"Cannot audit a {type(offer.model).__name__}, which has no predict method. Pass a "
        f"scikit-learn-style estimator, one of {quoted(SHIPPED + LIBRARIES)}, or predictions=."
    )


def task_for(model: Any, task: str | None) -> str | None:
    """The task that was asked for, or else the one that the user's estimator is for."""
    if isinstance(model, type):
        raise InputError(f"{model.__name__} is a class. Pass an instance: {model.__name__}().")
    own: TaskName | None = None if is_network(model) else task_of(model)
    if task and own and task != own:
        raise InputError(f"The task is {task}, and the {type(model).__name__} is for {own}.")
    return task or own
