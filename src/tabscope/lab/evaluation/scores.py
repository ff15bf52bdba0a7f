"""One contender on one table."""

import numpy as np

from tabscope.core.results import Record
from tabscope.lab.evaluation import datasets
from tabscope.lab.evaluation.rivals import rival_prediction
from tabscope.metrics import METRICS, DecisionRule, Outcomes
from tabscope.models import Network, Prediction, condition
from tabscope.tables import Table, Target

SCORES = {"classification": ("auc", "accuracy", "log_loss"), "regression": ("r2", "correlation")}
ROWS = 1500
_LEAST_PROBABILITY = 1e-6  # in the log loss, so that one sure mistake of a rival does not decide it


def _metric(name: str, prediction: Prediction, outcomes: Outcomes) -> float:
    return float(METRICS[name].score(prediction, outcomes, DecisionRule()))


def scores(prediction: Prediction, y: np.ndarray) -> dict[str, float]:
    """AUC (each class against the rest), accuracy and log loss; or R² and Pearson's correlation.

    A leaderboard needs every score, so labels that are all the same give a figure too.
    """
    varies, mean = np.ptp(y) > 0, prediction.mean
    if mean is not None:
        r2 = _metric("r2", prediction, Outcomes.of_labels(y, 0)) if varies else (mean == y).all()
        correlation = np.corrcoef(mean, y)[0, 1] if varies and mean.std() > 0 else 0
        return {"r2": float(r2), "correlation": float(correlation)}
    # Classes that the context lacks are numbered -1. They count as one more, never predicted.
    padded = np.pad(prediction.distribution, ((0, 0), (0, 1)))
    classes = padded.shape[1]
    outcomes = Outcomes.of_labels(y % classes, classes)
    return {
        "auc": _metric("auc", Prediction(padded), outcomes) if varies else 0.5,
        "accuracy": 1 - _metric("error_rate", Prediction(padded), outcomes),
        "log_loss": _metric("log_loss", Prediction(padded.clip(_LEAST_PROBABILITY)), outcomes),
    }


def scoring_split(table: Table, target: Target, seed: int = 0, rows: int = ROWS) -> datasets.Split:
    """Up to ``rows`` rows of a table: two thirds context, one third query."""
    rng = np.random.default_rng(seed)
    order = datasets.stratified_order(target.encode(table), bool(target.classes), rng)[:rows]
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
