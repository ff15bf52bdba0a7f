"""Drawing a task from a family."""

import zlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tabscope.core.errors import InputError, finite_number, whole_number
from tabscope.synthetic.families import FAMILIES, LEVELS, Family, find_family
from tabscope.synthetic.oracle import Posterior

_NOISE = (0.02, 0.05, 0.10, 0.18, 0.28, 0.45, 0.70, 1.0, 1.5)
_OTHER_NOISE = {("sphere", 4): 0.30, ("torus", 4): 0.30, ("torus", 5): 0.50}
_NUISANCE = (0, 0, 4, 10, 20, 30, 50, 100, 200)
_WARP = (1, 1, 1.2, 1.5, 1.8, 2, 2.5, 3, 3.5)


@dataclass(frozen=True)
class Task:
    """A binary task. ``p_context`` and ``p_query`` are the true probabilities of class 1.

    They may follow a hidden coordinate, which no model can know from the noisy columns.
    ``posterior`` then gives what can be known of any rows, and is otherwise None.
    """

    x_context: np.ndarray
    y_context: np.ndarray
    p_context: np.ndarray
    x_query: np.ndarray
    y_query: np.ndarray
    p_query: np.ndarray
    posterior: Posterior | None = field(default=None, repr=False)

    @cached_property
    def p_oracle(self) -> np.ndarray:
        """P(y = 1 | the observed columns), for each query row. It is worked out on first use."""
        if self.posterior is None:
            return self.p_query.copy()
        return self.posterior.mean(self.x_query)


def make(
    family: str | Family,
    level: int = 0,
    seed: int = 0,
    n_context: int = 400,
    n_query: int = 300,
    *,
    noise: float | None = None,
    nuisance: int | None = None,
    warp: float | None = None,
) -> Task:
    """Draw a task. The last three arguments override what the level sets.

    Args:
        family: One of ``FAMILIES``, or a ``Family`` of your own.
        level: The difficulty, from 0 to 8.
        seed: Fixes the draw.
        n_context: The number of labelled rows.
        n_query: The number of rows to predict.
        noise: The standard deviation of what is added to each coordinate.
        nuisance: The number of further columns, of pure noise.
        warp: The factor by which the first coordinate is stretched.

    Example:
        >>> from tabscope import synthetic
        >>> synthetic.make("circle", n_context=50, nuisance=3).x_context.shape
        (50, 5)
    """
    family = find_family(family)
    if isinstance(level, bool) or np.ndim(level) or level not in LEVELS:
        raise InputError(f"The level must be a whole number from 0 to 8, not {level!r}.")
    level, seed = int(level), whole_number("The seed", seed, 0)
    cut = whole_number("n_context", n_context, 1)
    count = cut + whole_number("n_query", n_query, 1)
    usual_noise = _OTHER_NOISE.get((family.name, level), _NOISE[level])
    noise = finite_number("noise", usual_noise if noise is None else noise, least=0)
    nuisance = whole_number("nuisance", _NUISANCE[level] if nuisance is None else nuisance, 0)
    warp = finite_number("warp", _WARP[level] if warp is None else warp)
    if warp == 0:
        raise InputError("warp cannot be 0, which would flatten the shape. At 1 it is unchanged.")

    rng = np.random.default_rng([seed, _stream(family), level])
    clean, score = family.at(family.hidden(rng, count), level, warp)
    points = clean + noise * rng.standard_normal(clean.shape)
    p = family.probabilities(score(points, points[:cut]) if callable(score) else score, count)
    y = (rng.random(count) < p).astype(int)
    x = np.hstack([points, rng.standard_normal((count, nuisance))])
    score_is_hidden = noise > 0 and not callable(score)
    posterior = Posterior(family, level, noise, warp) if score_is_hidden else None
    return Task(x[:cut], y[:cut], p[:cut], x[cut:], y[cut:], p[cut:], posterior)


def _stream(family: Family) -> int:
    """Sets a family's draws apart from those of the others."""
    if family.name in FAMILIES:
        return FAMILIES.index(family.name)
    return zlib.crc32(family.name.encode())
