"""Which tilts of a belief are plausible: before any label of the query, and given some.

The labels enter only through their likelihood given each row, so it does not matter who chose the
rows, or why, as long as they did not see the labels first.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from tabscope.core.prediction import Prediction
from tabscope.estimation.tilts import tilts_of

PARTICLES = 600

# The labels' rule can change with no sign in the rows, so this share of the prior allows anything.
_SURPRISE = 0.04
_PEAK, _MOST_DOUBT = 0.5, 0.3
_SLOPE, _LEAN, _RISK = 2.5, 8.0, 1.0  # their standard deviations per unit of doubt, chosen on dev/
_SUMMARY_ROWS, _MOST_CELLS, _MOVES = 60, 1500, 4


@dataclass(frozen=True)
class Prior:
    """The label-free error, and the standard deviations below and above it."""

    error: float
    below: float
    above: float
    classes: int
    unit: float

    def tilts(self, z: np.ndarray, surprise: float = 0.0) -> np.ndarray:
        """Tilts from standard normal draws, which have one column more."""
        wild, u = special.ndtr(z[:, 0]) < surprise, z[:, 1]
        # Most shifts do little and a few do much, so the prior is peaked, with the same 90% interval.
        peaked = u * (np.abs(u) / special.ndtri(0.95)) ** _PEAK
        error = self.error + peaked * np.where(u < 0, self.below, self.above)
        doubt = np.where(
            wild, _MOST_DOUBT, min(_MOST_DOUBT, (self.below + self.above) / 2 / self.unit)
        )
        if self.classes:
            error = np.where(wild, special.ndtr(u), error).clip(0.15 * self.error + 1e-5, 0.999)
            leans = _LEAN * doubt[:, None] * z[:, 3:]
        else:
            anything = (self.error + self.unit) / 2 * np.exp(1.5 * u)
            error = np.where(wild, anything, error.clip(0.3 * self.error + 1e-9 * self.unit))
            leans = (
                np.column_stack([np.hypot(error - self.error, doubt * self.unit), _RISK * doubt])
                * z[:, 3:]
            )
        return np.column_stack([error, _SLOPE * doubt * z[:, 2], leans])

    def normals(self, rng: np.random.Generator, count: int = PARTICLES) -> np.ndarray:
        """Draws for ``tilts``, spread evenly in each column."""
        columns = 3 + max(2, self.classes)
        even = special.ndtri((np.arange(count) + 0.5) / count)
        return rng.permuted(np.tile(even, (columns, 1)), axis=1).T


def _tempered(
    z: np.ndarray, log_likelihood: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Sequential Monte Carlo from a standard normal: the likelihood is let in by steps."""
    logs, power, step = log_likelihood(z), 0.0, 0.5

    def spare(more: float) -> float:
        """The effective share of the particles after this step, less a half."""
        return 1 / np.square(special.softmax(more * logs)).sum() / len(z) - 0.5

    while power < 1:
        more = (
            1 - power
            if spare(1 - power) >= 0
            else optimize.brentq(spare, 0, 1 - power, rtol=0.01, xtol=1e-300)
        )
        power = 1 if more == 1 - power else power + more
        kept = np.searchsorted(
            special.softmax(more * logs).cumsum()[:-1], (np.arange(len(z)) + 0.5) / len(z)
        )
        z, logs = z[kept], logs[kept]
        for _ in range(_MOVES):
            # Moves that keep the prior (Cotter et al., 2013), each column by its own spread.
            size = (step * z.std(0)).clip(1e-4, 0.95)
            moved = np.sqrt(1 - size**2) * z + size * rng.standard_normal(z.shape)
            taken = np.log(rng.random(len(z))) < power * ((new := log_likelihood(moved)) - logs)
            z, logs = np.where(taken[:, None], moved, z), np.where(taken, new, logs)
            step *= np.exp(taken.mean() - 0.4)
    return z


def posterior(
    prior: Prior,
    belief: Prediction,
    answers: np.ndarray,
    labels: np.ndarray,
    rng: np.random.Generator,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Equally likely tilts. ``labels`` has one entry per row of the query, NaN where unknown."""
    known = np.flatnonzero(~np.isnan(labels))
    if not known.size:
        return prior.tilts(prior.normals(rng))
    known = rng.permutation(known)[: max(100, _MOST_CELLS // max(1, prior.classes))]
    in_order = np.lexsort(
        (
            belief.expected_errors(of=Prediction.of_values(answers)) if prior.classes else answers,
            answers,
        )
    )
    passed = (np.ones(len(answers)) if weights is None else weights[in_order]).cumsum()
    steps = (np.arange(_SUMMARY_ROWS) + 0.5) * passed[-1] / _SUMMARY_ROWS
    summary = in_order[passed.searchsorted(steps, "right")]
    whole, labelled = (tilts_of(belief, answers, rows) for rows in (summary, known))
    plain = prior.tilts(np.zeros((1, 3 + max(2, prior.classes))))
    scale = tilts_of(belief, answers, weights=weights).errors(plain) / whole.errors(plain)

    def log_likelihood(z: np.ndarray) -> np.ndarray:
        tilts = prior.tilts(z, _SURPRISE)
        before = scale * whole.errors(tilts)
        return labelled.log_likelihood(
            tilts, before.clip(1e-6, 1 - 1e-6) if prior.classes else before, labels[known]
        )

    return prior.tilts(_tempered(prior.normals(rng), log_likelihood, rng), _SURPRISE)
