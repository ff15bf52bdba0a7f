"""Whether a fitted model has already seen the rows that are offered as its reference."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy import special, stats

from tabscope.core.errors import InputError
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.models.protocol import Model
from tabscope.models.reference import Fold, Reference, Validated, validate

Exposure = Literal["seen", "unseen", "unknown"]

_SIGNIFICANCE = 0.001  # a false accusation costs the user a sound reference
# Of the judge's loss. On real tables honest models keep 0.8 of it, and stored predictions of
# training rows mostly under a half. A model that a copy has cleared must do better still.
_TOO_GOOD, _TOO_GOOD_IF_CLEARED = 0.5, 0.25
# A model's distance from a copy that saw the context, as a share of the distance from that copy of
# one that did not. On real tables it is under 0.45 for most that saw it, and over 0.6 for the rest.
_SAME, _NEAR = 0.02, 0.55
_VERY_GOOD, _NEARISH = 0.55, 0.85  # with so little of the judge's loss, less likeness is enough
_FAR = 1.0  # that share on the first fold alone, beyond which no further copy is fitted
_FLATTERED = 1.1  # times a model's loss, which the cross-validated copy's must exceed
_EASY = 0.1  # of a guess's error: if copies err so little, a model may well do better still


def _less(first: np.ndarray, second: np.ndarray) -> bool:
    differs = np.ptp(first - second) > 0
    return bool(
        differs and stats.ttest_rel(first, second, alternative="less").pvalue < _SIGNIFICANCE
    )


def _knows_the_labels(prediction: Prediction, y: np.ndarray) -> bool:
    """Whether it is right more surely than it claims to be, as models are on their training rows."""
    if prediction.mean is not None or not prediction.probabilistic:
        return True
    claimed = special.entr(prediction.distribution).sum(1)
    return not prediction.errors(y).any() or _less(prediction.losses(y), 0.8 * claimed)


def _losses(prediction: Prediction, y: np.ndarray, probabilistic: bool) -> np.ndarray:
    return prediction.losses(y) if probabilistic else prediction.errors(y)


def _distance(first: Prediction, second: Prediction) -> float:
    return float(np.abs(first.distribution - second.distribution).mean())


def _is_easy(copy: Prediction, y: np.ndarray) -> bool:
    if copy.mean is not None:
        return False
    return bool(copy.errors(y).sum() <= _EASY * (len(y) - np.bincount(y).max()))


def _answers_as_if_seen(
    own: Prediction, again: Prediction, copy: Prediction, judge: Prediction, y: np.ndarray
) -> bool:
    """Whether a model answers as a copy that saw these rows does (``again``), and not as one that did not.

    A model that more rows have made better is right more often, but does not share that copy's quirks.
    """
    apart, scale = _distance(own, again), _distance(copy, again)
    easy = _is_easy(copy, y)
    if easy and not own.errors(y).any():
        return False
    if scale <= 1e-9 * np.abs(again.distribution).mean():  # no fit depends on its rows
        return False
    ours, honest, judges = (_losses(p, y, own.probabilistic) for p in (own, copy, judge))
    if easy or not (_less(ours, honest) and honest.mean() > _FLATTERED * ours.mean()):
        return apart < _SAME * scale
    return apart < (_NEARISH if ours.mean() < _VERY_GOOD * judges.mean() else _NEAR) * scale


def _is_too_good(own: Prediction, judge: Prediction, y: np.ndarray, share: float) -> bool:
    """Whether it beats the judge by more than further training rows would explain."""
    ours, judges = (_losses(p, y, own.probabilistic) for p in (own, judge))
    far_better = ours.mean() < share * judges.mean() and _less(ours, judges)
    return far_better and not _is_easy(judge, y) and _knows_the_labels(own, y)


def _copies_if_seen(
    audited: Validated,
    judge: Validated,
    recipe: Model,
    context: Sample,
    folds: list[Fold],
    seed: int,
) -> Reference | None:
    """The cross-validation of copies, if the model answers as one that saw the context.

    Most honest models are cleared by the first copy, or by the second.
    """
    sample, own = audited.reference.sample, audited.reference.prediction
    y, judged = sample.y, judge.reference.prediction
    refitted = recipe.condition(context, seed)
    again = refitted.predict(sample)
    ours, theirs, judges = (_losses(p, y, own.probabilistic).mean() for p in (own, again, judged))
    if ours > max(judges, _FLATTERED * theirs):
        return None
    parts = [validate(recipe, context, folds[:1], seed, refitted).reference.prediction]
    first = slice(len(parts[0]))
    if _distance(own[first], again[first]) > _FAR * _distance(parts[0], again[first]):
        return None
    if folds[1:]:
        parts.append(validate(recipe, context, folds[1:], seed, refitted).reference.prediction)
    copy = Reference.of_folds(context, folds, Prediction.joined(parts))
    return copy if _answers_as_if_seen(own, again, copy.prediction, judged, y) else None


@contextmanager
def _if_a_copy_can_be_fitted() -> Iterator[None]:
    """One may need arguments that only the user has, or a class that a fold lacks."""
    with suppress(InputError), warnings.catch_warnings(action="ignore"):
        yield


def check_exposure(
    audited: Validated,
    judge: Validated,
    context: Sample,
    folds: list[Fold],
    seed: int,
    training_rows: bool | None,
) -> tuple[Validated, Exposure]:
    """The model with an honest reference, and whether it was fitted on the context's rows.

    Only a model that has ``seen`` them gets another reference: the cross-validation of its copies
    or, if none can be fitted, the judge's. One that is merely too good may know more than the
    table does, so it keeps its own, and the answer is ``unknown``.

    Args:
        training_rows: The user's word on it, which settles the matter.
    """
    model = audited.model
    if not model.frozen:
        return audited, "unseen"
    seen = model.has_seen(context) if training_rows is None else training_rows
    if seen is False:
        return audited, "unseen"
    recipe, own = model.refittable(), audited.reference.prediction
    honest = _as_own(judge, own) if seen else None
    share = _TOO_GOOD
    if recipe is not None:
        with _if_a_copy_can_be_fitted():
            if seen:
                honest = validate(recipe, context, folds, seed, audited.predictor).reference
            else:
                honest = _copies_if_seen(audited, judge, recipe, context, folds, seed)
                share = _TOO_GOOD_IF_CLEARED
    if honest is not None:
        return replace(audited, reference=honest), "seen"
    too_good = _is_too_good(own, judge.reference.prediction, audited.reference.sample.y, share)
    return audited, "unknown" if too_good else "unseen"


def _as_own(judge: Validated, own: Prediction) -> Reference:
    held = judge.reference.prediction
    if held.mean is not None:
        held = Prediction.of_values(held.mean)
    return replace(judge.reference, prediction=replace(held, probabilistic=own.probabilistic))
