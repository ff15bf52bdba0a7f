import numpy as np
import pytest

from tabscope.lab.pretrain import geometry
from tabscope.lab.pretrain.corpus import CorpusTable
from tabscope.lab.pretrain.sampler import Sampler
from tabscope.lab.pretrain.settings import SamplerSettings


def sampler(rows=2000, **settings):
    values = np.random.default_rng(0).standard_normal((rows, 10)).astype("f4")
    return Sampler(
        [CorpusTable("t", values, np.zeros(10, bool))], SamplerSettings(**settings), 0
    ), values


def tasks(source, count=150, width=4):
    noise = np.random.default_rng(0)
    return [source.task(noise, 40, 70, width) for _ in range(count)]


def test_any_column_is_the_target_and_never_its_own_feature():
    drawn = tasks(sampler(synthetic_share=0, nuisance_share=0)[0])
    assert {task.origin[1] for task in drawn} == set(range(10))
    assert all(
        target not in features and len(features) == 4
        for _, target, features in (t.origin for t in drawn)
    )
    assert {bool(task.classes) for task in drawn} == {True, False}
    assert all(set(task.y) == set(range(task.classes)) for task in drawn if task.classes)


def test_the_shares_of_synthetic_targets_and_nuisance_columns():
    drawn = tasks(sampler(synthetic_share=0.3, nuisance_share=1)[0], 300, width=8)
    assert np.mean([task.origin[1] == -1 for task in drawn]) == pytest.approx(0.3, abs=0.08)
    assert np.mean([len(task.origin[2]) for task in drawn]) < 6
    assert {task.x.shape for task in drawn} == {(70, 8)}


def test_a_cap_fixes_the_tasks_and_not_their_rows():
    drawn = tasks(sampler(max_tasks=5, synthetic_share=0)[0])
    assert len({task.origin for task in drawn}) == 5
    assert len({float(np.nansum(np.abs(task.x))) for task in drawn}) == len(drawn)


def test_neighbour_contexts_are_tighter():
    spread = [
        np.mean(
            [
                np.nanstd(t.x, 0)
                for t in tasks(
                    sampler(neighbour_share=s, synthetic_share=0, nuisance_share=0)[0], 30
                )
            ]
        )
        for s in (0, 1)
    ]
    assert spread[1] < 0.6 * spread[0]


def test_a_short_table_never_puts_a_row_on_both_sides():
    for task in tasks(sampler(rows=50, synthetic_share=0, nuisance_share=0)[0], 30):
        assert not np.isin(task.x[40:, 0], task.x[:40, 0]).any()


def test_a_batch_follows_from_the_seed_the_step_and_the_process():
    first, again, later, other = (
        sampler()[0].batch(*at, 0.5, 500, False) for at in ((3, 0), (3, 0), (4, 0), (3, 1))
    )
    np.testing.assert_array_equal(first.x, again.x)
    assert not np.array_equal(first.y, later.y)
    assert not np.array_equal(first.y, other.y)


def test_figures_take_their_share_and_only_of_the_kinds_asked_for(monkeypatch):
    kinds, real = [], geometry.random_figure
    monkeypatch.setattr(geometry, "random_figure", lambda *a: kinds.append(a[2]) or real(*a))
    tasks(sampler(geometry_share=0.25, geometry_kinds=["knot", "fold"])[0], 300)
    assert set(kinds) == {"knot", "fold"}
    assert len(kinds) == pytest.approx(75, abs=20)


def test_environments_change_synthetic_tasks_alone():
    def first(**settings):
        return np.concatenate([task.y for task in tasks(sampler(**settings)[0], 10)])

    assert np.array_equal(first(synthetic_share=0), first(synthetic_share=0, environments=3))
    assert not np.array_equal(first(synthetic_share=1), first(synthetic_share=1, environments=3))


def shapes(done, **settings):
    source = sampler(min_context=16, max_context=512, max_features=8, **settings)[0]
    batches = [source.batch(step, 0, done, 600, True) for step in range(25)]
    return np.array([(b.context, b.x.shape[2], b.y.size * (b.x.shape[2] + 1)) for b in batches])


def test_tasks_grow_as_the_settings_say():
    growth = {"context_growth": (0, 1), "width_growth": (0.25, 0.75)}
    assert shapes(0, **growth).max(0)[0] == 16
    assert shapes(1, **growth).max(0)[:2].tolist() == [512, 8]
    assert np.median(shapes(0, **growth)[:, 1]) == 2


def test_a_bounded_step_keeps_near_its_budget():
    assert shapes(1, bounded=True)[:, 2].max() < 900 < shapes(1)[:, 2].max()
