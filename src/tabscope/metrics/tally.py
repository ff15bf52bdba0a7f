"""Scores on any number of labelled rows, from counts that merge.

A metric that is a mean over rows is summed. One of decisions is scored on the confusion counts, and
one of ranks on a fine histogram of the scores, as the median error is on one of the errors. Only
those two are not exact. A user's own metric needs the rows themselves, unless it is one of decisions.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.metrics.base import LEAST_WEIGHT, DecisionRule, Metric, Outcomes, Quotient
from tabscope.metrics.regression import weighted_median

_MOST_LEVELS, _MOST_IN_ALL = 16_384, 200_000  # of one class's histogram, and of all classes'
_STEPS = 2.0**40  # to a unit of the logit, before any are joined
_FURTHEST = 1000.0  # the logit of 0 and of 1


@dataclass(frozen=True)
class Histogram:
    """For each level of a score, the weight of the rows that are not of a class and of those that are.

    The levels are even in the logit, and only those that occur are kept. They are joined in pairs
    until few enough are left, so the result does not depend on the order of the rows.
    """

    keys: np.ndarray  # twice the level, plus 1 for rows of the class; in order
    counts: np.ndarray
    halvings: int
    most: int

    @classmethod
    def of(
        cls, scores: np.ndarray, own: np.ndarray, most: int, weights: np.ndarray | None = None
    ) -> "Histogram":
        """``own`` marks the rows of the class."""
        with np.errstate(divide="ignore"):
            scores = scores.clip(0, 1)
            return cls.of_odds(scores / (1 - scores), own, most, weights)

    @classmethod
    def of_odds(
        cls, odds: np.ndarray, own: np.ndarray, most: int, weights: np.ndarray | None
    ) -> "Histogram":
        """The same for any numbers from 0 up, whose levels are even in the logarithm."""
        with np.errstate(divide="ignore"):
            logits = np.log(odds).clip(-_FURTHEST, _FURTHEST)
        keys = 2 * np.floor(logits * _STEPS).astype(np.int64) + own
        if weights is None:
            return cls(np.sort(keys), np.ones(len(keys), np.int64), 0, most)._compact(0)
        order = keys.argsort()
        return cls(keys[order], weights[order], 0, most)._compact(0)

    def _compact(self, halvings: int) -> "Histogram":
        """With each key once, after at least so many halvings. The levels must be in order."""
        levels, own = self.keys >> 1, self.keys & 1
        # Two neighbours stay apart until their highest differing bit is shifted out.
        apart = (levels[1:] ^ levels[:-1]).view(np.uint64).astype(float)
        kept_apart = len(apart) - np.bincount(np.frexp(apart)[1], minlength=66).cumsum()
        more = max(halvings - self.halvings, int(np.argmax(kept_apart < self.most)))
        levels = levels >> more
        starts = np.flatnonzero(np.diff(levels, prepend=levels[:1] - 1))
        of_class = np.add.reduceat(self.counts * own, starts)
        counts = np.column_stack([np.add.reduceat(self.counts * (1 - own), starts), of_class])
        keys = 2 * levels[starts, None] + np.arange(2)
        return Histogram(keys[counts > 0], counts[counts > 0], self.halvings + more, self.most)

    def __add__(self, other: "Histogram") -> "Histogram":
        halvings = max(self.halvings, other.halvings)
        parts = [h if h.halvings == halvings else h._compact(halvings) for h in (self, other)]
        keys = np.concatenate([part.keys for part in parts])
        order = keys.argsort(kind="stable")
        counts = np.concatenate([part.counts for part in parts])[order]
        return Histogram(keys[order], counts, halvings, self.most)._compact(halvings)

    def score(self, metric: Metric) -> float:
        """A metric of ranks, for this class against the rest."""
        ranks = np.unique(self.keys >> 1, return_inverse=True)[1].astype(float)
        outcomes = Outcomes.of_labels(self.keys & 1, 2).weighted(self.counts.astype(float))
        ranked = Prediction(np.column_stack([-ranks, ranks]))
        return float(metric.score(ranked, outcomes, DecisionRule(positive=1)))

    def median(self) -> float:
        """Of the numbers that ``of_odds`` was given."""
        middles = ((self.keys >> 1) + 0.5) * 2.0**self.halvings / _STEPS
        return float(weighted_median(np.exp(middles), self.counts))


class _Rows(NamedTuple):
    """Labelled rows, as they were counted."""

    prediction: Prediction
    y: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Tally:
    """Of labelled rows that have a prediction. ``a + b`` is that of the rows of both."""

    rows: int = 0
    weight: float = 0.0  # of them all; their number, unless the user gave weights
    new_rows: int = 0  # how many are of a class that the context lacks
    # For each metric that is a mean or a quotient, the sums above and below the line.
    sums: dict[str, np.ndarray] = field(default_factory=dict)
    # Weights by the class decided, whether the threshold chose them, and their class; a new one last.
    confusion: np.ndarray | None = None
    # By class. A regression has one, of its absolute errors.
    histograms: dict[int, Histogram] = field(default_factory=dict)
    # Of a regression: the labels' mean, their squares about it, and the squared errors.
    moments: tuple[float, float, float] = (0.0, 0.0, 0.0)
    kept: tuple[_Rows, ...] = ()  # the rows themselves, if the table is short enough to hold

    @classmethod
    def of(
        cls,
        metrics: Sequence[Metric],
        prediction: Prediction,
        y: np.ndarray,
        rule: DecisionRule,
        exact: bool = False,
        weights: np.ndarray | None = None,
    ) -> "Tally":
        """``y`` is NaN for rows that are not to be counted, and -1 for a class that is new.

        ``exact`` keeps every different score apart, however many there are, and keeps the rows.
        """
        known = ~np.isnan(y)
        if not known.any():
            return cls()
        if not known.all():
            prediction, y = prediction[known], y[known]
            weights = None if weights is None else weights[known]
        classes = prediction.distribution.shape[1] if prediction.mean is None else 0
        each = np.ones(len(y)) if weights is None else weights
        outcomes = Outcomes.of_labels(y, classes)
        if weights is not None:
            outcomes = outcomes.weighted(weights)
        common = cls(
            rows=len(y),
            weight=float(each.sum()),
            sums={
                metric.name: _sums(metric, prediction, outcomes, rule)
                for metric in metrics
                if metric.counted_by in ("mean", "sums")
            },
            kept=(_Rows(prediction, y, each),) if exact else (),
        )
        scored = range(max(1, classes)) if rule.positive is None else [rule.positive]
        most = sys.maxsize if exact else min(_MOST_LEVELS, _MOST_IN_ALL // len(scored))
        if not classes:
            mean, errors = float(np.average(y, weights=weights)), prediction.errors(y)
            spread, squares = (np.square([y - mean, errors]) @ each).tolist()
            histogram = Histogram.of_odds(errors, np.zeros(len(y), bool), most, weights)
            return replace(common, moments=(mean, spread, squares), histograms={0: histogram})
        chosen = 0 if rule.positive is None else rule.chosen(prediction, rule.positive)
        cells = (2 * prediction.point + chosen) * (classes + 1) + y.astype(int) % (classes + 1)
        confusion = np.bincount(cells, each, minlength=2 * classes * (classes + 1))
        return replace(
            common,
            new_rows=int(np.count_nonzero(y < 0)),
            confusion=confusion.reshape(classes, 2, -1),
            histograms={
                c: Histogram.of(prediction.distribution[:, c], y == c, most, weights)
                for c in scored
            },
        )

    def __add__(self, other: "Tally") -> "Tally":
        if not (self.rows and other.rows):
            return self if self.rows else other
        weight = self.weight + other.weight
        step, later_share = other.moments[0] - self.moments[0], other.weight / weight
        return Tally(
            rows=self.rows + other.rows,
            weight=weight,
            new_rows=self.new_rows + other.new_rows,
            sums={name: total + other.sums[name] for name, total in self.sums.items()},
            confusion=None if self.confusion is None else self.confusion + other.confusion,
            histograms={c: own + other.histograms[c] for c, own in self.histograms.items()},
            moments=(
                self.moments[0] + step * later_share,
                self.moments[1] + other.moments[1] + step**2 * self.weight * later_share,
                self.moments[2] + other.moments[2],
            ),
            kept=self.kept + other.kept,
        )

    def scores(self, metrics: Sequence[Metric], rule: DecisionRule) -> dict[str, float | None]:
        """Each metric's score, or None where it is undefined.

        One that needs the rows themselves is left out, unless they were kept.
        """
        found = {
            metric.name: self._score(metric, rule) if self.weight > LEAST_WEIGHT else np.nan
            for metric in metrics
            if self.kept or metric.counted_by != "rows" or metric.of_decisions
        }
        return {name: score if np.isfinite(score) else None for name, score in found.items()}

    def _score(self, metric: Metric, rule: DecisionRule) -> float:
        if metric.counted_by in ("mean", "sums"):
            above, below = self.sums[metric.name]
            return float(above / below) if below > 0 else np.nan
        if metric.counted_by in ("median", "rows") and self.kept:
            return float(metric.score(*self._kept_rows(), rule))
        if metric.counted_by == "median":
            return self.histograms[0].median()
        if metric.counted_by == "confusion" or metric.of_decisions:
            return float(metric.score(*self.confusion_as_rows(), rule))
        if metric.counted_by == "moments":
            return float(metric.score(*self._moments_as_rows(), rule))
        if rule.positive is not None:
            return self.histograms[rule.positive].score(metric)
        assert self.confusion is not None
        occurring = np.flatnonzero(self.confusion.sum((0, 1))[:-1] > LEAST_WEIGHT).tolist()
        scores = np.nan_to_num([self.histograms[c].score(metric) for c in occurring])
        return float(scores.mean()) if occurring else np.nan

    def _kept_rows(self) -> tuple[Prediction, Outcomes]:
        predictions, labels, weights = zip(*self.kept, strict=True)
        classes = 0 if self.confusion is None else len(self.confusion)
        outcomes = Outcomes.of_labels(np.concatenate(labels), classes)
        return Prediction.joined(predictions), outcomes.weighted(np.concatenate(weights))

    def confusion_as_rows(self) -> tuple[Prediction, Outcomes]:
        """A row for each decision, which any threshold chooses or passes over as it did."""
        assert self.confusion is not None
        classes = len(self.confusion)
        scores = np.tile([[-np.inf], [np.inf]], (classes, classes))
        prediction = Prediction(scores, decided=np.arange(classes).repeat(2))
        return prediction, Outcomes(self.confusion.reshape(2 * classes, -1).astype(float))

    def _moments_as_rows(self) -> tuple[Prediction, Outcomes]:
        """Two rows whose labels and errors have the same mean squares as all the rows'."""
        spread, error = np.sqrt(np.array(self.moments[1:]) / self.weight)
        y = np.array([-spread, spread])
        return Prediction.of_values(y + error), Outcomes.of_labels(y, 0)


def _sums(
    metric: Metric, prediction: Prediction, outcomes: Outcomes, rule: DecisionRule
) -> np.ndarray:
    """The two sums over these rows whose quotient is the metric."""
    if isinstance(metric.score, Quotient):
        return np.array(metric.score.sums(prediction, outcomes, rule))
    if outcomes.total <= LEAST_WEIGHT:
        return np.zeros(2)
    return outcomes.total * np.array([metric.score(prediction, outcomes, rule), 1.0])
