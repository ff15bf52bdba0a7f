"""Each shortcut of an audit against the library call that it stands for."""

import pickle
import unicodedata
import warnings

import numpy as np
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from threadpoolctl import threadpool_info, threadpool_limits

import tabscope
from tabscope.auditing.sections import topology as topology_section
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample, Structure
from tabscope.core.threads import one_blas_thread
from tabscope.drift import marginals
from tabscope.drift.permutation import Pool
from tabscope.drift.probes import Probes
from tabscope.estimation import draws
from tabscope.metrics import DecisionRule, Outcomes, metrics_of
from tabscope.models import Capture, condition, load_model, remembering
from tabscope.models.builtin import cells
from tabscope.models.builtin.model import RowPredictor
from tabscope.models.challengers import Challenger
from tabscope.models.reference import make_folds
from tabscope.models.scaling import _medians
from tabscope.report.words import printable


def sample_of(rows, classes, seed=0):
    x = np.random.default_rng(seed).standard_normal((rows, 5))
    y = x[:, 0] + x[:, 1] * x[:, 2]
    return Sample.of_numbers(
        x, np.digitize(y, [-0.5, 0.5][: classes - 1]) if classes else y, classes
    )


@pytest.mark.parametrize("seed", range(20))
def test_medians_ranks_and_distances(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rng.integers(1, 300), 6)).round(seed % 3)
    x[rng.random(x.shape) < [0, 0, 0.1, 0.5, 0.9, 1]] = np.nan
    with warnings.catch_warnings(action="ignore"):
        assert _medians(x) == pytest.approx(np.nanmedian(x, 0), nan_ok=True)

    ours, theirs = np.sort(rng.standard_normal(400).round(seed % 3)), np.sort(x[:, 0] + seed / 20)
    below, equal = ((ours < x[:, 2, None]).sum(1), (ours == x[:, 2, None]).sum(1))
    expected = np.where(np.isnan(x[:, 2]), np.nan, (below + equal / 2 + 0.5) / 401)
    assert marginals.mid_ranks(ours, x[:, 2]) == pytest.approx(expected, nan_ok=True)

    test = stats.ks_2samp(ours, theirs, method="asymp")
    assert marginals.distance(ours, theirs) == pytest.approx(test.statistic)
    p_value = marginals._distance_p_value(test.statistic, 400, len(theirs))
    assert min(p_value, 0.02) == pytest.approx(min(test.pvalue, 0.02), rel=0.02)


