"""Scores on any number of labelled rows, from counts that merge.

A metric that is a mean over rows is summed. One of decisions is scored on the confusion counts, and
one of ranks on a fine histogram of the scores. Only the last is not exact.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.metrics.base import DecisionRule, Metric, Outcomes

_MOST_LEVELS, _MOST_IN_ALL = 16_384, 200_000  # of one class's histogram, and of all classes'
_STEPS = 2.0**40  # to a unit of the logit, before any are joined
_FURTHEST = 1000.0  # the logit of 0 and of 1


@dataclass(frozen=True)
class Histogram:
    """For each level of a score, the rows that are not of a class and those that are.

    The levels are even in the logit, and only those that occur are kept. They are joined in pairs
    until few enough are left, so the result does not depend on the order of the rows.
    """

    keys: np.ndarray  # twice the level, plus 1 for rows of the class; in order
    counts: np.ndarray
    halvings: int
    most: int

    @classmethod
    def of(cls, scores: np.ndarray, own: np.ndarray, most: int) -> "Histogram":
        """``own`` marks the rows of the class."""
        with np.errstate(divide="ignore"):
            scores = scores.clip(0, 1)
            logits = np.log(scores / (1 - scores)).clip(-_FURTHEST, _FURTHEST)
        keys = np.sort(2 * np.floor(logits * _STEPS).astype(np.int64) + own)
        return cls(keys, np.ones(len(keys), np.int64), 0, most)._compact(0)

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
        counts = np.column_stack([np.add.reduceat(self.counts, starts) - of_class, of_class])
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


@dataclass(frozen=True)
class Tally:
    """Of labelled rows that have a prediction. ``a + b`` is that of the rows of both."""

    rows: int = 0
    sums: dict[str, float] = field(default_factory=dict)  # for each metric that is a mean
    # Rows by the class decided, whether the threshold chose them, and their class; a new one last.
    confusion: np.ndarray | None = None
    histograms: dict[int, Histogram] = field(default_factory=dict)  # by class
    # Of a regression: the labels' mean, their squares about it, and the squared errors.
    moments: tuple[float, float, float] = (0.0, 0.0, 0.0)

    @classmethod
    def of(
        cls,
        metrics: Sequence[Metric],
        prediction: Prediction,
        y: np.ndarray,
        rule: DecisionRule,
        exact: bool = False,
    ) -> "Tally":
        """``y`` is NaN for rows that are not to be counted, and -1 for a class that is new.

        ``exact`` keeps every different score apart, however many there are.
        """
        known = ~np.isnan(y)
        if not known.any():
            return cls()
        if not known.all():
            prediction, y = prediction[known], y[known]
        classes = prediction.distribution.shape[1] if prediction.mean is None else 0
        outcomes = Outcomes.of_labels(y, classes)
        sums = {
            metric.name: len(y) * float(metric.score(prediction, outcomes, rule))
            for metric in metrics
            if metric.counted_by == "mean"
        }
        if not classes:
            spread, errors = np.square([y - y.mean(), y - prediction.point]).sum(1).tolist()
            return cls(len(y), sums, moments=(float(y.mean()), spread, errors))
        chosen = 0 if rule.positive is None else rule.chosen(prediction, rule.positive)
        cells = (2 * prediction.point + chosen) * (classes + 1) + y.astype(int) % (classes + 1)
        confusion = np.bincount(cells, minlength=2 * classes * (classes + 1))
        scored = range(classes) if rule.positive is None else [rule.positive]
        most = sys.maxsize if exact else min(_MOST_LEVELS, _MOST_IN_ALL // len(scored))
        histograms = {c: Histogram.of(prediction.distribution[:, c], y == c, most) for c in scored}
        return cls(len(y), sums, confusion.reshape(classes, 2, -1), histograms)

    def __add__(self, other: "Tally") -> "Tally":
        if not (self.rows and other.rows):
            return self if self.rows else other
        rows = self.rows + other.rows
        step = other.moments[0] - self.moments[0]
        return Tally(
            rows=rows,
            sums={name: total + other.sums[name] for name, total in self.sums.items()},
            confusion=None if self.confusion is None else self.confusion + other.confusion,
            histograms={c: own + other.histograms[c] for c, own in self.histograms.items()},
            moments=(
                self.moments[0] + step * other.rows / rows,
                self.moments[1] + other.moments[1] + step**2 * self.rows * other.rows / rows,
                self.moments[2] + other.moments[2],
            ),
        )

    @property
    def by_class(self) -> np.ndarray:
        """The rows of each class, and last those of a new one. A regression has none."""
        return np.zeros(1, int) if self.confusion is None else self.confusion.sum((0, 1))

    def scores(self, metrics: Sequence[Metric], rule: DecisionRule) -> dict[str, float | None]:
        """Each metric's score, or None where it is undefined."""
        found = {m.name: self._score(m, rule) if self.rows else np.nan for m in metrics}
        return {name: score if np.isfinite(score) else None for name, score in found.items()}

    def _score(self, metric: Metric, rule: DecisionRule) -> float:
        if metric.counted_by == "mean":
            return self.sums[metric.name] / self.rows
        if metric.counted_by == "confusion":
            return float(metric.score(*self._confusion_as_rows(), rule))
        if metric.counted_by == "moments":
            return float(metric.score(*self._moments_as_rows(), rule))
        if rule.positive is not None:
            return self.histograms[rule.positive].score(metric)
        occurring = np.flatnonzero(self.by_class[:-1]).tolist()
        scores = np.nan_to_num([self.histograms[c].score(metric) for c in occurring])
        return float(scores.mean()) if occurring else np.nan

    def _confusion_as_rows(self) -> tuple[Prediction, Outcomes]:
        """A row for each decision, which any threshold chooses or passes over as it did."""
        assert self.confusion is not None
        classes = len(self.confusion)
        scores = np.tile([[-np.inf], [np.inf]], (classes, classes))
        prediction = Prediction(scores, decided=np.arange(classes).repeat(2))
        return prediction, Outcomes(self.confusion.reshape(2 * classes, -1).astype(float))

    def _moments_as_rows(self) -> tuple[Prediction, Outcomes]:
        """Two rows whose labels and errors have the same mean squares as all the rows'."""
        spread, error = np.sqrt(np.array(self.moments[1:]) / self.rows)
        y = np.array([-spread, spread])
        return Prediction.of_values(y + error), Outcomes.of_labels(y, 0)
