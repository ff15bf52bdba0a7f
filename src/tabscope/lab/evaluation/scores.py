"""One contender on one table."""

import numpy as np
from sklearn.metrics import r2_score, roc_auc_score

from tabscope.core.results import Record
from tabscope.lab.evaluation import datasets
from tabscope.lab.evaluation.rivals import rival_prediction
from tabscope.models import Network, Prediction, condition
from tabscope.tables import Table, Target

METRICS = {"classification": ("auc", "accuracy", "log_loss"), "regression": ("r2", "correlation")}
ROWS = 1500


def scores(prediction: Prediction, y: np.ndarray) -> dict[str, float]:
    """AUC (each class against the rest), accuracy and log loss; or R² and Pearson's correlation."""
    if prediction.mean is not None:
        varies = prediction.mean.std() > 0 and y.std() > 0
        correlation = float(np.corrcoef(prediction.mean, y)[0, 1]) if varies else 0.0
        return {"r2": r2_score(y, prediction.mean), "correlation": correlation}
    # A class that the context lacks is numbered -1, and gets this column of zeros.
    padded = Prediction(np.pad(prediction.distribution, ((0, 0), (0, 1))))
    classes = np.unique(y).astype(int)
    aucs = [roc_auc_score(y == c, padded.distribution[:, c]) for c in classes if len(classes) > 1]
    return {
        "auc": float(np.mean(aucs or [0.5])),
        "accuracy": 1 - float(prediction.errors(y).mean()),
        "log_loss": float(padded.losses(y).mean()),
    }


def scoring_split(table: Table, target: Target, seed: int = 0, rows: int = ROWS) -> datasets.Split:
    """Up to ``rows`` rows of a table: two thirds context, one third query."""
    order = datasets.stratified_order(
        target.encode(table), bool(target.classes), rng := np.random.default_rng(seed)
    )
    order = order[:rows]
    cut = len(order) * 2 // 3
    return datasets.split(table, target, rng.permutation(order[:cut]), order[cut:])


def score_split(split: datasets.Split, contender: Network | str, seed: int = 0) -> Record:
    """Score a model, or a rival by name."""
    context, x, y = split
    if isinstance(contender, str):
        prediction = rival_prediction(contender, context, x, seed)
    else:
        prediction = condition(contender, context, seed).run(x).prediction
    return {"task": context.task, "classes": context.classes, **scores(prediction, y)}
