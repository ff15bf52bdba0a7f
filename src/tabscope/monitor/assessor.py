"""One window: what its rows show, and its verdict and alarm on the labels that have come."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from tabscope.auditing.assessment import Assessment, Assessor, Labels
from tabscope.auditing.evidence import Evidence
from tabscope.auditing.stretches import Nearby
from tabscope.auditing.topology import TopologyReference
from tabscope.auditing.verdict import Judgement
from tabscope.core import audit_schema as schema
from tabscope.core.audit_schema import Reason
from tabscope.core.prediction import Prediction
from tabscope.core.progress import listening, track
from tabscope.core.randomness import stream
from tabscope.core.results import Record, above
from tabscope.core.sample import NO_WEIGHT, Sample, Structure
from tabscope.core.sampling import MOST_MODELLED, random_keys
from tabscope.drift.permutation import MODEL, query_clusters
from tabscope.estimation.earlier import Miss, carried
from tabscope.estimation.fitted_context import FittedContext
from tabscope.metrics import Tally
from tabscope.metrics.base import LEAST_WEIGHT
from tabscope.monitor import alarm, segment_counts, served
from tabscope.monitor.adapting import numbered
from tabscope.monitor.rows import Rows
from tabscope.monitor.sampled import Modelled, Sampler, WindowRows, no_labels
from tabscope.monitor.segment_counts import Scored
from tabscope.monitor.segment_reference import SegmentReference
from tabscope.monitor.segments import SegmentJudge
from tabscope.monitor.sequential import Bets, SequentialTest
from tabscope.monitor.stretches import StretchFinder, as_reason
from tabscope.monitor.window import Adaptation, FailingSegment, StoredWindow
from tabscope.report.deciding import deciding_among, led_by
from tabscope.tables import Preparation
from tabscope.tables.labels import settled
from tabscope.tables.limits import MOST_HELD_QUERY

_LISTED_COLUMNS, _LISTED_ROWS = 20, 100


@dataclass
class _Totals:
    """What is counted over every row of a window."""

    labels: int = 0
    unknown: Counter[str] = field(default_factory=Counter)
    missing: int = 0  # rows without a prediction
    scored: int = 0  # rows with a prediction and a label
    weight: float = 0.0  # of the rows with a prediction
    scored_weight: float = 0.0
    # Weighted sums of the scored rows' errors: as judged, by the model as it was given, and as adapted.
    errors: np.ndarray = field(default_factory=lambda: np.zeros(3))
    tally: Tally = field(default_factory=Tally)

    @property
    def means(self) -> list[float | None]:
        """Of those errors, if there are any."""
        if self.scored_weight <= LEAST_WEIGHT:
            return [None] * 3
        return (self.errors / self.scored_weight).tolist()


@dataclass
class WindowAssessor:
    """Judges windows against one reference, on the predictions that their rows were served."""

    queries: Assessor
    rate: float
    topology: TopologyReference | None = None
    has_ids: bool = False
    preparation: Preparation | None = None  # None for rows that come encoded
    stretches: StretchFinder | None = None
    segments: Sequence[SegmentReference] = ()
    remembered: int = 8  # windows whose evidence is kept, since labels mostly come for the last few
    _evidence: dict[int, Evidence] = field(default_factory=dict)

    @property
    def fitted(self) -> FittedContext:
        """The models, with the reference as their context."""
        return self.queries.fitted

    @cached_property
    def sequential(self) -> SequentialTest:
        """The test of the error, against the lowest of its limits."""
        limits = self.queries.limits
        lowest = min(limit.value for limit in limits if limit.metric is limits[0].metric)
        return SequentialTest.of(self.fitted.whole_reference, lowest, self.rate)

    @cached_property
    def _pooled_class(self) -> int:
        """The class with which the metrics pool new ones: the commonest that is not the positive."""
        if not self.fitted.context.classes:
            return 0
        by_size = np.argsort(-np.bincount(self.fitted.context.y), kind="stable").tolist()
        return next(number for number in by_size if number != self.queries.decision.positive)

    @cached_property
    def sampler(self) -> Sampler:
        """How a long window is sampled."""
        segmenters = [own.segmenter for own in self.segments]
        return Sampler(self.queries.design, self.fitted.reference.prediction, segmenters)

    def predict(self, query: Sample) -> Prediction:
        """By the model as it was given. A network is given some thousands of rows at a time."""
        audited = self.fitted.audited
        if not audited.model.gives_states or len(query.x) <= MOST_MODELLED:
            return audited.predictor.predict(query)
        parts = track(in_lots(len(query.x)), "Predicting")
        return Prediction.joined([audited.predictor.predict(query.take(own)) for own in parts])

    def given(self, rows: Rows) -> Prediction:
        """The rows' predictions by the model as it was given."""
        return served.unpacked(rows.matrix("prediction"), self.fitted.reference.prediction)

    def sample(self, rows: Rows) -> Sample:
        """Rows whose values are known, as a query."""
        keys = (rows.floats("time"), rows.floats("group"))
        time, group = (None if np.isnan(key).any() else key.copy() for key in keys)
        return self.fitted.context.query(
            rows.matrix("x").copy(), Structure(time, group), importance=rows.importance
        )

    def completed(self, rows: Rows) -> Rows:
        """The rows, each with a whole prediction. Earlier releases stored only some answers."""
        return served.completed(rows, lambda own: self.predict(self.sample(rows.take(own))))

    def judge(
        self,
        window: WindowRows,
        earlier: Sequence[StoredWindow],
        new_labels: str | None,
        before: StoredWindow | None = None,
    ) -> StoredWindow:
        """Judge a window on its rows, its labels, and the ``earlier`` labelled ones, oldest first.

        If it was judged ``before``, what does not depend on labels stays as it was.
        """
        if not window.has_values:
            assert before is not None
            return self._judge_on_answers(before, Rows.joined(window), new_labels)
        index, adaptation = window.index, served.adaptation_of(window)
        modelled = self._modelled(window, new_labels)
        evidence = self._judged_evidence(modelled, adaptation)
        totals = self._totals(window, new_labels, adaptation, evidence.clipped)
        fields: Record
        if before is None:
            unlabelled = modelled
            if window.is_long and totals.labels:
                unlabelled = self.sampler.sample(self._parts(window), no_labels)
            estimator = self.queries.estimator(
                self._judged_evidence(unlabelled, adaptation).label_free
            )
            fields = self._test_inputs(index, self._unadapted_evidence(unlabelled)) | {
                "index": index,
                "first_row": int(next(iter(window)).numbers[0]),
                "rows": window.count,
                "estimate": self.queries.label_free_estimate(estimator),
                "without_prediction": totals.missing,
                "stretches": self._stretch_faults(window),
            }
        else:
            fields = {name: getattr(before, name) for name in before.model_fields_set}

        alike = [
            w for w in earlier if w.miss and _is_adapted(w.adaptation) == _is_adapted(adaptation)
        ]
        gap = index - alike[-1].index if alike else 0
        label_free = carried(evidence.label_free, [w.miss for w in alike if w.miss], gap)
        is_counted = window.is_long and totals.weight > LEAST_WEIGHT
        labels = Labels(
            y=self._pooled(self._labels(modelled.rows, new_labels), modelled.rows, adaptation),
            unknown=dict(totals.unknown.most_common()),
            tally=totals.tally if is_counted else None,
            borrowed=modelled.borrowed,
            weight=totals.weight if is_counted else None,
        )
        stretches = fields.get("stretches", [])
        faults = [as_reason(fault) for fault in stretches if fault.degrades]
        with listening(lambda *_: None):  # the windows' own progress says enough
            assessed = self.queries.assess(replace(evidence, label_free=label_free), labels, faults)
            judgement = assessed.judgement
            if self.segments or "segments" in fields:
                parts = self._scored(window, new_labels, adaptation, evidence.clipped)
                judgement, of_segments = self._with_segments(
                    window, parts, modelled, evidence, assessed
                )
                fields |= of_segments
        error, as_given, as_adapted = totals.means
        to_label: list[str | int] = []
        if judgement.labels_needed:
            order = self._order(modelled, assessed, labels.known)
            asked = modelled.rows.take(order[: min(judgement.labels_needed, _LISTED_ROWS)])
            to_label = (asked.ids if self.has_ids else asked.numbers).tolist()
        if adaptation is not None:
            adaptation = adaptation.model_copy(update={"before": as_given, "after": as_adapted})
        values = {name: entry.value for name, entry in assessed.metrics.items()}
        fields |= self._decision(judgement, values, fields["difference"], error, totals.scored) | {
            "baselines": assessed.baselines,
            "drift": sorted(assessed.columns[:_LISTED_COLUMNS], key=lambda column: -column.drift),
            "metrics": assessed.metrics,
            "labels": totals.labels,
            "with_labels": assessed.with_labels,
            "to_label": to_label,
            "adaptation": adaptation,
            "miss": None,
            "bets": None,
        }
        fields["reasons"] += [as_reason(fault) for fault in stretches if not fault.degrades]
        if totals.missing:
            fields["reasons"].append(Reason.of("unpredicted_rows", rows=totals.missing))
        y = assessed.labels.y
        if modelled.even is not None:
            y = np.where(modelled.even[evidence.rows], y, np.nan)
        y = np.where(evidence.comparison.query.row_importance > NO_WEIGHT, y, np.nan)
        if not np.isnan(y).all():
            fields["bets"] = self._bets(evidence, y)
            # Labels from one end of the scores do not show the estimate's miss.
            if not assessed.estimator.selection:
                fields["miss"] = Miss.of(evidence.label_free, y)
        return StoredWindow(**fields)

    def rows_to_label(self, window: WindowRows, new_labels: str | None, count: int) -> np.ndarray:
        """The numbers of so many of a window's rows without a label, the most worth labelling first.

        Those of a long window's sample come before any others.
        """
        if not window.has_values:
            rows = Rows.joined(window)
            order = stream(self.fitted.seed, "rows to label").permutation(len(rows))
            return rows.numbers[order[~self._labels(rows, new_labels).known[order]]][:count]
        modelled = self._modelled(window, new_labels)
        evidence = self._judged_evidence(modelled, served.adaptation_of(window))
        labels = self._labels(modelled.rows, new_labels)
        with listening(lambda *_: None):
            assessed = self.queries.assess(evidence, labels)
        first = modelled.rows.numbers[self._order(modelled, assessed, labels.known)]
        if len(first) >= count or not window.is_long:
            return first[:count]
        parts = []
        for rows in self._parts(window):
            prediction, missing = self._usable(rows.matrix("prediction"), evidence.clipped)
            is_done = self._labels(rows, new_labels).known | missing
            parts.append(rows.numbers[~is_done & ~assessed.asking.withheld(prediction)])
        others = np.setdiff1d(np.concatenate(parts), first)
        return np.r_[first, others[random_keys(others, self.fitted.seed).argsort()]][:count]

    def lasting_rise(self, window: StoredWindow) -> Reason | None:
        """The sequential test's alarm, in a window whose own labels put it past the limit too."""
        test, own, since = self.sequential, window.with_labels, window.wealth.since
        if own is None or above(own.value, test.limit) <= 0:
            return None
        if since is None or not test.alarms(window.wealth):
            return None
        states = [limit.state for limit in window.limits if limit.limit == test.limit]
        if since == window.index and window.harm and set(states) <= {"broken"}:
            return None  # it adds nothing to the window's own alarm
        windows = window.index - since + 1
        return Reason.of("lasting_rise", metric=own.metric, limit=test.limit, windows=windows)

    def _labels(self, rows: Rows, new_labels: str | None) -> Labels:
        y, unknown, _ = settled(rows.labels, bool(self.fitted.context.classes), new_labels)
        return Labels(y, unknown)

    def _parts(self, window: WindowRows) -> Iterator[Rows]:
        return map(self.completed, window)

    def _modelled(self, window: WindowRows, new_labels: str | None) -> Modelled:
        if not window.is_long:
            return Modelled(self.completed(Rows.joined(window)))
        parts = self._parts(window)
        return self.sampler.sample(parts, lambda rows: self._labels(rows, new_labels).y)

    def _pooled(self, labels: Labels, rows: Rows, adaptation: Adaptation | None) -> np.ndarray:
        """Labels by which an answer of a new class, once pooled, is right or wrong as it was."""
        if adaptation is None or not (adaptation.judged and adaptation.new_classes):
            return labels.y
        classes, names = self.fitted.context.classes, adaptation.new_classes
        answers = served.adapted_answers(rows, classes, names)
        answered_new, y = served.is_judged_as_adapted(rows) & (answers >= classes), labels.y.copy()
        y[answered_new & (labels.y == self._pooled_class)] = -1
        y[answered_new & (answers == numbered(rows.labels, labels.y, classes, names))] = (
            self._pooled_class
        )
        return y

    def _usable(self, packed: np.ndarray, is_clipped: bool) -> tuple[Prediction, np.ndarray]:
        """Predictions as they are scored, and marks for the rows that have none."""
        prediction = served.unpacked(packed, self.fitted.reference.prediction)
        missing = prediction.missing_rows()
        if is_clipped:
            return prediction.clipped(), missing
        return prediction, missing | prediction.impossible_rows()

    def _scored(
        self,
        window: WindowRows,
        new_labels: str | None,
        adaptation: Adaptation | None,
        is_clipped: bool,
    ) -> Iterator[Scored]:
        for rows in self._parts(window):
            judged = served.as_judged(rows, self._pooled_class)
            prediction, missing = self._usable(judged, is_clipped)
            labels = self._labels(rows, new_labels)
            y = np.where(missing, np.nan, self._pooled(labels, rows, adaptation))
            yield Scored(rows, prediction, y, missing, labels)

    def _tally(
        self, window: WindowRows, prediction: Prediction, y: np.ndarray, weights: np.ndarray | None
    ) -> Tally:
        queries = self.queries
        exact = bool(queries.own) and window.count <= MOST_HELD_QUERY
        return Tally.of(queries.metrics, prediction, y, queries.decision, exact, weights)

    def _with_segments(
        self,
        window: WindowRows,
        parts: Iterator[Scored],
        modelled: Modelled,
        evidence: Evidence,
        assessed: Assessment,
    ) -> tuple[Judgement, Record]:
        """The window's judgement once its segments count, and its fields on those."""
        columns = [own.segmenter.column for own in self.segments]
        sizes = segment_counts.sizes_of(window, columns)
        tally_of = partial(self._tally, window) if window.is_long else None
        counts = segment_counts.counted(parts, sizes, tally_of, self.fitted.seed)
        judge = SegmentJudge(
            assessor=self.queries,
            assessed=assessed,
            evidence=evidence,
            modelled=modelled.rows,
            rate=self.rate,
            index=window.index,
            is_long=window.is_long,
        )
        segments = judge.segments(self.segments, sizes, counts)
        failing = [FailingSegment.model_validate(reason.figures) for reason in judge.failures]
        return judge.judgement(), {"segments": segments, "failing_segments": failing}

    def _totals(
        self,
        window: WindowRows,
        new_labels: str | None,
        adaptation: Adaptation | None,
        is_clipped: bool,
    ) -> _Totals:
        totals, classes = _Totals(), self.fitted.context.classes
        parts = self._scored(window, new_labels, adaptation, is_clipped)
        for rows, prediction, y, missing, labels in parts:
            scored = labels.known & ~missing
            totals.labels += int(labels.known.sum())
            totals.unknown.update(labels.unknown)
            totals.missing += int(missing.sum())
            totals.scored += int(scored.sum())
            prediction, y = prediction[scored], y[scored]
            weights = np.ones(len(rows)) if rows.importance is None else rows.importance
            totals.weight += weights[~missing].sum()
            weights = weights[scored]
            totals.scored_weight += weights.sum()
            totals.errors[0] += weights @ prediction.errors(y)
            if window.is_long:
                given = None if rows.importance is None else weights
                totals.tally += self._tally(window, prediction, y, given)
            if adaptation is not None:
                y = numbered(rows.labels, labels.y, classes, adaptation.new_classes)
                adapted = served.adapted_answers(rows, classes, adaptation.new_classes)
                totals.errors[1] += (
                    weights @ self._errors(rows.matrix("prediction")[:, 0], y)[scored]
                )
                totals.errors[2] += weights @ self._errors(adapted, y)[scored]
        return totals

    def _stretch_faults(self, window: WindowRows) -> list[schema.StretchFault]:
        def read(rows: Rows) -> Nearby:
            rows = self.completed(rows)
            return Nearby(rows.numbers, self.sample(rows), self.given(rows))

        if self.stretches is None or not window.is_long:
            return []
        with listening(lambda *_: None):
            return self.stretches.faults(window, window.count, read)

    def _bets(self, evidence: Evidence, y: np.ndarray) -> Bets:
        """On the labels ``y`` of the evidence's rows, allowing for those rows being the harder."""
        comparison, known = evidence.comparison, ~np.isnan(y)
        errors = comparison.prediction[known].errors(y[known])
        clusters = query_clusters(comparison.query, self.fitted.context)
        weights = comparison.query.take(np.flatnonzero(known)).importance
        expected = np.average(evidence.risks[known], weights=weights)
        harder = expected / (comparison.query.mean(evidence.risks) or 1.0)
        return self.sequential.bets(errors, clusters[known], harder, weights)

    def _unadapted_evidence(self, modelled: Modelled) -> Evidence:
        rows = modelled.rows
        sample = replace(self.sample(rows), weights=modelled.weights, plain=modelled.plain)
        if sample.row_masses.sum() <= LEAST_WEIGHT:  # a stream must go on, so they count alike
            sample = replace(sample, importance=None)
        given = rows.matrix("prediction").copy()
        parts = (sample.x, sample.row_masses, rows.floats("time"), rows.floats("group"), given)
        key = hash(tuple(part.tobytes() for part in parts))
        evidence = self._evidence.pop(key, None)
        if evidence is None:
            prediction = served.unpacked(given, self.fitted.reference.prediction)
            with listening(lambda *_: None):
                evidence = self.queries.evidence(sample, prediction, by_chance=False)
        self._evidence = dict([*self._evidence.items(), (key, evidence)][-self.remembered :])
        return evidence

    def _judged_evidence(self, modelled: Modelled, adaptation: Adaptation | None) -> Evidence:
        unadapted = self._unadapted_evidence(modelled)
        if adaptation is None or not adaptation.judged:
            return unadapted
        judged = served.as_judged(modelled.rows, self._pooled_class)[unadapted.rows]
        learned = {at for at, name in enumerate(self.queries.columns) if name in adaptation.faults}
        return unadapted.adapted(served.unpacked(judged, unadapted.comparison.prediction), learned)

    def _test_inputs(self, index: int, evidence: Evidence) -> Record:
        """The fields of a window that come of testing its rows against the reference's."""
        comparison, rng = evidence.comparison, stream(self.fitted.seed, "window test", index)
        query, prediction = comparison.plain, None
        if not evidence.missing[evidence.rows].any():
            prediction = comparison.prediction
        test = alarm.examine(self.fitted, comparison.query, self.rate, rng, prediction)
        difference = topology = None
        if test.p_value <= self.rate:
            columns = dict.fromkeys(int(query.owners[f]) for f in test.features if f != MODEL)
            effects = {blame.column: blame.score for blame in evidence.blames}
            by_effect = sorted(columns, key=lambda column: -effects[column])
            names = [self.queries.columns[column] for column in by_effect]
            difference = Reason.of("input_differs", columns=names)
        if self.topology:
            with listening(lambda *_: None):
                topology = schema.Descriptors(**self.topology.compare(query).model_dump())
        remark = alarm.too_few_clusters(self.fitted, comparison.query, self.rate)
        return {
            "p_value": test.p_value,
            "difference": difference,
            "remarks": [remark] if remark else [],
            "topology": topology,
        }

    def _order(self, modelled: Modelled, assessed: Assessment, known: np.ndarray) -> np.ndarray:
        """The positions of the rows without a label, the most worth labelling first.

        A row without a prediction is left out, since its label would be in no score. One whose
        values were not kept comes last.
        """
        evidence = assessed.evidence
        order = evidence.rows[assessed.labelling_order(known[evidence.rows])]
        order = order[~evidence.missing[order] & ~known[order]]
        if modelled.borrowed is not None:
            order = order[modelled.borrowed[order].argsort(kind="stable")]
        return order

    def _judge_on_answers(
        self, before: StoredWindow, rows: Rows, new_labels: str | None
    ) -> StoredWindow:
        """Judge a window of whose rows nothing is known but the model's answers."""
        labels = self._labels(rows, new_labels)
        errors = self._errors(rows.matrix("prediction", 1)[:, 0], labels.y)[labels.known]
        fields: Record = {
            "labels": len(errors),
            "observed": None,
            "with_labels": None,
            "bets": None,
        }
        if errors.size:
            differs = before.difference is not None
            judgement, fields["with_labels"] = self.queries.assess_errors(errors, labels, differs)
            context = self.fitted.context
            clusters = query_clusters(context.query(errors[:, None]), context)
            values = {self.queries.metrics[0].name: errors.mean()}
            fields |= self._decision(
                judgement, values, before.difference, errors.mean(), len(errors)
            )
            fields |= {
                "metrics": {},
                "to_label": [],
                "bets": self.sequential.bets(errors, clusters),
            }
        return before.model_copy(update=fields)

    def _decision(
        self,
        judgement: Judgement,
        values: Record,
        difference: Reason | None,
        error: float | None,
        scored: int,
    ) -> Record:
        """The fields of a window that follow from its judgement and the mean error of its scored rows.

        ``values`` has each metric's estimate.
        """
        harms = judgement.harms
        # A handful of rows is no ground for a page, unless they are plainly not like the reference.
        if judgement.verdict == "cannot_assess" and difference is None:
            harms = []
        observed = None
        if error is not None:
            metric: schema.ErrorMetric = "error_rate" if self.fitted.context.classes else "mae"
            observed = schema.Observed(metric=metric, value=error, rows=scored)
        limits = [limit.model_dump() for limit in judgement.limits]
        deciding = deciding_among(limits, values, error=self.queries.metrics[0].name)
        return {
            "verdict": judgement.verdict,
            "harm": next(iter(led_by(harms, deciding)), None),
            "reasons": led_by(judgement.reasons, deciding),
            "limits": judgement.limits,
            "labels_needed": judgement.labels_needed,
            "observed": observed,
        }

    def _errors(self, answers: np.ndarray, y: np.ndarray) -> np.ndarray:
        return 1.0 * (answers != y) if self.fitted.context.classes else np.abs(answers - y)


def in_lots(count: int) -> list[np.ndarray]:
    """The positions of so many rows, in lots that a network can take at once."""
    return np.array_split(np.arange(count), -(-count // MOST_MODELLED))


def _is_adapted(adaptation: Adaptation | None) -> bool:
    return adaptation is not None and adaptation.judged
