"""The reference: how the model does on held-out rows of the context. It serves any query."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from tabscope.core.progress import announce, track
from tabscope.models import Capture, Context, Model, Prediction, Predictor, condition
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


class Reference:
    """A model with its context, and its cross-validation. Pooled arrays follow ``held``."""

    def __init__(
        self,
        model: Model,
        context: Context,
        seed: int = 0,
        capture: Capture | None = None,
        structure: Structure | None = None,
    ) -> None:
        self.model, self.context, self.seed = model, context, seed
        self.capture, self.structure = capture or Capture(), structure or Structure()
        announce("Reading the context")
        self.predictor = condition(model, context, seed)
        self.identity = self.predictor.identity()
        self.folds: list[Fold] = []
        rng = np.random.default_rng([seed, 2])
        splits = make_folds(context.y, context.classes, self.structure, seed)
        for given, held in track(splits, "Cross-validating"):
            held = rng.permutation(held)[:_MOST_HELD_OUT]
            predictor = condition(model, context.take(given), seed)
            trace = predictor.run(context.x[held], self.capture)
            assert trace.states is not None
            self.folds.append(Fold(given, held, predictor, trace.prediction, trace.states))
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
        parts = []
        for fold in self.folds:
            y = self.context.y[fold.given]
            if classes := self.context.classes:
                shares = (np.bincount(y, minlength=classes) + 0.5) / (len(y) + 0.5 * classes)
                parts.append(Prediction(np.tile(shares, (len(fold.held), 1))))
            else:
                median = np.full(len(fold.held), np.median(y))
                parts.append(Prediction(median[:, None], median))
        return Prediction.joined(parts)

    @cached_property
    def constant_error(self) -> float:
        """The constant guess's error."""
        return float(self.constant.errors(self.y).mean())

    @property
    def unit(self) -> float:
        """What errors are divided by, so that those of different tables can be compared."""
        return 1.0 if self.context.classes else self.constant_error or float(self.context.y.std())

    def standard_error(self, values: np.ndarray) -> float:
        """Of the mean of a value per held-out row. Rows of one group or period count as related."""
        error = values.std(ddof=1) / np.sqrt(len(values))
        if self.structure.name != "random":
            means = np.bincount(self.fold_of, values) / np.bincount(self.fold_of)
            error = max(error, means.std(ddof=1) / np.sqrt(len(means)))
        return float(error)

    @cached_property
    def skill_p_value(self) -> float:
        """One-sided, paired: the chance of so low a loss if the model were no better than constant."""
        gain = self.constant.losses(self.y) - self.prediction.losses(self.y)
        statistic = gain.mean() / (self.standard_error(gain) + 1e-12 * self.unit)
        return float(special.stdtr(len(gain) - 1, -statistic))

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
