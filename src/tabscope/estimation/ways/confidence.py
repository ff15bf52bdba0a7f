"""The audited model's own confidence."""

from tabscope.estimation.case import Belief, Case, Way


def _weight(case: Case) -> float:
    """It counts only where it has proved truer than the judge's, and knows nothing of faults."""
    basis = case.basis
    own, judge, y = (
        basis.reference.prediction,
        basis.judge.reference.prediction,
        basis.reference.sample.y,
    )
    better = own.probabilistic and own.losses(y).mean() < judge.losses(y).mean()
    return 1.0 * bool(better and not case.drift.faults and not basis.exposed)


CONFIDENCE = Way(
    "confidence",
    "the model's own confidence",
    _weight,
    lambda case: Belief(case.basis.reference.prediction, case.prediction),
)
