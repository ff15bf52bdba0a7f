"""Whether a fitted model has already seen the rows that are offered as its reference."""

from dataclasses import replace

import numpy as np
from scipy import special, stats

from tabscope.core.errors import InputError
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.models.estimator import EstimatorModel
from tabscope.models.reference import Fold, Reference, Validated, validate

_SIGNIFICANCE = 0.001  # a false accusation costs the user a sound reference
_NEAR_THE_JUDGE = 1.25  # a model with more loss than this, over the judge's, has not been flattered
_TOO_GOOD = 0.35  # of the judge's loss, which more training rows alone seldom reach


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


def unflattered(
    fitted: Validated, judge: Validated, context: Sample, folds: list[Fold], seed: int
) -> Validated | None:
    """The model with an honest reference in place of its own, if that is of its training rows.

    That is a copy's cross-validation or, if no copy can be fitted, the judge's.
    """
    y, own = fitted.reference.sample.y, fitted.reference.prediction
    losses, judges = own.losses(y), judge.reference.prediction.losses(y)
    if not own.probabilistic and own.mean is None:
        losses, judges = own.errors(y), judge.reference.errors
    if losses.mean() > _NEAR_THE_JUDGE * judges.mean():
        return None
    better = _less(losses, judges) and _knows_the_labels(own, y)
    try:
        recipe = fitted.model.refittable() if isinstance(fitted.model, EstimatorModel) else None
        refitted = recipe.condition(context, seed) if recipe else None
    except InputError:  # it may need a validation set, or other arguments of its own
        refitted = None
    if recipe is None or refitted is None:
        too_good = better and losses.mean() < _TOO_GOOD * judges.mean()
        return replace(fitted, reference=_as_own(judge, own)) if too_good else None
    again = refitted.predict(fitted.reference.sample)
    same = np.allclose(again.distribution, own.distribution, 1e-4, 1e-6)
    if not (same or better):
        return None
    copy = validate(recipe, context, folds, seed, refitted).reference
    honest, flattered = (p.losses(y).mean() for p in (copy.prediction, again))
    if same:  # a model that is never wrong gives the same answers whatever it was fitted on
        exposed = not np.allclose(copy.prediction.distribution, own.distribution, 1e-4, 1e-6)
    else:
        exposed = honest > 1.25 * flattered and own.losses(y).mean() < (honest + flattered) / 2
    return replace(fitted, reference=copy) if exposed else None


def _as_own(judge: Validated, own: Prediction) -> Reference:
    held = judge.reference.prediction
    if held.mean is not None:
        held = Prediction.of_values(held.mean)
    return replace(judge.reference, prediction=replace(held, probabilistic=own.probabilistic))
