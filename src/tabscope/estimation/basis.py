"""Everything that depends on the context alone. It serves any number of queries."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.core.progress import announce
from tabscope.core.sample import Sample
from tabscope.drift import Profile
from tabscope.models import Capture, Network
from tabscope.models.builtin.model import RowModel
from tabscope.models.challengers import challengers
from tabscope.models.conditioning import Conditioned, InContext
from tabscope.models.exposure import unflattered
from tabscope.models.protocol import Model
from tabscope.models.reference import (
    MOST_HELD_OUT,
    Fold,
    Reference,
    Validated,
    constant,
    make_folds,
    unit_of,
    validate,
)
from tabscope.models.registry import shared_model

JUDGE = "builtin"
MOST_DESCRIBED = 5000  # query rows whose states are kept: finding neighbours takes their square


def _judge() -> Network:
    return shared_model(JUDGE)


@dataclass(frozen=True)
class Basis:
    """The audited model, the judge and the challengers, each validated on the same rows."""

    context: Sample
    seed: int
    folds: list[Fold]
    audited: Validated
    judge: Validated  # the same object as ``audited``, if that is the built-in model
    linear: Validated
    forest: Validated
    profile: Profile
    exposed: bool = False  # whether the audited model had been fitted on the context

    @classmethod
    def of(
        cls,
        model: Model,
        context: Sample,
        seed: int = 0,
        capture: Capture | None = None,
        query_rows: int = 0,
    ) -> "Basis":
        """``query_rows`` is the longest query to come, so that too long a one is refused now."""
        announce("Reading the context")
        predictor, folds = model.condition(context, seed), make_folds(context, seed)
        if isinstance(predictor, Conditioned):
            predictor.check(max(query_rows, held := min(len(context.y), MOST_HELD_OUT)))
            predictor.check(max(min(query_rows, MOST_DESCRIBED), held), capture)
        judge = audited = validate(model, context, folds, seed, predictor)
        if model.name != JUDGE or predictor.identity().sha256 != _judge_hash():
            judge = validate(InContext(_judge()), context, folds, seed)
        honest = unflattered(audited, judge, context, folds, seed) if model.frozen else None
        linear, forest = (
            c.validated(context, folds, seed) for c in challengers(bool(context.classes))
        )
        return cls(
            context,
            seed,
            folds,
            honest or audited,
            judge,
            linear,
            forest,
            Profile(context, seed),
            bool(honest),
        )

    @property
    def reference(self) -> Reference:
        """The audited model's."""
        return self.audited.reference

    @cached_property
    def whole_reference(self) -> Reference:
        """The same, but of every context row if the model has seen none of them."""
        rows = np.arange(len(self.context.y))
        if not self.audited.model.frozen or self.exposed or len(rows) == len(self.reference.rows):
            return self.reference
        return Reference(
            rows, self.context, self.audited.predictor.predict(self.context), np.ones(len(rows))
        )

    @property
    def fold_of(self) -> np.ndarray:
        """For each row of the reference, its fold."""
        return np.repeat(np.arange(len(self.folds)), [len(fold.held) for fold in self.folds])

    @cached_property
    def constant_error(self) -> float:
        """The error of a guess that ignores the features."""
        return constant(self.context, self.folds).error

    @cached_property
    def unit(self) -> float:
        """See ``unit_of``."""
        return unit_of(self.context, self.folds)

    def spread_rows(self, size: int) -> np.ndarray:
        """Positions in the reference of about this many random rows, equally many from each fold."""
        within = np.concatenate([np.arange(len(fold.held)) for fold in self.folds])
        return np.flatnonzero(within < min(MOST_HELD_OUT, -(-size // len(self.folds))))

    def through_folds(self, validated: Validated, query: Sample, fold_of: np.ndarray) -> Prediction:
        """Predict each row by the fold named for it."""
        rows = [np.flatnonzero(fold_of == index) for index in range(len(self.folds))]
        parts = [
            p.predict(query.take(own))
            for p, own in zip(validated.by_fold, rows, strict=True)
            if own.size
        ]
        return Prediction.joined(parts)[np.concatenate(rows).argsort()]


def states_of(predictor: object, x: np.ndarray, capture: Capture) -> np.ndarray:
    """The states (layers, points, width) of a network that predicts these rows."""
    assert isinstance(predictor, Conditioned)
    states = predictor.run(x, capture).states
    assert states is not None
    return states


def _judge_hash() -> str:
    judge = _judge()
    assert isinstance(judge, RowModel)
    return judge.weights.sha256
