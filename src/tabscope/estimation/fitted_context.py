"""Everything that depends on the context alone. It serves any number of queries."""

import copy
import json
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.core.progress import announce
from tabscope.core.sample import FOLDS, Sample
from tabscope.core.sampling import Design
from tabscope.drift import Profile
from tabscope.drift.predictions import Imitation
from tabscope.models import Capture
from tabscope.models.challengers import Challenger
from tabscope.models.cutting import Cut
from tabscope.models.exposure import Exposure, check_exposure
from tabscope.models.in_context import InContext
from tabscope.models.protocol import Model, Predictor
from tabscope.models.reference import (
    MOST_HELD_OUT,
    Fold,
    Reference,
    Validated,
    constant,
    make_folds,
    sharing_contexts,
    unit_of,
    validate,
)
from tabscope.models.registry import shared_model, weights_folder

JUDGE = "builtin"
# Beside another model, the judge reads a context of more rows than this three times in place of
# six. Of one that it cannot read whole, it reads two samples of this size. On the dev tables, both
# estimate as well as six readings.
_JUDGE_ROWS = 1024
_FEWEST_SPARE = 4096  # as many as a challenger learns from
_LEAST_SPARE_SHARE = 0.75  # of a class among them, over its share of the context
_STAND_IN_ROWS = 1000  # answers have no noise, so few rows teach them
MOST_DESCRIBED = 5000  # query rows whose states are kept: finding neighbours takes their square


@dataclass(frozen=True)
class FittedContext:
    """The audited model, the judge and the challengers, each validated on the same rows."""

    context: Sample
    seed: int
    folds: list[Fold]
    audited: Validated
    judge: Validated  # the same object as ``audited``, if that is the built-in model
    linear: Validated
    forest: Validated
    profile: Profile
    exposure: Exposure
    has_one_fit: bool = (
        False  # whether each opinion of the held-out rows and of a query is one fit's
    )

    @classmethod
    def of(
        cls,
        model: Model,
        context: Sample,
        seed: int = 0,
        capture: Capture | None = None,
        query_rows: int = 0,
        training_rows: bool | None = None,
        segments: np.ndarray | None = None,
    ) -> "FittedContext":
        """``query_rows`` is the longest query to come, so that too long a one is refused now.

        ``training_rows`` is the user's word on whether a frozen model was fitted on the context.
        ``segments`` numbers each row's segment, so that a small one has enough held-out rows.
        """
        announce("Reading the context")
        predictor = model.condition(context, seed)
        held_rows = min(len(context.y), MOST_HELD_OUT)
        predictor.check(max(query_rows, held_rows))
        predictor.check(max(min(query_rows, MOST_DESCRIBED), held_rows), capture)

        folds = make_folds(context, seed, segments)
        audited = validate(model, context, folds, seed, predictor)
        apart = _apart_from_all(folds, context) if model.frozen else None
        if model.name == JUDGE and predictor.identity().sha256 == _judge_sha256():
            judge = audited
        else:
            judge = _validated_judge(context, folds, apart, seed)
        audited, exposure = check_exposure(audited, judge, context, folds, seed, training_rows)
        linear, forest = (
            validate(own, context, apart, seed) if apart else own.validated(context, folds, seed)
            for own in (Challenger(is_forest, bool(context.classes)) for is_forest in (False, True))
        )
        return cls(
            context=context,
            seed=seed,
            folds=folds,
            audited=audited,
            judge=judge,
            linear=linear,
            forest=forest,
            profile=Profile(context, seed),
            exposure=exposure,
            has_one_fit=apart is not None,
        )._matched_to_the_whole()

    @property
    def exposed(self) -> bool:
        """Whether the audited model was fitted on the context, so that its reference is a stand-in."""
        return self.exposure == "seen"

    @property
    def judges_by_samples(self) -> bool:
        """Whether the judge's folds each read another small sample of a long context."""
        is_long = len(self.context.y) > (shared_model(JUDGE).max_context or np.inf)
        is_apart = self.judge is self.audited or self.has_one_fit
        return is_long and not is_apart and self.context.structure.time is None

    @property
    def adaptable(self) -> Validated:
        """The audited model if it can adapt, or else the judge, which then stands in for it."""
        return self.audited if self.audited.model.can_adapt else self.judge

    @property
    def reference(self) -> Reference:
        """How the audited model does on the held-out rows of the folds."""
        return self.audited.reference

    @cached_property
    def whole_reference(self) -> Reference:
        """The same, but of every context row if the model has seen none of them."""
        rows = np.arange(len(self.context.y))
        if not self.audited.model.frozen or self.exposed or len(rows) == len(self.reference.rows):
            return self.reference
        prediction = self.audited.predictor.predict(self.context)
        return Reference(rows, self.context, prediction, self.context.row_masses)

    @property
    def is_counted(self) -> bool:
        """Whether the held-out rows are a sample of a reference whose scores are known exactly.

        Folds in time hold out only the later rows, so they are no sample of the whole.
        """
        return self.whole_reference is not self.reference and self.context.structure.time is None

    @cached_property
    def anchor(self) -> float:
        """The error from which every estimate starts: that of the rows that the folds stand for."""
        return (self.whole_reference if self.is_counted else self.reference).error

    @property
    def anchor_rows(self) -> int:
        """How many rows an estimate's start is as sure as.

        Opinions from several fits differ by more than a long reference's own noise. So only with one
        fit do the rows beyond the held-out ones make an estimate surer.
        """
        return len(
            (self.whole_reference if self.is_counted and self.has_one_fit else self.reference).rows
        )

    @cached_property
    def design(self) -> Design:
        """The bands of the predictions, by which samples are matched to their tables."""
        return Design.of(self.reference.prediction, self.seed)

    @cached_property
    def held_bands(self) -> np.ndarray:
        """For each held-out row, its band."""
        return self.design.bands(self.reference.prediction)

    def _matched_to_the_whole(self) -> "FittedContext":
        """With the held-out rows weighted so that each band has its share of the whole reference."""
        if not self.is_counted:
            return self
        whole, bands, count = self.whole_reference, self.held_bands, self.design.band_count
        wanted = np.bincount(self.design.bands(whole.prediction), whole.weights, count)
        weights = self.reference.weights
        weights = weights * wanted[bands] / np.bincount(bands, weights)[bands]

        def weighted(validated: Validated) -> Validated:
            reference = replace(validated.reference, weights=weights / weights.mean())
            return replace(validated, reference=reference)

        models = {
            name: weighted(getattr(self, name)) for name in ("audited", "judge", "linear", "forest")
        }
        matched = replace(self, **models)  # type: ignore[arg-type]
        vars(matched)["whole_reference"] = whole  # it is slow to find
        return matched

    @cached_property
    def imitation(self) -> Imitation | None:
        """Of a model that reads the user's rows. One that reads ours cannot break while they do not."""
        if self.audited.model.takes_changed_rows:
            return None
        rows, prediction = self.reference.sample, self.reference.prediction
        if self.exposed:  # the reference is then a stand-in's
            prediction = self.audited.predictor.predict(rows)
        return Imitation(rows, prediction, self.seed)

    @cached_property
    def stand_in(self) -> Predictor:
        """The judge, taught the answers of a model that cannot itself be run on changed rows."""
        taught = replace(self.reference.sample, frame=None)
        answers = self.reference.prediction.point
        if len(np.unique(answers)) > 1:  # one answer for all shows nothing of what the model reads
            taught = replace(taught, y=answers)
        rows = Cut.of(taught, _STAND_IN_ROWS, self.seed).rows
        return self.judge.model.condition(taught.take(rows), self.seed)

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


