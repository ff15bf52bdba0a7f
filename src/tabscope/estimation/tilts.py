"""The beliefs near a given one, indexed by a few numbers that labels can settle.

A tilt is (error, slope, one lean per class). It flattens or sharpens the belief, leans it towards
some classes, and then moves weight to or from the model's answers until their expected error is
``error``. A regression's has two leans: one shifts the values, and one moves error between the
rows that look safe and those that look risky.
"""

import numpy as np

from tabscope.core.prediction import Prediction

_LEAST = 1e-4  # the probability that no belief goes below, so that no label is impossible
_TAIL = 4  # degrees of freedom of a regression's residuals


class ClassTilts:
    """Arrays are (tilts, rows, classes)."""

    def __init__(self, belief: Prediction, answers: np.ndarray, weights: np.ndarray | None) -> None:
        self._weights = weights
        logs = np.log(belief.distribution + _LEAST / belief.distribution.shape[1], dtype=np.float32)
        self._logs = logs - logs.max(1, keepdims=True)  # so that no tilt's exponential overflows
        self._answers, self._chosen = answers, answers[:, None] == np.arange(self._logs.shape[1])

    def _leaned(self, tilts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tilts = tilts.astype(np.float32)
        leans = (tilts[:, 2:] - tilts[:, 2:].max(1, keepdims=True)).clip(-80)
        logits = np.exp(tilts[:, 1, None, None]) * self._logs + leans[:, None]
        p = np.exp(logits, out=logits)
        p /= np.einsum("trc->tr", p)[..., None] * np.float32(
            1 + _LEAST
        )  # sum is slow on a short axis
        p += np.float32(_LEAST / p.shape[-1] / (1 + _LEAST))
        return p, p[:, np.arange(len(self._answers)), self._answers]

    def errors(self, tilts: np.ndarray) -> np.ndarray:
        """The expected error after the slope and the leans alone."""
        return 1 - np.average(self._leaned(tilts)[1], 1, self._weights)

    def distributions(self, tilts: np.ndarray, before: np.ndarray) -> np.ndarray:
        """``before`` is ``errors`` of the whole query, of which these may be some rows."""
        (p, right), error, before = self._leaned(tilts), tilts[:, :1], before[:, None]
        moved = np.where(
            error > before, right * (1 - error) / (1 - before), 1 - (1 - right) * error / before
        )
        moved = moved.astype(np.float32)[..., None]
        return np.where(self._chosen, moved, p * (1 - moved) / (1 - right[..., None]))

    def log_likelihood(self, tilts: np.ndarray, before: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Of these rows' labels. One of a new class only counts as wrong."""
        p, rows = self.distributions(tilts, before), np.arange(len(y))
        found = np.where(y < 0, 1 - p[:, rows, self._answers], p[:, rows, y.astype(int)])
        return np.log(found.clip(1e-9)).sum(1, float)

    def belief(self, tilt: np.ndarray) -> Prediction:
        """The belief of one tilt."""
        return Prediction(self.distributions(tilt[None], self.errors(tilt[None]))[0].astype(float))

    def draw(self, tilts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Labels (tilts, rows)."""
        below = self.distributions(tilts, self.errors(tilts)).cumsum(-1)[..., :-1]
        return (rng.random((*below.shape[:2], 1), np.float32) > below).sum(-1)


class ValueTilts:
    """A value is the model's answer, plus a gap to the belief's centre, plus the belief's noise."""

    def __init__(
        self,
        belief: Prediction,
        answers: np.ndarray,
        rows: np.ndarray | slice,
        weights: np.ndarray | None,
    ) -> None:
        """``weights`` are those of the ``rows``."""
        self._weights = weights
        centre = belief.quantiles([0.5])[:, 0]
        scale = np.abs(belief.distribution - centre[:, None]).mean(1)
        scale += (
            0.2 * scale.mean() + 1e-12
        )  # no row is so sure that one label could outweigh the rest
        risk = np.log(scale + np.abs(centre - answers))
        self._answers, self._gap, self._scale = answers[rows], (centre - answers)[rows], scale[rows]
        self._lever, self._risk = (centre - centre.mean())[rows], (risk - risk.mean())[rows]
        self._noise = belief.distribution[rows] - centre[rows, None]

    def _gaps(self, tilts: np.ndarray) -> np.ndarray:
        return self._gap + np.expm1(tilts[:, 1:2]) * self._lever + tilts[:, 2:3]

    def _stretch(self, tilts: np.ndarray) -> np.ndarray:
        return np.exp(tilts[:, 3:] * self._risk)

    def errors(self, tilts: np.ndarray) -> np.ndarray:
        """The expected error after the slope and the leans alone."""
        tenths = self._noise.reshape(len(self._noise), 10, -1).mean(-1)
        by_row = np.abs(self._gaps(tilts)[..., None] + tenths).mean(2)
        return np.average(self._stretch(tilts) * by_row, 1, self._weights) + 1e-300

    def log_likelihood(self, tilts: np.ndarray, before: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Of these rows' labels, under Student's distribution of the same mean deviation."""
        stretch = (tilts[:, 0] / before)[:, None] * self._stretch(tilts)
        z = ((y - self._answers) / stretch - self._gaps(tilts)) / self._scale
        return -((_TAIL + 1) / 2 * np.log1p(z**2 / _TAIL) + np.log(stretch)).sum(1)

    def belief(self, tilt: np.ndarray) -> Prediction:
        """The belief of one tilt."""
        off = self._stretch(tilt[None]).T * (self._gaps(tilt[None]).T + self._noise)
        error = np.average(np.abs(off).mean(1), weights=self._weights)
        values = self._answers[:, None] + off * tilt[0] / (error + 1e-300)
        return Prediction(values, values.mean(1))

    def draw(self, tilts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Values (tilts, rows)."""
        rows, levels = self._noise.shape
        noise = self._noise[np.arange(rows), rng.integers(levels, size=(len(tilts), rows))]
        stretch = (tilts[:, 0] / self.errors(tilts))[:, None] * self._stretch(tilts)
        return self._answers + stretch * (self._gaps(tilts) + noise)


def tilts_of(
    belief: Prediction,
    answers: np.ndarray,
    rows: np.ndarray | slice = slice(None),
    weights: np.ndarray | None = None,
) -> ClassTilts | ValueTilts:
    """For some ``rows`` of a belief about a query, given the model's answers to the query.

    ``weights`` say how much each of the query's rows counts for.
    """
    weights = None if weights is None else weights[rows]
    if belief.mean is None:
        return ClassTilts(belief[rows], answers[rows], weights)
    return ValueTilts(belief, answers, rows, weights)
