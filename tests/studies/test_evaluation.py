import io
import json
import urllib.request
from http.client import IncompleteRead

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.utils import Bunch

from tabscope import InputError
from tabscope.core.sample import Sample
from tabscope.lab.evaluation import datasets, fitting, published, statistics
from tabscope.lab.evaluation.scores import scores
from tabscope.lab.evaluation.shifts import SHIFTS, Pool
from tabscope.models import Prediction


def test_elo_and_win_rates():
    results = pd.DataFrame(
        {"forest": np.zeros(1000), "better": np.repeat([1, -1], [760, 240]), "same": 0}
    )
    assert statistics.win_rates(results).loc["better", "forest"] == 0.76
    expected = {"forest": 1000, "better": 1000 + 400 * np.log10(0.76 / 0.24), "same": 1000}
    assert statistics.elo(results, "forest").to_dict() == pytest.approx(expected, abs=1)


def test_interquartile_mean_and_its_interval():
    centre, low, high = statistics.with_interval(
        [-99, 1, 2, 3, 4, 5, 6, 99], statistics.interquartile_mean
    )
    assert low < centre == 3.5 < high


def test_partial_rank_correlation_matches_the_textbook_formula():
    rng = np.random.default_rng(0)
    z = rng.integers(6, size=80)
    x, y = z + rng.standard_normal((2, 80))
    (_, xy, xz), (_, _, yz), _ = stats.spearmanr(np.column_stack([x, y, z])).statistic
    assert statistics.spearman(x, y)[0] == pytest.approx(xy)
    assert statistics.spearman(x, y, z)[0] == pytest.approx(
        (xy - xz * yz) / np.sqrt((1 - xz**2) * (1 - yz**2))
    )
    assert np.isnan(statistics.spearman(z, y, z)[0])
    assert statistics.cohens_d([1, 2, 3], [3, 4, 5]) == 2


def test_scores_count_a_class_that_the_context_lacks_as_missed():
    found = scores(Prediction(np.array([[0.9, 0.1], [0.2, 0.8], [0.5, 0.5]])), np.array([0, 1, -1]))
    assert (found["auc"], found["accuracy"]) == pytest.approx((2.5 / 3, 2 / 3))


