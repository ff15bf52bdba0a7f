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
from tabscope.auditing.limits import Limit
from tabscope.auditing.sections import scores
from tabscope.auditing.verdict import MIN_DISTINCT, Judgement
from tabscope.core.audit_schema import LimitState, Reason
from tabscope.core.randomness import stream
from tabscope.core.results import STATES, at_least
from tabscope.counting.segments import GAP, gap_name
from tabscope.estimation.estimates import Estimate, Estimator, Part
from tabscope.metrics.base import LEAST_WEIGHT
from tabscope.metrics.own import standing_for
from tabscope.monitor import segment_keys
from tabscope.monitor.rows import Rows
from tabscope.monitor.segment_causes import SegmentCauses
from tabscope.monitor.segment_counts import SegmentCount
from tabscope.monitor.segment_reference import Baseline, SegmentReference
from tabscope.monitor.segment_test import Pool
from tabscope.monitor.window import WindowSegment, WindowSegments
from tabscope.report.deciding import deciding_among

_SHARE_OF_THE_RATE = 0.5  # the rest is left for the whole window's own limits
_FEWEST_ROWS = MIN_DISTINCT["query"]  # a smaller segment has its observed scores, and no more
_FEWEST_HELD = 30  # held-out rows of a segment, for its estimate to count without labels
_MOST_MISSING = 0.5  # of a segment's predictions
_MOST_REASONS = 5


@dataclass(frozen=True)
class _Segment:
    """One segment of a window, beside its reference."""

    name: str
    count: SegmentCount
    reference: SegmentReference
    baseline: Baseline
    part: Part
    level: float  # its share of the false-alarm rate

    @property
    def is_labelled(self) -> bool:
        return self.count.labels == self.count.rows - self.count.missing


@dataclass
class SegmentJudge:
    """Judges the segments of one window, which has been ``assessed`` on the ``modelled`` rows."""

    assessor: Assessor
    assessed: Assessment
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
        found, rows = [], self.modelled.take(self.assessed.evidence.rows)
        for reference in references:
            column = reference.segmenter.column
            by_key, total = counts[column], sizes[column].total()
            places = segment_keys.places(rows, column, list(by_key))
            names = {
                key: reference.names.get(key) or own.name or key for key, own in by_key.items()
            }
            names[GAP] = gap_name([name for key, name in names.items() if key != GAP])
            judged = []
            for place, (key, count) in enumerate(by_key.items()):
                baseline = reference.baseline(key, count.rows / total)
                part = Part(
                    rows=places == place,
                    held=baseline.held,
                    reference=baseline.scores if baseline.is_counted else None,
                    tally=count.tally if self.is_long else None,
                    weight=count.weight if self.is_long else None,
                )
                level = _SHARE_OF_THE_RATE * self.rate * count.rows / total / len(references)
                segment = _Segment(names[key], count, reference, baseline, part, level)
                judged.append(self._judged(segment))
            if judged:
                found.append(
                    WindowSegments(column=column, count=len(sizes[column]), estimates=judged)
                )
        return found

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

    def _judged(self, segment: _Segment) -> WindowSegment:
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
            if state == "broken" and not self._is_worse(
                segment, limit, segment.level / len(limits)
            ):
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
        if needed:
            others = [metric for metric in metrics[1:] if metric.name in needed]
            found |= estimator.estimates([metrics[0], *others], segment.part)
        return found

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
            pages_anyway = bool(self.assessed.judgement.harms or self._failures)
            if pool.is_worse(limit, assessor.decision, level, rng, roughly=pages_anyway):
                return True
        if segment.is_labelled or (baseline.held.sum() < _FEWEST_HELD and not baseline.is_new):
            return False
        metrics = [assessor.metrics[0]]
        metrics += [metric for metric in assessor.metrics[1:] if metric.name == limit.metric.name]
        part = replace(segment.part, tally=None)
        estimate = self._without_labels.estimates(metrics, part)[limit.metric.name]
        before = segment.reference.score(limit.metric, baseline, count.weight)
        if estimate is None or before is None:
            return False
        return limit._replace(value=before).chance_broken(estimate) > 1 - level

    @cached_property
    def _without_labels(self) -> Estimator:
        if not self.assessed.labelled:
            return self.assessed.estimator
        return self.assessor.assess(self.assessed.evidence).estimator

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

    def _broken_limit(self, segment: _Segment, judged: WindowSegment) -> tuple[float, Reason]:
        """The reason for the limit that decides, and its size: the rows, by how far they are past it."""
        name = deciding_among(
            [limit.model_dump() for limit in judged.limits],
            {name: entry.value for name, entry in judged.metrics.items()},
            error=self.assessor.metrics[0].name,
        )
        limit = next(own for own in judged.limits if own.metric == name and own.state == "broken")
        entry, column = judged.metrics[name], segment.reference.segmenter.column
        assert entry.value is not None and segment.part.rows is not None
        own_values = segment.part.rows
        if self.assessed.labels.borrowed is not None:
            own_values = own_values & ~self.assessed.labels.borrowed
        causes = SegmentCauses(self.assessor.fitted.whole_reference, self.assessor.columns)
        x = self.assessed.evidence.comparison.query.x[own_values]
        changed = causes.changed_columns(x, segment.baseline.marks)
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
            columns=[own for own in changed if own != column],
        )
        excess = abs(entry.value - limit.limit) / (abs(entry.value) + abs(limit.limit) or 1.0)
        return judged.rows * excess, reason