def test_a_deal_takes_whole_groups_and_each_equally_often():
    groups = Structure(group=np.arange(60) // 3)
    context = Sample(**vars(sample_of(60, 0)) | {"structure": groups})
    pool = Pool(context.take(np.arange(15)), context)
    permutations = pool.permutations(4000, np.random.default_rng(0))
    assert (permutations.sum(1) == 15).all() and not np.ptp(
        permutations.reshape(4000, -1, 3), axis=2
    ).any()
    assert permutations.mean(0) == pytest.approx(0.2, abs=0.025)


@pytest.mark.parametrize("move", [0, 0.3, 0.4, 0.5, 0.6, 1])
def test_stopping_early_passes_what_all_the_deals_would(move):
    context, query = sample_of(300, 0), sample_of(80, 0, 1)
    query.x[:, 3] += move
    pool, probes, rng = Pool(query, context), Probes(context, 0), np.random.default_rng(0)
    marks, owners = pool._scores(probes, [])
    null = np.abs(pool.permutations(2000, rng) @ marks).max(1)[1:, None]
    p_values = (1 + (null >= np.abs(pool.in_query @ marks) * (1 - 1e-5)).sum(0)) / 2000
    found = pool.test(probes, [], 0.01, np.random.default_rng(0))
    assert set(found.features) == set(owners[p_values <= 0.01])
    assert found.p_value == pytest.approx(p_values.min(), abs=0 if found.features else 0.1)
    assert (found.p_value <= 0.01) == bool(found.features)


@pytest.mark.parametrize("seed", range(6))
def test_a_cells_rank_is_the_count_of_those_below_and_half_of_its_equals(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((2, 4, 90)).round(seed % 3) * np.r_[[1] * 60, [2] * 30]
    x[rng.random(x.shape) < np.array([0, 0.1, 0.5, 0.8])[:, None]] = np.nan
    x = x.astype(np.float32)
    own, asked = x[..., :60], x[..., 60:]
    for rows in (own, asked):
        shapes, _ = cells._Marginals(own).expand(rows)
        below = (own[:, :, None] < rows[..., None]).sum(-1)
        through = (own[:, :, None] <= rows[..., None]).sum(-1)
        rank = ((below + through) / (~np.isnan(own)).sum(-1, keepdims=True) - 1) * 3**0.5
        assert np.allclose(shapes[:, :, 0], rank * ~np.isnan(rows), atol=1e-6)


def test_the_characters_spelt_out_are_unicodes_controls_and_overrides():
    turning = {"LRE", "RLE", "PDF", "LRO", "RLO", "LRI", "RLI", "FSI", "PDI"}
    for c in map(chr, range(0x10000)):
        acts = unicodedata.category(c) in ("Cc", "Cs") or unicodedata.bidirectional(c) in turning
        assert (printable(c) != c) == acts


def test_a_forest_of_two_classes_is_scikit_learns_but_for_tied_splits():
    context, query = sample_of(400, 2), sample_of(200, 2, 1)
    fitted = Challenger(forest=True, classify=True).condition(context, 0)
    forest = RandomForestClassifier(40, random_state=0).fit(fitted._design(context.x), context.y)
    gaps = fitted.predict(query).distribution - forest.predict_proba(fitted._design(query.x))
    assert np.abs(gaps).mean() < 0.015  # another seed gives 0.06


@pytest.mark.parametrize("classes", [0, 3])
def test_the_forest_and_its_out_of_bag_predictions_are_scikit_learns(classes):
    context, query = sample_of(200, classes), sample_of(30, classes, 1)
    found = Challenger(forest=True, classify=bool(classes)).validated(
        context, make_folds(context, 0), 0
    )
    kind = RandomForestClassifier if classes else RandomForestRegressor
    settings = found.predictor._estimator.get_params() | {"oob_score": True}
    forest = kind(**settings).fit(found.predictor._design(context.x), context.y)
    held, asked = found.reference.prediction, found.predictor.predict(query)
    design, rows = found.predictor._design(query.x), found.reference.rows
    if classes:
        assert held.distribution == pytest.approx(forest.oob_decision_function_[rows])
        assert asked.distribution == pytest.approx(forest.predict_proba(design))
    else:
        assert held.point == pytest.approx(forest.oob_prediction_[rows])
        assert asked.point == pytest.approx(forest.predict(design))


@pytest.mark.parametrize("classes", [0, 3])
def test_remembered_rows_are_those_of_a_fresh_run_and_are_run_once(classes, monkeypatch):
    plain, x = condition(load_model("builtin"), sample_of(100, classes), 0), sample_of(90, 0, 1).x
    x[::7, 2] = np.nan
    whole, counts, run = plain.run(x, Capture()), [], RowPredictor.run
    monkeypatch.setattr(RowPredictor, "run", lambda s, x, c: counts.append(len(x)) or run(s, x, c))
    monkeypatch.setattr(remembering, "_MOST_KEPT", 60)
    predictor = remembering.remembering(plain)
    for rows in (np.r_[0:40, 3, 3], np.r_[50:20:-1], np.r_[0:90], np.r_[80:90], np.r_[0:5]):
        found = predictor.run(x[rows], Capture())
        assert np.allclose(found.states, whole.states[:, rows], atol=1e-4)
        assert np.allclose(found.prediction.distribution, whole.prediction[rows].distribution)
        assert np.allclose(found.prediction.point, whole.prediction.point[rows])
    assert (counts, len(predictor.known)) == ([40, 11, 39, 5], 60)
    assert not pickle.loads(pickle.dumps(predictor)).known


def test_a_model_whose_query_rows_may_meet_remembers_nothing():
    plain = condition(load_model("builtin-cell"), sample_of(40, 3), 0)
    assert remembering.remembering(plain) is plain


def test_a_long_query_is_described_by_a_sample_of_its_rows(loans, monkeypatch):
    monkeypatch.setattr(topology_section, "MOST_DESCRIBED", 80)
    data = tabscope.audit(loans(120), "default", loans(300, 1)).to_dict()
    rows = [row for bar in data["topology"]["long_bars"] for row in bar["rows"]]
    assert (data["topology"]["points"], len(data["predictions"]["row"])) == (80, 300)
    assert 80 < max(rows) < 300


def test_an_audit_is_the_same_when_a_long_table_is_taken_in_parts(loans, monkeypatch):
    tables = loans(120), "default", loans(150, 1)
    whole = tabscope.audit(*tables).to_dict()
    monkeypatch.setattr("tabscope.core.sample._CELLS_AT_ONCE", 100)
    parts = tabscope.audit(*tables).to_dict()
    assert (parts["provenance"], parts["flags"]) == (whole["provenance"], whole["flags"])
    assert parts["estimate"]["value"] == pytest.approx(whole["estimate"]["value"])


def blas_threads():
    return {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}


def test_callers_that_overlap_leave_the_threads_as_they_were():
    with threadpool_limits(2):
        before, first, second = blas_threads(), one_blas_thread(), one_blas_thread()
        assert first.__enter__() == second.__enter__() == min(before)
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before


@pytest.mark.parametrize("options", [{}, {"predictions": "guess"}])
def test_blas_has_one_thread_while_an_audit_runs_only_our_own_code(loans, monkeypatch, options):
    seen, condition = [], Challenger.condition
    monkeypatch.setattr(
        Challenger, "condition", lambda *given: seen.append(blas_threads()) or condition(*given)
    )
    with threadpool_limits(2):
        tabscope.audit(loans(120).assign(guess=np.linspace(20, 70, 120)), "age", **options)
    assert seen and all(threads == {1} for threads in seen)


def test_an_audit_gives_the_threads_back_and_never_takes_a_users_estimators(loans):
    seen = []

    class Watching(DummyClassifier):
        def fit(self, x, y):
            seen.append(blas_threads())
            return super().fit(x, y)

    with threadpool_limits(2):
        before = blas_threads()
        tabscope.audit(loans(120), "default")
        tabscope.audit(loans(120), "default", model=Watching())
        assert seen and all(own == before for own in (*seen, blas_threads()))


@pytest.mark.parametrize("classes", [0, 3])
def test_draws_scored_in_lots_score_as_they_do_one_by_one(monkeypatch, classes):
    monkeypatch.setattr(draws, "_CELLS_AT_ONCE", 1)
    rng = np.random.default_rng(0)
    if classes:
        prediction, y = Prediction(rng.dirichlet(np.ones(3), 30)), rng.integers(3, size=(45, 30))
    else:
        prediction, y = Prediction.of_values(rng.normal(size=30)), rng.normal(size=(45, 30))
    scorer = draws.Scorer(metrics_of(prediction, DecisionRule()), prediction, DecisionRule())
    labels, weights = Outcomes.of_labels(y[0], classes), rng.random((45, 30))
    one_by_one = [scorer.on(Outcomes.of_labels(drawn, classes)) for drawn in y]
    in_lots = scorer.on_each(y, lambda lot: Outcomes.of_labels(lot, classes))
    np.testing.assert_allclose(in_lots.T, one_by_one)
    one_by_one = [scorer.on(labels.weighted(drawn)) for drawn in weights]
    np.testing.assert_allclose(scorer.on_resampled(labels, weights).T, one_by_one)
