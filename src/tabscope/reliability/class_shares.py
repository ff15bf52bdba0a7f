"""The query's class shares, estimated without its labels."""

import numpy as np


def estimated_shares(probabilities: np.ndarray, prior: np.ndarray, anchor: float = 0) -> np.ndarray:
    """The shares under which these predictions are likeliest, by EM (Saerens et al., 2002).

    ``anchor`` imagined rows at the prior steady the result when the predictions say little.
    """
    shares = prior
    for _ in range(100):
        counts = reweighted(probabilities, shares / prior).sum(0) + anchor * prior
        shares, previous = counts / counts.sum(), shares
        if np.abs(shares - previous).max() < 1e-4:
            break
    return shares


def matched_shares(held: np.ndarray, y: np.ndarray, query: np.ndarray) -> np.ndarray:
    """The shares under which held-out predictions would average what the query's do.

    Unlike EM this needs no calibration. It is a Gaussian posterior mean, so the shares move only
    as far as the predictions can tell the classes apart.
    """
    one_hot = np.eye(held.shape[1])[y]
    prior, counts = one_hot.mean(0), one_hot.sum(0)
    by_class = (held.T @ one_hot + held.mean(0)[:, None]) / (counts + 1)
    broad = (prior + 1 / len(prior)) / 2 * (counts > 0)
    belief = (np.diag(broad) - np.outer(broad, broad) / broad.sum()) / (2 * len(prior))
    noise = np.cov(held.T) * (1 / len(held) + 1 / len(query)) + 1e-7 * np.eye(len(prior))
    surprise = np.linalg.solve(by_class @ belief @ by_class.T + noise, query.mean(0) - held.mean(0))
    shares = (prior + belief @ by_class.T @ surprise).clip(1e-9)
    return shares / shares.sum()


def reweighted(probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Probabilities after each class has become ``weights`` times as common."""
    weighted = probabilities * weights + 1e-12
    return weighted / weighted.sum(1, keepdims=True)
