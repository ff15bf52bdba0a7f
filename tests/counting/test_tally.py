"""Scores from counts that merge, against scikit-learn's on the rows themselves."""

from functools import reduce
from operator import add

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as sk

from tabscope.core.prediction import Prediction
from tabscope.metrics import DecisionRule, Tally, metrics_of, scores_on_labels
from tabscope.metrics.tally import Histogram

SCORES = {
    "spread": lambda z: special.expit(z),
    "rare": lambda z: special.expit(z - 7),
    "bunched": lambda z: 0.5 + z / 1e5,
    "tied": lambda z: special.expit(z).round(1),
    "sure": lambda z: special.expit(30 * z),
}


def in_batches(prediction, y, rule, rng, weights=None):
    metrics, order = metrics_of(prediction, rule), rng.permutation(len(y))
    cuts = np.sort(rng.integers(len(y), size=rng.integers(1, 9)))
    parts = [
        Tally.of(
            metrics,
            prediction[rows],
            y[rows],
            rule,
            weights=None if weights is None else weights[rows],
        )
        for rows in np.split(order, cuts)
    ]
    return reduce(add, parts)


@pytest.mark.parametrize("kind", SCORES)
@pytest.mark.parametrize("seed", range(3))
def test_two_classes_score_as_in_scikit_learn_however_the_rows_are_cut(kind, seed):
    rng = np.random.default_rng(seed)
    z = 2 * rng.standard_normal(60_000)
    p, y = SCORES[kind](z), 1.0 * (rng.random(len(z)) < special.expit(z - 7 * (kind == "rare")))
    prediction, rule = Prediction(np.column_stack([1 - p, p])), DecisionRule(1, np.quantile(p, 0.9))
    first, second = (in_batches(prediction, y, rule, rng) for _ in range(2))
    found, chosen = first.scores(metrics_of(prediction, rule), rule), p >= rule.threshold
    assert np.array_equal(first.histograms[1].keys, second.histograms[1].keys)
    assert np.array_equal(first.histograms[1].counts, second.histograms[1].counts)
    assert found.pop("auc") == pytest.approx(sk.roc_auc_score(y, p), abs=5e-5)
    assert found.pop("gini") == pytest.approx(2 * sk.roc_auc_score(y, p) - 1, abs=1e-4)
    assert found.pop("ks") == pytest.approx(stats.ks_2samp(p[y == 1], p[y == 0])[0], abs=5e-4)
    assert found.pop("average_precision") == pytest.approx(
        sk.average_precision_score(y, p), abs=5e-4
    )
    assert found == pytest.approx(
        {
            "error_rate": 1 - sk.accuracy_score(y, p > 0.5),
            "balanced_error": 1 - sk.balanced_accuracy_score(y, p > 0.5),
            "log_loss": sk.log_loss(y, p),
            "brier": sk.brier_score_loss(y, p),
            "precision": sk.precision_score(y, chosen),
            "recall": sk.recall_score(y, chosen),
            "calibration_ratio": y.sum() / p.sum(),
            "f1": sk.f1_score(y, chosen),
        }
    )


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("weighted", [False, True])
def test_any_task_scores_as_its_rows_do(seed, weighted):
    rng, classes = np.random.default_rng(seed), [0, 2, 3, 7][seed % 4]
    if classes:
        prediction = Prediction(rng.dirichlet(np.ones(classes), 500))
        y = rng.integers(-1, classes - (seed > 7), 500).astype(float)  # one is new, and one absent
        costs = rng.random((classes, classes))
        rule = DecisionRule(1, 0.3, costs) if seed < 4 else DecisionRule(costs=costs)
    else:
        values = 1e9 + rng.standard_normal((500, 1)) + np.linspace(-2, 2, 100)
        prediction, rule = Prediction(values, values.mean(1)), DecisionRule(of_amounts=True)
        y = prediction.mean + rng.standard_normal(500)
    y[rng.random(500) < 0.2] = np.nan
    metrics = metrics_of(prediction, rule)
    weights = rng.lognormal(size=500) if weighted else None
    found = in_batches(prediction, y, rule, rng, weights).scores(metrics, rule)
    assert found == pytest.approx(scores_on_labels(metrics, prediction, y, rule, weights), rel=1e-5)


def test_a_histogram_keeps_no_more_levels_than_it_may():
    rng = np.random.default_rng(0)
    parts = [Histogram.of(rng.random(1000), rng.random(1000) < 0.5, most=64) for _ in range(5)]
    whole = reduce(add, parts)
    assert 32 <= len(np.unique(whole.keys >> 1)) <= 64
    assert whole.counts.sum() == 5000
