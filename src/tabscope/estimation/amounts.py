"""Believed values near zero, made like the amounts that the reference really has.

A belief spreads its doubt on both sides of a prediction, and so puts some on values that are next to
zero or below it. That hardly moves an absolute error, but one such value can outweigh all the others
in a relative one.
"""

import numpy as np

from tabscope.core.prediction import Prediction

_NEAR_ZERO = 0.5  # of a row's prediction. Above this, no relative error is over 1


class _Ranks:
    """Gives the true value that has the same rank as a believed one."""

    def __init__(self, believed: np.ndarray, true: np.ndarray) -> None:
        """From the quantiles (rows, levels) of a belief, and those rows' labels."""
        width = believed.shape[1]
        self._believed = np.sort(believed, axis=None)[width::width]
        self._true = np.sort(true) if len(true) else np.array([_NEAR_ZERO])

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self._true[self._believed.searchsorted(values)]


class Amounts:
    """Puts in place of a believed value the true one that has the same rank in the reference.

    Both are taken as shares of the model's answer, if that is positive.
    """

    def __init__(self, believed: Prediction, answers: np.ndarray, y: np.ndarray) -> None:
        """From the belief about the reference's rows, the model's answers to them, and their labels."""
        positive = answers > 0
        sizes = answers[positive]
        self._shares = _Ranks(believed.distribution[positive] / sizes[:, None], y[positive] / sizes)
        self._values = _Ranks(believed.distribution, y)

    def lifted(self, values: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """Those ``values`` that are near zero, beside the model's ``answers``, are replaced."""
        values, answers = values.copy(), np.broadcast_to(answers, values.shape)
        near = (answers > 0) & (values < _NEAR_ZERO * answers)
        shares = self._shares(values[near] / answers[near])
        values[near] = answers[near] * shares.clip(max=_NEAR_ZERO)
        values[answers <= 0] = self._values(values[answers <= 0])
        return values

    def belief(self, belief: Prediction, answers: np.ndarray) -> Prediction:
        """The same for each quantile of a belief."""
        values = self.lifted(belief.distribution, answers[:, None])
        return Prediction(values, values.mean(1))
