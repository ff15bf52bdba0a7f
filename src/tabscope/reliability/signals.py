"""Label-free signals: candidate estimates of the error, and cues to which of them to believe.

Each candidate is right under one kind of shift, and all agree when there is none. Errors are in
the reference's ``unit``.
"""

from dataclasses import dataclass

import numpy as np

from tabscope.core.results import Record
from tabscope.models import Prediction
from tabscope.reliability.class_shares import estimated_shares, reweighted
from tabscope.reliability.drift import Drift
from tabscope.reliability.reference import Reference

CANDIDATES = {
    "cross_validation": "the error on held-out context rows",
    "confidence": "the model's own confidence",
    "confidence_drop": "the change in confidence from context to query",
    "confidence_ratio": "the change in confidence, taken as a ratio",
    "reweighted": "held-out rows that resemble the query",
    "class_shares": "the change in the mix of outcomes",
    "replay": "held-out rows changed as the query's columns have changed",
    "replay_drop": "that replay, corrected by the remaining change in confidence",
    "repair": "the model's answers once the shifted columns are moved back",
}
TOPOLOGY_CUES = ("h0_count", "h0_total", "h1_area", "h1_durable")

_REPLAYED_ROWS = 1000


@dataclass(frozen=True)
class Signals:
    """Named numbers, and a per-row expected error that takes the repair into account."""

    values: dict[str, float]
    row_errors: np.ndarray


def measure(reference: Reference, drift: Drift, prediction: Prediction, shape: Record) -> Signals:
    """Every signal of a query, from its drift, its prediction and its topology's comparison."""
    unit, error = reference.unit, reference.error / reference.unit
    expected, held_expected = prediction.expected_errors(), reference.prediction.expected_errors()
    confidence, held_confidence = expected.mean() / unit, held_expected.mean() / unit
    drop = error + confidence - held_confidence

    probes = reference.profile.probes
    held, query = probes.design(reference.context.x[reference.held]), probes.design(drift.x)
    movement = query.mean(0) - held.mean(0)
    direction = np.mean(probes.precisions, 0) @ movement
    weights = _tilted(held @ direction)
    replayed, replayed_confidence = _replay(reference, drift)
    repaired = prediction
    if (drift.shifted & ~reference.context.categorical).any():
        repaired = reference.predictor.run(drift.repaired()).prediction
    after_repair = repaired.expected_errors(of=prediction)
    by_shares, share_gap, share_fit = _by_outcome_mix(reference, prediction, held, movement)

    marginal, growth = drift.marginal, drift.findings.growth
    chance = held.shape[1] * (1 / len(held) + 1 / len(query))
    values = {
        "cross_validation": error,
        "confidence": confidence,
        "confidence_drop": drop,
        "confidence_ratio": (confidence + 0.01) * (error + 0.01) / (held_confidence + 0.01) - 0.01,
        "reweighted": confidence + weights @ (reference.errors - held_expected) / unit,
        "class_shares": by_shares,
        "replay": error + replayed,
        "replay_drop": drop + replayed - replayed_confidence,
        "repair": error + after_repair.mean() / unit - held_confidence,
        "context_rows": np.log(len(reference.context.y)),
        "query_rows": np.log(len(query)),
        "skill": 1 - reference.error / (reference.constant_error + 1e-3 * unit),
        "mean_shift": np.log1p(max(0.0, movement @ direction - chance)),
        "share_gap": share_gap,
        "share_fit": share_fit,
        "shifted_share": drift.shifted.mean(),
        "largest_distance": (marginal.distance * drift.shifted).max(),
        "outside": (marginal.outside * drift.shifted).max(),
        "new_gaps": (marginal.new_gaps * drift.shifted).max(),
        "wider": (np.log(marginal.spread.clip(1, 20)) * drift.shifted).max(),
        "narrower": (-np.log(marginal.spread.clip(0.05, 1)) * drift.shifted).max(),
        "faults": np.log1p(sum(bool(drift.fault(f)) for f in np.flatnonzero(drift.changed))),
        "probe_growth": np.log(growth.max()),
        "probe_overall": np.log(drift.findings.overall),
        "probe_link_lost": np.nan_to_num(1 - drift.findings.kept).max(),
    }
    for name in TOPOLOGY_CUES:
        entry = shape["descriptors"][name]
        values[f"topology_{name}"] = np.log((entry["query"] + 1) / (entry["context"] + 1))
    numbers = {name: float(value) for name, value in values.items()}
    return Signals(numbers, (expected + after_repair) / 2)


def _tilted(score: np.ndarray) -> np.ndarray:
    """Weights in proportion to exp(score), capped so that a few rows cannot take them all."""
    weights = np.exp(score - score.max())
    weights = np.minimum(weights, np.quantile(weights, 0.95)) + 1e-12
    return weights / weights.sum()


def _replay(reference: Reference, drift: Drift) -> tuple[float, float]:
    """The rise in error, and in expected error, when held-out rows are changed like the query."""
    if not drift.changed.any():
        return 0.0, 0.0
    rows, rng = reference.sample(_REPLAYED_ROWS), np.random.default_rng([reference.seed, 6])
    x = drift.replay(reference.context.x[reference.held[rows]], np.flatnonzero(drift.changed), rng)
    before, after = reference.prediction[rows], reference.through_folds(x, reference.fold_of[rows])
    rise = after.errors(reference.y[rows]) - reference.errors[rows]
    doubt = after.expected_errors() - before.expected_errors()
    return rise.mean() / reference.unit, doubt.mean() / reference.unit


def _by_outcome_mix(
    reference: Reference, prediction: Prediction, held: np.ndarray, movement: np.ndarray
) -> tuple[float, float, float]:
    """The error if only the mix of outcomes changed; how far it did; how much that explains.

    A regression's outcomes are cut into quarters for this.
    """
    if reference.context.classes:
        outcome, probabilities = reference.y, prediction.distribution
        prior = reference.prediction.distribution.mean(0).clip(1e-6)
    else:
        cuts = np.quantile(reference.y, [0.25, 0.5, 0.75])
        outcome = np.searchsorted(cuts, reference.y)
        probabilities, held_out = (
            np.diff((p.distribution[..., None] <= [-np.inf, *cuts, np.inf]).mean(1))
            for p in (prediction, reference.prediction)
        )
        prior = held_out.mean(0).clip(1e-6)
    ratio = estimated_shares(probabilities, prior) / prior
    weights = reweighted(np.ones((1, len(outcome))), ratio[outcome])[0]
    implied = weights @ held - held.mean(0)
    fit = implied @ movement / (np.linalg.norm(implied) * np.linalg.norm(movement) + 1e-9)
    gap = np.abs(probabilities.mean(0) - prior).sum() / 2
    return weights @ reference.errors / reference.unit, gap, fit
