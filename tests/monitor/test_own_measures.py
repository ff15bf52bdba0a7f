"""Weights, one's own metrics and points, in a monitor."""

import numpy as np
import pytest
from long_tables import scored, stored
from scipy import special
from sklearn import metrics as sk

from tabscope import InputError, Monitor, make_metric
from tabscope.monitor.sequential import SequentialTest


def table(count, seed):
    rows = scored(count, seed)
    rng = np.random.default_rng(seed + 100)
    return rows.assign(w=30 * rng.lognormal(size=count) * (rng.random(count) > 0.1))


def gain(y_true, y_pred, sample_weight):
    return sample_weight @ (y_true == y_pred)


@pytest.mark.parametrize("size", [200, 6000])
def test_a_window_is_weighted_and_its_state_opens_without_the_function(size, tmp_path):
    reference, batch = table(400, 0), table(size, 1)
    options = {"window": size, "weight": "w", "state": tmp_path, **stored()}
    monitor = Monitor(
        reference, metrics={"<gain>": make_metric(gain)}, require=["<gain> >= 1e9"], **options
    )
    (window,) = monitor.update(batch.drop(columns="y"))
    truth = gain(batch["y"], batch["score"] > 0.5, batch["w"])
    assert window.metrics["<gain>"]["value"] == pytest.approx(truth, rel=0.1)
    assert window.verdict == "degraded"

    (window,) = monitor.add_labels(batch[["id", "y"]])
    area = sk.roc_auc_score(batch["y"], batch["score"], sample_weight=batch["w"])
    assert window.metrics["<gain>"]["observed"] == pytest.approx(truth)
    assert window.metrics["gini"]["value"] == pytest.approx(2 * area - 1)
    assert window.observed["value"] == pytest.approx(1 - truth / batch["w"].sum())
    assert window.observed["rows"] == size

    assert "&lt;gain&gt;" in Monitor(reference, **options).to_html()
    with pytest.raises(InputError, match="another setting"):
        Monitor(reference, **options | {"weight": None, "ignore": ["w"]})


def test_a_window_without_any_weight_does_not_stop_the_stream():
    monitor = Monitor(table(300, 0), window=100, weight="w", **stored())
    assert len(monitor.update(table(100, 1).assign(w=0))) == 1


def test_points_keep_their_cut_off():
    reference, batch = (
        rows.assign(score=(600 - 30 * special.logit(rows["score"])).round())
        for rows in (scored(400, 0), scored(200, 1))
    )
    monitor = Monitor(reference, window=200, threshold=620, **stored())
    served = monitor.update_and_predict(batch)
    assert list(served) == ["row", "id", "prediction"]
    assert (served["prediction"] == "1").tolist() == (batch["score"] < 620).tolist()
    wrong = sk.zero_one_loss(batch["y"], batch["score"] < 620)
    assert monitor.windows[0].metrics["error_rate"]["observed"] == pytest.approx(wrong)


@pytest.mark.parametrize(("of_heavy", "of_light", "gains"), [(0.05, 0.5, False), (0.6, 0.05, True)])
def test_the_sequential_test_bets_on_the_weighted_error(of_heavy, of_light, gains):
    rng, weights = np.random.default_rng(0), np.tile(np.r_[100.0, np.ones(9)], 200)
    errors = 1.0 * (rng.random(2000) < np.where(weights > 1, of_heavy, of_light))
    bets = SequentialTest(0.2, 0.2, 0.05).bets(errors, np.arange(2000), weights=weights)
    assert (max(bets.against_limit) > 0) == gains
