"""Random streams by name, so that no two steps share one by accident."""

import numpy as np

# A stream's number is part of every result drawn from it, so a new one takes a new number.
_STREAMS = {
    "hold out": 0,
    "folds": 1,
    "held-out order": 2,
    "probe rows": 3,
    "query points": 4,
    "context points": 5,
    "replay": 6,
    "attribution": 7,
    "leak rows": 8,
    "drift test": 9,
    "window test": 10,
    "fine-tuning": 11,
    "outcomes": 12,
    "resampling": 13,
    "label folds": 14,
    "rows to label": 15,
    "imitation": 16,
    "sampling": 17,
    "stretches": 18,
    "segment test": 40,
}


def stream(seed: int, name: str, *more: int) -> np.random.Generator:
    """The generator of one step. ``more`` tells its repeats apart, such as a monitor's windows."""
    return np.random.default_rng([seed, _STREAMS[name], *more])
