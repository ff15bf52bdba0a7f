"""The topology of the query beside that of held-out context rows of the same count."""

import numpy as np

from tabscope import topology
from tabscope.auditing.complexes import Complexes
from tabscope.core import audit_schema as schema
from tabscope.core.progress import track
from tabscope.core.randomness import stream
from tabscope.core.sample import Sample
from tabscope.estimation.fitted_context import FittedContext
from tabscope.models import Capture
from tabscope.models.reference import MOST_HELD_OUT

_MOST_POINTS = 1000  # a side: the descriptors are steady well before that
_QUERY_FOLDS = 2
# Stress shows as more pieces and loops, or as a collapse into fewer.
_WATCHED = ("h0_count", "h1_area")
_STRESS_Z, _STRESS_SHARE = 4.0, 0.15  # five folds give a rough spread, so both are asked for


class TopologyReference:
    """Barcodes of the audited network's folds, kept for each number of points that is asked for."""

    def __init__(self, fitted: FittedContext, capture: Capture, complexes: Complexes) -> None:
        self._fitted, self.capture, self.complexes = fitted, capture, complexes
        self._known: dict[int, list[topology.Barcode]] = {}
        self._states = [
            predictor.states(fitted.context.x[fold.held[:MOST_HELD_OUT]], capture)
            for fold, predictor in zip(fitted.folds, fitted.audited.by_fold, strict=True)
        ]

    def _barcode(self, states: np.ndarray) -> topology.Barcode:
        return self.complexes.barcode(self.complexes.graphs(states))

    def compare(self, query: Sample) -> schema.TopologyReference:
        """Each descriptor on both sides, fold by fold.

        Query rows go through the same fold as the rows that they are compared with, because the
        size of the context changes the states too.
        """
        x, audited = query.x, self._fitted.audited
        whole = (
            None if self.capture.scope == "query" else audited.predictor.states(x[:1], self.capture)
        )
        points = len(x) if whole is None else whole.shape[1]
        sizes = sorted((states.shape[1] for states in self._states), reverse=True)
        # Folds by group or time can be uneven, and a very small one must not set the size for all.
        size = min(points, *(size for size in sizes if size >= 0.7 * sizes[1]), _MOST_POINTS)
        folds = [index for index, states in enumerate(self._states) if states.shape[1] >= size]
        if size not in self._known:
            draw, held = (
                stream(self._fitted.seed, "context points"),
                (self._states[i] for i in folds),
            )
            self._known[size] = [
                self._barcode(s[:, draw.permutation(s.shape[1])[:size]]) for s in held
            ]
        barcodes = []
        if self._fitted.context.structure.name == "random":  # its folds are alike, so a few will do
            folds = folds[:_QUERY_FOLDS]
        for index in track(folds, "Comparing the topology"):
            # The separation draws the same rows, so the network need not run on them again.
            rng = stream(self._fitted.seed, "query points", index)
            if whole is None:
                states = audited.by_fold[index].states(x[query.shuffled(rng)[:size]], self.capture)
            else:
                states = whole[:, rng.permutation(points)[:size]]
            barcodes.append(self._barcode(states))
        return _comparison(size, barcodes, self._known[size])


def _comparison(
    size: int, query: list[topology.Barcode], context: list[topology.Barcode]
) -> schema.TopologyReference:
    sides = [[topology.describe(barcode) for barcode in side] for side in (query, context)]
    descriptors = {}
    for name in sides[0][0]:
        ours, theirs = (np.array([values[name] for values in side], float) for side in sides)
        # The query's samples overlap, so its mean is hardly surer than one of them.
        spread = max(
            np.sqrt(theirs.var(ddof=1) * (1 + 1 / len(theirs))), 0.02 * abs(theirs.mean()), 1e-9
        )
        descriptors[name] = schema.Comparison(
            query=ours.mean(),
            context=theirs.mean(),
            low=theirs.min(),
            high=theirs.max(),
            z=np.clip((ours.mean() - theirs.mean()) / spread, -99, 99),
        )
    curves = {
        side: [
            np.mean([topology.betti_curve(b, dim) for b in barcodes], 0).tolist() for dim in (0, 1)
        ]
        for side, barcodes in (("query", query), ("context", context))
    }
    betti = schema.BettiCurves.model_validate(curves)
    return schema.TopologyReference(
        rows=size,
        samples=len(context),
        descriptors=descriptors,
        betti=betti,
        stress=_stress(descriptors),
    )


def _stress(descriptors: dict[str, schema.Comparison]) -> str | None:
    strongest = max((descriptors[name] for name in _WATCHED), key=lambda entry: abs(entry.z))
    change = strongest.query - strongest.context
    if abs(strongest.z) < _STRESS_Z or abs(change) < max(_STRESS_SHARE * strongest.context, 10):
        return None
    return "fragmented" if change > 0 else "collapsed"
