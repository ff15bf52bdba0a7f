"""The built-in model's opinion, once it has been told of the query's faults."""

from tabscope.estimation.case import Belief, Case, Way


def _believe(case: Case) -> Belief:
    judge = case.basis.judge
    return Belief(judge.reference.prediction, case.opinion(judge))


JUDGE = Way("judge", "the built-in model's opinion of the answers", lambda case: 1.0, _believe)
