"""Queries whose true error is known, assessed as an audit would assess them, beside every rival.

Errors are in the context's unit.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from tabscope.auditing.assessment import Assessment, Assessor, Labels
from tabscope.auditing.evidence import Evidence
from tabscope.core.prediction import Prediction
from tabscope.core.results import Record
from tabscope.core.sample import Sample
from tabscope.estimation.calibration import SIGNS, Widths
from tabscope.estimation.fitted_context import FittedContext
from tabscope.estimation.label_free import LabelFreeEstimate
from tabscope.lab.evaluation import published
from tabscope.lab.evaluation.rivals import rival_prediction
from tabscope.lab.evaluation.shifts import Query
from tabscope.metrics import METRICS, DecisionRule, Outcomes, scores_on_labels
from tabscope.models.stored import StoredModel

RIVALS = (
    "confidence",
    "cross_validation",
    "confidence_drop",
    "nannyml",
    "atc",
    "pape",
    "cot",
    "em",
)
BUDGETS, REPAIR_LABELS = (10, 30, 100), 50
OTHER_METRICS = ("auc", "f1")

_RANDOM_DRAWS = 200


def assessor_of(fitted: FittedContext, widths: Widths) -> Assessor:
    """One with an audit's defaults. Columns are named by their numbers."""
    context = fitted.context
    positive = 1 - int(np.bincount(context.y)[::-1].argmin()) if context.classes == 2 else None
    columns = [str(number) for number in range(context.owners[-1] + 1)]
    return Assessor(fitted, columns, widths, DecisionRule(positive))


def forecast_record(label_free: LabelFreeEstimate, errors: np.ndarray) -> Record:
    """What the interval is fitted to. ``errors`` are those of all the query's rows."""
    comparison, unit = label_free.comparison, label_free.comparison.fitted.unit
    return {
        "task": comparison.query.task,
        "rows": len(errors),
        "truth": errors.mean() / unit,
        "cross_validation": comparison.fitted.anchor / unit,
        "blend": label_free.blend.error / unit,
        "estimate": label_free.value / unit,
        "noise": label_free.noise / unit,
        "reference_rows": label_free.reference_rows,
        "differs": int(comparison.differs),
        **dict(zip(SIGNS, label_free.signs, strict=True)),
    }


def watched(
    assessed: Assessment, assessor: Assessor, prediction: Prediction, y: np.ndarray
) -> Record:
    """The share of the watched metrics whose intervals cover, and the harm.

    That is the worst true change among them, in units of its tolerance. ``prediction`` and ``y`` are
    of all the query's rows.
    """
    truths = scores_on_labels(assessor.metrics, prediction, 1.0 * y, assessor.decision)
    covered, harms = [], []
    for limit in assessor.limits:
        entry, truth = assessed.metrics[limit.metric.name], truths[limit.metric.name]
        if truth is not None and entry.reference is not None:
            harms.append((truth - entry.reference) / (limit.value - entry.reference))
        if truth is not None and entry.low is not None and entry.high is not None:
            covered.append(entry.low - 1e-9 <= truth <= entry.high + 1e-9)
    return {"watched_covered": np.mean(covered), "harm": max(harms)}


def _rivals(label_free: LabelFreeEstimate) -> Record:
    comparison, fitted = label_free.comparison, label_free.comparison.fitted
    held, y, query = fitted.reference.prediction, fitted.reference.sample.y, comparison.prediction
    if not query.probabilistic:
        return {}
    confidence = query.expected_errors().mean()
    record = {
        "confidence": confidence / fitted.unit,
        "confidence_drop": (fitted.reference.error + confidence - held.expected_errors().mean())
        / fitted.unit,
    }
    if comparison.query.classes:
        like_query = published.query_probabilities(
            fitted.reference.sample.x, comparison.query.x, fitted.seed
        )[0]
        record["atc"], record["pape"] = (
            published.atc(held, y, query),
            published.pape(held, y, query, like_query),
        )
        record["cot"], record["em"] = (
            published.cot(y, query),
            published.prior_corrected(held, query),
        )
    return record


def verdict_record(assessed: Assessment, prefix: str = "") -> Record:
    """The error's estimate and interval, and the verdict."""
    unit, error = (
        assessed.evidence.comparison.fitted.unit,
        assessed.metrics[assessed.error_metric],
    )
    ends = {f"{prefix}{end}": getattr(error, end) / unit for end in ("value", "low", "high")}
    return ends | {f"{prefix}verdict": assessed.judgement.verdict}


