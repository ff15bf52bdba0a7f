"""The built-in model's opinion, once it has been told of the query's faults."""

from tabscope.estimation.comparison import Belief, Comparison, Way


def _believe(comparison: Comparison) -> Belief:
    judge = comparison.fitted.judge
    return Belief(judge.reference.prediction, comparison.opinion(judge))


JUDGE = Way("judge", "the built-in model's opinion of the answers", lambda *_: 1.0, _believe)
