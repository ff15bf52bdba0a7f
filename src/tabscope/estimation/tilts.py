"""The beliefs near a given one. A tilt is a vector of coefficients that picks one of them.

Each row has a few features, of which the first is 1. Of classes, the features' coefficients add to the
log odds that the model is wrong, and a further one for each class leans the belief towards that class.
Of values, they add to the logarithm of the error's size, and a second set of them moves its centre.
Arrays of tilts are (tilts, coefficients).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from tabscope.core.prediction import Prediction
from tabscope.metrics import Outcomes

_LEAST = 1e-4  # the probability that no belief starts below, so that no label is impossible
_NEWTON_STEPS = 8
_STEP = 0.01  # of a coefficient, to find a slope
_FURTHEST = 30.0  # of a logarithm that is raised again
_ROUNDED = 0.3  # how far from its centre the double exponential's peak is rounded off


@dataclass(frozen=True)
class ClassTilts:
    """A multinomial logistic model, with the belief as its offset."""

    logs: np.ndarray  # (rows, classes)
    answers: np.ndarray
    features: np.ndarray

    @classmethod
    def of(cls, belief: Prediction, answers: np.ndarray, features: np.ndarray) -> Self:
        """``answers`` are the model's."""
        distribution = belief.distribution
        return cls(np.log(distribution + _LEAST / distribution.shape[1]), answers, features)

    def take(self, rows: np.ndarray) -> Self:
        """Those of some rows."""
        return type(self)(self.logs[rows], self.answers[rows], self.features[rows])

    @property
    def size(self) -> int:
        """How many coefficients a tilt has."""
        return self.features.shape[1] + self.logs.shape[1]

    @property
    def levels(self) -> np.ndarray:
        """The places of the coefficients that move every row alike."""
        return np.r_[0, self.features.shape[1] : self.size]

    @property
    def _others(self) -> np.ndarray:
        """Marks (classes, rows) of the classes that the model did not answer."""
        return self.answers != np.arange(self.logs.shape[1])[:, None]

    def _added(self, tilts: np.ndarray) -> np.ndarray:
        """What each tilt adds to the logits (tilts, classes, rows). numpy is slow on a short last axis."""
        count = self.features.shape[1]
        against = tilts[:, :count] @ self.features.T
        return against[:, None] * self._others + tilts[:, count:, None]

    def _chances(self, tilts: np.ndarray) -> np.ndarray:
        return special.softmax(self.logs.T + self._added(tilts), 1)

    def belief(self, tilt: np.ndarray) -> Prediction:
        """That of one tilt."""
        return Prediction(self._chances(tilt[None])[0].T)

    def errors(self, tilts: np.ndarray) -> np.ndarray:
        """Each row's chance of a wrong answer (tilts, rows)."""
        return (self._chances(tilts) * self._others).sum(1)

    def with_errors(self, tilts: np.ndarray, wanted: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The tilts, with the first coefficients that give these mean errors."""
        logits = special.logit(self.errors(tilts).clip(1e-12, 1 - 1e-12))
        shares, added = weights / weights.sum(), np.zeros(len(tilts))
        goal = special.logit(wanted.clip(1e-7, 1 - 1e-7))
        for _ in range(_NEWTON_STEPS):
            wrong = special.expit(logits + added[:, None])
            error = (wrong @ shares).clip(1e-12, 1 - 1e-12)
            slope = (wrong * (1 - wrong)) @ shares / (error * (1 - error))
            added += (goal - special.logit(error)) / slope.clip(0.3)
        return tilts + np.outer(added, np.eye(self.size)[0])

    def _given(self, y: np.ndarray) -> np.ndarray:
        """Marks of the classes that each label may be. A new class is any but the model's answer."""
        return np.where(y < 0, self._others, y == np.arange(self.logs.shape[1])[:, None])

    def log_likelihoods(self, tilt: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Of each row's label."""
        return np.log((self._chances(tilt[None])[0] * self._given(y)).sum(0).clip(1e-300))

    def gradient(self, tilt: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Of the weighted log likelihood."""
        p = self._chances(tilt[None])[0]
        given = (p + 1e-300) * self._given(y)
        surprise = (given / given.sum(0).clip(1e-300) - p) * weights
        return np.r_[(surprise * self._others).sum(0) @ self.features, surprise.sum(1)]

    def information(self, tilt: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Fisher's, in the labels of these rows."""
        p, x = self._chances(tilt[None])[0], self.features
        wrong = (p * self._others).sum(0)
        mixed = (weights * p * (self._others - wrong)) @ x
        return np.block(
            [
                [x.T * (weights * wrong * (1 - wrong)) @ x, mixed.T],
                [mixed, np.diag(p @ weights) - (p * weights) @ p.T],
            ]
        )

    def variances(self, tilt: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """The information in each row's label about a move in this direction."""
        p, added = self._chances(tilt[None])[0], self._added(direction[None])[0]
        return (p * np.square(added - (p * added).sum(0))).sum(0)

    def outcomes(self, tilts: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> Outcomes:
        """For each tilt, a drawn label with the weight ``noise``, and the belief with the rest."""
        p = self._chances(tilts)
        classes = np.arange(p.shape[1])[:, None]
        drawn = (rng.random((len(p), 1, len(noise))) > p.cumsum(1)[:, :-1]).sum(1, keepdims=True)
        weights = p + noise * ((drawn == classes) - p)
        return Outcomes(np.pad(weights, ((0, 0), (0, 1), (0, 0))).mT)


@dataclass(frozen=True)
class ValueTilts:
    """A value is the model's answer, plus a stretch of the gap to the belief's centre and its noise."""

    answers: np.ndarray
    gaps: np.ndarray
    noise: np.ndarray  # (rows, quantiles)
    scales: np.ndarray  # its mean size
    features: np.ndarray

    @classmethod
    def of(cls, belief: Prediction, answers: np.ndarray, features: np.ndarray) -> Self:
        """``answers`` are the model's."""
        centres = belief.quantiles([0.5])[:, 0]
        noise = belief.distribution - centres[:, None]
        scales = np.abs(noise).mean(1)
        # No row is so sure that its one label could outweigh the rest.
        scales = 0.8 * scales + 0.2 * scales.mean() + 1e-12 * (1 + np.abs(answers).mean())
        return cls(answers, centres - answers, noise, scales, features)

    def take(self, rows: np.ndarray) -> Self:
        """Those of some rows."""
        return replace(self, **{name: own[rows] for name, own in vars(self).items()})

    @property
    def size(self) -> int:
        """How many coefficients a tilt has."""
        return 2 * self.features.shape[1]

    @property
    def levels(self) -> np.ndarray:
        """The places of the coefficients that move every row alike."""
        return np.array([0, self.features.shape[1]])

    def _bent(self, tilts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's stretch and gap (tilts, rows)."""
        of_size, of_centre = np.split(tilts, 2, -1)
        stretches = np.exp((of_size @ self.features.T).clip(-_FURTHEST, _FURTHEST))
        return stretches, self.gaps + self.scales * (of_centre @ self.features.T)

    def belief(self, tilt: np.ndarray) -> Prediction:
        """That of one tilt."""
        stretches, gaps = self._bent(tilt)
        values = self.answers[:, None] + stretches[:, None] * (gaps[:, None] + self.noise)
        return Prediction(values, values.mean(1))

    def errors(self, tilts: np.ndarray) -> np.ndarray:
        """Each row's expected error (tilts, rows). For many tilts, ten quantiles are enough."""
        stretches, gaps = self._bent(tilts)
        parts = self.noise.shape[1] if len(tilts) == 1 else 10
        noise = self.noise.reshape(len(self.noise), parts, self.noise.shape[1] // parts).mean(-1)
        return stretches * sum(np.abs(gaps + own) for own in noise.T) / parts

    def with_errors(self, tilts: np.ndarray, wanted: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The tilts, with the first coefficients that give these mean errors."""
        errors = np.average(self.errors(tilts), 1, weights)
        added = np.log((wanted + 1e-300) / (errors + 1e-300)).clip(-_FURTHEST, _FURTHEST)
        return tilts + np.outer(added, np.eye(self.size)[0])

    def _residuals(self, tilt: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        stretches, gaps = self._bent(tilt)
        return ((y - self.answers) / stretches - gaps) / self.scales, stretches

    def log_likelihoods(self, tilt: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Under a double exponential, whose best scale is the mean error whatever the true shape."""
        z, stretches = self._residuals(tilt, y)
        return -np.hypot(z, _ROUNDED) - np.log(stretches)

    def gradient(self, tilt: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Of the weighted log likelihood."""
        z, gaps = self._residuals(tilt, y)[0], self._bent(tilt)[1]
        pull = z / np.hypot(z, _ROUNDED)
        by_row = np.array([pull * (z + gaps / self.scales) - 1, pull])
        return ((by_row * weights) @ self.features).ravel()

    def information(self, tilt: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Fisher's, in the labels of these rows."""
        x, offsets = self.features, self._bent(tilt)[1] / self.scales
        of_size, mixed, of_centre = (
            x.T * (weights * own) @ x for own in (1 + offsets**2, offsets, 1)
        )
        return np.block([[of_size, mixed], [mixed, of_centre]])

    def variances(self, tilt: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """The information in each row's label about a move in this direction."""
        of_size, of_centre = direction.reshape(2, -1) @ self.features.T
        return of_size**2 + (of_size * self._bent(tilt)[1] / self.scales + of_centre) ** 2

    def outcomes(self, tilts: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> Outcomes:
        """For each tilt, a drawn value with the weight ``noise``, and a fixed quantile with the rest."""
        (rows, levels), (stretches, gaps) = self.noise.shape, self._bent(tilts)
        picks = [rng.integers(levels, size=gaps.shape)]
        weights = [noise]
        if (noise < 1).any():
            picks.append(np.broadcast_to(np.arange(rows) * 37 % levels, gaps.shape))
            weights.append(1 - noise)
        drawn = self.noise[np.arange(rows), np.stack(picks, 1)]
        values = self.answers + stretches[:, None] * (gaps[:, None] + drawn)
        return Outcomes(np.array(weights).T, values.mT)


Tilts = ClassTilts | ValueTilts


def tilts_of(belief: Prediction, answers: np.ndarray, features: np.ndarray) -> Tilts:
    """Those of the belief's kind."""
    kind = ClassTilts if belief.mean is None else ValueTilts
    return kind.of(belief, answers, features)


def slopes_of(function: Callable[[np.ndarray], np.ndarray], tilt: np.ndarray) -> np.ndarray:
    """How fast a function of tilts grows with each coefficient of this one."""
    found = function(tilt + _STEP * np.eye(len(tilt) + 1, len(tilt), -1))
    return np.nan_to_num(found[1:] - found[0]) / _STEP
