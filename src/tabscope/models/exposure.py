"""Whether a fitted model has already seen the rows that are offered as its reference."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy import special, stats

from tabscope.core.errors import InputError
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.models.reference import Fold, Reference, Validated, validate

Exposure = Literal["seen", "unseen", "unknown"]

_SIGNIFICANCE = 0.001  # a false accusation costs the user a sound reference
_TOO_GOOD = 0.35  # of the judge's loss, which more training rows alone seldom reach
# A model's distance from a copy that saw the context, as a share of the distance from that copy of
# one that did not. On real tables it is under 0.45 for most that saw it, and over 0.6 for the rest.
_SAME, _NEAR = 0.02, 0.55
_VERY_GOOD, _NEARISH = 0.55, 0.85  # with so little of the judge's loss, less likeness is enough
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


def has_seen(
    own: Prediction, again: Prediction, copy: Prediction, judge: Prediction, y: np.ndarray
) -> bool:
    """Whether a model answers as a copy that saw these rows does (``again``), and not as one that did not.

    A model that more rows have made better is right more often, but does not share that copy's quirks.
    """
    apart, scale = _distance(own, again), _distance(copy, again)
    easy = own.mean is None and copy.errors(y).sum() <= _EASY * (len(y) - np.bincount(y).max())
    if easy and not own.errors(y).any():
        return False
    if scale <= 1e-9 * np.abs(again.distribution).mean():  # no fit depends on its rows
        return False
    ours, honest, judges = (_losses(p, y, own.probabilistic) for p in (own, copy, judge))
    if easy or not (_less(ours, honest) and honest.mean() > _FLATTERED * ours.mean()):
        return apart < _SAME * scale
    return apart < (_NEARISH if ours.mean() < _VERY_GOOD * judges.mean() else _NEAR) * scale


def check_exposure(
    audited: Validated,
    judge: Validated,
    context: Sample,
    folds: list[Fold],
    seed: int,
    training_rows: bool | None,
) -> tuple[Validated, Exposure]:
    """The model with an honest reference, and whether it was fitted on the context's rows."""
    if not audited.model.frozen or training_rows is False:
        return audited, "unseen"
    honest = unflattered(audited, judge, context, folds, seed)
    return (honest, "seen") if honest else (audited, "unseen")


def unflattered(
    fitted: Validated, judge: Validated, context: Sample, folds: list[Fold], seed: int
) -> Validated | None:
    """The model with an honest reference in place of its own, if that is of its training rows.

    That is a copy's cross-validation or, if no copy can be fitted, the judge's.
    """
    y, own = fitted.reference.sample.y, fitted.reference.prediction
    losses, judges = (_losses(p, y, own.probabilistic) for p in (own, judge.reference.prediction))
    recipe = fitted.model.refittable()
    if recipe:
        # A copy may need a validation set, or other arguments of its own.
        with suppress(InputError), warnings.catch_warnings(action="ignore"):
            refitted = recipe.condition(context, seed)
            again = refitted.predict(fitted.reference.sample)
            theirs = _losses(again, y, own.probabilistic).mean()
            if losses.mean() > max(judges.mean(), _FLATTERED * theirs):
                return None  # it is not suspect, which saves five fits
            copy = validate(recipe, context, folds, seed, refitted).reference
            seen = has_seen(own, again, copy.prediction, judge.reference.prediction, y)
            return replace(fitted, reference=copy) if seen else None
    too_good = losses.mean() < _TOO_GOOD * judges.mean() and _less(losses, judges)
    if too_good and _knows_the_labels(own, y):
        return replace(fitted, reference=_as_own(judge, own))
    return None


def _as_own(judge: Validated, own: Prediction) -> Reference:
    held = judge.reference.prediction
    if held.mean is not None:
        held = Prediction.of_values(held.mean)
    return replace(judge.reference, prediction=replace(held, probabilistic=own.probabilistic))
