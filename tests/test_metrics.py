"""Each metric beside its slow twin in scikit-learn."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as sk

from tabscope.core.prediction import LEVELS, Prediction
from tabscope.metrics import METRICS, DecisionRule, Outcomes, metrics_of

ROWS = 80
COSTS = np.array([[0, 1, 2], [5, 0, 3], [4, 0.5, 0]])


def of_classes(score):
    def twin(y, p, w):
        if p.distribution.shape[1] == 2:
            return score(y, p.point, sample_weight=w)
        return score(y, p.point, sample_weight=w, average="macro", zero_division=0)

    return twin


def of_ranks(score):
    def twin(y, p, w):
        scores = p.distribution
        classes = [1] if scores.shape[1] == 2 else range(scores.shape[1])
        return np.mean([score(y == c, scores[:, c], sample_weight=w) for c in classes])

    return twin


def cost(y, p, w):
    classes = p.distribution.shape[1]
    costs = COSTS[:classes, :classes]
    decided = [min(range(classes), key=lambda c: row @ costs[:, c]) for row in p.distribution]
    return (sk.confusion_matrix(y, decided, sample_weight=w, normalize="all") * costs).sum()


def coverage(y, p, w):
    low, high = (
        np.array([np.interp(q, LEVELS, row) for row in p.distribution]) for q in (0.05, 0.95)
    )
    return np.average((low <= y) & (y <= high), weights=w)


def ks(own, scores, sample_weight):
    if sample_weight is None:
        return stats.ks_2samp(scores[own], scores[~own]).statistic
    false, found, _ = sk.roc_curve(own, scores, sample_weight=sample_weight)
    return np.abs(found - false).max()


def median_error(y, p, w):
    """A weight counts as so many rows. Those of these tests have one decimal."""
    rows = np.arange(len(y)).repeat(1 if w is None else (10 * w).round().astype(int))
    return sk.median_absolute_error(y[rows], p.mean[rows])


def calibration_ratio(y, p, w):
    expected = p.distribution[:, 1] if p.mean is None else p.mean
    return np.average(y, weights=w) / np.average(expected, weights=w)


TWINS = {
    "error_rate": lambda y, p, w: sk.zero_one_loss(y, p.point, sample_weight=w),
    "balanced_error": lambda y, p, w: 1 - sk.balanced_accuracy_score(y, p.point, sample_weight=w),
    "auc": of_ranks(sk.roc_auc_score),
    "gini": lambda y, p, w: 2 * of_ranks(sk.roc_auc_score)(y, p, w) - 1,
    "ks": of_ranks(ks),
    "average_precision": of_ranks(sk.average_precision_score),
    "log_loss": lambda y, p, w: sk.log_loss(y, p.distribution, sample_weight=w),
    "brier": lambda y, p, w: sk.brier_score_loss(y, p.distribution, sample_weight=w),
    "precision": of_classes(sk.precision_score),
    "recall": of_classes(sk.recall_score),
    "f1": of_classes(sk.f1_score),
    "cost": cost,
    "mae": lambda y, p, w: sk.mean_absolute_error(y, p.mean, sample_weight=w),
    "rmse": lambda y, p, w: sk.root_mean_squared_error(y, p.mean, sample_weight=w),
    "r2": lambda y, p, w: sk.r2_score(y, p.mean, sample_weight=w),
    "interval_coverage": coverage,
    "bias": lambda y, p, w: np.average(p.mean - y, weights=w),
    "mape": lambda y, p, w: sk.mean_absolute_percentage_error(y, p.mean, sample_weight=w),
    "median_error": median_error,
    "calibration_ratio": calibration_ratio,
}
CLASSES = {"regression": (0,), "classification": (2, 3), None: (0, 2)}
CASES = [(name, classes) for name, m in METRICS.items() for classes in CLASSES[m.task]]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def predicted(rng, classes, ties=False):
    signal = rng.normal(size=(ROWS, max(1, classes)))
    signal = signal.round() if ties else signal
    if classes:
        return Prediction(special.softmax(signal, 1))
    return Prediction(6 + signal + 0.7 * special.ndtri(LEVELS), 6 + signal[:, 0])


def decision(classes):
    return DecisionRule(1 if classes == 2 else None, None, COSTS[:classes, :classes])


@pytest.mark.parametrize(("name", "classes"), CASES)
@pytest.mark.parametrize("ties", [False, True])
def test_against_labels_plain_weighted_and_batched(rng, name, classes, ties):
    prediction = predicted(rng, classes, ties)
    y, weights = prediction.drawn(3, rng), rng.exponential(size=(3, ROWS)).round(1)

    def score(outcomes):
        return METRICS[name].score(prediction, outcomes, decision(classes))

    def twin(labels, weights):
        return pytest.approx(
            [TWINS[name](a, prediction, w) for a, w in zip(labels, weights, strict=True)], 1e-5
        )

    one, batch = Outcomes.of_labels(y[0], classes), Outcomes.of_labels(y, classes)
    assert [score(one)] == twin(y[:1], [None])
    assert list(score(batch)) == twin(y, [None] * 3)
    assert list(score(one.weighted(weights))) == twin([y[0]] * 3, weights)
    assert list(score(batch.weighted(weights))) == twin(y, weights)


# The largest gap in a sample is larger than in its distribution, so that is not so of KS.
@pytest.mark.parametrize(("name", "classes"), [case for case in CASES if case[0] != "ks"])
@pytest.mark.parametrize("ties", [False, True])
def test_a_beliefs_score_is_the_mean_over_labels_drawn_from_it(rng, name, classes, ties):
    prediction, other = predicted(rng, classes, ties), predicted(rng, classes)
    mixed = (2 * prediction.distribution + other.distribution) / 3
    belief = Prediction(mixed, None if classes else mixed.mean(1))
    believed, drawn = (
        METRICS[name].score(prediction, outcomes, decision(classes))
        for outcomes in (
            Outcomes.of_belief(belief),
            Outcomes.of_labels(belief.drawn(4000, rng), classes),
        )
    )
    assert abs(believed - drawn.mean()) < 0.2 * drawn.std()


@pytest.mark.parametrize("probabilistic", [True, False])
def test_a_threshold_decides_the_positive_class_and_its_cost(rng, probabilistic):
    prediction = Prediction(predicted(rng, 2).distribution, probabilistic=probabilistic)
    y, called = prediction.drawn(1, rng)[0], prediction.distribution[:, 0] >= 0.3
    expected = {
        "precision": sk.precision_score(y == 0, called),
        "recall": sk.recall_score(y == 0, called),
        "f1": sk.f1_score(y == 0, called),
        "cost": COSTS[y, 1 - called].mean(),
        "error_rate": sk.zero_one_loss(y, prediction.point),
    }
    outcomes, rule = Outcomes.of_labels(y, 2), DecisionRule(0, 0.3, COSTS[:2, :2])
    found = {name: METRICS[name].score(prediction, outcomes, rule) for name in expected}
    assert found == pytest.approx(expected)


def test_a_new_class_is_an_error_and_a_negative():
    prediction = Prediction(np.array([[0.9, 0.1], [0.2, 0.8], [0.1, 0.9]]))
    outcomes = Outcomes.of_labels(np.array([0, 1, -1]), 2)
    expected = {"error_rate": 1 / 3, "precision": 0.5, "recall": 1, "auc": 0.5, "cost": 1 / 3}
    found = {name: METRICS[name].score(prediction, outcomes, decision(2)) for name in expected}
    assert found == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
def test_what_is_undefined_is_nan():
    never, negatives = Prediction(np.tile([0.9, 0.1], (4, 1))), Outcomes.of_labels(np.zeros(4), 2)
    for name in ("auc", "average_precision", "precision", "recall", "f1"):
        assert np.isnan(METRICS[name].score(never, negatives, DecisionRule(1)))
    constant = Outcomes.of_labels(np.full(4, 0.1), 0)
    assert np.isnan(
        METRICS["r2"].score(Prediction.of_values(np.arange(4.0)), constant, DecisionRule())
    )


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_r2_does_not_depend_on_the_unit(rng, unit):
    y, values = rng.normal(size=(2, ROWS))
    outcomes = Outcomes.of_labels(y * unit, 0)
    found = METRICS["r2"].score(Prediction.of_values(values * unit), outcomes, DecisionRule())
    assert found == pytest.approx(sk.r2_score(y, values))


def test_mere_scores_and_values_get_no_metric_of_probabilities():
    scores, values = Prediction(np.eye(2), probabilistic=False), Prediction.of_values(np.ones(2))
    assert [m.name for m in metrics_of(values, DecisionRule())] == [
        "mae",
        "rmse",
        "median_error",
        "r2",
        "bias",
    ]
    assert not {"log_loss", "brier", "cost", "calibration_ratio"} & {
        m.name for m in metrics_of(scores, DecisionRule())
    }


def test_a_true_value_of_zero_is_left_out_of_the_relative_error():
    values, mape = Prediction.of_values(np.array([1.0, 3, 5])), METRICS["mape"].score
    assert mape(values, Outcomes.of_labels(np.array([0.0, 2, 5]), 0), DecisionRule()) == 0.25
    assert np.isnan(mape(values, Outcomes.of_labels(np.zeros(3), 0), DecisionRule()))
