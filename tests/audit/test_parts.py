"""The statistics under the audit, each against an obvious version."""

from dataclasses import replace

import numpy as np
import pytest

from tabscope import InputError
from tabscope.auditing import topology
from tabscope.core.sample import Sample, Structure
from tabscope.drift import Profile
from tabscope.drift.permutation import Pool
from tabscope.drift.profile import applied
from tabscope.drift.separation import separation
from tabscope.estimation.asking import herded
from tabscope.lab.evaluation.published import estimated_shares


def linked(rows, seed):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((rows, 1)) + 0.6 * rng.standard_normal((rows, 6))


CONTEXT = Sample.of_numbers(linked(600, 0), linked(600, 0)[:, 0], 0)


@pytest.fixture(scope="module")
def changes():
    profile = Profile(CONTEXT, 0)
    return lambda x: profile.compare(CONTEXT.query(x))


def test_unchanged_queries_rarely_show_a_change(changes):
    assert sum(bool(changes(linked(200, seed)).findings) for seed in range(1, 101)) <= 4


def test_a_selected_population_is_no_fault(changes):
    query = linked(900, 1)
    found = changes(query[query[:, 2] > 0.4]).findings
    assert [finding.change for finding in found] == ["shifted"] * 6


@pytest.mark.parametrize(
    ("change", "tampered"),
    [
        ("loose", lambda column: column[::-1]),
        ("rescaled", lambda column: column / 2.54),
        ("constant", lambda column: 0 * column),
        ("outside", lambda column: column + 273.15),
        ("noisy", lambda column: column + np.random.default_rng(0).normal(0, 0.8, 900)),
        ("gaps", lambda column: np.where(np.arange(900) % 2, column, np.nan)),
    ],
)
def test_each_kind_of_fault_is_told_from_the_others(changes, change, tampered):
    query = linked(900, 1)
    query[:, 2] = tampered(query[:, 2])
    assert [(f.feature, f.change) for f in changes(query).findings] == [(2, change)]


@pytest.mark.parametrize(("third_witness", "blamed"), [(True, 1), (False, 0)])
def test_of_two_columns_that_fail_alike_a_third_decides_or_else_the_target(third_witness, blamed):
    def rows(seed):
        x = np.random.default_rng(seed).standard_normal((600, 3))
        x[:, 0] = x[:, 1] + 0.3 * x[:, 0]
        x[:, 2] += third_witness * 0.6 * x[:, 1]
        return x

    context, query = Sample.of_numbers(rows(0), rows(0)[:, 0], 0), rows(1)
    query[:, 1] = query[::-1, 1].copy()
    found = Profile(context, 0).compare(context.query(query)).findings
    assert [(f.feature, f.change) for f in found] == [(blamed, "loose")]


def test_a_finding_can_be_applied_to_other_rows_and_undone(changes):
    query, rng = linked(500, 1), np.random.default_rng(0)
    broken = query * [100, 1, 1, 1, 1, 1]
    broken[:, 1] = rng.permutation(broken[:, 1])
    broken[::2, 2] = np.nan
    found = changes(broken).findings
    replayed = applied(found, CONTEXT.x, rng)
    np.testing.assert_allclose(replayed[:, 0], 100 * CONTEXT.x[:, 0])
    assert abs(np.corrcoef(CONTEXT.x[:, 1], replayed[:, 1])[0, 1]) < 0.25
    assert np.isnan(replayed[:, 2]).mean() == pytest.approx(0.5, abs=0.07)
    np.testing.assert_allclose(found[0].undo(broken[:, 0]), query[:, 0])
    assert (found[0].can_be_mended, found[0].factor) == (True, pytest.approx(100))