@pytest.mark.parametrize("seed", range(10))
def test_scores_are_those_of_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    classes = 2 + seed % 3
    votes = rng.multinomial(5, np.ones(classes) / classes, 40) / 5  # with ties, and zeros
    y = rng.integers(-(seed % 2), classes - seed % 3 // 2, 40).astype(float)
    padded = np.column_stack([votes, np.zeros(40)])
    expected = {
        "auc": np.mean([roc_auc_score(y == c, padded[:, int(c)]) for c in np.unique(y)]),
        "accuracy": np.mean(votes.argmax(1) == y),
        "log_loss": -np.log(padded[range(40), y.astype(int)].clip(1e-6)).mean(),
    }
    assert scores(Prediction(votes), y) == pytest.approx(expected, rel=1e-12)
    assert scores(Prediction(votes), np.zeros(40))["auc"] == 0.5

    guess = 1e4 + rng.standard_normal(40)
    constant = np.full(40, 1e4)
    for mean, truth in ((guess, guess + rng.random(40)), (guess, constant), (constant, constant)):
        found = scores(Prediction.of_values(mean), truth)["r2"]
        assert found == pytest.approx(r2_score(truth, mean), rel=1e-9)


def calibrated_model(rows, share, seed):
    rng = np.random.default_rng(seed)
    y = 1 * (rng.random(rows) < share)
    p = 1 / (1 + np.exp(-2 * rng.normal(2 * y - 1) - np.log(0.2 / 0.8)))
    return Prediction(np.column_stack([1 - p, p])), y


def test_published_estimates_are_right_where_their_assumptions_hold():
    (held, y), (same, same_y), (moved, moved_y) = (
        calibrated_model(4000, s, i) for i, s in enumerate((0.2, 0.2, 0.7))
    )
    estimates = [published.atc(held, y, same), published.pape(held, y, same, np.full(4000, 0.5))]
    assert estimates == pytest.approx([same.errors(same_y).mean()] * 2, abs=0.015)
    assert published.prior_corrected(held, moved) == pytest.approx(
        moved.errors(moved_y).mean(), abs=0.02
    )
    sure_of_one_class = Prediction(np.tile([1.0, 0.0], (100, 1)))
    assert published.cot(y, sure_of_one_class) == pytest.approx(y.mean(), abs=0.01)


@pytest.mark.parametrize("kind", [k for k in SHIFTS if k not in ("selection", "two_at_once")])
def test_a_shift_changes_the_columns_it_names_and_leaves_the_pool(kind):
    x = np.random.default_rng(0).standard_normal((700, 5))
    y = 1 * (x[:, 3] > 0)
    pool = Pool(Sample.of_numbers(x[:200], y[:200], 2), x[200:].copy(), y[200:].copy(), 100, 0)
    moves = []
    for seed in range(20):
        query = SHIFTS[kind](pool, np.random.default_rng(seed))
        assert (pool.x == x[200:]).all()
        assert (pool.y == y[200:]).all()
        if kind in ("none", "covariate", "prior"):  # these only choose rows
            rows = [pool.x[:, 0].tolist().index(value) for value in query.x[:, 0]]
            before, labels = pool.x[rows], pool.y[rows]
            assert (len(set(rows)), query.touched) == (100, [])
        else:  # the rest tamper with the rows that the same seed draws
            plain = pool.plain(np.random.default_rng(seed))
            before, labels = plain.x, plain.y
            assert bool(query.touched) == (kind != "query_label_noise")
        assert np.flatnonzero((query.x != before).any(0)).tolist() == sorted(query.touched)
        old, new = before[:, query.touched], query.x[:, query.touched]
        if kind == "shuffled":
            np.testing.assert_array_equal(np.sort(new, 0), np.sort(old, 0))
            assert (new != old).mean() > 0.9
        elif kind == "zeroed":
            assert not new.any()
        elif kind == "gaps":
            assert np.isnan(new[new != old]).all()
        elif kind == "feature_noise":
            assert 0.1 < (new - old).std() < 2
        elif kind.startswith("rescaled"):
            np.testing.assert_allclose(new, old * new[0] / old[0])
        assert kind != "rescaled_top" or query.touched == [3]
        features = np.abs(before.mean(0) - pool.x.mean(0)).max()
        moves.append([features, abs(labels.mean() - pool.y.mean()), (query.y != labels).mean()])
    # A plain draw moves the means by about 0.14, and the share of a class by about 0.04.
    features, shares, relabelled = np.mean(moves, 0)
    assert features > 0.25 if kind in ("covariate", "prior") else features < 0.25
    assert kind != "prior" or shares > 0.1
    assert relabelled > 0.02 if kind == "query_label_noise" else relabelled == 0


def test_a_selection_is_sharp_and_two_shifts_come_at_once():
    x = np.random.default_rng(0).standard_normal((700, 5))
    y = 1 * (x[:, 3] > 0)
    pool = Pool(Sample.of_numbers(x[:200], y[:200], 2), x[200:], y[200:], 100, 0)
    selected = SHIFTS["selection"](pool, np.random.default_rng(0))
    assert np.abs(selected.x[:, 3]).min() > 0.5
    queries = [SHIFTS["two_at_once"](pool, np.random.default_rng(seed)) for seed in range(20)]
    assert not any(np.isin(q.x[:, q.touched[-1]], x).any() for q in queries)
    assert any(np.isnan(q.x).any() for q in queries)
    assert any(abs(q.y.mean() - 0.5) > 0.2 for q in queries)


def shifted_queries(blind, reference_rows=1000, shrink=0.0):
    """Errors that rise with the drift or, if ``blind``, with nothing that can be seen."""
    rng = np.random.default_rng(0)
    drift, move = rng.random((2, 1200))
    rise = 0.3 * drift * rng.random(1200) * (reference_rows / 1000) ** -shrink
    truth = np.sin(np.arcsin(0.2**0.5) + rise) ** 2 + rng.normal(0, 0.02, 1200)
    signs = {"drift": drift * (1 - blind), "move": move * (1 - blind)}
    about = {"task": "classification", "table": np.arange(1200) // 20, "noise": 0.02}
    return pd.DataFrame(
        {"blend": 0.2, "truth": truth, "reference_rows": reference_rows, **signs, **about}
    )


def test_the_interval_is_fitted_to_the_side_and_the_sign_that_need_it():
    records = shifted_queries(blind=False)
    widths = fitting.fit_widths(records[:600])
    low, high = fitting.intervals(records[600:], widths)
    assert records["truth"][600:].between(low, high).mean() == pytest.approx(0.9, abs=0.05)
    assert widths.above[0] == pytest.approx(0.28, abs=0.05)
    assert max(widths.above[1], *widths.below) < 0.03


@pytest.mark.parametrize("shrink", [0.0, 0.2])
def test_the_fit_finds_how_far_a_long_reference_lessens_the_harm(shrink):
    records = shifted_queries(False, np.resize([1000, 80_000], 1200), shrink)
    assert fitting.best_widths(records).shrink == pytest.approx(shrink, abs=0.04)


def test_the_fit_finds_how_far_a_regressions_error_rises_with_the_drift():
    records, rng = shifted_queries(blind=False), np.random.default_rng(1)
    truth = 0.2 * np.exp(0.4 * records["drift"] + rng.normal(0, 0.05, 1200))
    widths = fitting.best_widths(records.assign(task="regression", truth=truth))
    assert widths.rise == pytest.approx(0.4)


def test_a_fit_that_cannot_cover_is_refused():
    with pytest.raises(InputError, match="covers only"):
        fitting.fit_widths(shifted_queries(blind=True))


def test_a_table_that_cannot_be_fetched_is_named_and_the_rest_are_scored(
    run, loans, tmp_path, monkeypatch
):
    listing = json.dumps({"study": {"data": {"data_id": ["1", "2", "3", "4"]}}})
    table, failing = loans(60), {1: OSError("timed out"), 2: IncompleteRead(b"")}

    def fetch_openml(data_id, as_frame):
        if data_id in failing:
            raise failing[data_id]
        return Bunch(data=table.iloc[:, :-1], target=table["default"] if data_id == 4 else None)

    monkeypatch.setattr(urllib.request, "urlopen", lambda *_, **__: io.StringIO(listing))
    monkeypatch.setattr(datasets.datasets, "fetch_openml", fetch_openml)
    options = ("--fetch", "cc18", "--rival", "forest", "--jobs", 1)
    status, printed, said = run("evaluate", tmp_path / "some", *options)
    assert (status, "Classification, 1 table" in printed) == (0, True)
    assert [f"table {n} could not" in said for n in (1, 2, 3, 4)] == [True, True, True, False]
    failing[4] = ValueError()
    status, _, said = run("evaluate", tmp_path / "none", *options)
    assert (status, "No table of cc18" in said) == (2, True)


def test_fetching_a_suite_sorts_its_tables_by_task_and_skips_those_it_has(tmp_path, monkeypatch):
    listing, fetched = json.dumps({"study": {"data": {"data_id": ["3", "6"]}}}), []

    def fetch_openml(data_id, as_frame):
        fetched.append(data_id)
        target = pd.Series([1.5, 2.5] if data_id == 3 else ["a", "b"], name="y")
        return Bunch(data=pd.DataFrame({"x": [1, 2]}), target=target)

    monkeypatch.setattr(urllib.request, "urlopen", lambda *_, **__: io.StringIO(listing))
    monkeypatch.setattr(datasets.datasets, "fetch_openml", fetch_openml)
    for _ in range(2):
        datasets.fetch_suite("tabarena", tmp_path)
    assert fetched == [3, 6]
    assert (
        datasets.labelled_table(str(tmp_path / "regression" / "openml_3.parquet"))[1].task
        == "regression"
    )
