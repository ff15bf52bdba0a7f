"""Label-free signals: candidate estimates of the error, and cues to which of them to believe.

Each candidate is right under one kind of shift, and all agree when there is none. Errors are in
the reference's ``unit``.
"""

from dataclasses import dataclass

import numpy as np

from tabscope.core.results import Record
from tabscope.models import Prediction
from tabscope.reliability.class_shares import estimated_shares, matched_shares
from tabscope.reliability.drift import Drift
from tabscope.reliability.reference import Reference

CANDIDATES = {
    "cross_validation": "the error on held-out context rows",
    "confidence": "the model's own confidence",
    "confidence_drop": "the change in confidence from context to query",
    "confidence_ratio": "the change in the model's confidence",
    "reweighted": "held-out rows that resemble the query",
    "class_shares": "the change in the mix of outcomes",
    "class_moments": "the change in the mix of outcomes, judged more cautiously",
    "replay": "held-out rows changed as the query's columns have changed",
    "replay_drop": "the query's changed columns, replayed on labelled rows",
    "repair": "the model's answers once the shifted columns are moved back",
}
TOPOLOGY_CUES = ("h0_count", "h0_total", "h1_area", "h1_durable")

_REPLAYED_ROWS = 1000
_QUARTERS = (0.25, 0.5, 0.75)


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
    replayed, replayed_confidence, replayed_mix = _replay(reference, drift)
    repaired = prediction
    if (drift.shifted & ~reference.context.categorical).any():
        repaired = reference.predictor.run(drift.repaired()).prediction
    after_repair = repaired.expected_errors(of=prediction)
    before, after = _outcomes(reference, reference.prediction), _outcomes(reference, prediction)
    mix = after.mean(0) - before.mean(0)

    marginal, growth = drift.marginal, drift.findings.growth
    chance = held.shape[1] * (1 / len(held) + 1 / len(query))
    values = {
        "cross_validation": error,
        "confidence": confidence,
        "confidence_drop": drop,
        "confidence_ratio": (confidence + 0.01) * (error + 0.01) / (held_confidence + 0.01) - 0.01,
        "reweighted": confidence + weights @ (reference.errors - held_expected) / unit,
        **_by_outcome_mix(reference, before, after, held, movement),
        "replay": error + replayed,
        "replay_drop": drop + replayed - replayed_confidence,
        "repair": error + after_repair.mean() / unit - held_confidence,
        "context_rows": np.log(len(reference.context.y)),
        "query_rows": np.log(len(query)),
        "skill": 1 - reference.error / (reference.constant_error + 1e-3 * unit),
        "mean_shift": np.log1p(max(0.0, movement @ direction - chance)),
        "share_gap": np.abs(mix).sum() / 2,
        "replay_share_miss": np.abs(mix - replayed_mix).sum() / 2,
        "replay_confidence_miss": np.log(abs(drop - error - replayed_confidence) + 0.01),
        "loose_share": (growth > 1).sum() / max(1, drift.changed.sum()),
        "novel": (marginal.novel * drift.shifted).max(),
        "shifted_share": drift.shifted.mean(),
        "largest_distance": (marginal.distance * drift.shifted).max(),
        "outside": (marginal.outside * drift.shifted).max(),
        "new_gaps": (marginal.new_gaps * drift.shifted).max(),
        "wider": (np.log(marginal.spread.clip(1, 20)) * drift.shifted).max(),
        "narrower": (-np.log(marginal.spread.clip(0.05, 1)) * drift.shifted).max(),
        "faults": np.log1p(
            sum(bool(drift.fault(f)) for f in np.flatnonzero(drift.changed).tolist())
        ),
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


def _replay(reference: Reference, drift: Drift) -> tuple[float, float, np.ndarray]:
    """The change in error, expected error and predicted mix when held-out rows change like the query."""
    if not drift.changed.any():
        return 0.0, 0.0, np.zeros(1)
    rows, rng = reference.sample(_REPLAYED_ROWS), np.random.default_rng([reference.seed, 6])
    x = drift.replay(reference.context.x[reference.held[rows]], np.flatnonzero(drift.changed), rng)
    before, after = reference.prediction[rows], reference.through_folds(x, reference.fold_of[rows])
    rise = after.errors(reference.y[rows]) - reference.errors[rows]
    doubt = after.expected_errors() - before.expected_errors()
    mix = (_outcomes(reference, after) - _outcomes(reference, before)).mean(0)
    return rise.mean() / reference.unit, doubt.mean() / reference.unit, mix


def _outcomes(reference: Reference, prediction: Prediction) -> np.ndarray:
    """Probabilities of the classes or, in a regression, of the quarters of the context's values."""
    if reference.context.classes:
        return prediction.distribution
    cuts = [-np.inf, *np.quantile(reference.y, _QUARTERS), np.inf]
    return np.diff((prediction.distribution[..., None] <= cuts).mean(1))


def _by_outcome_mix(
    reference: Reference,
    before: np.ndarray,
    after: np.ndarray,
    held: np.ndarray,
    movement: np.ndarray,
) -> dict[str, float]:
    """The error if only the mix of outcomes changed, and how well that explains the columns."""
    outcome = reference.y
    if not reference.context.classes:
        outcome = np.searchsorted(np.quantile(outcome, _QUARTERS), outcome)
    prior = before.mean(0).clip(1e-6)
    by_em = (estimated_shares(after, prior, anchor=5) / prior)[outcome]
    by_moments = matched_shares(before, outcome, after)[outcome] / np.bincount(outcome)[outcome]
    implied = np.average(held, 0, by_moments) - held.mean(0)
    return {
        "class_shares": np.average(reference.errors, weights=by_em) / reference.unit,
        "class_moments": np.average(reference.errors, weights=by_moments) / reference.unit,
        "share_fit": implied
        @ movement
        / (np.linalg.norm(implied) * np.linalg.norm(movement) + 1e-9),
    }
