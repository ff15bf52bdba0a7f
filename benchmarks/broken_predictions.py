"""How often broken predictions are found, and sound ones are blamed, on tables with real shifts.

    python benchmarks/broken_predictions.py DATA/shifts/eval DATA/large/eval

LightGBM and a linear model are each trained on two fifths of a table's source. Two more fifths are the
reference, and the last is a query without a shift. Up to four of the table's real queries follow. The
tables are real, and the faults are ours.
"""

import sys
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tabscope.core.prediction import Prediction
from tabscope.drift import Profile
from tabscope.drift.predictions import Imitation
from tabscope.lab.evaluation import datasets
from tabscope.lab.evaluation.domains import domains_of

MOST_SOURCE_ROWS, MOST_QUERY_ROWS = 12_000, 1500


def models(classes):
    boosted = lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor
    linear = LogisticRegression(max_iter=300) if classes else Ridge()
    return boosted(verbose=-1, n_jobs=1), make_pipeline(SimpleImputer(), StandardScaler(), linear)


def scores_of(model, x, classes):
    if not classes:
        return model.predict(x)[:, None]
    scores = np.zeros((len(x), classes))
    scores[:, model.classes_] = model.predict_proba(x)
    return scores


def as_prediction(scores):
    return Prediction(scores) if scores.shape[1] > 1 else Prediction.of_values(scores[:, 0])


def faults(scores, rng):
    half = len(scores) // 2
    found = {
        "none": scores,
        "joined to the wrong rows": rng.permutation(scores),
        "the same, in half of the rows": np.r_[scores[:half], rng.permutation(scores[half:])],
        "stuck": np.tile(scores[0], (len(scores), 1)),
    }
    if scores.shape[1] == 2:
        found["inverted"] = 1 - scores
    if scores.shape[1] == 1:
        found |= {"times 1,000": 1000 * scores, "times 2.2": 2.2 * scores}
    return found


def records(path):
    task = datasets.tasks_by_manifest(path.parents[1]).get(str(path))
    domains, rng = domains_of(str(path), None, task, 0), np.random.default_rng(0)
    source, classes = domains.context, domains.context.classes
    order = rng.permutation(len(source.y))[:MOST_SOURCE_ROWS]
    parts = np.split(order, [len(order) * 2 // 5, len(order) * 4 // 5])
    training, reference, unshifted = map(source.take, parts)
    queries = [("no shift", unshifted.x)]
    queries += [("real shift", query.x) for query in list(domains.queries.values())[:4]]
    profile = Profile(reference, 0)
    for model in models(classes):
        model.fit(training.x, training.y)
        imitation = Imitation(reference, as_prediction(scores_of(model, reference.x, classes)), 0)
        for shift, x in queries:
            query = reference.query(rng.permutation(x)[:MOST_QUERY_ROWS])
            drift = profile.compare(query)
            for fault, scores in faults(scores_of(model, query.x, classes), rng).items():
                change = imitation.compare(query, as_prediction(scores), drift)
                yield {
                    "table": path.stem,
                    "shift": shift,
                    "fault": fault,
                    "broken": bool(change and change.is_broken),
                    "changed or broken": bool(change),
                    "change": change and change.change,
                }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    paths = [path for folder in sys.argv[1:] for path in sorted(Path(folder).glob("*.parquet"))]
    results = pd.DataFrame(record for path in paths for record in records(path))
    rates = results.groupby(["shift", "fault"])[["broken", "changed or broken"]].mean()
    print(f"{len(paths)} tables")
    print(rates.round(3).assign(queries=results.groupby(["shift", "fault"]).size()))
    blamed = results[(results["fault"] == "none") & results["broken"]]
    print(blamed.groupby(["shift", "table", "change"]).size().rename("sound, but called broken"))
