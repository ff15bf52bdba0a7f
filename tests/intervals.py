"""With no shift, every metric's 90% interval covers, and is not much wider than sampling demands.

These are simulations, on the shipped settings. Each context is drawn afresh, with a few queries.
Every kind of model is given the same rows, so that what depends on the rows alone is found once.
"""

from contextlib import contextmanager
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tabscope import make_metric
from tabscope.auditing.auditor import Auditor
from tabscope.estimation import fitted_context
from tabscope.estimation.asking import Asking
from tabscope.estimation.comparison import Comparison
from tabscope.estimation.estimates import Estimator
from tabscope.estimation.label_free import LabelFreeEstimate, Z
from tabscope.estimation.posterior import Posterior
from tabscope.metrics import Outcomes
from tabscope.metrics.own import standing_for
from tabscope.models.challengers import Challenger
from tabscope.tables import load

CONTEXTS, QUERIES = 48, 4  # a context's queries miss together, so a dozen contexts cannot tell
MODELS = ("builtin", "pipeline", "stored")
FEW_LABELS = 10
FEATURES = list("abcd")
REGRESSIONS = ("regression", "amounts")


def profit(y_true, y_pred, sample_weight):
    return sample_weight @ np.where(y_pred == 1, 0, np.where(y_true == 1, -4, 1))


def shortfall(y_true, y_pred, sample_weight):
    return np.average((y_true - y_pred).clip(0), weights=sample_weight)


