"""Queries with the labels that teams really have: of approved cases only, or of the rows asked for."""

from dataclasses import dataclass, replace

import numpy as np

from tabscope.auditing.assessment import Assessment, Assessor, Labels
from tabscope.auditing.limits import Limits
from tabscope.core.prediction import Prediction
from tabscope.core.results import Record
from tabscope.core.sample import Sample
from tabscope.core.sampling import MOST_MODELLED
from tabscope.metrics import Tally, scores_on_labels

ASKED = 200
OF_A_RARE_CLASS = ("auc", "recall")

_RARE, _FLAGGED = 0.1, 2  # of a class under that share, so many times its share is flagged


def with_threshold(assessor: Assessor) -> Assessor:
    """For a rare class, with the threshold that a team would set, since hardly a row passes a half."""
    reference, positive = assessor.fitted.whole_reference, assessor.decision.positive
    if positive is None:
        return assessor
    share = np.average(reference.sample.y == positive, weights=reference.weights)
    if share >= _RARE:
        return assessor
    scores = reference.prediction.distribution[:, positive]
    cut = np.quantile(
        scores, 1 - _FLAGGED * share, weights=reference.weights, method="inverted_cdf"
    )
    decision = replace(assessor.decision, threshold=float(cut))
    return replace(assessor, decision=decision, asked=Limits(watch_recall=True))


@dataclass(frozen=True)
class Case:
    """All the rows of a query, with the model's predictions and the true labels ``y``."""

    assessor: Assessor
    rows: Sample
    prediction: Prediction
    y: np.ndarray

    def assessed(self, labelled: np.ndarray | None = None) -> tuple[Assessment, np.ndarray]:
        """As an audit would, given the labels of those rows; and the rows that it modelled."""
        assessor, labels = self.assessor, np.full(len(self.y), np.nan)
        if labelled is not None:
            labels[labelled] = self.y[labelled]
        rows, sample, tally = np.arange(len(labels)), self.rows, None
        if len(labels) > MOST_MODELLED:
            rows, weights, plain = assessor.design.draw(sample.ranks, self.prediction, labels)
            sample = replace(sample.take(rows), weights=weights, plain=plain)
            if labelled is not None:
                tally = Tally.of(assessor.metrics, self.prediction, labels, assessor.decision)
        evidence = assessor.evidence(sample, self.prediction[rows])
        return assessor.assess(evidence, Labels(labels[rows], tally=tally)), rows

    @property
    def truths(self) -> dict[str, float | None]:
        """Each metric on all the labels."""
        assessor = self.assessor
        return scores_on_labels(assessor.metrics, self.prediction, 1.0 * self.y, assessor.decision)

    @property
    def approved(self) -> np.ndarray:
        """The rows under the threshold."""
        decision = self.assessor.decision
        assert decision.positive is not None
        return np.flatnonzero(~decision.chosen(self.prediction, decision.positive))


def asked(assessed: Assessment, count: int) -> np.ndarray:
    """The first of the modelled rows that an audit would ask labels for."""
    return assessed.labelling_order(assessed.labels.known)[:count]


def _of_the_rare_class(case: Case, assessed: Assessment, prefix: str) -> Record:
    record: Record = {f"{prefix}_verdict": assessed.judgement.verdict}
    for name in OF_A_RARE_CLASS:
        entry, truth = assessed.metrics[name], case.truths[name]
        if truth is not None and entry.value is not None:
            assert entry.low is not None and entry.high is not None
            record[f"{prefix}_{name}_miss"] = abs(entry.value - truth)
            record[f"{prefix}_{name}_covered"] = int(entry.low - 1e-9 <= truth <= entry.high + 1e-9)
            record[f"{prefix}_{name}_width"] = entry.high - entry.low
    return record


def with_real_labels(case: Case, first: Assessment, modelled: np.ndarray) -> Record:
    """After the ``first`` assessment, which had no labels and ``modelled`` those rows.

    Whether as many labels as it asked for settle the verdict and, if the model has a threshold, how the
    rare class's metrics are estimated from approved cases and from asked-for ones.
    """
    record, needed = dict[str, object](), first.judgement.labels_needed
    has_threshold = case.assessor.decision.threshold is not None
    order = modelled[asked(first, len(modelled))] if needed or has_threshold else modelled
    if needed:
        verdict = case.assessed(order[:needed])[0].judgement.verdict
        record |= {"labels_needed": needed, "settled": int(verdict != "uncertain")}
    if has_threshold and len(order) > ASKED:
        approved = case.assessed(case.approved)[0]
        record |= _of_the_rare_class(case, first, "unlabelled")
        record |= _of_the_rare_class(case, approved, "approved")
        record |= _of_the_rare_class(case, case.assessed(order[:ASKED])[0], "asked")
        record["noticed"] = int(approved.estimator.selection is not None)
        record["positives"] = int((case.y[order[:ASKED]] == case.assessor.decision.positive).sum())
    return record
