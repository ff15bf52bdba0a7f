"""The reference: how the model does on held-out rows of the context. It serves any query."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from tabscope.core.progress import announce, track
from tabscope.core.sample import Sample
from tabscope.models import Capture, Model, Prediction, Predictor, condition
from tabscope.models.cutting import rare_rows
from tabscope.reliability.drift import Profile
from tabscope.reliability.folds import Structure, make_folds

_MOST_HELD_OUT = 1000  # per fold: more would not sharpen the estimate enough to pay for itself


@dataclass(frozen=True)
class Fold:
    """The model, given most of the context, on the rest."""

    given: np.ndarray
    held: np.ndarray  # in random order
    predictor: Predictor
    prediction: Prediction
    states: np.ndarray
    unused: np.ndarray  # held-out rows beyond the most that are predicted, in random order


class Reference:
    """A model with its context, and its cross-validation. Pooled arrays follow ``held``."""

    def __init__(
        self,
        model: Model,
        context: Sample,
        seed: int = 0,
        capture: Capture | None = None,
        structure: Structure | None = None,
        query_rows: int = 0,
    ) -> None:
        """``query_rows`` is the longest query to come, so that too long a one is refused now."""
        self.model, self.context, self.seed = model, context, seed
        self.capture, self.structure = capture or Capture(), structure or Structure()
        announce("Reading the context")
        self.predictor = condition(model, context, seed)
        self.predictor.check(max(query_rows, min(len(context.y), _MOST_HELD_OUT)), self.capture)
        self.identity = self.predictor.identity()
        self.folds: list[Fold] = []
        rng = np.random.default_rng([seed, 2])
        splits = make_folds(context.y, context.classes, self.structure, seed)
        for given, held in track(splits, "Cross-validating"):
            held, unused = np.split(rng.permutation(held), [_MOST_HELD_OUT])
            predictor = condition(model, context.take(given), seed)
            trace = predictor.run(context.x[held], self.capture)
            assert trace.states is not None
            self.folds.append(Fold(given, held, predictor, trace.prediction, trace.states, unused))
        self.held = np.concatenate([fold.held for fold in self.folds])
        self.fold_of = np.repeat(np.arange(len(self.folds)), [len(f.held) for f in self.folds])
        self.prediction = Prediction.joined([fold.prediction for fold in self.folds])
        self.y = context.y[self.held]
        self.errors = self.prediction.errors(self.y)
        self.error = float(self.errors.mean())

    @property
    def metric(self) -> str:
        """What an error is."""
        return "error_rate" if self.context.classes else "mae"

    @cached_property
    def profile(self) -> Profile:
        """The context's columns, as drift is measured against them."""
        return Profile(self.context, self.seed)

    @cached_property
    def constant(self) -> Prediction:
        """For each held-out row, a guess that ignores the features: class shares, or the median."""
        return Prediction.joined([self._guess(fold, len(fold.held)) for fold in self.folds])

    def _guess(self, fold: Fold, rows: int) -> Prediction:
        y = self.context.y[fold.given]
        if classes := self.context.classes:
            shares = (np.bincount(y, minlength=classes) + 0.5) / (len(y) + 0.5 * classes)
            return Prediction(np.tile(shares, (rows, 1)))
        median = np.full(rows, np.median(y))
        return Prediction(median[:, None], median)

    @cached_property
    def constant_error(self) -> float:
        """The constant guess's error."""
        return float(self.constant.errors(self.y).mean())

    @property
    def unit(self) -> float:
        """What errors are divided by, so that those of different tables can be compared."""
        return 1.0 if self.context.classes else self.constant_error or float(self.context.y.std())

    def standard_error(self, values: np.ndarray, fold_of: np.ndarray | None = None) -> float:
        """Of the mean of a value per held-out row. Rows of one group or period count as related."""
        error = values.std(ddof=1) / np.sqrt(len(values))
        if self.structure.name != "random":
            fold_of = self.fold_of if fold_of is None else fold_of
            means = np.bincount(fold_of, values) / np.bincount(fold_of)
            error = max(error, means.std(ddof=1) / np.sqrt(len(means)))
        return float(error)

    @cached_property
    def skill_p_value(self) -> float:
        """One-sided, paired: the chance of so low a loss if the model were no better than constant."""
        gains = [self._gains(fold) for fold in self.folds]
        gain, fold_of = np.concatenate(gains), np.repeat(range(len(gains)), list(map(len, gains)))
        statistic = gain.mean() / (self.standard_error(gain, fold_of) + 1e-12 * self.unit)
        return float(special.stdtr(len(gain) - 1, -statistic))

    def _gains(self, fold: Fold) -> np.ndarray:
        """Per held-out row, how much less the model loses than the constant guess does.

        ``held`` is a plain sample, which may hold too few rows of a rare class to show that it is
        learned. Unused rows of such classes are added, and each class is weighed by its share.
        """
        y = self.context.y[np.concatenate([fold.held, fold.unused])]
        added = np.zeros(len(fold.unused), bool)
        if self.context.classes:
            added = rare_rows(y, len(fold.held))[len(fold.held) :]
        scored = self.context.y[np.concatenate([fold.held, fold.unused[added]])]
        prediction, weights = fold.prediction, np.ones(len(scored))
        if added.any():
            more = fold.predictor.run(self.context.x[fold.unused[added]]).prediction
            prediction = Prediction.joined([prediction, more])
            weights = np.bincount(y)[scored] / np.bincount(scored)[scored] * len(scored) / len(y)
        return weights * (self._guess(fold, len(scored)).losses(scored) - prediction.losses(scored))

    def through_folds(self, x: np.ndarray, fold_of: np.ndarray) -> Prediction:
        """Predict each row by the fold named for it."""
        rows = [np.flatnonzero(fold_of == index) for index in range(len(self.folds))]
        parts = [
            fold.predictor.run(x[own]).prediction
            for fold, own in zip(self.folds, rows, strict=True)
            if own.size
        ]
        return Prediction.joined(parts)[np.concatenate(rows).argsort()]

    def sample(self, size: int) -> np.ndarray:
        """Positions in ``held`` of about this many rows, equally many from each fold."""
        within = np.concatenate([np.arange(len(fold.held)) for fold in self.folds])
        return np.flatnonzero(within < -(-size // len(self.folds)))
