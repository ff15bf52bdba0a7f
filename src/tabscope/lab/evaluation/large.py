"""Real shifts at the size that deployed models meet: references and queries of many thousand rows."""

from dataclasses import replace

import numpy as np

from tabscope.auditing.assessment import Assessment
from tabscope.core.extras import require
from tabscope.core.results import Record
from tabscope.core.sample import Sample
from tabscope.estimation.fitted_context import FittedContext
from tabscope.lab.evaluation import backtest
from tabscope.lab.evaluation.labelling import Case
from tabscope.lab.evaluation.shifts import Query

MOST_QUERIES = 4
DEALS = 4  # the queries of one deal share its reference, and so miss together
_TREES, _RATE = 150, 0.05


def deployed_lightgbm(
    source: Sample, queries: list[Query], seed: int
) -> tuple[FittedContext, list[Sample]]:
    """LightGBM learns from the first half of the source, and the second is its reference."""
    lightgbm = require("lightgbm", "rivals")
    training, reference = map(source.take, np.array_split(np.arange(len(source.y)), 2))
    kind = lightgbm.LGBMClassifier if source.classes else lightgbm.LGBMRegressor
    model = kind(n_estimators=_TREES, learning_rate=_RATE, random_state=seed, n_jobs=1, verbose=-1)
    categories = np.flatnonzero(source.categorical).tolist()
    model.fit(training.x, training.y, categorical_feature=categories)

    def scores(x: np.ndarray) -> np.ndarray:
        raw = model.booster_.predict(x).reshape(len(x), -1)
        if not source.classes:
            return raw
        raw = np.hstack([1 - raw, raw]) if raw.shape[1] == 1 else raw
        return raw @ np.eye(source.classes)[model.classes_]  # that half may lack a class

    of_queries = scores(np.vstack([query.x for query in queries]))
    return backtest.as_stored(reference, scores(reference.x), queries, of_queries, seed)


def unshifted(source: Sample, queries: list[Query], seed: int) -> tuple[Sample, list[Query]]:
    """The same, once the reference's rows and the queries' have been dealt out again at random."""
    half = len(np.array_split(source.y, 2)[0])
    x = np.vstack([source.x[half:], *(query.x for query in queries)])
    y = np.concatenate([source.y[half:], *(query.y for query in queries)]).astype(source.y.dtype)
    ends = np.cumsum([len(source.y) - half, *(len(query.y) for query in queries)])
    own, *others = np.split(np.random.default_rng(seed).permutation(len(y)), ends[:-1])
    dealt = replace(
        source, x=np.vstack([source.x[:half], x[own]]), y=np.r_[source.y[:half], y[own]]
    )
    return dealt, [
        replace(q, x=x[rows], y=y[rows]) for q, rows in zip(queries, others, strict=True)
    ]


def without_labels(case: Case, assessed: Assessment) -> Record:
    """The estimate and the verdict from a sample of the rows, beside the truth on all of them."""
    return {
        **backtest.forecast_record(assessed.evidence.label_free, case.prediction.errors(case.y)),
        **backtest.verdict_record(assessed),
        **backtest.watched(assessed, case.assessor, case.prediction, case.y),
    }
