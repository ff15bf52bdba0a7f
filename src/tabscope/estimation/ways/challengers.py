"""The opinions of a forest and of a linear model, which go wrong elsewhere than a network does."""

from tabscope.core.prediction import Prediction
from tabscope.estimation.comparison import Belief, Comparison, Way
from tabscope.models.reference import Validated

# The forest's weight beside the judge's 1, and what is added as up to this share of the query's rows
# come to lie far from the context's. The linear model has half as much. Chosen on shifts/dev.
_LEAST_WEIGHT = 0.25
_ADDED_WEIGHT = 1.25
_FULL_NOVELTY = 0.1


def _with_spread(opinion: Prediction, judge: Prediction) -> Prediction:
    """A regression's challengers give only a value, and borrow the judge's doubt around it."""
    if opinion.mean is None:
        return opinion
    return Prediction(judge.distribution + (opinion.mean - judge.point)[:, None], opinion.mean)


def _believe(comparison: Comparison, challenger: Validated) -> Belief:
    judge = comparison.fitted.judge
    held = _with_spread(challenger.reference.prediction, judge.reference.prediction)
    return Belief(held, _with_spread(comparison.opinion(challenger), comparison.opinion(judge)))


def _weight(comparison: Comparison) -> float:
    """On rows like the context's the judge is the better guide. On new ones it is too sure."""
    return _LEAST_WEIGHT + _ADDED_WEIGHT * min(1.0, comparison.separation.novelty / _FULL_NOVELTY)


FOREST = Way(
    "forest",
    "a random forest's opinion",
    _weight,
    lambda comparison: _believe(comparison, comparison.fitted.forest),
)
LINEAR = Way(
    "linear",
    "a linear model's opinion",
    lambda comparison: _weight(comparison) / 2,
    lambda comparison: _believe(comparison, comparison.fitted.linear),
)
