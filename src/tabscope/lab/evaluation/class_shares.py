"""The query's class shares, estimated without its labels."""

import numpy as np


def estimated_shares(probabilities: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The shares under which these predictions are likeliest, by EM (Saerens et al., 2002)."""
    shares = prior
    for _ in range(100):
        counts = reweighted(probabilities, shares / prior).sum(0)
        shares, previous = counts / counts.sum(), shares
        if np.abs(shares - previous).max() < 1e-4:
            break
    return shares


def reweighted(probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Probabilities after each class has become ``weights`` times as common."""
    weighted = probabilities * weights + 1e-12
    return weighted / weighted.sum(1, keepdims=True)