def _other_metrics(
    assessed: Assessment, assessor: Assessor, query: Query, prefix: str = ""
) -> Record:
    """Each one's estimate and truth, and the share of all the metrics' intervals that cover."""
    prediction = assessed.evidence.comparison.prediction
    outcomes = Outcomes.of_labels(query.y, assessed.evidence.comparison.query.classes)
    record, covered = dict[str, object](), []
    for name, entry in assessed.metrics.items():
        truth = float(METRICS[name].score(prediction, outcomes, assessor.decision))
        if entry.low is not None and entry.high is not None and np.isfinite(truth):
            covered.append(entry.low - 1e-9 <= truth <= entry.high + 1e-9)
        if name in OTHER_METRICS and not prefix:
            record |= {
                name: entry.value,
                f"true_{name}": truth,
                f"reference_{name}": entry.reference,
            }
    return record | {f"{prefix}metrics_covered": np.mean(covered)}


def without_labels(assessed: Assessment, assessor: Assessor, query: Query) -> Record:
    """The estimate, the verdict and the attribution, and each rival's estimate."""
    evidence, label_free = assessed.evidence, assessed.evidence.label_free
    fitted, owners = label_free.comparison.fitted, label_free.comparison.query.owners
    kept = np.argsort(evidence.risks, kind="stable")[: len(query.y) * 9 // 10]
    return {
        **forecast_record(label_free, label_free.comparison.prediction.errors(query.y)),
        **watched(assessed, assessor, label_free.comparison.prediction, query.y),
        **verdict_record(assessed),
        **_other_metrics(assessed, assessor, query),
        **_rivals(label_free),
        **{
            f"way_{opinion.way.name}": opinion.error / fitted.unit
            for opinion in label_free.blend.opinions
        },
        "skill": 1 - fitted.reference.error / (fitted.constant_error + 1e-3 * fitted.unit),
        "labels_needed": assessed.judgement.labels_needed,
        "named_first": int(evidence.blames[0].column in owners[query.touched])
        if query.touched
        else None,
        "truth_without_flagged": label_free.comparison.prediction.errors(query.y)[kept].mean()
        / fitted.unit,
    }


def with_labels(
    evidence: Evidence, assessor: Assessor, query: Query, name: str, rows: np.ndarray
) -> Record:
    """The same given the labels of these rows, beside the mean error of as many random ones."""
    if len(rows) >= len(query.y):
        return {}
    y, comparison = np.full(len(query.y), np.nan), evidence.comparison
    y[rows] = query.y[rows]
    assessed, errors = (
        assessor.assess(evidence, Labels(y)),
        comparison.prediction.errors(query.y) / comparison.fitted.unit,
    )
    shuffled = np.random.default_rng(0).permuted(np.tile(errors, (_RANDOM_DRAWS, 1)), axis=1)
    random = np.abs(shuffled[:, : len(rows)].mean(1) - errors.mean()).mean()
    return (
        verdict_record(assessed, f"{name}_")
        | _other_metrics(assessed, assessor, query, f"{name}_")
        | {f"{name}_random_miss": random}
    )


def repaired(evidence: Evidence, query: Query, rows: np.ndarray) -> Record:
    """The error on the other rows, before and after these ``rows`` join the context."""
    comparison = evidence.comparison
    fitted, rest = comparison.fitted, np.setdiff1d(np.arange(len(query.y)), rows)
    if not rest.size:
        return {}
    context, y = fitted.context, query.y
    if (
        context.classes and (y < 0).any()
    ):  # classes that the context lacks are told apart no further
        rows = rows[y[rows] >= 0]
    adapted = fitted.audited.model.adapt(context, query.x[rows], y[rows], fitted.seed)
    predictions = comparison.prediction[rest], adapted.predict(comparison.query.take(rest))
    before, after = (p.errors(y[rest]).mean() / fitted.unit for p in predictions)
    return {"unrepaired": before, "repaired": after}


def stored_lightgbm(
    context: Sample, queries: list[Query], seed: int
) -> tuple[FittedContext, list[Sample]]:
    """LightGBM as a user would offer it: columns of out-of-fold predictions, and the query's."""
    values = np.zeros((len(context.y), max(1, context.classes)))
    for given, held in context.folds(seed):
        values[held] = rival_prediction(
            "lightgbm", context.take(given), context.x[held], seed
        ).distribution
    whole = rival_prediction("lightgbm", context, np.vstack([query.x for query in queries]), seed)
    return as_stored(context, values, queries, whole.distribution, seed)


def as_stored(
    context: Sample, scores: np.ndarray, queries: list[Query], of_queries: np.ndarray, seed: int
) -> tuple[FittedContext, list[Sample]]:
    """From a model's scores of the context's rows, and of all the queries' rows in turn."""
    model = StoredModel({}, [str(number) for number in range(context.classes)], {}, "")
    fitted = FittedContext.of(model, replace(context, frame=pd.DataFrame(scores)), seed)
    parts = np.split(of_queries, np.cumsum([len(query.y) for query in queries])[:-1])
    return fitted, [
        context.query(query.x, frame=pd.DataFrame(part))
        for query, part in zip(queries, parts, strict=True)
    ]
