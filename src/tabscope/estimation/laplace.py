"""Normal distributions of tilts, and Bayes' rule for them by Laplace's approximation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from tabscope.estimation.tilts import Tilts

DRAWS = 400  # these find the ends of an interval to about a thirtieth of its width
_MOST_STEPS, _LONGEST_STEP = 30, 4.0  # of Newton's method; the second in standard deviations
_CLOSE_ENOUGH = 0.01  # the gain in log density under which it stops


class Normal(NamedTuple):
    """``mean`` plus ``root`` times standard normal numbers."""

    mean: np.ndarray
    root: np.ndarray

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """An array (count, coefficients)."""
        return self.mean + rng.standard_normal((count, self.root.shape[1])) @ self.root.T


def root_of(covariance: np.ndarray) -> np.ndarray:
    """A matrix whose product with its own transpose is this one, which may be singular."""
    return linalg.cholesky(covariance + 1e-10 * np.eye(len(covariance)), lower=True)


class Plausible(NamedTuple):
    """The central tilt, and equally likely ones around it."""

    centre: np.ndarray
    draws: np.ndarray


class Observed(NamedTuple):
    """The tilts of some labelled rows, their labels, and how many labels each counts as."""

    tilts: Tilts
    y: np.ndarray
    weights: np.ndarray


def updated(prior: Normal, observed: Observed) -> tuple[Normal, float]:
    """The posterior, and the log probability that the prior gave the labels."""
    (tilts, y, weights), root, z = observed, prior.root, np.zeros(prior.root.shape[1])

    def log_density(z: np.ndarray) -> float:
        return float(weights @ tilts.log_likelihoods(prior.mean + root @ z, y) - z @ z / 2)

    best = log_density(z)
    for _ in range(_MOST_STEPS):
        tilt = prior.mean + root @ z
        factor = linalg.cholesky(np.eye(len(z)) + root.T @ tilts.information(tilt, weights) @ root)
        step = linalg.cho_solve((factor, False), tilts.gradient(tilt, y, weights) @ root - z)
        step /= max(1.0, np.abs(step).max() / _LONGEST_STEP)
        gain = log_density(z + step) - best
        while gain < 0 and np.abs(step).max() > 1e-6:
            step /= 2
            gain = log_density(z + step) - best
        if gain > 0:
            z, best = z + step, best + gain
        if gain < _CLOSE_ENOUGH:
            break
    narrower = linalg.solve_triangular(factor, root.T, trans="T").T
    return Normal(prior.mean + root @ z, narrower), best - np.log(factor.diagonal()).sum()


def updated_mixture(
    priors: Sequence[Normal], chances: Sequence[float], observed: Observed, rng: np.random.Generator
) -> Plausible:
    """The same for a prior that is each of several with its chance."""
    normals, logs = zip(*(updated(prior, observed) for prior in priors), strict=True)
    shares = special.softmax(np.log(chances) + logs)
    counts = np.diff(np.r_[0, shares.cumsum() * DRAWS].round()).astype(int)
    draws = [normal.draws(count, rng) for normal, count in zip(normals, counts, strict=True)]
    centre = shares @ [normal.mean for normal in normals]
    return Plausible(centre, rng.permutation(np.vstack(draws)))
