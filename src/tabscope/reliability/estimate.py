"""The label-free estimate of the query's error, with its interval."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tabscope.reliability.combiner import Combiner
from tabscope.reliability.reference import Reference

LEVEL = 0.9
Z = 1.6449  # half the width of a normal 90% interval


class Estimates(NamedTuple):
    """One entry per case, in the reference's unit."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    shares: dict[str, np.ndarray]  # what each candidate adds to the cross-validated error


def noise_signals(reference: Reference, query_rows: int) -> dict[str, float]:
    """What ``sampling_error`` needs to know of a reference."""
    errors = reference.errors / reference.unit
    independent = errors.std(ddof=1) / np.sqrt(len(errors))
    related = (reference.standard_error(errors) / independent) ** 2 if independent else 1.0
    return {
        "inverse_rows": 1 / query_rows + related / len(errors),
        "variation": float(errors.std() / errors.mean()) if errors.any() else 1.0,
    }


def sampling_error(
    value: np.ndarray, signals: Mapping[str, np.ndarray], classify: bool
) -> np.ndarray:
    """The standard error due to having only so many context and query rows."""
    inverse_rows = signals["inverse_rows"]
    if classify:  # a few imagined errors keep an error of zero from looking certain
        rate = (value.clip(0, 1) + inverse_rows) / (1 + 2 * inverse_rows)
        return np.sqrt(rate * (1 - rate) * inverse_rows)
    return np.abs(value) * signals["variation"] * np.sqrt(inverse_rows)


def estimate(
    signals: Mapping[str, np.ndarray], combiner: Combiner | None, classify: bool
) -> Estimates:
    """Weigh the candidates by the combiner or, for weights that have none, by a fixed rule.

    The rule is cross-validated error plus the drop in confidence, with the replay added when a
    column looks broken. Its doubt is how far those two corrections reach.
    """
    anchor = signals["cross_validation"]
    if combiner:
        names, (weights, doubt) = combiner.candidates, combiner.weigh(signals)
    else:
        names, broken = ["confidence_drop", "replay_drop"], 1.0 * (signals["faults"] > 0)
        weights = np.column_stack([1 - broken, broken])
        drop, replay = (signals[name] for name in names)
        reach = 0.5 * np.abs(drop - anchor) + np.abs(replay - drop)
        doubt = np.column_stack([reach, reach + 0.05 * signals["largest_distance"]])
    shares = {name: weights[:, i] * (signals[name] - anchor) for i, name in enumerate(names)}
    top = 1 if classify else np.inf
    value = np.clip(anchor + sum(shares.values()), 0, top)
    below, above = np.hypot(Z * sampling_error(value, signals, classify), doubt.T)
    return Estimates(value, (value - below).clip(0, top), (value + above).clip(0, top), shares)
