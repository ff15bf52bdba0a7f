"""The reference: how a model does on rows of the context that it has not seen."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.core.progress import track
from tabscope.core.randomness import stream
from tabscope.core.sample import Sample, effective_rows
from tabscope.metrics import Outcomes
from tabscope.metrics.regression import weighted_median
from tabscope.models.cutting import places_in_groups, rare_rows
from tabscope.models.protocol import Model, Predictor
from tabscope.models.remembering import remembering

MOST_HELD_OUT = 1000  # per fold: more would not sharpen the estimate enough to pay for itself
_HELD_OF_A_SEGMENT = 40  # per fold


@dataclass(frozen=True)
class Fold:
    """Rows of the context. ``held`` is in random order, with any extra rows of rare classes last."""

    given: np.ndarray
    held: np.ndarray
    weights: np.ndarray  # of the held rows: the user's, times what undoes any favour shown to a row


def make_folds(context: Sample, seed: int, segments: np.ndarray | None = None) -> list[Fold]:
    """The context's folds, each with as many held-out rows as are worth predicting.

    Rare classes get more than their share of those, and so do small ``segments``.
    """
    rng, folds = stream(seed, "held-out order"), []
    for given, held in context.folds(seed):
        held = rng.permutation(held)
        cells = context.y[held] if context.classes else np.zeros(len(held), int)
        kept = first = np.arange(len(held)) < MOST_HELD_OUT
        if context.classes:
            kept = kept | rare_rows(cells, MOST_HELD_OUT)
        if segments is not None:
            kept = kept | (places_in_groups(segments[held]) < _HELD_OF_A_SEGMENT)
            cells = cells * (segments.max() + 1) + segments[held]
        weights = np.ones(kept.sum())
        if (kept & ~first).any() or context.weights is not None:
            whole, cells = np.bincount(cells, context.row_weights[held]), cells[kept]
            weights = whole[cells] / np.bincount(cells)[cells]
            weights /= weights.mean()
        folds.append(Fold(given, held[kept], weights * context.row_importance[held[kept]]))
    return folds


@dataclass(frozen=True)
class Reference:
    """Held-out rows, their labels and a model's predictions of them."""

    rows: np.ndarray  # their positions in the context
    sample: Sample
    prediction: Prediction
    weights: np.ndarray

    @classmethod
    def of_folds(cls, context: Sample, folds: list[Fold], prediction: Prediction) -> "Reference":
        """From predictions of each fold's held-out rows in turn."""
        rows = np.concatenate([fold.held for fold in folds])
        return cls(rows, context.take(rows), prediction, np.concatenate([f.weights for f in folds]))

    @property
    def outcomes(self) -> Outcomes:
        """The labels, as metrics take them."""
        return Outcomes.of_labels(self.sample.y, self.sample.classes).weighted(self.weights)

    @property
    def counts(self) -> np.ndarray:
        """How many rows each stands for, beside the others. Their mean is 1."""
        counts = self.weights / self.sample.row_importance
        return counts / counts.mean()

    @property
    def errors(self) -> np.ndarray:
        """Per row, 1 for a wrong class and 0 for the right one, or the absolute error."""
        return self.prediction.errors(self.sample.y)

    @property
    def error(self) -> float:
        """The error rate, or the mean absolute error."""
        return float(np.average(self.errors, weights=self.weights))

    def spread_at(self, error: float) -> float:
        """The standard deviation of one row's error, where the mean error is this."""
        if self.sample.classes:
            return float(np.sqrt(error * (1 - error)))
        mean = np.average(self.errors, weights=self.sample.importance)
        return float(error * (self.spread / mean if mean else 1.0))

    @property
    def spread(self) -> float:
        """The standard deviation of the error of one effective row, in which heavy rows count most."""
        errors, importance = self.errors, self.sample.row_importance
        squares = np.square(errors - np.average(errors, weights=importance))
        return float(np.sqrt(np.average(squares, weights=importance**2)))

    @property
    def effective_rows(self) -> float:
        """How many rows it has, less what the user's uneven weights cost."""
        return effective_rows(self.sample.row_importance)


@dataclass(frozen=True)
class Validated:
    """A model with the whole context, and with each fold's. A frozen one has no fold of its own."""

    model: Model
    predictor: Predictor
    by_fold: list[Predictor]
    reference: Reference


def sharing_contexts(folds: list[Fold], cuts: tuple[int, ...]) -> list[Fold]:
    """The same held-out rows, from fewer contexts.

    The folds are cut into runs at ``cuts``. Each run shares a context that lacks all its rows.
    """
    shared = []
    for start, stop in pairwise((0, *cuts, len(folds))):
        times_given = np.bincount(np.concatenate([fold.given for fold in folds[start:stop]]))
        given = np.flatnonzero(times_given == stop - start)
        shared += [replace(fold, given=given) for fold in folds[start:stop]]
    return shared


def validate(
    model: Model, context: Sample, folds: list[Fold], seed: int, predictor: Predictor | None = None
) -> Validated:
    """Predict each fold's held-out rows from the rest. ``predictor`` has the whole context."""
    if model.frozen:
        predictor = predictor or model.condition(context, seed)
        held = np.concatenate([fold.held for fold in folds])
        reference = Reference.of_folds(context, folds, predictor.predict(context.take(held)))
        return Validated(model, predictor, [], reference)

    by_given: dict[int, Predictor] = {}
    by_fold, parts = [], []
    for fold in track(folds, f"Cross-validating {model.name}"):
        if id(fold.given) not in by_given:
            by_given[id(fold.given)] = remembering(model.condition(context.take(fold.given), seed))
        by_fold.append(by_given[id(fold.given)])
        parts.append(by_fold[-1].predict(context.take(fold.held)))
        if by_fold[-1] is not by_fold[0]:  # an audit asks only the first for further predictions
            by_fold[-1].release()
    if predictor is None and len(by_given) < len(folds):
        # Folds share contexts to save time, so the first also stands in for the whole context.
        predictor = by_fold[0]
    predictor = remembering(predictor or model.condition(context, seed))
    reference = Reference.of_folds(context, folds, Prediction.joined(parts))
    return Validated(model, predictor, by_fold, reference)


def constant(context: Sample, folds: list[Fold], mean: bool = False) -> Reference:
    """That of a guess which ignores the features: the class shares, or the median or ``mean`` value."""
    parts = []
    for fold in folds:
        y, rows = context.y[fold.given], len(fold.held)
        weights = context.row_importance[fold.given]
        if classes := context.classes:
            counts = np.bincount(y, weights / weights.mean(), minlength=classes)
            shares = (counts + 0.5) / (len(y) + 0.5 * classes)
            parts.append(Prediction(np.tile(shares, (rows, 1))))
        else:
            centre = np.average(y, weights=weights) if mean else weighted_median(y, weights)
            parts.append(Prediction.of_values(np.full(rows, centre)))
    return Reference.of_folds(context, folds, Prediction.joined(parts))


def unit_of(context: Sample, folds: list[Fold]) -> float:
    """What errors are divided by, so that those of different tables can be compared."""
    return 1.0 if context.classes else constant(context, folds).error or float(context.y.std())
