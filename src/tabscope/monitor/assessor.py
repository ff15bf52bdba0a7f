"""One window: what its rows show, and its verdict and alarm on the labels that have come."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tabscope.auditing.assessment import Assessor, Labels
from tabscope.auditing.evidence import Evidence
from tabscope.auditing.sections import scores
from tabscope.auditing.topology import TopologyReference
from tabscope.auditing.verdict import Judgement
from tabscope.core import audit_schema as schema
from tabscope.core.audit_schema import Reason
from tabscope.core.progress import listening
from tabscope.core.randomness import stream
from tabscope.core.results import Record, above
from tabscope.core.sample import Sample, Structure
from tabscope.drift.permutation import MODEL, query_clusters
from tabscope.estimation.asking import labelling_order
from tabscope.estimation.earlier import Miss, carried
from tabscope.estimation.fitted_context import FittedContext
from tabscope.monitor import alarm, served
from tabscope.monitor.adapting import numbered
from tabscope.monitor.records import Rows
from tabscope.monitor.sequential import SequentialTest
from tabscope.monitor.window import Adaptation, StoredWindow
from tabscope.tables import Preparation
from tabscope.tables.labels import settled

_LISTED_COLUMNS, _LISTED_ROWS = 20, 100


@dataclass
class WindowAssessor:
    """Judges windows against one reference, on the predictions that their rows were served."""

    queries: Assessor
    rate: float
    topology: TopologyReference | None = None
    has_ids: bool = False
    preparation: Preparation | None = None  # None for rows that come encoded
    remembered: int = 4  # windows whose evidence is kept, since labels mostly come for the last few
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

    def sample(self, rows: Rows) -> Sample:
        """Rows whose features are known, as a query."""
        assert rows.x is not None
        time, group = (None if np.isnan(key).any() else key for key in (rows.time, rows.group))
        return self.fitted.context.query(rows.x, Structure(time, group))

    def given(self, rows: Rows) -> np.ndarray:
        """Their packed predictions, by the model as it was given."""
        predictor = self.fitted.audited.predictor
        return served.as_given(rows.served, lambda: predictor.predict(self.sample(rows)))

    def judge(
        self,
        index: int,
        rows: Rows,
        earlier: Sequence[StoredWindow],
        new_labels: str | None,
        before: StoredWindow | None = None,
    ) -> StoredWindow:
        """Judge a window on its rows, its labels, and the ``earlier`` labelled ones, oldest first.

        If it was judged ``before``, what does not depend on labels stays as it was.
        """
        labels = self._labels(rows, new_labels)
        if rows.x is None:
            assert before is not None
            return self._judge_on_answers(before, rows, labels)
        given, adaptation = self.given(rows), served.adaptation_of(rows.served)
        evidence = self._judged_evidence(rows, given)
        fields: Record
        if before is None:
            fields = self._test_inputs(index, self._unadapted_evidence(rows, given)) | {
                "index": index,
                "first_row": rows.numbers[0],
                "rows": len(rows.numbers),
                "estimate": scores.estimate(evidence.label_free),
                "without_prediction": int(evidence.missing.sum()),
            }
        else:
            fields = {name: getattr(before, name) for name in before.model_fields_set}

        alike = [
            w for w in earlier if w.miss and _is_adapted(w.adaptation) == _is_adapted(adaptation)
        ]
        gap = index - alike[-1].index if alike else 0
        label_free = carried(evidence.label_free, [w.miss for w in alike if w.miss], gap)
        with listening(lambda *_: None):  # the windows' own progress says enough
            assessed = self.queries.assess(
                replace(evidence, label_free=label_free), self._pooled(labels, rows, adaptation)
            )
        judgement, y, known = assessed.judgement, assessed.labels.y, assessed.labels.known
        errors = evidence.comparison.prediction[known].errors(y[known])
        to_label = []
        if judgement.labels_needed:
            to_label = self._order(rows, evidence, labels)
            to_label = to_label[: min(judgement.labels_needed, _LISTED_ROWS)]
        fields |= self._decision(judgement, fields["difference"], errors) | {
            "baselines": assessed.baselines,
            "drift": sorted(assessed.columns, key=lambda column: -column.drift)[:_LISTED_COLUMNS],
            "metrics": assessed.metrics,
            "labels": int(labels.known.sum()),
            "with_labels": assessed.with_labels,
            "to_label": to_label,
            "adaptation": self._scored(adaptation, rows, given[:, 0], labels, evidence.missing),
            "miss": None,
            "bets": None,
        }
        if evidence.missing.any():
            fields["reasons"].append(
                Reason.of("unpredicted_rows", rows=int(evidence.missing.sum()))
            )
        if known.any():
            clusters = query_clusters(evidence.comparison.query, self.fitted.context)
            harder = evidence.risks[known].mean() / (evidence.risks.mean() or 1.0)
            fields["miss"] = Miss.of(evidence.label_free, y)
            fields["bets"] = self.sequential.bets(errors, clusters[known], harder)
        return StoredWindow(**fields)

    def rows_to_label(self, rows: Rows, new_labels: str | None) -> list[str | int]:
        """The ids, or numbers, of a window's rows that have no label, the most worth labelling first."""
        evidence = None if rows.x is None else self._judged_evidence(rows, self.given(rows))
        return self._order(rows, evidence, self._labels(rows, new_labels))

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

    def _pooled(self, labels: Labels, rows: Rows, adaptation: Adaptation | None) -> Labels:
        """Labels by which an answer of a new class, once pooled, is right or wrong as it was."""
        if adaptation is None or not (adaptation.judged and adaptation.new_classes):
            return labels
        classes, names = self.fitted.context.classes, adaptation.new_classes
        answers = served.adapted_answers(rows.served, np.zeros(len(labels.y)), classes, names)
        judged = np.array([_is_adapted(row.adaptation) for row in rows.served])
        answered_new, y = judged & (answers >= classes), labels.y.copy()
        y[answered_new & (labels.y == self._pooled_class)] = -1
        y[answered_new & (answers == numbered(rows.labels, labels.y, classes, names))] = (
            self._pooled_class
        )
        return replace(labels, y=y)

    def _unadapted_evidence(self, rows: Rows, given: np.ndarray) -> Evidence:
        sample = self.sample(rows)
        key = hash(tuple(part.tobytes() for part in (sample.x, rows.time, rows.group, given)))
        evidence = self._evidence.pop(key, None)
        if evidence is None:
            prediction = served.unpacked(given, self.fitted.reference.prediction)
            with listening(lambda *_: None):
                evidence = self.queries.evidence(sample, prediction, by_chance=False)
        self._evidence = dict([*self._evidence.items(), (key, evidence)][-self.remembered :])
        return evidence

    def _judged_evidence(self, rows: Rows, given: np.ndarray) -> Evidence:
        unadapted = self._unadapted_evidence(rows, given)
        adaptation = served.adaptation_of(rows.served)
        if adaptation is None or not adaptation.judged:
            return unadapted
        judged = served.as_judged(rows.served, given, self._pooled_class)[unadapted.rows]
        learned = {at for at, name in enumerate(self.queries.columns) if name in adaptation.faults}
        return unadapted.adapted(served.unpacked(judged, unadapted.comparison.prediction), learned)

    def _test_inputs(self, index: int, evidence: Evidence) -> Record:
        """The fields of a window that come of testing its rows against the reference's."""
        query, rng = evidence.comparison.query, stream(self.fitted.seed, "window test", index)
        all_are_predicted = not evidence.missing[evidence.rows].any()
        prediction = evidence.comparison.prediction if all_are_predicted else None
        test = alarm.examine(self.fitted, query, self.rate, rng, prediction)
        difference = topology = None
        if test.p_value <= self.rate:
            names = [self.queries.columns[query.owners[f]] for f in test.features if f != MODEL]
            difference = Reason.of("input_differs", columns=list(dict.fromkeys(names)))
        if self.topology:
            with listening(lambda *_: None):
                topology = schema.Descriptors(**self.topology.compare(query).model_dump())
        remark = alarm.too_few_clusters(self.fitted, query, self.rate)
        return {
            "p_value": test.p_value,
            "difference": difference,
            "remarks": [remark] if remark else [],
            "topology": topology,
        }

    def _order(self, rows: Rows, evidence: Evidence | None, labels: Labels) -> list[str | int]:
        """A row without a prediction is left out, since its label would be in no score."""
        if evidence is None:
            order = stream(self.fitted.seed, "rows to label").permutation(len(labels.y))
        else:
            order = evidence.rows[labelling_order(evidence.label_free, labels.known[evidence.rows])]
            order = order[~evidence.missing[order]]
        order = order[~labels.known[order]]
        return [rows.ids[at] if self.has_ids else rows.numbers[at] for at in order]

    def _judge_on_answers(self, before: StoredWindow, rows: Rows, labels: Labels) -> StoredWindow:
        """Judge a window of whose rows nothing is known but the model's answers."""
        answers = np.array([row.prediction[0] for row in rows.served if row.prediction is not None])
        errors = self._errors(answers, labels.y)[labels.known]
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
            fields |= self._decision(judgement, before.difference, errors)
            fields |= {
                "metrics": {},
                "to_label": [],
                "bets": self.sequential.bets(errors, clusters),
            }
        return before.model_copy(update=fields)

    def _decision(
        self, judgement: Judgement, difference: Reason | None, errors: np.ndarray
    ) -> Record:
        """The fields of a window that follow from its judgement and its labelled rows' errors."""
        harms = judgement.harms
        # A handful of rows is no ground for a page, unless they are plainly not like the reference.
        if judgement.verdict == "cannot_assess" and difference is None:
            harms = []
        observed = None
        if errors.size:
            metric: schema.ErrorMetric = "error_rate" if self.fitted.context.classes else "mae"
            observed = schema.Observed(metric=metric, value=errors.mean(), rows=len(errors))
        return {
            "verdict": judgement.verdict,
            "harm": next(iter(harms), None),
            "reasons": list(judgement.reasons),
            "limits": judgement.limits,
            "labels_needed": judgement.labels_needed,
            "observed": observed,
        }

    def _errors(self, answers: np.ndarray, y: np.ndarray) -> np.ndarray:
        return 1.0 * (answers != y) if self.fitted.context.classes else np.abs(answers - y)

    def _scored(
        self,
        adaptation: Adaptation | None,
        rows: Rows,
        answers: np.ndarray,
        labels: Labels,
        missing: np.ndarray,
    ) -> Adaptation | None:
        """An adaptation, with the error of the given ``answers`` and of the adapted ones."""
        if adaptation is None:
            return None
        classes, scored = self.fitted.context.classes, labels.known & ~missing
        before = after = None
        if scored.any():
            y = numbered(rows.labels, labels.y, classes, adaptation.new_classes)
            adapted = served.adapted_answers(rows.served, answers, classes, adaptation.new_classes)
            before = float(self._errors(answers, y)[scored].mean())
            after = float(self._errors(adapted, y)[scored].mean())
        return adaptation.model_copy(update={"before": before, "after": after})


def _is_adapted(adaptation: Adaptation | None) -> bool:
    return adaptation is not None and adaptation.judged
