"""Query and held-out context rows together in the judge's layers, flattened for the report."""

import numpy as np
from scipy import linalg

from tabscope.core import audit_schema as schema
from tabscope.core.prediction import Prediction
from tabscope.core.randomness import stream
from tabscope.estimation.comparison import Comparison
from tabscope.models.cutting import places_in_groups

_ROWS_A_SIDE, _ROWS_AN_AXIS, _LAYERS = 150, 15, 4
_ROWS_A_CLASS, _MOST_ADDED = 25, 75  # on each side
_RARE = 0.2  # of an equal share


def _principal(layer: np.ndarray, axes: int) -> np.ndarray:
    """The points along that many principal axes, the widest first."""
    centred = np.pad(layer - layer.mean(0, float), ((0, 0), (0, axes)))
    widest = centred.shape[1] - axes, centred.shape[1] - 1
    return centred @ linalg.eigh(centred.T @ centred, subset_by_index=widest)[1][:, ::-1]


def _boxed(flat: np.ndarray, each_axis: bool = False) -> list[list[int]]:
    """Points from 0 to 100, on one scale or on one for each axis."""
    centred = flat - (flat.max(0) + flat.min(0)) / 2
    reach = np.abs(centred).max(0 if each_axis else None).clip(1e-300)
    return (50 + 50 * centred / reach).round().astype(int).tolist()


def flattened(states: np.ndarray) -> list[list[list[int]]]:
    """Each layer on its two principal axes, turned to match the layer before."""
    maps: list[np.ndarray] = []
    for flat in (_principal(layer, 2) for layer in states):
        if maps:
            left, _, right = np.linalg.svd(flat.T @ maps[-1])
            flat = flat @ left @ right
        maps.append(flat)
    return [_boxed(flat) for flat in maps]


def _flattened_apart(states: np.ndarray, ours: slice, theirs: slice) -> list[list[list[int]]]:
    """Each layer on its first principal axis, and on the mix of the next few that parts two sides.

    The sides often part along an axis of little spread. So few are mixed that chance would move the
    sides by about a third of a standard deviation.
    """
    axes = 1 + max(1, (ours.stop - ours.start) // _ROWS_AN_AXIS)
    maps: list[np.ndarray] = []
    for layer in states:
        along = _principal(layer, axes)
        spread = along.std(0)
        rest = along[:, 1:] / np.maximum(spread[1:], 1e-4 * spread[0] + 1e-300)
        across = along[:, 0] * (-1 if maps and along[:, 0] @ maps[-1][:, 0] < 0 else 1)
        maps.append(np.column_stack([across, rest @ (rest[ours].mean(0) - rest[theirs].mean(0))]))
    return [_boxed(flat, each_axis=True) for flat in maps]


def spread_layers(layers: int, most: int) -> np.ndarray:
    """Up to ``most`` layers, evenly from the first to the last."""
    return np.unique(np.linspace(0, layers - 1, most).round().astype(int))


def fifths(values: np.ndarray, of: np.ndarray) -> np.ndarray:
    """In which fifth of the numbers ``of`` each value lies, from 0."""
    return np.searchsorted(np.quantile(of, [0.2, 0.4, 0.6, 0.8]), values)


def layer_maps(comparison: Comparison) -> schema.LayerMaps:
    """Equally many random rows of each side, then further rows of the classes that these hardly show.

    As for the separation, both sides go through one fold, with dates and faulty columns redrawn.
    """
    fitted, context = comparison.fitted, comparison.fitted.context
    rng = stream(fitted.seed, "query points", len(fitted.folds))
    fold = int(np.argmax([len(fold.held) for fold in fitted.folds]))
    held, asked = fitted.folds[fold].held, rng.permutation(comparison.query.plain_rows)
    size, opinion = min(len(held), len(asked), _ROWS_A_SIDE), comparison.opinion(fitted.judge)
    if context.classes:
        shares = np.bincount(context.y, minlength=context.classes) / len(context.y)
        tints = [context.y[held], _expected_classes(opinion, shares)[asked]]
        ours, theirs = (_with_scarce_classes(tint, size) for tint in tints)
    else:
        tints = [fifths(values, context.y) for values in (context.y[held], opinion.point[asked])]
        ours = theirs = np.arange(size)
    x = np.vstack([context.x[held[ours]], comparison.query.x[asked[theirs]]])
    redrawn = sorted(
        {*comparison.drift.dated, *(fault.feature for fault in comparison.drift.faults)}
    )
    x[:, redrawn] = context.x[rng.integers(len(context.y), size=len(x))][:, redrawn]
    states = fitted.judge.by_fold[fold].states(x)
    layers = spread_layers(len(states), _LAYERS)
    if parted := comparison.separation.significant:
        points = _flattened_apart(
            states[layers], slice(0, size), slice(len(ours), len(ours) + size)
        )
    else:
        points = flattened(states[layers])
    sides = {
        "context": {"tint": tints[0][ours].tolist(), "points": [p[: len(ours)] for p in points]},
        "query": {"tint": tints[1][theirs].tolist(), "points": [p[len(ours) :] for p in points]},
    }
    return schema.LayerMaps.model_validate(
        {"random_rows": size, "parted": parted}
        | {name: side | {"layers": layers.tolist()} for name, side in sides.items()}
    )


def _expected_classes(prediction: Prediction, shares: np.ndarray) -> np.ndarray:
    """The likeliest class. A rare one seldom is, so it gets as many rows as are expected to be of it."""
    classes = prediction.point.copy()
    commonest_first = np.argsort(-shares, kind="stable")
    for rare in commonest_first[shares[commonest_first] * len(shares) < _RARE]:
        chances = prediction.distribution[:, rare]
        classes[np.argsort(-chances, kind="stable")[: round(chances.sum())]] = rare
    return classes


def _with_scarce_classes(classes: np.ndarray, size: int) -> np.ndarray:
    """The first ``size`` positions, then the next few of each class that has too few among them."""
    place = places_in_groups(classes)
    scarce = size + np.flatnonzero(place[size:] < _ROWS_A_CLASS)
    added = scarce[place[scarce].argsort(kind="stable")[:_MOST_ADDED]]
    return np.concatenate([np.arange(size), added])
