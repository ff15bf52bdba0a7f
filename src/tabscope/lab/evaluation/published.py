"""Published label-free estimates of a classifier's error rate, from held-out predictions."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.isotonic import IsotonicRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from tabscope.models import Prediction

_MOST_TRANSPORTED = 1000


def query_probabilities(
    held: np.ndarray, query: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """A boosted context-against-query classifier's out-of-fold probabilities, for each side."""
    side = np.repeat([0, 1], [len(held), len(query)])
    trees = HistGradientBoostingClassifier(
        learning_rate=0.25, max_iter=15, max_depth=3, max_bins=32, random_state=seed
    )
    x = np.nan_to_num(np.vstack([held, query]), nan=-1e30)
    folds = StratifiedKFold(2, shuffle=True, random_state=seed)
    probability = cross_val_predict(trees, x, side, cv=folds, method="predict_proba")[:, 1]
    return probability[: len(held)], probability[len(held) :]


def atc(held: Prediction, y: np.ndarray, query: Prediction) -> float:
    """Average thresholded confidence (Garg et al., 2022), on the largest probability."""
    threshold = np.quantile(held.distribution.max(1), held.errors(y).mean())
    return float((query.distribution.max(1) < threshold).mean())


def calibrated(
    held: Prediction, y: np.ndarray, query: Prediction, weights: np.ndarray
) -> np.ndarray:
    """The query's probabilities after weighted isotonic calibration of each class against the rest."""
    columns = [
        IsotonicRegression(out_of_bounds="clip").fit(before, y == c, weights).predict(after)
        for c, (before, after) in enumerate(
            zip(held.distribution.T, query.distribution.T, strict=True)
        )
    ]
    return _reweighted(np.column_stack(columns), np.ones(1))


def pape(held: Prediction, y: np.ndarray, query: Prediction, like_query: np.ndarray) -> float:
    """Calibration weighted by the density ratio (Białek et al., arXiv 2401.08348)."""
    like_query = like_query.clip(0.02, 0.95)
    believed = calibrated(held, y, query, like_query / (1 - like_query))
    return float(Prediction(believed).expected_errors(of=query).mean())


def cot(y: np.ndarray, query: Prediction) -> float:
    """Confidence optimal transport (Lu et al., arXiv 2305.15640), to the context's class shares."""
    probabilities = query.distribution[:_MOST_TRANSPORTED]
    labels = np.sort(y)[
        ((np.arange(len(probabilities)) + 0.5) / len(probabilities) * len(y)).astype(int)
    ]
    cost = 1 - probabilities[:, labels]  # the largest difference from a one-hot label
    return float(cost[linear_sum_assignment(cost)].mean())


def estimated_shares(probabilities: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The class shares under which these predictions are likeliest, by EM (Saerens et al., 2002)."""
    shares = prior
    for _ in range(100):
        counts = _reweighted(probabilities, shares / prior).sum(0)
        shares, previous = counts / counts.sum(), shares
        if np.abs(shares - previous).max() < 1e-4:
            break
    return shares


def _reweighted(probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Probabilities after each class has become ``weights`` times as common."""
    weighted = probabilities * weights + 1e-12
    return weighted / weighted.sum(1, keepdims=True)


def prior_corrected(held: Prediction, query: Prediction) -> float:
    """The expected error under probabilities adjusted to the class shares that EM finds.

    The old shares are the mean held-out prediction, without which EM runs away on rare classes.
    """
    prior = held.distribution.mean(0).clip(1e-6)
    believed = _reweighted(query.distribution, estimated_shares(query.distribution, prior) / prior)
    return float(Prediction(believed).expected_errors(of=query).mean())
