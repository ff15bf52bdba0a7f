"""Metrics of the probabilities themselves: how they rank the rows, and how true they are."""

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.metrics.base import DecisionRule, Metric, Outcomes, over_classes, ratio


def _by_level(score: np.ndarray, *weights: np.ndarray) -> list[np.ndarray]:
    """Each of the weights summed over the rows that tie, from the highest score down."""
    order = np.argsort(-score, kind="stable")
    starts = np.flatnonzero(np.diff(score[order], prepend=np.inf))
    ordered = [np.take(w, order, -1) for w in weights]
    return (
        ordered if len(starts) == len(order) else [np.add.reduceat(w, starts, -1) for w in ordered]
    )


def _auc(p: Prediction, own: np.ndarray, rest: np.ndarray, c: int, _: DecisionRule) -> np.ndarray:
    positive, negative = _by_level(p.distribution[:, c], own, rest)
    itself = np.vecdot(own, rest)  # a row in doubt is not paired with itself
    won = np.vecdot(negative, positive.cumsum(-1)) - (np.vecdot(negative, positive) + itself) / 2
    return ratio(won, positive.sum(-1) * negative.sum(-1) - itself)


def _average_precision(
    p: Prediction, own: np.ndarray, rest: np.ndarray, c: int, _: DecisionRule
) -> np.ndarray:
    # Given that a row in doubt is of the class, all of it counts as found.
    positive, negative, itself = _by_level(p.distribution[:, c], own, rest, own * rest)
    above = (positive + negative).cumsum(-1).clip(1e-12)
    return ratio(((positive * positive.cumsum(-1) + itself) / above).sum(-1), positive.sum(-1))


def _padded(prediction: Prediction) -> np.ndarray:
    return np.pad(prediction.distribution, ((0, 0), (0, 1)))


def _log_loss(prediction: Prediction, outcomes: Outcomes, _: DecisionRule) -> np.ndarray:
    return outcomes.mean(-np.log(_padded(prediction).clip(np.finfo(float).eps)))


def _brier(prediction: Prediction, outcomes: Outcomes, _: DecisionRule) -> np.ndarray:
    """Summed over the classes; of two, that of either."""
    p = _padded(prediction)
    losses = np.square(p).sum(1, keepdims=True) - 2 * p + 1
    return outcomes.mean(losses / 2 if p.shape[1] == 3 else losses)


def _probabilistic(prediction: Prediction, _: DecisionRule) -> bool:
    return prediction.probabilistic


AUC = Metric("auc", "classification", over_classes(_auc), True, counted_by="ranks")
AVERAGE_PRECISION = Metric(
    "average_precision",
    "classification",
    over_classes(_average_precision),
    True,
    counted_by="ranks",
)
LOG_LOSS = Metric("log_loss", "classification", _log_loss, False, 0, np.inf, _probabilistic)
BRIER = Metric("brier", "classification", _brier, False, 0, 2, _probabilistic)
