"""One window: what its rows show, and its verdict and alarm on the labels that have come."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tabscope.auditing.assessment import Assessor, Labels
from tabscope.auditing.evidence import Evidence
from tabscope.auditing.sections import scores
from tabscope.auditing.topology import TopologyReference
from tabscope.auditing.verdict import Judgement
from tabscope.core import audit_schema as schema
from tabscope.core.errors import counted, quoted
from tabscope.core.prediction import Prediction
from tabscope.core.progress import listening
from tabscope.core.randomness import stream
from tabscope.core.results import Record, above, amount, title
from tabscope.core.sample import Sample
from tabscope.drift.permutation import MODEL, query_clusters
from tabscope.estimation.asking import labelling_order
from tabscope.estimation.earlier import Miss, carried
from tabscope.estimation.fitted_context import FittedContext
from tabscope.monitor import alarm
from tabscope.monitor.adapting import numbered
from tabscope.monitor.history import Rows
from tabscope.monitor.rows import restored, unpacked
from tabscope.monitor.sequential import SequentialTest
from tabscope.monitor.window import Adaptation, Entry, Judged, Look
from tabscope.report.reasons import MONITOR, sentence
from tabscope.tables.labels import settled

_LISTED_COLUMNS, _LISTED_ROWS = 20, 100


@dataclass(frozen=True)
class Subject:
    """A window to be judged. ``earlier`` are the last labelled ones before it, the oldest first."""

    index: int
    rows: Rows
    look: Look
    adaptation: Adaptation | None
    earlier: Sequence[Entry]
    new_labels: str | None

    @property
    def adapted(self) -> bool:
        """Whether the model to be judged had been given earlier labels."""
        return bool(self.adaptation and self.adaptation.judged)


@dataclass
class WindowAssessor:
    """``name`` gives what the user calls a row, from its key."""

    queries: Assessor
    rate: float
    topology: TopologyReference | None = None
    name: Callable[[str], str | int] = int
    remembered: int = 4  # outlooks, since labels mostly come for the last few windows
    _evidence: dict[int, Evidence] = field(default_factory=dict)

    @property
    def fitted(self) -> FittedContext:
        """The models, with the reference as their context."""
        return self.queries.fitted

    @cached_property
    def sequential(self) -> SequentialTest:
        """Of the error, against the lowest of its limits."""
        limits = self.queries.limits
        limit = min(r.value for r in limits if r.metric is limits[0].metric)
        return SequentialTest.of(self.fitted.whole_reference, limit, self.rate)

    @cached_property
    def weights(self) -> str:
        """The hash of the model's."""
        return self.fitted.audited.predictor.identity().sha256

    def sample(self, rows: Rows) -> tuple[Sample, Prediction | None]:
        """The rows as a query, and their prediction if it was made as they came."""
        assert rows.x is not None and rows.extras is not None
        return restored(self.fitted, rows.x, rows.extras)

    def evidence(self, rows: Rows, adaptation: Adaptation | None = None) -> Evidence:
        """Of the model as it was given, or as it was adapted if it is that one which is judged."""
        sample, prediction = self.sample(rows)
        key = hash(
            tuple(values.tobytes() for values in (rows.x, rows.extras) if values is not None)
        )
        if (evidence := self._evidence.pop(key, None)) is None:
            with listening(lambda *_: None):  # the windows' own progress says enough
                evidence = self.queries.evidence(sample, prediction, by_chance=False)
        self._evidence = dict([*self._evidence.items(), (key, evidence)][-self.remembered :])
        if not (adaptation and adaptation.judged):
            return evidence
        assert rows.adapted is not None
        learned = {at for at, name in enumerate(self.queries.columns) if name in adaptation.faults}
        return evidence.adapted(unpacked(rows.adapted, evidence.comparison.prediction), learned)

    def look(self, index: int, rows: Rows) -> Look:
        """Test the rows against the reference, and compare their topology."""
        comparison, rng = (
            self.evidence(rows).comparison,
            stream(self.fitted.seed, "window test", index),
        )
        test = alarm.examine(self.fitted, comparison.query, self.rate, rng, comparison.prediction)
        owners, difference, topology = comparison.query.owners, None, None
        if test.p_value <= self.rate:
            names = dict.fromkeys(
                self.queries.columns[owners[f]] for f in test.features if f != MODEL
            )
            what = quoted(names, most=4) or "the model's predictions"
            difference = f"The window differs from the reference in {what}."
        if self.topology:
            with listening(lambda *_: None):
                compared = self.topology.compare(comparison.query)
            topology = schema.Descriptors(**compared.model_dump())
        remark = alarm.too_few(self.fitted, comparison.query, self.rate)
        return Look(
            p_value=test.p_value,
            difference=difference,
            remarks=[remark] if remark else [],
            topology=topology,
            weights=self.weights,
        )

    def _labels(self, subject: Subject) -> Labels:
        classify = bool(self.fitted.context.classes)
        return Labels(*settled(subject.rows.labels, classify, subject.new_labels)[:2])

    def order(self, subject: Subject) -> list[str | int]:
        """The rows without a label, the most worth labelling first."""
        known = self._labels(subject).known
        if subject.rows.x is None:
            order = stream(self.fitted.seed, "rows to label").permutation(len(known))
        else:
            order = labelling_order(
                self.evidence(subject.rows, subject.adaptation).label_free, known
            )
        return [self.name(subject.rows.keys[at]) for at in order if not known[at]]

    def judge(self, subject: Subject) -> Entry:
        """The window on its rows, its own labels and those of the windows before it."""
        rows, labels = subject.rows, self._labels(subject)
        free = self.evidence(rows, subject.adaptation)
        earlier = [
            entry for entry in subject.earlier if entry.miss and entry.adapted == subject.adapted
        ]
        gap = subject.index - earlier[-1].judged.index if earlier else 0
        label_free = carried(free.label_free, [entry.miss for entry in earlier if entry.miss], gap)
        with listening(lambda *_: None):
            assessed = self.queries.assess(replace(free, label_free=label_free), labels)
        comparison, known, judgement = label_free.comparison, labels.known, assessed.judgement
        errors, needed = (
            comparison.prediction[known].errors(labels.y[known]),
            judgement.labels_needed,
        )
        judged = Judged(
            index=subject.index,
            first_row=rows.numbers[0],
            rows=len(rows.numbers),
            p_value=subject.look.p_value,
            **self._decision(judgement, subject.look, errors),
            estimate=scores.estimate(free.label_free),
            baselines=assessed.baselines,
            drift=sorted(assessed.columns, key=lambda column: -column.drift)[:_LISTED_COLUMNS],
            topology=subject.look.topology,
            metrics=assessed.metrics,
            with_labels=assessed.with_labels,
            to_label=self.order(subject)[: min(needed, _LISTED_ROWS)] if needed else [],
            adaptation=self._scored(subject, labels),
        )
        if not known.any():
            return Entry(judged=judged, look=subject.look)
        risks, clusters = (
            free.label_free.risks,
            query_clusters(comparison.query, self.fitted.context),
        )
        harder = risks[known].mean() / (risks.mean() or 1.0)
        return Entry(
            judged=judged,
            look=subject.look,
            miss=Miss.of(free.label_free, labels.y),
            bets=self.sequential.bets(errors, clusters[known], harder),
        )

    def judge_on_labels_alone(self, subject: Subject, before: Judged) -> Entry:
        """A window whose predictions cannot be made again, so that only its answers are known.

        Release 0.1.0 kept no rows, and shipped weights may have changed since.
        """
        labels, rows = self._labels(subject), subject.rows
        answers = (
            rows.adapted[:, 0] if subject.adapted and rows.adapted is not None else rows.answers
        )
        misses = np.abs(labels.y - answers)[labels.known]
        if not misses.size:
            return Entry(judged=before.model_copy(update={"observed": None}), look=subject.look)
        errors = 1.0 * (misses > 0) if self.fitted.context.classes else misses
        differs = subject.look.difference is not None
        judgement, with_labels = self.queries.assess_errors(errors, labels, differs)
        update = self._decision(judgement, subject.look, errors)
        update |= {"with_labels": with_labels, "adaptation": self._scored(subject, labels)}
        if before.metrics:  # they were of fewer labels
            update |= {"metrics": {}, "to_label": []}
        clusters = query_clusters(self.fitted.context.query(errors[:, None]), self.fitted.context)
        return Entry(
            judged=before.model_copy(update=update),
            look=subject.look,
            bets=self.sequential.bets(errors, clusters),
        )

    def _decision(self, judgement: Judgement, look: Look, errors: np.ndarray) -> Record:
        """The fields of a window that follow from its verdict and its labelled rows' errors."""
        kind, reason = ("input", look.difference) if look.difference else (None, None)
        # A handful of rows is no ground for a page, unless they are plainly not like the reference.
        if judgement.harms and (judgement.verdict != "cannot_assess" or look.difference):
            kind, reason = "performance", sentence(judgement.harms[0], MONITOR)
        metric: schema.ErrorMetric = "error_rate" if self.fitted.context.classes else "mae"
        return {
            "alarm": kind is not None,
            "kind": kind,
            "reason": reason,
            "verdict": judgement.verdict,
            "reasons": [*(sentence(r, MONITOR) for r in judgement.reasons), *look.remarks],
            "limits": judgement.limits,
            "labels_needed": judgement.labels_needed,
            "observed": schema.Observed(metric=metric, value=errors.mean(), rows=len(errors))
            if errors.size
            else None,
        }

    def _scored(self, subject: Subject, labels: Labels) -> Adaptation | None:
        rows, adaptation, classes = subject.rows, subject.adaptation, self.fitted.context.classes
        if adaptation is None or rows.adapted is None:
            return None
        y, found = numbered(rows.labels, labels.y, classes, adaptation.new_classes), {}
        for name, answers in (("before", rows.answers), ("after", rows.adapted[:, 0])):
            misses = np.abs(answers - y)[labels.known]
            errors = misses > 0 if classes else misses
            found[name] = float(errors.mean()) if errors.size else None
        return adaptation.model_copy(update=found)


def lasting_reason(entry: Entry, test: SequentialTest) -> str | None:
    """The sequential test's alarm, in a window whose own labels put it past the limit too."""
    own, since = entry.judged.with_labels, entry.standing.since
    if not own or above(own.value, test.limit) <= 0:
        return None
    if since is None or not test.alarms(entry.standing):
        return None
    if since == entry.judged.index:
        return None if entry.judged.kind == "performance" else _lasting(own, test, "This window's")
    return _lasting(own, test, f"Over {counted(entry.judged.index - since + 1, 'window')}, the")


def _lasting(own: schema.WithLabels, test: SequentialTest, whose: str) -> str:
    return (
        f"{whose} labels put the {title(own.metric)} above its limit of "
        f"{amount(test.limit, own.metric)}, by more than chance explains."
    )
