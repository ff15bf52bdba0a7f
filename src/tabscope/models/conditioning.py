"""Give any model any context, however many rows and classes it has."""

from dataclasses import dataclass, replace

import numpy as np

from tabscope.core.errors import InputError, check_seed, counted
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.models.cutting import Cut
from tabscope.models.protocol import Capture, Identity, Network, NetworkPredictor, Predictor, Trace


def condition(model: Network, context: Sample, seed: int) -> "Conditioned":
    """A predictor for this context. What had to be done to fit it is in its notes."""
    check_seed(seed)
    notes, rows = [], len(context.y)
    cut = Cut.of(context, model.max_context or rows, seed)
    if len(cut.rows) < rows:
        context = context.take(cut.rows)
        notes.append(
            f"{model.name} reads at most {model.max_context:,} context rows, so it was given a "
            f"random sample of the {rows:,}."
        )
    if cut.weights is not None:
        notes.append(
            "That sample keeps more than their share of the rows of rare classes, and the "
            "probabilities are corrected to the whole context's class shares."
        )
    cells = _Cells.of(context)
    if marks := int(cells.marks.sum()):
        context = replace(context, x=cells.shown(context.x))
        notes.append(
            f"For {counted(marks, 'feature')} with only one value and gaps, {model.name} was given "
            "1 for a filled cell and 0 for a gap."
        )
    if not context.classes:
        return Conditioned(model.condition(context, seed), [], [], 0, cells, cut, notes)

    present, most = np.unique(context.y).astype(int), model.max_classes
    groups = [present]
    if most and len(present) > most:
        groups = np.array_split(present, -(-len(present) // (most - 1)))
        notes.append(
            f"{model.name} takes {most} classes at once, so the {len(present)} were predicted in "
            f"{len(groups)} passes of some against the rest. The topology is that of the first."
        )
    passes = []
    for group in groups:
        number = np.full(context.classes, len(group))
        number[group] = np.arange(len(group))
        classes = len(group) + (len(groups) > 1)
        relabelled = replace(context, y=number[context.y.astype(int)], classes=classes)
        passes.append(_Pass(model, relabelled, seed))
    return Conditioned(
        passes[0].predictor(), passes[1:], groups, context.classes, cells, cut, notes
    )


@dataclass
class _Pass:
    """One of the passes over many classes. Its context is read when it is first needed."""

    network: Network
    context: Sample
    seed: int
    read: NetworkPredictor | None = None

    def predictor(self) -> NetworkPredictor:
        self.read = predictor = self.read or self.network.condition(self.context, self.seed)
        return predictor


@dataclass(frozen=True)
class _Cells:
    """How cells are shown to a model, given the rows that it read."""

    known: dict[int, np.ndarray]  # by feature, the categories among those rows
    marks: np.ndarray  # which features hold one value and gaps: imputing would make them constant

    @classmethod
    def of(cls, context: Sample) -> "_Cells":
        x = context.x
        known = {int(f): np.unique(x[:, f]) for f in np.flatnonzero(context.categorical)}
        return cls(known, (np.fmin.reduce(x) == np.fmax.reduce(x)) & np.isnan(x).any(0))

    def shown(self, x: np.ndarray) -> np.ndarray:
        if not self.known and not self.marks.any():
            return x
        x = x.astype(float)
        # A fold or a sample may lack some of the context's categories.
        for feature, codes in self.known.items():
            x[~np.isin(x[:, feature], codes), feature] = np.nan
        x[:, self.marks] = ~np.isnan(x[:, self.marks])
        return x


@dataclass(frozen=True)
class Conditioned(Predictor):
    """A network with its context."""

    first: NetworkPredictor
    later: list[_Pass]  # if there are more classes than one pass can tell apart
    groups: list[np.ndarray]  # the classes that each pass speaks for
    classes: int
    cells: _Cells
    cut: Cut
    notes: list[str]

    def identity(self) -> Identity:
        inner = self.first.identity()
        return replace(inner, notes=(*self.notes, *inner.notes))

    def predict(self, query: Sample) -> Prediction:
        return self.run(query.x).prediction

    def states(self, x: np.ndarray, capture: Capture | None = None) -> np.ndarray:
        capture = capture or Capture()
        # The states are those of the first pass, so the others need not run.
        trace = self.first.run(self.cells.shown(x), capture) if self.later else self.run(x, capture)
        states = trace.states
        assert states is not None
        return states

    def release(self) -> None:
        for later in self.later:
            later.read = None

    def check(self, rows: int, capture: Capture | None = None) -> None:
        self.first.check(rows, capture)

    def run(self, x: np.ndarray, capture: Capture | None = None) -> Trace:
        x = self.cells.shown(x)
        first = self.first.run(x, capture)
        if not np.isfinite(first.prediction.distribution).all():
            raise InputError("The model predicted NaN. Check its weights, and any extreme values.")
        if not self.classes:
            return first
        probabilities = np.zeros((len(x), self.classes))
        traces = [first, *(later.predictor().run(x) for later in self.later)]
        for group, trace in zip(self.groups, traces, strict=True):
            probabilities[:, group] = trace.prediction.distribution[:, : len(group)]
        if len(traces) > 1:
            probabilities /= probabilities.sum(1, keepdims=True)
        return replace(first, prediction=Prediction(self.cut.corrected(probabilities)))
