"""The statistics under the audit, each against an obvious version."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from tabscope.reliability import performance, shape
from tabscope.reliability.class_shares import estimated_shares, matched_shares
from tabscope.reliability.drift import Profile
from tabscope.reliability.folds import Structure, make_folds

from tabscope import InputError
from tabscope.core.sample import Sample
from tabscope.models import Prediction


def linked(rows, seed):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((rows, 1)) + 0.6 * rng.standard_normal((rows, 6))


@pytest.fixture(scope="module")
def profile():
    return Profile(Sample.of_numbers(x := linked(600, 0), x[:, 0], 0), 0)


def test_unchanged_queries_rarely_show_a_change(profile):
    assert sum(profile.compare(linked(200, seed)).changed.any() for seed in range(1, 101)) <= 4


def test_the_distance_is_kolmogorov_and_smirnovs(profile):
    query = linked(200, 1).round(1) + 0.3
    expected = stats.ks_2samp(linked(600, 0), query).statistic
    np.testing.assert_allclose(profile.compare(query).marginal.distance, expected)


def test_probes_tell_a_shuffled_column_from_a_selected_population(profile):
    query = linked(900, 1)
    selected = profile.compare(query[query[:, 2] > 0.4])
    assert selected.shifted.all()
    assert not any(map(selected.fault, range(6)))
    query[:, 2] = query[::-1, 2]
    assert [bool(fault) for fault in map(profile.compare(query).fault, range(6))] == [
        0,
        0,
        1,
        0,
        0,
        0,
    ]


def test_a_replay_copies_the_change_and_a_repair_undoes_it(profile):
    query, rng = linked(500, 1), np.random.default_rng(0)
    broken = query * [100, 1, 1, 1, 1, 1]
    broken[:, 1] = rng.permutation(broken[:, 1])
    broken[::2, 2] = np.nan
    drift, rows = profile.compare(broken), linked(600, 0)
    replayed = drift.replay(rows, np.flatnonzero(drift.changed), rng)
    assert np.polyfit(rows[:, 0], replayed[:, 0], 1)[0] == pytest.approx(100, rel=0.15)
    assert abs(np.corrcoef(rows[:, 1], replayed[:, 1])[0, 1]) < 0.25
    assert np.isnan(replayed[:, 2]).mean() == pytest.approx(0.5, abs=0.07)
    assert np.abs(drift.repaired()[:, 0] - query[:, 0]).mean() < 0.15


@pytest.mark.parametrize("kinds", [(), ("time",), ("group",), ("time", "group")])
def test_folds_leak_neither_the_future_nor_a_group(kinds):
    rng = np.random.default_rng(0)
    known = {"time": rng.integers(40, size=300), "group": rng.integers(90, size=300)}
    y = rng.random(300) < 0.1
    folds = make_folds(y.astype(int), 2, Structure(**{kind: known[kind] for kind in kinds}), 0)
    held_out = np.concatenate([held for _, held in folds])
    assert len(folds) == 5
    assert len(set(held_out)) == len(held_out) >= (130 if "time" in kinds else 300)
    for given, held in folds:
        assert not set(given) & set(held)
        assert "time" not in kinds or known["time"][given].max() < known["time"][held].min()
        assert "group" not in kinds or not set(known["group"][given]) & set(known["group"][held])
        assert kinds or abs(y[held].sum() - y.sum() / 5) < 1


def test_one_group_cannot_be_folded():
    with pytest.raises(InputError, match="group folds"):
        make_folds(np.arange(50) % 2, 2, Structure(group=np.zeros(50, int)), 0)


def test_expected_auc_of_certain_labels_is_the_auc():
    rng = np.random.default_rng(0)
    score = rng.random(200).round(1)
    truth = 1.0 * (rng.random(200) < score)
    assert performance.expected_auc(score, truth) == pytest.approx(roc_auc_score(truth, score))
    assert performance.expected_auc(score, 0 * truth) is None


def test_tempering_reaches_the_error_asked_for():
    prediction = Prediction(np.random.default_rng(0).dirichlet([0.3] * 3, 100))
    believed = Prediction(performance.tempered(prediction, 0.4))
    assert believed.expected_errors(of=prediction).mean() == pytest.approx(0.4, abs=1e-4)


def test_em_finds_the_class_shares():
    rng = np.random.default_rng(0)
    x = rng.normal(np.where(rng.random(5000) < 0.8, 1, -1))
    p = 1 / (1 + np.exp(-2 * x))
    assert estimated_shares(np.column_stack([1 - p, p]), np.array([0.5, 0.5]))[1] == pytest.approx(
        0.8, abs=0.02
    )


def test_matching_moments_finds_them_without_calibration():
    rng = np.random.default_rng(0)
    labels = [1 * (rng.random(4000) < share) for share in (0.3, 0.8)]
    timid = [0.5 + 0.1 * np.tanh(rng.normal(2 * y - 1))[:, None] * [-1, 1] for y in labels]
    assert matched_shares(timid[0], labels[0], timid[1])[1] == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    ("churn", "stress"), [(3.0, "fragmented"), (0.3, None), (0.0, "collapsed")]
)
def test_stress_shows_in_both_directions(churn, stress):
    rng, complexes = np.random.default_rng(0), shape.Complexes()

    def barcodes(step):
        stacks = rng.standard_normal((5, 1, 150, 3)) + step * rng.standard_normal((5, 6, 150, 3))
        return [complexes.barcode(complexes.graphs(stack)) for stack in stacks]

    compared = shape._comparison(150, barcodes(churn), barcodes(0.3))
    assert compared["stress"] == stress
    assert np.isfinite([entry["z"] for entry in compared["descriptors"].values()]).all()
