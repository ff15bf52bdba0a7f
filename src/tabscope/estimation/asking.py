"""Which rows of a query are most worth labelling: those that together stand for all of it."""

from dataclasses import replace

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from tabscope.core.randomness import stream
from tabscope.estimation.label_free import LabelFreeEstimate

_CANDIDATES = 2000  # a random few thousand stand for a longer query well enough
_NEARNESS = 0.25  # each part of a row's description has a spread of 1, so this is a broad kernel
_FOR_WEIGHT = 0.15  # how far a heavy row goes before a light one that stands as well for the rest


def herded(points: np.ndarray, taken: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The other points, each in turn the one that brings the taken ones nearest to the whole.

    This is kernel herding (Chen, Welling and Smola, 2010). With ``weights`` the whole is weighted,
    and a heavy point comes sooner, since its own label settles more.
    """
    near = rbf_kernel(points, gamma=_NEARNESS)
    wanted, have, count, order = (
        np.average(near, 1, weights),
        near[taken].sum(0),
        int(taken.sum()),
        [],
    )
    wanted[taken] = -np.inf
    if weights is not None:
        have = have - _FOR_WEIGHT * np.log(weights / weights.mean())
    while count < len(points):
        order.append(best := int((wanted - have / (count + 1)).argmax()))
        wanted[best], have, count = -np.inf, have + near[best], count + 1
    return np.array(order, int)


def _unit_spread(values: np.ndarray) -> np.ndarray:
    values = values - values.mean(0)
    return values / (np.sqrt(np.square(values).sum(1).mean()) or 1)


def labelling_order(label_free: LabelFreeEstimate, labelled: np.ndarray) -> np.ndarray:
    """The query's rows, the most worth labelling first, and the ``labelled`` ones last.

    A row is described by an early and the last of the judge's states, by the model's answer, and
    by how likely that is to be wrong.
    """
    comparison, rng = (
        label_free.comparison,
        stream(label_free.comparison.fitted.seed, "rows to label"),
    )
    by_mass = replace(comparison.query, weights=comparison.query.masses)
    free, done = (by_mass.evenly(np.flatnonzero(mask), rng) for mask in (~labelled, labelled))
    if not free.size:
        return done
    rows = np.sort(np.concatenate([free[:_CANDIDATES], done[:_CANDIDATES]]))
    states = comparison.fitted.judge.predictor.states(comparison.mended.x[rows])
    prediction = comparison.prediction[rows]
    risks = label_free.risks[rows]
    parts = [_unit_spread(part) for part in (states[1], states[-1], risks[:, None])]
    classes = comparison.query.classes
    answers = (
        np.eye(classes)[prediction.point] if classes else _unit_spread(prediction.point[:, None])
    )
    weights = None
    if comparison.query.importance is not None:
        # Heavy rows were the likelier to be candidates, so the light ones stand for those left out.
        masses = comparison.query.row_masses
        weights = masses[rows].clip(masses[free[_CANDIDATES:]].sum() / _CANDIDATES)
    first = rows[herded(np.hstack([*parts, answers]), labelled[rows], weights)]
    return np.concatenate([first, free[_CANDIDATES:], done])
