"""What a segment is held to: its own rows of the reference, and the limits that those set."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tabscope.auditing.assessment import Assessor
from tabscope.auditing.limits import Limit
from tabscope.core.results import above
from tabscope.core.sampling import random_keys
from tabscope.counting.segments import Segmenter
from tabscope.metrics import Metric, Tally, scores_on_labels
from tabscope.metrics.own import standing_for
from tabscope.monitor import served
from tabscope.monitor.rows import Rows
from tabscope.monitor.segment_causes import Counts, FeatureBins
from tabscope.monitor.segment_test import MOST_ROWS, first_by_lot
from tabscope.tables import Table

# A segment is new if the reference has fewer rows of it than this, and under this share of the rows
# that it would have were the segment as common there as in the window.
_NEW_UNDER_ROWS, _NEW_UNDER_SHARE = 10, 0.25


def with_lots(rows: Rows, seed: int) -> Rows:
    """With a random ``lot`` for each row, or for each group, by which some can be chosen."""
    drawn_by = rows.floats("group") if len(rows) and rows.has("group").all() else rows.numbers
    return rows.with_columns(lot=random_keys(drawn_by, seed))


@dataclass(frozen=True)
class Baseline:
    """The rows of the reference that a segment is compared with. A new one has them all."""

    is_new: bool
    marks: np.ndarray  # among the rows of the whole reference
    held: np.ndarray  # marks the segment's own among the held-out rows
    scores: dict[str, float | None]
    is_counted: bool  # whether those are of more rows than were held out
    labelled: Rows  # some of them, as a ``Pool`` takes them
    features: Counts


@dataclass
class SegmentReference:
    """The segments of one column. ``tallies`` are of all their rows, where those were counted."""

    segmenter: Segmenter
    assessor: Assessor
    context: Table
    tallies: Mapping[str, Tally]
    _baselines: dict[tuple[str, bool], Baseline] = field(default_factory=dict)

    @cached_property
    def names(self) -> dict[str, str]:
        """By key, as the reference spells them."""
        return self.segmenter.names(self.context)

    @cached_property
    def bins(self) -> FeatureBins:
        """Those on which a segment's features are compared."""
        return FeatureBins.of(self.assessor.fitted.whole_reference)

    @cached_property
    def _codes(self) -> tuple[np.ndarray, list[str]]:
        return self.segmenter.codes(self.context)

    def _marks(self, key: str, rows: np.ndarray) -> np.ndarray:
        codes, keys = self._codes
        return np.array([own == key for own in keys])[codes[rows]]

    def baseline(self, key: str, share: float) -> Baseline:
        """That of a segment which has this ``share`` of a window's rows."""
        fitted = self.assessor.fitted
        whole = fitted.whole_reference
        marks = self._marks(key, whole.rows)
        is_new = marks.sum() < min(_NEW_UNDER_ROWS, _NEW_UNDER_SHARE * share * len(marks))
        if (key, is_new) in self._baselines:
            return self._baselines[key, is_new]
        if is_new:
            marks, scores = np.ones(len(marks), bool), self.assessor.reference_scores
        else:
            y = np.where(marks, whole.sample.y, np.nan)
            scores = self.assessor.scores(whole.prediction, y, whole.weights, self.tallies.get(key))
        self._baselines[key, is_new] = Baseline(
            is_new=bool(is_new),
            marks=marks,
            held=self._marks(key, fitted.reference.rows),
            scores=scores,
            is_counted=fitted.is_counted and not is_new,
            labelled=self._labelled(np.flatnonzero(marks)),
            features=self.bins.counts(whole.sample, marks),
        )
        return self._baselines[key, is_new]

    def _labelled(self, rows: np.ndarray) -> Rows:
        """A plain sample of these rows. Those that the reference's own sample favours are thinned."""
        whole, seed = self.assessor.fitted.whole_reference, self.assessor.fitted.seed
        stands_for = whole.weights[rows] / whole.sample.row_importance[rows]
        rows = rows[random_keys(rows + len(whole.rows), seed) * stands_for.max() <= stands_for]
        structure, importance = whole.sample.structure.take(rows), whole.sample.importance
        labelled = Rows.of(
            number=rows,
            prediction=served.packed(whole.prediction[rows]),
            y=whole.sample.y[rows].astype(float),
            weight=None if importance is None else importance[rows],
            time=None if structure.time is None else structure.time.astype(float),
            group=None if structure.group is None else structure.group.astype(float),
        )
        return first_by_lot(with_lots(labelled, seed), MOST_ROWS)

    def score(self, metric: Metric, baseline: Baseline, weight: float) -> float | None:
        """The baseline's score. A total of the user's is scaled to rows of this ``weight``."""
        if metric.counted_by != "rows":
            return baseline.scores[metric.name]
        whole = self.assessor.fitted.whole_reference
        y = np.where(baseline.marks, whole.sample.y, np.nan)
        scaled, decision = [standing_for(metric, weight)], self.assessor.decision
        return scores_on_labels(scaled, whole.prediction, y, decision, whole.weights)[metric.name]

    def limits(self, baseline: Baseline, weight: float) -> list[Limit]:
        """The tolerances from the segment's own scores, and the user's limits as far as they suit it.

        A segment whose reference already breaks one of those may lose as much as the whole may. That
        has no meaning for a metric of the user's, which may be a total, so it is then not watched.
        """
        assessor, limits = self.assessor, []
        for limit in assessor.asked.watched(assessor.fitted.context, baseline.scores):
            own = self.score(limit.metric, baseline, weight)
            if own is None:
                continue
            direction = -1 if limit.at_least else 1
            if direction * above(own, limit.value) <= 0:
                limits.append(limit)
            elif limit.metric.counted_by != "rows":
                of_whole = assessor.reference_scores[limit.metric.name] or 0.0
                room = max(0.0, direction * (limit.value - of_whole))
                limits.append(limit._replace(value=own + direction * room))
        return limits
