"""Signals that the backtest tries beside the audit's own. None has yet earned a place in it."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from tabscope import topology
from tabscope.evaluation.rivals import rival_prediction
from tabscope.models import Capture, Prediction, condition
from tabscope.models.builtin.model import RowModel
from tabscope.reliability.assessor import Measurement
from tabscope.reliability.reference import Reference

GROUPS = {
    "class-conditional topology": ["class_h0_total", "class_h1_area"],
    "pooled topology": ["pooled_mixing", "pooled_apart"],
    "neighbour turnover": ["turnover"],
    "attention and distance": ["attention_mass", "distance"],
    "disagreement": ["context_disagreement", "model_disagreement"],
    "reverse validation": ["reverse_validation"],
    "context-against-query classifier": ["domain_auc"],
}


def turnover(graphs: list[np.ndarray]) -> float:
    """The mean share of a layer's edges that are gone in the next."""
    keys = [edges[:, 0] * 2**32 + edges[:, 1] for edges in graphs]
    return float(np.mean([1 - np.isin(a, b).mean() for a, b in pairwise(keys)]))


def _gap(first: Prediction, second: Prediction) -> float:
    return float(first.errors(second.point).mean())


class TrialSignals:
    """Most compare the query with the first fold's held-out rows, through that fold."""

    def __init__(self, reference: Reference) -> None:
        self._reference, self._fold = reference, reference.folds[0]
        self._given = reference.context.take(self._fold.given)
        self._held = reference.context.x[self._fold.held]
        self._capture = Capture(attention="rows" if isinstance(reference.model, RowModel) else None)
        self._design = reference.profile.probes.design(self._given.x)

    def _own(self, x: np.ndarray) -> tuple[dict[str, float], np.ndarray]:
        trace = self._fold.predictor.run(x, self._capture)
        assert trace.states is not None
        graphs, point = topology.knn_graphs(trace.states), trace.prediction.point
        outcome = point if self._given.classes else point > np.median(self._given.y)
        alike = [edges[outcome[edges[:, 0]] == outcome[edges[:, 1]]] for edges in graphs]
        described = topology.describe(topology.zigzag_from_graphs(len(x), alike))
        distances = cdist(self._reference.profile.probes.design(x), self._design)
        values = {
            "class_h0_total": described["h0_total"] + 1,
            "class_h1_area": described["h1_area"] + 1,
            "turnover": turnover(graphs) + 0.01,
            "attention_mass": 1.0 if trace.attention is None else trace.attention.max(-1).mean(),
            "distance": distances.min(1).mean() + 0.1,
        }
        return values, trace.states

    def _pooled(self, held: np.ndarray, query: np.ndarray) -> dict[str, float]:
        """The share of edges that join the two sides, and of query rows in components of their own."""
        count, mixing, apart = held.shape[1], [], []
        for edges in topology.knn_graphs(np.concatenate([held, query], 1)):
            mixing.append(((edges[:, 0] < count) & (edges[:, 1] >= count)).mean())
            graph = coo_array((np.ones(len(edges)), tuple(edges.T)), (2 * count, 2 * count))
            component = connected_components(graph, directed=False)[1]
            apart.append(1 - np.isin(component[count:], component[:count]).mean())
        return {"pooled_mixing": float(np.mean(mixing)), "pooled_apart": float(np.mean(apart))}

    def measure(self, measured: Measurement) -> dict[str, float]:
        """Every signal in ``GROUPS`` but the classifier's, which the published rivals share."""
        reference, x, prediction = self._reference, measured.drift.x, measured.prediction
        size = min(len(x), len(self._held))
        (before, held_states), (after, states) = self._own(self._held[:size]), self._own(x[:size])
        values = {name: float(np.log(after[name] / before[name])) for name in before}
        other = reference.folds[1].predictor.run(x).prediction
        linear = rival_prediction("linear", reference.context, x, reference.seed)
        values |= self._pooled(held_states, states)
        values["context_disagreement"] = _gap(other, prediction) / reference.unit
        values["model_disagreement"] = _gap(linear, prediction) / reference.unit
        back = prediction.point[:1].repeat(len(self._held))
        if len(np.unique(prediction.point)) > 1:
            reverse = replace(reference.context, x=x, y=prediction.point)
            back = (
                condition(reference.model, reverse, reference.seed).run(self._held).prediction.point
            )
        miss = np.abs(back - reference.context.y[self._fold.held])
        error = (miss > 0).mean() if reference.context.classes else miss.mean()
        return values | {"reverse_validation": float(error - reference.error) / reference.unit}
