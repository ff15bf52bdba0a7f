"""Every metric for each segment of a window, and which segments break their limits.

A segment's limit is judged by the same rule as the whole's. But one of many segments often passes a
limit by chance, so it counts as broken only once the segment is also shown to be worse than its own
reference. Those tests share a part of the false-alarm rate between them, by Bonferroni's rule.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tabscope.auditing.assessment import Assessment, Assessor
from tabscope.auditing.evidence import Evidence, compared
from tabscope.auditing.limits import Limit
from tabscope.auditing.sections import scores
from tabscope.auditing.stretches import EXAMINED_ROWS, FEWEST_ROWS, faults_among
from tabscope.auditing.verdict import MIN_DISTINCT, Judgement
from tabscope.core.audit_schema import LimitState, Reason
from tabscope.core.randomness import stream
from tabscope.core.results import STATES, at_least
from tabscope.counting.segments import GAP, gap_name
from tabscope.estimation.believed import Part
from tabscope.estimation.estimates import Estimate, Estimator
from tabscope.metrics.base import LEAST_WEIGHT
from tabscope.metrics.own import standing_for
from tabscope.monitor import segment_keys
from tabscope.monitor.rows import Rows
from tabscope.monitor.segment_causes import Change
from tabscope.monitor.segment_counts import SegmentCount
from tabscope.monitor.segment_reference import Baseline, SegmentReference
from tabscope.monitor.segment_test import Pool
from tabscope.monitor.window import WindowSegment, WindowSegments
from tabscope.report.deciding import deciding_among

_SHARE_OF_THE_RATE = 0.5  # the rest is left for the whole window's own limits
_FEWEST_ROWS = MIN_DISTINCT["query"]  # a smaller segment has its observed scores, and no more
_FEWEST_HELD = 30  # held-out rows of a segment, for its estimate to count without labels
_MOST_MISSING = 0.5  # of a segment's predictions
_MOST_REASONS, _MOST_NAMED = 5, 3
_MOST_EXAMINED = 3  # segments of a column, for a broken column
_ENOUGH_TO_CLEAR = 30  # labels that can show one to be harmless


@dataclass(frozen=True)
class _Segment:
    """One segment of a window, beside its reference."""

    name: str
    count: SegmentCount
    reference: SegmentReference
    baseline: Baseline
    part: Part
    own_values: np.ndarray  # marks those of its modelled rows whose values are their own
    changes: list[Change]
    level: float  # its share of the false-alarm rate

    @property
    def is_labelled(self) -> bool:
        return self.count.labels == self.count.rows - self.count.missing


def _suspects(segments: list[_Segment]) -> dict[str, set[int]]:
    """By name, the few segments in which a column may be broken, each with its suspect features.

    A feature that has changed grossly in most of the window is the whole's affair.
    """
    gross = {
        own.name: [change for change in own.changes if change.is_gross]
        for own in segments
        if own.own_values.sum() >= FEWEST_ROWS and not own.baseline.is_new
    }
    rows = Counter[int]()
    for own in segments:
        rows.update({change.feature: own.count.rows for change in own.changes})
    most = sum(own.count.rows for own in segments) / 2
    odd = {name: [c for c in own if rows[c.feature] <= most] for name, own in gross.items()}
    names = sorted((name for name in odd if odd[name]), key=lambda name: -odd[name][0].effect)
    return {name: {change.feature for change in odd[name]} for name in names[:_MOST_EXAMINED]}


@dataclass
class SegmentJudge:
    """Judges the segments of one window, which has been ``assessed`` on the ``modelled`` rows.

    ``evidence`` is the window's own. What earlier labels showed of the whole is no evidence against
    any one segment, so that is left out of it.
    """

    assessor: Assessor
    assessed: Assessment
    evidence: Evidence
    modelled: Rows
    rate: float
    index: int
    is_long: bool
    _failures: list[tuple[float, Reason]] = field(default_factory=list)  # each with its size

    def segments(
        self,
        references: Sequence[SegmentReference],
        sizes: dict[str, Counter[str]],
        counts: dict[str, dict[str, SegmentCount]],
    ) -> list[WindowSegments]:
        """Those of each column that the window's rows have."""
        found, rate = [], _SHARE_OF_THE_RATE * self.rate / max(1, len(references))
        for reference in references:
            column = reference.segmenter.column
            segments = self._of_column(reference, counts[column], sizes[column].total(), rate)
            suspects = _suspects(segments)
            judged = [self._judged(own, suspects.get(own.name, set())) for own in segments]
            if judged:
                count = len(sizes[column])
                found.append(WindowSegments(column=column, count=count, estimates=judged))
        return found

    def _of_column(
        self, reference: SegmentReference, counts: dict[str, SegmentCount], rows: int, rate: float
    ) -> list[_Segment]:
        """The segments that have these ``counts``, of so many ``rows``, and share this ``rate``."""
        query, borrowed = self.evidence.comparison.query, self.assessed.labels.borrowed
        modelled = self.modelled.take(self.evidence.rows)
        places = segment_keys.places(modelled, reference.segmenter.column, list(counts))
        names = {key: reference.names.get(key) or own.name or key for key, own in counts.items()}
        names[GAP] = gap_name([name for key, name in names.items() if key != GAP])
        segments = []
        for place, (key, count) in enumerate(counts.items()):
            baseline, marks = reference.baseline(key, count.rows / rows), places == place
            part = Part(
                rows=marks,
                held=baseline.held,
                reference=baseline.scores if baseline.is_counted else None,
                tally=count.tally if self.is_long else None,
                weight=count.weight if self.is_long else None,
            )
            own_values = marks if borrowed is None else marks & ~borrowed
            features = reference.bins.counts(query, own_values)
            segments.append(
                _Segment(
                    name=names[key],
                    count=count,
                    reference=reference,
                    baseline=baseline,
                    part=part,
                    own_values=own_values,
                    changes=reference.bins.changes(baseline.features, features),
                    level=rate * count.rows / rows,
                )
            )
        return segments

    @property
    def failures(self) -> list[Reason]:
        """A reason for each segment that has been found broken, the one that does most harm first."""
        return [reason for _, reason in sorted(self._failures, key=lambda pair: -pair[0])]

    def judgement(self) -> Judgement:
        """The whole window's, once those segments are counted."""
        whole, failures = self.assessed.judgement, self.failures[:_MOST_REASONS]
        if not failures:
            return whole
        first = 1 + max(map(whole.reasons.index, whole.harms), default=-1)
        others = [reason for reason in whole.reasons[first:] if reason.code != "labels_needed"]
        return replace(
            whole,
            verdict=whole.verdict if at_least(whole.verdict, "degraded") else "degraded",
            reasons=[*whole.reasons[:first], *failures, *others],
            harms=[*whole.harms, *failures],
            labels_needed=None,
        )

    def _judged(self, segment: _Segment, odd_features: set[int]) -> WindowSegment:
        assessed, count, baseline = self.assessed, segment.count, segment.baseline
        observed = self.assessor.observed(
            assessed.evidence.comparison, assessed.labels.y, segment.part
        )
        assert segment.part.rows is not None
        can_tell = segment.part.rows.sum() >= _FEWEST_ROWS and count.weight > LEAST_WEIGHT
        limits = segment.reference.limits(baseline, count.weight) if can_tell else []
        estimates = self._estimates(segment, observed, limits, can_tell)
        states, failures = [], self._missing_predictions(segment)
        for limit in limits:
            estimate = estimates[limit.metric.name]
            if estimate is None:
                continue
            state = limit.state(
                estimate, count.labels, assessed.evidence.comparison.differs, bool(count.labels)
            )
            level = segment.level / len(limits)
            if state == "broken" and not self._is_worse(segment, limit, level):
                state = "in_doubt"
            states.append(
                LimitState(
                    metric=limit.metric.name,
                    limit=limit.value,
                    at_least=limit.at_least,
                    tolerance=limit.tolerance,
                    state=state,
                )
            )
        own_scores = dict.fromkeys(baseline.scores) if baseline.is_new else baseline.scores
        judged = WindowSegment(
            segment=segment.name,
            rows=count.rows,
            labels=count.labels,
            state=max((limit.state for limit in states), key=STATES.index, default=None),
            limits=states,
            metrics=scores.metrics(own_scores, estimates, observed, states),
        )
        is_cleared = count.labels >= _ENOUGH_TO_CLEAR and judged.state == "met"
        if odd_features and not failures and not is_cleared:
            failures = self._broken_column(segment, odd_features)
        if judged.state == "broken" and not failures:
            failures = [self._broken_limit(segment, judged)]
        if failures:
            judged.state = "broken"
        self._failures += failures
        return judged

    def _estimates(
        self,
        segment: _Segment,
        observed: dict[str, float | None],
        limits: list[Limit],
        can_tell: bool,
    ) -> dict[str, Estimate | None]:
        """Where every row has a label, only a score that is past a limit needs its chance worked out."""
        metrics, estimator = self.assessor.metrics, self.assessed.estimator
        if not segment.is_labelled:
            return (
                estimator.estimates(metrics, segment.part) if can_tell else dict.fromkeys(observed)
            )
        found = {
            name: None if score is None else Estimate(score, score, score)
            for name, score in observed.items()
        }
        needed = {metric.name for metric in metrics if can_tell and metric.counted_by == "rows"}
        for limit in limits:
            estimate = found[limit.metric.name]
            if estimate and limit.chance_broken(estimate) > 0.5:
                needed.add(limit.metric.name)
        return found | estimator.estimates([m for m in metrics if m.name in needed], segment.part)

    def _is_worse(self, segment: _Segment, limit: Limit, level: float) -> bool:
        """Whether it is worse than its reference beyond chance: by its labels, or else without them."""
        assessor, count, baseline = self.assessor, segment.count, segment.baseline
        if self.assessed.judgement.verdict == "cannot_assess":
            return False
        limit = limit._replace(metric=standing_for(limit.metric, count.weight))
        if count.labelled is not None:
            pool = Pool.of(
                count.labelled,
                baseline.labelled,
                like=assessor.fitted.reference.prediction,
                is_selected=not segment.is_labelled,
            )
            rng = stream(assessor.fitted.seed, "segment test", self.index)
            # Where many fail, the window pages whatever the others do, and exact tests would be slow.
            many_fail = len(self._failures) >= _MOST_NAMED
            if pool.is_worse(limit, assessor.decision, level, rng, roughly=many_fail):
                return True
        if segment.is_labelled or (baseline.held.sum() < _FEWEST_HELD and not baseline.is_new):
            return False
        (metric,) = (own for own in assessor.metrics if own.name == limit.metric.name)
        part = replace(segment.part, tally=None)
        estimate = self._without_labels.estimates([metric], part)[metric.name]
        before = segment.reference.score(limit.metric, baseline, count.weight)
        if estimate is None or before is None:
            return False
        return limit._replace(value=before).chance_broken(estimate) > 1 - level

    @cached_property
    def _without_labels(self) -> Estimator:
        if self.assessed.evidence.label_free.earlier_labels:
            return self.assessor.estimator(self.evidence.label_free)
        return self.assessed.without_labels

    def _missing_predictions(self, segment: _Segment) -> list[tuple[float, Reason]]:
        """A segment that the model used to score, and now mostly does not, has failed too."""
        count = segment.count
        if segment.baseline.is_new or count.missing < max(_FEWEST_ROWS, _MOST_MISSING * count.rows):
            return []
        reason = Reason.of(
            "segment_unpredicted",
            column=segment.reference.segmenter.column,
            segment=segment.name,
            rows=count.rows,
            missing=count.missing,
        )
        return [(np.inf, reason)]

    def _broken_column(self, segment: _Segment, features: set[int]) -> list[tuple[float, Reason]]:
        """The reason, if one of these features is broken in the segment and the model relies on it."""
        fitted, whole = self.assessor.fitted, self.assessed.evidence.comparison
        rng = stream(fitted.seed, "segment test", self.index)
        rows = np.sort(whole.query.evenly(np.flatnonzero(segment.own_values), rng)[:EXAMINED_ROWS])
        sample = replace(whole.query.take(rows), weights=None, plain=None)
        comparison = compared(fitted, sample, whole.prediction[rows])[0]
        for fault in faults_among(comparison, features, self.assessor.columns):
            # A segment's columns need not go together as the whole reference's do.
            if fault["relied_on"] and fault["change"] != "loose":
                reason = Reason.of(
                    "segment_broken_column",
                    column=segment.reference.segmenter.column,
                    segment=segment.name,
                    broken_column=fault["column"],
                    change=fault["change"],
                    size=fault["size"],
                )
                return [(np.inf, reason)]
        return []

    def _broken_limit(self, segment: _Segment, judged: WindowSegment) -> tuple[float, Reason]:
        """The reason for the limit that decides, and its size: the rows, by how far they are past it."""
        name = deciding_among(
            [limit.model_dump() for limit in judged.limits],
            {name: entry.value for name, entry in judged.metrics.items()},
            error=self.assessor.metrics[0].name,
        )
        limit = next(own for own in judged.limits if own.metric == name and own.state == "broken")
        entry, column = judged.metrics[name], segment.reference.segmenter.column
        assert entry.value is not None
        owners = self.assessor.fitted.context.owners
        changed = dict.fromkeys(
            self.assessor.columns[owners[own.feature]] for own in segment.changes
        )
        reason = Reason.of(
            "segment_broken",
            column=column,
            segment=segment.name,
            rows=judged.rows,
            labels=judged.labels,
            is_new=segment.baseline.is_new,
            reference=segment.baseline.scores[name],
            **entry.model_dump(include={"value", "low", "high"}),
            **limit.model_dump(exclude={"state"}),
            columns=[own for own in changed if own != column][:_MOST_NAMED],
        )
        excess = abs(entry.value - limit.limit) / (abs(entry.value) + abs(limit.limit) or 1.0)
        return judged.rows * excess, reason
