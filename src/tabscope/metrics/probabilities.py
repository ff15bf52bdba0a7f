"""Metrics of the probabilities themselves: how they rank the rows, and how true they are."""

from typing import NamedTuple

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.metrics.base import LEAST_WEIGHT, DecisionRule, Metric, Outcomes, over_classes, ratio

_ROUNDING = 1e-14


def _by_level(score: np.ndarray, *weights: np.ndarray) -> list[np.ndarray]:
    """Each of the weights summed over the rows that tie, from the highest score down."""
    order = np.argsort(-score, kind="stable")
    starts = np.flatnonzero(np.diff(score[order], prepend=np.inf))
    ordered = [np.take(w, order, -1) for w in weights]
    return (
        ordered if len(starts) == len(order) else [np.add.reduceat(w, starts, -1) for w in ordered]
    )


class _Ranking(NamedTuple):
    """How well one class's scores put its rows before the rest."""

    auc: np.ndarray
    average_precision: np.ndarray
    ks: np.ndarray

    @property
    def gini(self) -> np.ndarray:
        return 2 * self.auc - 1

    @classmethod
    def of(cls, scores: np.ndarray, own: np.ndarray, rest: np.ndarray) -> "_Ranking":
        """From the weights (..., rows) with which each row is of the class, and is not."""
        positive, negative, itself = _by_level(scores, own, rest, own * rest)
        found, false = positive.cumsum(-1), negative.cumsum(-1)
        positives, negatives = found[..., -1], false[..., -1]

        unpaired = itself.sum(-1)  # a row in doubt is not paired with itself
        won = np.vecdot(negative, found) - (np.vecdot(negative, positive) + unpaired) / 2
        # Given that a row in doubt is of the class, all of it counts as found.
        precisions = (positive * found + itself) / (found + false).clip(LEAST_WEIGHT)
        gaps = np.abs(found * negatives[..., None] - false * positives[..., None])
        pairs, weight = positives * negatives - unpaired, positives + negatives
        has_pairs = (pairs > _ROUNDING * weight**2) & (weight > LEAST_WEIGHT)
        return cls(
            auc=won / np.where(has_pairs, pairs, np.nan),
            average_precision=ratio(precisions.sum(-1), positives),
            ks=gaps.max(-1) / np.where(has_pairs, positives * negatives, np.nan),
        )


def _of_ranks(name: str, lowest: float = 0.0) -> Metric:
    """The metric that ``_Ranking`` has under this name. They all share one sort."""

    def of_class(p: Prediction, outcomes: Outcomes, c: int, _: DecisionRule) -> np.ndarray:
        def ranking() -> _Ranking:
            own = outcomes.weights[..., c]
            return _Ranking.of(p.distribution[:, c], own, outcomes.by_row - own)

        return getattr(outcomes.once(p, c, ranking), name)

    return Metric(
        name=name,
        task="classification",
        score=over_classes(of_class),
        higher_is_better=True,
        lowest=lowest,
        applies=lambda _, decision: decision.has_scores,
        counted_by="ranks",
    )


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


AUC = _of_ranks("auc")
GINI = _of_ranks("gini", lowest=-1.0)
KS = _of_ranks("ks")
AVERAGE_PRECISION = _of_ranks("average_precision")
LOG_LOSS = Metric("log_loss", "classification", _log_loss, False, 0, np.inf, _probabilistic)
BRIER = Metric("brier", "classification", _brier, False, 0, 2, _probabilistic)
