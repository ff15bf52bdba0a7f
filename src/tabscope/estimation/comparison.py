"""One query beside its context: what every way of forming a belief starts from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.core.randomness import stream
from tabscope.core.sample import Sample
from tabscope.drift import Drift
from tabscope.drift.permutation import Pool, made_alike
from tabscope.drift.predictions import PredictionChange
from tabscope.drift.profile import applied
from tabscope.drift.separation import Separation, separation
from tabscope.estimation.fitted_context import FittedContext
from tabscope.estimation.tuning import Tuning
from tabscope.models.reference import Validated

_COMPARED_FOLDS, _COMPARED_ROWS = 2, 300  # enough to find the separation to about 0.02


class Belief(NamedTuple):
    """A distribution of the label, for each row of the reference and of the query."""

    held: Prediction
    query: Prediction


@dataclass(frozen=True)
class Comparison:
    """A query, without its labels, and the audited model's prediction of it."""

    fitted: FittedContext
    query: Sample
    prediction: Prediction
    drift: Drift
    unusable: PredictionChange | None = None  # a fault that shows in the predictions alone
    knows_best: bool = False  # whether the model has had labelled rows that no other has seen
    _opinions: dict[int, Prediction] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        fitted: FittedContext,
        query: Sample,
        prediction: Prediction,
        unusable: PredictionChange | None = None,
    ) -> "Comparison":
        """Compare the query's columns with the context's."""
        return cls(
            fitted, query, prediction, fitted.profile.compare(query.plain_sample()), unusable
        )

    def answered(self, prediction: Prediction, knows_best: bool) -> "Comparison":
        """The same rows, as the model predicts them once it has been adapted."""
        comparison = Comparison(
            self.fitted, self.query, prediction, self.drift, knows_best=knows_best
        )
        # The separation is of the rows alone, and slow to find, so the cached one is handed on.
        vars(comparison)["separation"] = self.separation
        return comparison

    @cached_property
    def plain(self) -> Sample:
        """The query, less any rows that its sample favoured. Tests compare these with the context."""
        return self.query.plain_sample()

    @cached_property
    def bands(self) -> np.ndarray:
        """For each row, the band of the predictions whose share its sample has exactly."""
        if self.query.weights is None or self.fitted.audited.model.in_context:
            return np.zeros(len(self.prediction), int)
        return self.fitted.design.bands(self.prediction)

    @cached_property
    def prediction_change(self) -> PredictionChange | None:
        """How the predictions have changed, beyond what the change in the rows explains."""
        if self.unusable or self.fitted.imitation is None:
            return self.unusable
        prediction = self.prediction[self.query.plain_rows]
        return self.fitted.imitation.compare(self.plain, prediction, self.drift)

    @cached_property
    def mended(self) -> Sample:
        """The query in the context's units."""
        x = self.query.x.copy() if self.drift.faults else self.query.x
        for fault in self.drift.faults:
            x[:, fault.feature] = fault.undo(x[:, fault.feature])
        return replace(self.query, x=x, frame=None)

    @cached_property
    def damaged(self) -> Sample:
        """The context with the faults that cannot be mended, so that no belief leans on them."""
        context, faults = self.fitted.context, [f for f in self.drift.faults if not f.can_be_mended]
        if not faults:
            return context
        return replace(context, x=applied(faults, context.x, stream(self.fitted.seed, "replay")))

    def opinion(self, validated: Validated) -> Prediction:
        """What a judge or a challenger predicts of the query, knowing of its faults."""
        if validated is self.fitted.audited and not self.drift.faults:
            return self.prediction
        if id(validated) not in self._opinions:
            self._opinions[id(validated)] = self._asked(validated)
        return self._opinions[id(validated)]

    def _asked(self, validated: Validated) -> Prediction:
        fitted = self.fitted
        if self.damaged is not fitted.context:
            return validated.model.condition(self.damaged, fitted.seed).predict(self.mended)
        if validated is fitted.judge and fitted.judges_by_samples:
            # Each sample errs in its own way, so they share out the query as they did the reference.
            places = stream(fitted.seed, "query points").permutation(len(self.query.x))
            folds = fitted.fold_of[places * len(fitted.fold_of) // len(places)]
            return fitted.through_folds(validated, self.mended, folds[self.query.ranks])
        return validated.predictor.predict(self.mended)

    def pooled_states(self, fold: int) -> tuple[np.ndarray, Pool, np.ndarray]:
        """The judge's states for as many query as held-out rows, their pool, and their features.

        Both sides go through one fold. Dates and faulty columns are redrawn from the context on
        both, so that what is left is the change of population.
        """
        fitted, rng = self.fitted, stream(self.fitted.seed, "query points", fold)
        size = min(len(self.plain.x), len(fitted.folds[fold].held), _COMPARED_ROWS)
        query = self.plain.take(self.plain.shuffled(rng)[:size])
        held = fitted.context.take(fitted.folds[fold].held[:size])
        x = np.vstack([query.x, held.x])
        redrawn = sorted({*self.drift.dated, *(fault.feature for fault in self.drift.faults)})
        x[:, redrawn] = fitted.context.x[rng.integers(len(fitted.context.y), size=2 * size)][
            :, redrawn
        ]
        if self.query.weights is not None and fitted.context.structure.name != "random":
            query, held = made_alike([query, held])
        return fitted.judge.by_fold[fold].states(x), Pool(query, held), x

    @cached_property
    def separation(self) -> Separation:
        """Of the query from held-out rows, inside the judge."""
        rng, sizes = (
            stream(self.fitted.seed, "drift test"),
            [len(f.held) for f in self.fitted.folds],
        )
        largest = np.argsort(-np.array(sizes), kind="stable")[:_COMPARED_FOLDS]
        found = [separation(*self.pooled_states(fold)[:2], rng) for fold in largest.tolist()]
        by_layer, chance, novelty = (np.mean(field, 0) for field in zip(*found, strict=True))
        return Separation(by_layer, float(chance), float(novelty))

    @property
    def differs(self) -> bool:
        """Whether anything shows that the query's rows or predictions are not like the context's."""
        return bool(self.drift.findings or self.prediction_change) or self.separation.significant


@dataclass(frozen=True)
class Way:
    """A way of forming a belief. ``weight`` is its share of the blend, before that is normalised."""

    name: str
    meaning: str
    weight: Callable[[Comparison, Tuning], float]
    believe: Callable[[Comparison], Belief]