def rows(rng, count, kind):
    """In ``groups``, six rows share most of their features and an effect that no column shows."""
    size = 6 if kind == "groups" else 1
    own = rng.standard_normal((count // size, 5)).repeat(size, 0)
    x = own[:, :4] if size == 1 else 0.8 * own[:, :4] + 0.6 * rng.standard_normal((count, 4))
    signal = 1.6 * x[:, 0] - x[:, 1] + 0.5 * x[:, 2] * x[:, 3] + (size > 1) * own[:, 4]
    if kind == "regression":
        y = signal + rng.standard_normal(count)
    elif kind == "amounts":
        y = np.exp(3 + (signal + rng.standard_normal(count)) / 3)
    else:
        y = 1 * (signal + rng.logistic(size=count) > (4.6 if kind == "rare" else 0.5))
    return pd.DataFrame(x, columns=FEATURES).assign(
        y=y, g=rng.integers(2**40) + np.arange(count) // size
    )


@cache
def trained(model, kind):
    training, classify = rows(np.random.default_rng(0), 3000, kind), kind not in REGRESSIONS
    if model == "stored":
        boosted = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor
        fitted = boosted(max_iter=30, random_state=0)
    else:
        fitted = make_pipeline(StandardScaler(), LogisticRegression() if classify else Ridge())
    return fitted.fit(training[FEATURES], training["y"])


def frames_of(kind, seed, weighted):
    """A context, and then its queries."""
    rng = np.random.default_rng(seed)
    of_context, of_query = (900, 600) if kind == "rare" else (360, 240)
    for count in [of_context] + QUERIES * [of_query]:
        frame = rows(rng, count, kind)
        if weighted:
            frame["w"] = np.exp(0.5 * frame["a"] + 0.6 * rng.standard_normal(count))
        yield frame


def table_of(frame, model, kind):
    if model == "stored":
        fitted, x = trained(model, kind), frame[FEATURES]
        score = fitted.predict(x) if kind in REGRESSIONS else fitted.predict_proba(x)[:, 1]
        frame = frame.assign(score=score)
    return load(frame, "the table")


def auditor_of(frame, model, kind, seed):
    classify = kind not in REGRESSIONS
    options = {"group": "g"} if kind == "groups" else {"ignore": ["g"]}
    if classify:
        options |= {"cost": {"fn": 4}, "threshold": 0.15 if kind == "rare" else None}
    if "w" in frame:
        own = make_metric(profit if classify else shortfall)
        options |= {"weight": "w", "metrics": {"own": own}}
    return Auditor(
        table_of(frame, model, kind),
        model=trained(model, kind) if model == "pipeline" else "builtin",
        predictions="score" if model == "stored" else None,
        seed=seed,
        **options,
    )


@contextmanager
def one_context():
    """Within this, the judge and the challengers are fitted once, and one separation serves.

    None of them knows the audited model. With no shift, every query's separation is only chance.
    """

    def once(function, key=lambda *arguments: None):
        found = {}

        def remembered(*arguments):
            if key(*arguments) not in found:
                found[key(*arguments)] = function(*arguments)
            return found[key(*arguments)]

        return remembered

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Challenger, "validated", once(Challenger.validated, lambda own, *_: own.name))
        patch.setattr(fitted_context, "_validated_judge", once(fitted_context._validated_judge))
        patch.setattr(Comparison, "separation", property(once(Comparison.separation.func)))
        yield


def with_few_labels(estimator, truth):
    """Those that are asked for."""
    asked = Asking(estimator).order([], np.zeros(len(truth), bool))[:FEW_LABELS]
    labels = np.full(len(truth), np.nan)
    labels[asked] = truth[asked]
    return Estimator(Posterior(estimator.posterior.prior, labels), estimator.decision)


def scored(auditor, table, label_counts):
    """For each count of labels and each metric: the interval, the truth and the reference's score."""
    assessor = auditor.assessor
    context, decision, reference = assessor.fitted, assessor.decision, assessor.fitted.reference
    query = auditor.inputs.read_query(table).sample
    truth = auditor.inputs.prepared.target.encode(table)
    comparison = Comparison.of(context, query, context.audited.predictor.predict(query))
    estimator = assessor.estimator(LabelFreeEstimate.of(comparison, assessor.widths))
    outcomes = Outcomes.of_labels(truth, query.classes).weighted(query.row_masses)
    for labels in label_counts:
        own = with_few_labels(estimator, truth) if labels else estimator
        found = own.estimates(assessor.metrics)
        for metric in assessor.metrics:
            alike = standing_for(metric, query.row_masses.sum())
            yield {
                "labels": labels,
                "metric": metric.name,
                "low": found[metric.name].low,
                "high": found[metric.name].high,
                "truth": float(metric.score(comparison.prediction, outcomes, decision)),
                "reference": float(alike.score(reference.prediction, reference.outcomes, decision)),
            }


@cache
def summary(kind, weighted=False):
    """By model, count of labels and metric: the coverage, and the width over what sampling demands."""
    models = ["stored"] if weighted or kind == "amounts" else MODELS
    label_counts = [0, FEW_LABELS] if kind == "regression" else [0]
    records = []
    for seed in range(2 * CONTEXTS if weighted else CONTEXTS):
        context, *queries = frames_of(kind, seed, weighted)
        with one_context():
            for model in models:
                auditor = auditor_of(context, model, kind, seed)
                for query in queries:
                    found = scored(auditor, table_of(query, model, kind), label_counts)
                    records += [{"model": model, **record} for record in found]
    found = pd.DataFrame(records).set_index(["model", "labels", "metric"])
    means = pd.DataFrame(
        {
            "coverage": found["truth"].between(found["low"], found["high"]),
            "width": found["high"] - found["low"],
            "squares": (found["truth"] - found["reference"]) ** 2,
        }
    )
    means = means.groupby(found.index.names).mean()
    demanded = 2 * Z * np.sqrt(means.pop("squares"))
    return means.assign(width=means["width"] / demanded)


def check(model, kind, weighted=False, labels=0):
    """Every interval covers, and is no wider than sampling demands."""
    found = summary(kind, weighted).loc[model, labels]
    assert len(found) >= (5 if kind in REGRESSIONS else 13)
    assert found["coverage"].min() >= 0.85, found
    assert found["width"].max() <= 1.5, found
