"""Both errors of the check for training rows, as the table in docs/any-model.md.

    python benchmarks/training_rows.py FOLDER [SEED]

FOLDER holds Parquet tables whose last column is the target. Those with 3,000 rows or more are used.
"""

import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, neighbors, tree
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tabscope.auditing.inputs import ModelAndContext
from tabscope.auditing.options import Options
from tabscope.lab.evaluation.datasets import labelled_table
from tabscope.models.exposure import check_exposure
from tabscope.models.reference import make_folds, validate
from tabscope.tables.prepared import Prepared

ROWS, CONTEXT, VALIDATION = 3000, slice(0, 400), slice(2600, 3000)
TRAINING = {
    "All its training rows": slice(0, 400),
    "A fifth of them": slice(0, 2000),
    "Not among its 400": slice(400, 800),
    "Not among its 2,000": slice(400, 2400),
}


class Wrapper:
    """A user's own class around a fitted model, which scikit-learn cannot copy."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def __getattr__(self, name: str) -> Any:
        if name not in ("predict", "predict_proba", "classes_"):
            raise AttributeError(name)
        return getattr(self.model, name)


def numbers(path: Path, seed: int) -> tuple[pd.DataFrame, bool] | None:
    """Random rows of a table as numbers without gaps, and whether its target has classes."""
    table, target = labelled_table(str(path))
    if len(table.frame) < ROWS:
        return None
    rows = np.random.default_rng(seed).permutation(len(table.frame))[:ROWS]
    sample = Prepared.of(table.take(rows), target.name, target.task, {}).context
    frame = pd.DataFrame(sample.x).add_prefix("x")
    frame, y = frame.fillna(frame.median()).fillna(0), pd.Series(sample.y)
    if sample.classes:  # each part of the table needs every class
        counts = y[CONTEXT].value_counts()
        y = y.where(y.isin(counts.index[counts >= 10]), counts.idxmax())
    return frame.assign(y=y), bool(sample.classes)


def models(train: pd.DataFrame, valid: pd.DataFrame, classify: bool) -> Iterator[tuple[str, Any]]:
    """Fitted models, near their libraries' defaults."""
    x, y, kind = train.drop(columns="y"), train["y"], "Classifier" if classify else "Regressor"
    linear = linear_model.LogisticRegression() if classify else linear_model.Ridge()
    nearest = getattr(neighbors, f"KNeighbors{kind}")()
    yield "Linear", make_pipeline(StandardScaler(), linear).fit(x, y)
    yield "Neighbours", make_pipeline(StandardScaler(), nearest).fit(x, y)
    yield "Tree", getattr(tree, f"DecisionTree{kind}")(random_state=1).fit(x, y)
    yield "Forest", getattr(ensemble, f"RandomForest{kind}")(30, random_state=1).fit(x, y)
    booster = getattr(lightgbm, f"LGBM{kind}")
    yield "LightGBM", booster(verbose=-1, n_jobs=1).fit(x, y)
    stopping = [lightgbm.early_stopping(20, verbose=False)]
    stopped = booster(n_estimators=500, verbose=-1, n_jobs=1)
    stopped.fit(x, y, eval_set=[(valid.drop(columns="y"), valid["y"])], callbacks=stopping)
    yield "Stopped early, wrapped", Wrapper(stopped)


def exposures(table: pd.DataFrame, classify: bool) -> Iterator[tuple[str, str, str]]:
    """For each relation of the context to a model's training rows, and each model, the finding."""
    context, task = table[CONTEXT], "classification" if classify else "regression"

    def finding(rows: pd.DataFrame, **options: Any) -> str:
        inputs = ModelAndContext(rows, "y", Options(task=task, **options))
        audited = validate(inputs.model, inputs.context, folds, 0)
        return check_exposure(audited, judge, inputs.context, folds, 0, None)[1]

    plain = ModelAndContext(context, "y", Options(task=task))
    folds = make_folds(plain.context, 0)
    judge = validate(plain.model, plain.context, folds, 0)
    for case, rows in TRAINING.items():
        for name, model in models(table[rows], table[VALIDATION], classify):
            yield case, name, finding(context, model=model)
            if name in ("Forest", "LightGBM"):
                x = context.drop(columns="y")
                scores = model.predict_proba(x) if classify else model.predict(x)[:, None]
                stored = pd.DataFrame(scores).add_prefix("p")
                columns = dict(zip(model.classes_, stored, strict=True)) if classify else "p0"
                yield case, f"{name}, stored", finding(context.join(stored), predictions=columns)


def main(folder: str, seed: str = "0") -> None:
    """Print a table in which each cell counts ``seen``, and then any ``unknown`` in brackets."""
    warnings.simplefilter("ignore")
    counts: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    tables = [numbers(path, int(seed)) for path in sorted(Path(folder).glob("*.parquet"))]
    for table, classify in filter(None, tables):
        for case, name, finding in exposures(table, classify):
            counts[name][case][finding] += 1
    print(f"Of {len(list(filter(None, tables)))} contexts:\n")
    print("| The context is |", " | ".join(TRAINING), "|\n|" + "---|" * (len(TRAINING) + 1))
    for name, cases in counts.items():
        cells = (
            f"{found['seen']} ({found['unknown']})" if found["unknown"] else str(found["seen"])
            for found in cases.values()
        )
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
