"""The ways' beliefs as one, and the error that it implies."""

from dataclasses import dataclass

import numpy as np

from tabscope.core.prediction import QUANTILES, Prediction
from tabscope.estimation.comparison import Belief, Comparison, Way
from tabscope.estimation.tuning import Tuning
from tabscope.estimation.ways import WAYS
from tabscope.estimation.ways.confidence import CONFIDENCE


@dataclass(frozen=True)
class Opinion:
    """One way's share of the blend, and the error that it alone gives."""

    way: Way
    weight: float
    error: float


@dataclass(frozen=True)
class Blend:
    """A belief, and what went into it."""

    belief: Belief
    opinions: list[Opinion]

    @property
    def error(self) -> float:
        """The weighted mean of the opinions."""
        return sum(opinion.weight * opinion.error for opinion in self.opinions)


def mixture(parts: list[Prediction], weights: np.ndarray) -> Prediction:
    """The distribution that is each of the parts with its weight."""
    if parts[0].mean is None:
        return Prediction(np.tensordot(weights, [part.distribution for part in parts], 1))
    counts = np.diff(np.r_[0, weights.cumsum() * QUANTILES].round()).astype(int)
    levels = ((np.arange(count) + 0.5) / count for count in counts)
    values = np.sort(np.hstack([p.quantiles(own) for p, own in zip(parts, levels, strict=True)]))
    return Prediction(values, values.mean(1))


def trust(comparison: Comparison, tuning: Tuning) -> float:
    """From 0 to 1. What the reference's labels taught holds less, the further apart the query lies."""
    return 1 - tuning.distrust * comparison.separation.beyond_chance


def _anchored(comparison: Comparison, belief: Belief, tuning: Tuning) -> float:
    """The error that a belief expects of the query, less what it is off by on held-out rows."""
    reference = comparison.fitted.reference
    expected = comparison.query.mean(belief.query.expected_errors(of=comparison.prediction))
    held = np.average(
        belief.held.expected_errors(of=reference.prediction), weights=reference.weights
    )
    top = 1 if comparison.query.classes else np.inf
    return float(
        np.clip(expected + trust(comparison, tuning) * (comparison.fitted.anchor - held), 0, top)
    )


def blend(comparison: Comparison, tuning: Tuning) -> Blend:
    """Ask each way that has a weight."""
    weights = {way: weight for way in WAYS if (weight := way.weight(comparison, tuning))}
    if comparison.knows_best:  # the others know only the old context, and would call its news wrong
        weights = {CONFIDENCE: 1.0}
    shares = np.array(list(weights.values())) / sum(weights.values())
    beliefs = [way.believe(comparison) for way in weights]
    opinions = [
        Opinion(way, float(share), _anchored(comparison, belief, tuning))
        for way, share, belief in zip(weights, shares, beliefs, strict=True)
    ]
    held = mixture([belief.held for belief in beliefs], shares)
    query = mixture([belief.query for belief in beliefs], shares)
    return Blend(Belief(held, query), opinions)
