"""The quick routines of counting, each beside a slow and obvious twin."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from slow_twins import counted_from_labels

from tabscope.auditing.sections import bins
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample, Structure
from tabscope.core.sampling import Design, Grouping, random_keys, wanted
from tabscope.counting import blocks, grids
from tabscope.counting.hashes import KnownRows, quick_hashes
from tabscope.drift import Profile


def values_of(rng, size):
    return [
        rng.standard_normal(size),
        np.exp(2 * rng.standard_normal(size)).round(2),
        rng.poisson(3, size).astype(float),
        1000 + rng.random(size),
        np.where(rng.random(size) < 0.4, -999, rng.random(size)),
    ]


@pytest.mark.parametrize("kind", range(5))
@pytest.mark.parametrize("factor", [1, 100, 0.001])
def test_bins_from_a_grid_hold_exactly_the_rows_that_their_labels_say(kind, factor):
    rng = np.random.default_rng(kind)
    context, query = values_of(rng, 3000)[kind], factor * values_of(rng, 5000)[kind]
    grid = grids.of_numbers(np.sort(context))
    sides = [
        pd.Series(grids.counted(grid, np.r_[side, np.nan])[:-1], grids.stand_ins(grid))
        for side in (context, query)
    ]
    found = bins.of_values(bins.side_by_side(*sides), bins.NUMBERS, grid)
    assert len(found) >= 2
    assert [b.context for b in found] == counted_from_labels(found, context)
    assert [b.query for b in found] == counted_from_labels(found, query)


@pytest.mark.parametrize("seed", range(5))
def test_the_marks_of_each_block_are_those_of_its_rows(seed):
    rng = np.random.default_rng(seed)
    x = np.column_stack(values_of(rng, 2500 + seed))
    x[rng.random(x.shape) < 0.1] = np.nan
    level = rng.random(len(x))
    counter = blocks.BlockCounter.of(x, np.zeros(5, bool), level)
    found = counter.count(x, level, 7 + np.arange(len(x)))
    v, (least, low, median, high, most) = np.column_stack([x, level]), counter.edges.T
    agrees = ~np.isnan(v) & ((v > median) == (level > median[-1])[:, None])
    linked = ~np.isnan(v) & ((v > median) == (v > median)[:, counter.partners])
    marks = [
        np.isnan(v),
        (v < least) | (v > most),
        v > median,
        (low <= v) & (v <= high),
        agrees,
        linked,
    ]
    assert np.array_equal(counter.of_rows(x, level), np.stack(marks, -1))
    expected = np.add.reduceat(np.stack(marks, -1).astype(int), [0, 1024, 2048])
    assert np.array_equal(found.counts, expected)
    assert (found.firsts[0], found.lasts[-1], found.sizes.sum()) == (7, len(x) + 6, len(x))


def test_many_blocks_are_joined_and_nothing_is_lost(monkeypatch):
    monkeypatch.setattr(blocks, "_MOST_COUNTS", 48)
    x = np.random.default_rng(0).random((11_000, 1))
    fine = blocks.BlockCounter.of(x, np.zeros(1, bool), None).count(x, None, np.arange(len(x)))
    coarse = blocks.joined((fine,))
    assert coarse.sizes.tolist() == [4096, 4096, 2808]
    assert coarse.lasts.tolist() == [4095, 8191, 10_999]
    assert np.array_equal(coarse.counts.sum(0), fine.counts.sum(0))


def test_rows_have_the_same_hash_only_if_they_are_equal():
    x = np.random.default_rng(0).integers(-2, 4, (20_000, 6)).astype(float)
    x[x == 3] = np.nan
    other = np.where(x == 0, -0.0, np.where(np.isnan(x), -np.nan, x))
    assert np.array_equal(quick_hashes(x), quick_hashes(other))
    assert len(set(quick_hashes(x))) == len(pd.DataFrame(x).drop_duplicates())
    found = KnownRows(quick_hashes(x[:500])).find(quick_hashes(x))
    assert np.array_equal(found, np.flatnonzero(np.isin(quick_hashes(x), quick_hashes(x[:500]))))


@pytest.mark.parametrize("seed", range(10))
def test_each_group_takes_its_rows_with_the_smallest_keys(seed):
    rng = np.random.default_rng(seed)
    keys, groups, quotas = rng.random(300), rng.integers(5, size=300), rng.integers(0, 90, 6)
    ranks = pd.Series(keys).groupby(groups).rank()
    assert np.array_equal(wanted(keys, [Grouping(groups, quotas)]), ranks <= quotas[groups])


def test_keys_are_even_and_unrelated():
    keys = random_keys(np.arange(100_000), 0)
    assert np.abs(np.sort(keys) - np.linspace(0, 1, len(keys))).max() < 0.006
    others = keys[1:], random_keys(np.arange(99_999), 1)
    assert all(abs(np.corrcoef(keys[:-1], other)[0, 1]) < 0.015 for other in others)


def test_a_sample_favours_a_rare_class_and_few_labels_and_its_weights_undo_that():
    rng, means = np.random.default_rng(0), []
    p = rng.beta(0.3, 20, 200_000)
    p[:300] = 0.9
    prediction, labelled = Prediction(np.column_stack([1 - p, p])), np.arange(len(p)) % 1000 == 7
    for seed in range(8):
        design = Design.of(prediction[:50_000], seed)
        rows, weights, plain = design.draw(
            np.arange(len(p)), prediction, np.where(labelled, 0, np.nan)
        )
        assert plain.sum() == 3000
        assert len(rows) < 4500
        assert (p[rows] > 0.5).sum() >= 60
        assert weights[p[rows] > 0.5].sum() == pytest.approx(300)
        assert weights[labelled[rows]].tolist() == [1] * 200
        assert weights.sum() == pytest.approx(len(p))
        means.append(np.average(p[rows], weights=weights))
    assert np.abs(np.array(means) / p.mean() - 1).max() < 0.01


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("labelled_share", [0.4, 1.0])
def test_a_sample_has_the_exact_mistakes_of_each_band_however_rare(classes, labelled_share):
    rng, rows = np.random.default_rng(0), 100_000
    prediction = Prediction(rng.dirichlet(np.ones(classes), rows))
    labels = (prediction.point + (rng.random(rows) < 0.004)) % classes
    labels = np.where(rng.random(rows) < labelled_share, labels, np.nan)
    design = Design.of(prediction[:5000], 0)
    taken, weights, _ = design.draw(np.arange(rows), prediction, labels)
    assert len(taken) < 6000
    bands, count = design.bands(prediction), design.band_count
    is_right = labels == prediction.point
    for marks in (is_right, ~is_right & ~np.isnan(labels), np.isnan(labels)):
        found = np.bincount(bands[taken], weights * marks[taken], count)
        np.testing.assert_allclose(found, np.bincount(bands, marks, count))


def test_a_sample_that_thins_its_groups_has_not_drifted():
    def table(rng, count, size=30):
        x = 0.8 * rng.standard_normal((count // size, 4)).repeat(size, 0)
        rows = Sample.of_numbers(
            x + 0.6 * rng.standard_normal(x.shape), rng.integers(2, size=count), 2
        )
        return replace(rows, structure=Structure(group=np.arange(count) // size))

    drifted = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        context, query = table(rng, 3000), table(rng, 60_000)
        sample = query.take(rng.permutation(60_000)[:3000])
        drifted += bool(Profile(context, seed).compare(sample).findings)
    assert drifted <= 3
