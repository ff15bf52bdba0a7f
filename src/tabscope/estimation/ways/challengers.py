"""The opinions of a forest and of a linear model, which go wrong elsewhere than a network does."""

from tabscope.core.prediction import Prediction
from tabscope.estimation.comparison import Belief, Comparison, Way
from tabscope.estimation.tuning import Tuning
from tabscope.models.reference import Validated


def _with_spread(opinion: Prediction, judge: Prediction) -> Prediction:
    """A regression's challengers give only a value, and borrow the judge's doubt around it."""
    if opinion.mean is None:
        return opinion
    return Prediction(judge.distribution + (opinion.mean - judge.point)[:, None], opinion.mean)


def _believe(comparison: Comparison, challenger: Validated) -> Belief:
    judge = comparison.fitted.judge
    held = _with_spread(challenger.reference.prediction, judge.reference.prediction)
    return Belief(held, _with_spread(comparison.opinion(challenger), comparison.opinion(judge)))


def _weight(comparison: Comparison, tuning: Tuning) -> float:
    """On rows like the context's the judge is the better guide. On new ones it is too sure."""
    novel = min(1.0, comparison.separation.novelty / tuning.full_novelty)
    return tuning.forest_weight + tuning.added_when_novel * novel


FOREST = Way(
    "forest",
    "a random forest's opinion",
    _weight,
    lambda comparison: _believe(comparison, comparison.fitted.forest),
)
LINEAR = Way(
    "linear",
    "a linear model's opinion",
    lambda comparison, tuning: _weight(comparison, tuning) / 2,
    lambda comparison: _believe(comparison, comparison.fitted.linear),
)
