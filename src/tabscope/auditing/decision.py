"""The options that say how probabilities become decisions, and what mistakes cost."""

from collections.abc import Mapping, Sequence

import numpy as np

from tabscope.core.errors import InputError, quoted
from tabscope.metrics import DecisionRule
from tabscope.tables import Target
from tabscope.tables.prepared import Prepared

Costs = Mapping[object, float] | Sequence[str]

_FEW_NEGATIVE = 0.01  # of a target's values, such as refunds, leave it one of amounts


def decision_of(
    prepared: Prepared, threshold: float | None, positive: object, cost: Costs | None
) -> DecisionRule:
    """Of two classes, the rarer is positive by default."""
    target = prepared.target
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"The threshold is a probability, from 0 to 1, not {threshold}.")
    number = None
    if positive is not None:
        number = _class(target, positive)
        threshold = 0.5 if threshold is None and len(target.classes) > 2 else threshold
    elif len(target.classes) == 2:
        number = 1 - int(np.bincount(prepared.context.y)[::-1].argmin())
    elif threshold is not None:
        raise InputError("A threshold needs two classes, or one class named with --positive.")
    return DecisionRule(
        positive=number,
        threshold=threshold,
        costs=_costs(target, number, cost) if cost else None,
        of_amounts=not target.classes and bool(np.mean(prepared.context.y < 0) <= _FEW_NEGATIVE),
    )


def _class(target: Target, name: object) -> int:
    if not target.classes or (number := target.numbers_of([name])[0]) < 0:
        raise InputError(
            f"{name!r} is not among the classes: {quoted(target.classes) or 'a regression has none'}."
        )
    return int(number)


def _costs(target: Target, positive: int | None, cost: Costs) -> np.ndarray:
    """A mistake that is not named costs 1."""
    if not target.classes:
        raise InputError("Costs are of mistaken classes, and a regression has none.")
    pairs = (
        cost.items()
        if isinstance(cost, Mapping)
        else (entry.rpartition("=")[::2] for entry in ([cost] if isinstance(cost, str) else cost))
    )
    costs = 1 - np.eye(len(target.classes))
    for mistake, price in pairs:
        classes = mistake if isinstance(mistake, tuple) else str(mistake).split(">")
        try:
            value = float(price)
        except (TypeError, ValueError):
            value = np.nan
        if not 0 <= value < np.inf or not (
            len(classes) == 2 or (mistake in ("fn", "fp") and positive is not None)
        ):
            raise InputError(
                f"Cannot read the cost {mistake}={price}. Give TRUE>PREDICTED=COST or, with a positive "
                "class, fn=COST for missing it and fp=COST for a false alarm. No cost is negative."
            )
        others = np.arange(len(costs)) != positive
        if len(classes) == 2:
            costs[_class(target, classes[0]), _class(target, classes[1])] = value
        else:
            costs[(positive, others) if mistake == "fn" else (others, positive)] = value
    return costs
