"""Other measures of how far a query lies from its context, to set beside the one that is used."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tabscope import topology
from tabscope.core.randomness import stream
from tabscope.core.results import Record
from tabscope.drift.separation import separation
from tabscope.estimation.comparison import Comparison
from tabscope.estimation.doubt import column_drift

MEASURES = {
    "by_drift": "the columns' drift, with no graph (as shipped)",
    "by_states": "edges between the sides, over all layers",
    "by_inputs": "the same graph on the standardised inputs",
    "by_first_layer": "the first layer alone",
    "by_last_layer": "the last layer alone",
    "by_class": "edges within each predicted class",
    "by_components": "query rows in pieces of their own, summed over the layers",
    "by_columns": "the largest distance of a single column, with no graph",
}


def _missing(edges: np.ndarray, in_query: np.ndarray, kinds: np.ndarray) -> float:
    """Of the edges within a kind, those between the sides that are missing, over those expected."""
    edges = edges[kinds[edges[:, 0]] == kinds[edges[:, 1]]]
    share = (np.bincount(kinds, in_query) / np.bincount(kinds).clip(1))[kinds[edges[:, 0]]]
    expected = (2 * share * (1 - share)).sum()
    return (
        float(1 - (in_query[edges[:, 0]] != in_query[edges[:, 1]]).sum() / expected)
        if expected
        else 1.0
    )


def _apart(edges: np.ndarray, in_query: np.ndarray) -> float:
    graph = coo_array((np.ones(len(edges)), tuple(edges.T)), (len(in_query),) * 2)
    piece = connected_components(graph, directed=False)[1]
    return float(1 - np.isin(piece[in_query], piece[~in_query]).mean())


def measures(comparison: Comparison) -> Record:
    """Each of ``MEASURES``, from 0 to 1, on the rows of two folds and less what chance explains."""
    fitted, shipped, found = comparison.fitted, comparison.separation, []
    for fold in (0, 1):
        states, pool, x = comparison.pooled_states(fold)
        in_query, graphs = pool.in_query.astype(bool), topology.knn_graphs(states)
        point = fitted.judge.by_fold[fold].predict(fitted.context.query(x)).point
        kinds = point if comparison.query.classes else 1 * (point > np.median(point))
        inputs = separation(
            fitted.profile.probes.design(x)[None], pool, stream(fitted.seed, "drift test")
        )
        found.append(
            [
                inputs.beyond_chance,
                np.mean([_missing(edges, in_query, kinds) for edges in graphs])
                - 2 * shipped.chance,
                np.mean([_apart(edges, in_query) for edges in graphs]),
            ]
        )
    by_inputs, by_class, by_components = np.array(found).mean(0).clip(0)
    first, last = (shipped.by_layer[[0, -1]] - 2 * shipped.chance).clip(0)
    values = (
        column_drift(comparison),
        shipped.beyond_chance,
        by_inputs,
        first,
        last,
        by_class,
        by_components,
        comparison.drift.sizes.max(),
    )
    return dict(zip(MEASURES, values, strict=True))