@pytest.mark.parametrize("role", ["group", "time"])
def test_related_rows_are_no_drift_but_a_moved_column_still_is(role):
    def sample(rng, count):
        x = rng.standard_normal((count, 3)).repeat(10, 0) + 0.2 * rng.standard_normal(
            (10 * count, 3)
        )
        keys = np.arange(10 * count) // (10 if role == "group" else 1)
        return replace(Sample.of_numbers(x, x[:, 0], 0), structure=Structure(**{role: keys}))

    false = found = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        profile, query = Profile(sample(rng, 80), 0), sample(rng, 30)
        false += bool(profile.compare(query).findings)
        moved = profile.compare(replace(query, x=query.x + np.array([0, 1.5, 0])))
        found += 1 in [finding.feature for finding in moved.findings]
    assert false <= 1
    assert found >= 9


def test_the_separation_is_the_share_of_crossing_edges_that_is_missing():
    rng = np.random.default_rng(0)
    pool = Pool(CONTEXT.take(np.arange(150)), CONTEXT.take(np.arange(150)))
    mixed = rng.standard_normal((3, 300, 4))
    half, apart = mixed.copy(), mixed.copy()
    half[:, :75] += 50
    apart[:, :150] += 50
    none, some, whole = (separation(states, pool, rng) for states in (mixed, half, apart))
    assert (none.significant, some.significant, whole.beyond_chance > 0.9) == (False, True, True)
    assert some.by_layer.mean() == pytest.approx(1 / 3, abs=0.08)  # 225 rows cross at 4/9, not 1/2
    assert [none.novelty, some.novelty, whole.novelty] == pytest.approx([0, 0.45, 0.9], abs=0.07)


def sample_of(y, structure):
    return replace(Sample.of_numbers(np.zeros((len(y), 1)), y, 2), structure=structure)


@pytest.mark.parametrize("kinds", [(), ("time",), ("group",), ("time", "group")])
def test_folds_leak_neither_the_future_nor_a_group(kinds):
    rng = np.random.default_rng(0)
    known = {"time": rng.integers(40, size=300), "group": rng.integers(90, size=300)}
    y = rng.random(300) < 0.1
    folds = sample_of(y.astype(int), Structure(**{kind: known[kind] for kind in kinds})).folds(0)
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
        sample_of(np.arange(50) % 2, Structure(group=np.zeros(50, int))).folds(0)


@pytest.mark.parametrize("seed", range(5))
def test_herding_gives_each_cluster_its_share_of_the_labels_counting_those_it_has(seed):
    rng = np.random.default_rng(seed)
    cluster = np.repeat([0, 1, 2], [100, 60, 40])
    points = 6 * np.eye(3)[cluster] + 0.3 * rng.standard_normal((200, 3))
    taken = np.arange(200) < 2 * seed
    order = herded(points, taken)
    assert sorted(order) == list(range(2 * seed, 200))
    chosen = np.r_[np.flatnonzero(taken), order][:20]
    assert np.abs(np.bincount(cluster[chosen]) - [10, 6, 4]).max() <= 1


def test_em_finds_the_class_shares():
    rng = np.random.default_rng(0)
    x = rng.normal(np.where(rng.random(5000) < 0.8, 1, -1))
    p = 1 / (1 + np.exp(-2 * x))
    assert estimated_shares(np.column_stack([1 - p, p]), np.array([0.5, 0.5]))[1] == pytest.approx(
        0.8, abs=0.02
    )


@pytest.mark.parametrize(
    ("churn", "stress"), [(3.0, "fragmented"), (0.3, None), (0.0, "collapsed")]
)
def test_stress_shows_in_both_directions(churn, stress):
    rng, complexes = np.random.default_rng(0), topology.Complexes()

    def barcodes(step):
        stacks = rng.standard_normal((5, 1, 150, 3)) + step * rng.standard_normal((5, 6, 150, 3))
        return [complexes.barcode(complexes.graphs(stack)) for stack in stacks]

    compared = topology._comparison(150, barcodes(churn), barcodes(0.3))
    assert compared.stress == stress
    assert np.isfinite([entry.z for entry in compared.descriptors.values()]).all()