def _apart_from_all(folds: list[Fold], context: Sample) -> list[Fold] | None:
    """The folds with one shared context, if enough unrelated rows are held out by none of them."""
    is_spare = np.ones(len(context.y), bool)
    is_spare[np.concatenate([fold.held for fold in folds])] = False
    if context.structure.name != "random" or is_spare.sum() < _FEWEST_SPARE:
        return None
    if context.classes:  # the folds hold out extra rows of a rare class, which may leave it none
        spare, whole = np.bincount(context.y, is_spare), np.bincount(context.y)
        if (spare < _LEAST_SPARE_SHARE * is_spare.mean() * whole).any():
            return None
    given = np.flatnonzero(is_spare)
    return [replace(fold, given=given) for fold in folds]


def _validated_judge(
    context: Sample, folds: list[Fold], apart: list[Fold] | None, seed: int
) -> Validated:
    """Cross-validate the judge beside another model."""
    network = shared_model(JUDGE)
    can_share = len(folds) == FOLDS and context.structure.time is None
    if can_share and len(context.y) > (network.max_context or np.inf):
        folds = apart or sharing_contexts(folds, cuts=(2,))
        network = copy.copy(network)
        network.max_context = _JUDGE_ROWS
    elif can_share and len(context.y) > _JUDGE_ROWS:
        folds = sharing_contexts(folds, cuts=(1, 3))
    return validate(InContext(network), context, folds, seed)


def _judge_sha256() -> str:
    return json.loads((weights_folder(JUDGE) / "model.json").read_bytes())["sha256"]
