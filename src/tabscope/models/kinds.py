"""From whatever the user offers as a model to a ``Model``, and the frames that it reads."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from tabscope.core.errors import InputError, quoted
from tabscope.core.results import TaskName
from tabscope.models.builtin import SHIPPED
from tabscope.models.in_context import InContext
from tabscope.models.own.boosters import as_estimator
from tabscope.models.own.fitted_in_context import as_fitted, holds_this_context
from tabscope.models.own.fitting import task_of
from tabscope.models.own.parts import can_be_copied, predicts, says_it_is_fitted
from tabscope.models.own.preparing import prepare_estimator
from tabscope.models.protocol import Model
from tabscope.models.registry import LIBRARIES, is_network, load_model, shared_model
from tabscope.models.stored import StoredModel
from tabscope.models.stored_classes import StoredClasses
from tabscope.models.stored_points import StoredPoints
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
    threshold: float | None = None


def _no_frame(table: Table) -> None:
    return None


class Source(NamedTuple):
    """A model, the context's frame for it, and how to make a query's. A network needs none."""

    model: Model
    frame: pd.DataFrame | None = None
    query_frame: Callable[[Table], pd.DataFrame | None] = _no_frame


def _stored(offer: Offer) -> Source | None:
    if offer.predictions is None:
        return None
    if not (isinstance(offer.model, str) and offer.model == "builtin"):
        raise InputError("Give either a model or its stored predictions, not both.")
    columns, table = offer.predictions, offer.table
    target, y = offer.prepared.target, offer.prepared.context.y
    model = (
        StoredClasses.found(columns, table, target, y, offer.threshold)
        or StoredPoints.found(columns, table, target, y, offer.threshold)
        or StoredModel.of(columns, table, target, y, offer.positive)
    )
    return Source(model, model.read(offer.table), model.read)


def in_context_model(model: Any) -> Any:
    """What one of tabscope's estimators was made with. Anything else is returned as it is."""
    return getattr(model, "in_context_model", model)


def _network(offer: Offer) -> Source | None:
    model = in_context_model(offer.model)
    # TabPFN finds its ``group_col`` by name, which only the user's own frame has.
    if not is_network(model) or getattr(offer.model, "group_col", None):
        return None
    shipped = isinstance(model, str) and model in SHIPPED  # it never changes, and is the judge too
    copied = InContext(shared_model(model) if shipped else load_model(model))
    if not (can_be_copied(offer.model) and says_it_is_fitted(offer.model)):
        return Source(copied)
    fitted = copy.copy(offer.model)  # TabDPT keeps the rows that it last predicted
    own, context, queries = prepare_estimator(fitted, offer.table, offer.prepared, offer.roles)
    if holds_this_context(own, copied, context, offer.table, offer.roles):
        return Source(copied)
    return Source(as_fitted(replace(own, in_context=True), context), context.frame, queries)


def _estimator(offer: Offer) -> Source | None:
    if not predicts(offer.model):
        return None
    own, context, queries = prepare_estimator(offer.model, offer.table, offer.prepared, offer.roles)
    in_context = is_network(in_context_model(offer.model))
    return Source(replace(own, in_context=in_context), context.frame, queries)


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
    own: TaskName | None = None if is_network(model) else task_of(as_estimator(model))
    if task and own and task != own:
        raise InputError(f"The task is {task}, and the {type(model).__name__} is for {own}.")
    return task or own
