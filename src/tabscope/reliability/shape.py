"""The topology of the query beside that of held-out context rows of the same count."""

from dataclasses import dataclass

import numpy as np

from tabscope import topology
from tabscope.core.errors import whole_number
from tabscope.core.progress import track
from tabscope.core.results import Record
from tabscope.reliability.reference import Reference
from tabscope.topology.graphs import Graphs, check_options, layer_graphs
from tabscope.topology.sweep import barcode_of

_MOST_POINTS = 1000
# Stress shows as more pieces and loops, or as a collapse into fewer.
_WATCHED = ("h0_count", "h1_area")
_STRESS_Z, _STRESS_SHARE = 4.0, 0.15


@dataclass(frozen=True)
class Complexes:
    """How layer states become complexes: the options of ``topology.zigzag``."""

    k: int = 4
    metric: str = "euclidean"
    graph: str = "union"
    max_dim: int = 1

    def __post_init__(self) -> None:
        check_options(self.k, self.metric, self.graph)
        whole_number("max_dim", self.max_dim, 1)

    def graphs(self, states: np.ndarray) -> Graphs:
        """The graphs of states (layers, points, width), with k lowered if the points are too few."""
        layers, points, _ = states.shape
        if points == 1:
            return Graphs(1, [np.empty((0, 2), np.int64)] * layers)
        return layer_graphs(states, min(self.k, points - 1), self.metric, self.graph)

    def barcode(self, graphs: Graphs) -> topology.Barcode:
        """The barcode of those graphs."""
        return barcode_of(graphs.points, graphs.edges, self.max_dim)


class ShapeReference:
    """Barcodes of the reference's folds, kept for each number of points that a query asks for."""

    def __init__(self, reference: Reference, complexes: Complexes) -> None:
        self._reference, self.complexes = reference, complexes
        self._known: dict[int, list[topology.Barcode]] = {}

    def _barcode(self, states: np.ndarray) -> topology.Barcode:
        return self.complexes.barcode(self.complexes.graphs(states))

    def compare(self, x: np.ndarray, states: np.ndarray) -> Record:
        """Each descriptor on both sides, fold by fold. ``states`` are from the whole context.

        Query rows go through the same fold as the rows that they are compared with, because the
        size of the context changes the states too.
        """
        reference, rng = self._reference, np.random.default_rng([self._reference.seed, 4])
        sizes = sorted((fold.states.shape[1] for fold in reference.folds), reverse=True)
        # Folds by group or time can be uneven, and a very small one must not set the size for all.
        usual = min(size for size in sizes if size >= 0.7 * sizes[1])
        size = min(states.shape[1], usual, _MOST_POINTS)
        folds = [fold for fold in reference.folds if fold.states.shape[1] >= size]
        if size not in self._known:
            draw = np.random.default_rng([reference.seed, 5])
            picks = [draw.permutation(fold.states.shape[1])[:size] for fold in folds]
            self._known[size] = [
                self._barcode(f.states[:, p]) for f, p in zip(folds, picks, strict=True)
            ]
        barcodes = []
        for fold in track(folds, "Comparing the topology"):
            rows = rng.permutation(states.shape[1])[:size]
            if reference.capture.scope == "query":
                sample = fold.predictor.run(x[rows], reference.capture).states
                assert sample is not None
            else:
                sample = states[:, rows]
            barcodes.append(self._barcode(sample))
        return _comparison(size, barcodes, self._known[size])


def _comparison(
    size: int, query: list[topology.Barcode], context: list[topology.Barcode]
) -> Record:
    sides = [[topology.describe(barcode) for barcode in side] for side in (query, context)]
    descriptors = {}
    for name in sides[0][0]:
        ours, theirs = (np.array([values[name] for values in side], float) for side in sides)
        # The query's samples overlap, so its mean is hardly surer than one of them.
        spread = max(
            np.sqrt(theirs.var(ddof=1) * (1 + 1 / len(theirs))), 0.02 * abs(theirs.mean()), 1e-9
        )
        descriptors[name] = {
            "query": float(ours.mean()),
            "context": float(theirs.mean()),
            "low": float(theirs.min()),
            "high": float(theirs.max()),
            "z": float(np.clip((ours.mean() - theirs.mean()) / spread, -99, 99)),
        }
    curves = {
        side: [
            np.mean([topology.betti_curve(b, dim) for b in barcodes], 0).tolist() for dim in (0, 1)
        ]
        for side, barcodes in (("query", query), ("context", context))
    }
    return {
        "rows": size,
        "samples": len(context),
        "descriptors": descriptors,
        "betti": curves,
        "stress": _stress(descriptors),
    }


def _stress(descriptors: Record) -> str | None:
    strongest = max((descriptors[name] for name in _WATCHED), key=lambda entry: abs(entry["z"]))
    change = strongest["query"] - strongest["context"]
    if abs(strongest["z"]) < _STRESS_Z or abs(change) < max(
        _STRESS_SHARE * strongest["context"], 10
    ):
        return None
    return "fragmented" if change > 0 else "collapsed"
