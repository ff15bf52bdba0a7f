"""With no shift, every metric's 90% interval covers, and is not much wider than sampling demands.

These are simulations, on the shipped settings. Each context is drawn afresh, with a few queries.
"""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tabscope import make_metric
from tabscope.auditing.auditor import Auditor
from tabscope.estimation.comparison import Comparison
from tabscope.estimation.label_free import LabelFreeEstimate, Z
from tabscope.metrics import Outcomes
from tabscope.metrics.own import standing_for
from tabscope.tables import load

CONTEXTS, QUERIES = 48, 4  # a context's queries miss together, so a dozen contexts cannot tell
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


def scored(model, kind, seed, weighted):
    """Per query and metric: the interval, the truth, and the truth less the reference."""
    rng, classify = np.random.default_rng(seed), kind not in REGRESSIONS
    sizes = (900, 600) if kind == "rare" else (360, 240)
    training = rows(np.random.default_rng(0), 3000, kind)
    if model == "stored":
        boosted = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor
        fitted = boosted(max_iter=30, random_state=0)
    else:
        fitted = make_pipeline(StandardScaler(), LogisticRegression() if classify else Ridge())
    fitted.fit(training[FEATURES], training["y"])

    def table(count):
        frame = rows(rng, count, kind)
        if weighted:
            frame["w"] = np.exp(0.5 * frame["a"] + 0.6 * rng.standard_normal(count))
        score = (
            fitted.predict_proba(frame[FEATURES])[:, 1]
            if classify
            else fitted.predict(frame[FEATURES])
        )
        return load(frame.assign(score=score) if model == "stored" else frame, "the table")

    options = {"group": "g"} if kind == "groups" else {"ignore": ["g"]}
    if classify:
        options |= {"cost": {"fn": 4}, "threshold": 0.15 if kind == "rare" else None}
    if weighted:
        options |= {
            "weight": "w",
            "metrics": {"own": make_metric(profit if classify else shortfall)},
        }
    auditor = Auditor(
        table(sizes[0]),
        model=fitted if model == "pipeline" else "builtin",
        predictions="score" if model == "stored" else None,
        seed=seed,
        **options,
    )
    context, decision = auditor.assessor.fitted, auditor.assessor.decision
    for _ in range(QUERIES):
        labelled = table(sizes[1])
        query = auditor.inputs.read_query(labelled).sample
        truth = auditor.inputs.prepared.target.encode(labelled)
        comparison = Comparison.of(context, query, context.audited.predictor.predict(query))
        metrics = auditor.assessor.metrics
        label_free = LabelFreeEstimate.of(comparison, auditor.assessor.widths)
        found = auditor.assessor.estimator(label_free).estimates(metrics)
        outcomes = Outcomes.of_labels(truth, query.classes).weighted(query.row_masses)
        for metric in metrics:
            true = float(metric.score(comparison.prediction, outcomes, decision))
            alike = standing_for(metric, query.row_masses.sum())
            before = float(
                alike.score(context.reference.prediction, context.reference.outcomes, decision)
            )
            yield metric.name, found[metric.name].low, found[metric.name].high, true, before


def summary(model, kind, contexts, weighted=False):
    records = [record for seed in range(contexts) for record in scored(model, kind, seed, weighted)]
    found = pd.DataFrame(records, columns=["metric", "low", "high", "truth", "reference"])
    found = found.assign(
        covered=found["truth"].between(found["low"], found["high"]),
        width=found["high"] - found["low"],
    )
    by_metric = found.groupby("metric")
    demanded = (
        2
        * Z
        * np.sqrt((found["truth"] - found["reference"]).pow(2).groupby(found["metric"]).mean())
    )
    return pd.DataFrame(
        {"coverage": by_metric["covered"].mean(), "width": by_metric["width"].mean() / demanded}
    )


def check(model, kind, weighted=False):
    """Every interval covers, and is no wider than sampling demands."""
    found = summary(model, kind, CONTEXTS // 2 if kind == "rare" else CONTEXTS, weighted)
    assert len(found) >= (5 if kind in REGRESSIONS else 13)
    assert found["coverage"].min() >= 0.85, found
    assert found["width"].max() <= 1.5, found
