"""Finding the end of the scores that has no labels."""

import numpy as np
import pytest
from scipy import stats

from tabscope.core.prediction import Prediction
from tabscope.estimation.selection import selection_of

SCORES = np.random.default_rng(0).random(2000)


def of_scores(scores):
    return Prediction(np.column_stack([1 - scores, scores]))


def found_in(known, scores=SCORES, positive=1, count=1.0):
    return selection_of(of_scores(scores), known, np.full(len(scores), count), positive)


def best_cut(scores, known):
    """Try every one, with a rate of labels on each side."""

    def log_likelihood(cut):
        sides = known[scores < cut], known[scores >= cut]
        return sum(stats.bernoulli.logpmf(side, side.mean()).sum() for side in sides)

    return max(np.unique(scores)[1:], key=log_likelihood)


@pytest.mark.parametrize("seed", range(8))
def test_the_cut_is_the_best_of_a_plain_loop_and_a_count_is_so_many_rows(seed):
    rng, is_above = np.random.default_rng(seed), bool(seed % 2)
    scores, counts = rng.random(500).round(2), rng.integers(1, 5, 500)
    apart = (scores >= rng.uniform(0.3, 0.7)) == is_above
    known = rng.random(500) < np.where(apart, 0.005, rng.uniform(0.5, 1))
    cut = best_cut(scores.repeat(counts), known.repeat(counts))

    found = selection_of(of_scores(scores), known, counts.astype(float), 1)
    marks = (scores >= cut) == is_above
    assert (found.is_above, found.rows) == (is_above, counts[marks].sum())
    np.testing.assert_array_equal(found.marks(of_scores(scores)), marks)


@pytest.mark.parametrize("share", [0.06, 0.3, 0.9, 0.99, 1.0])
def test_random_labels_are_no_selection(share):
    rng = np.random.default_rng(1)
    assert not any(found_in(rng.random(2000) < share) for _ in range(100))


@pytest.mark.parametrize(
    ("known", "is_selection"),
    [
        (SCORES.argsort().argsort() < 99, False),
        (SCORES.argsort().argsort() < 100, True),
        (SCORES.argsort().argsort() < 1980, True),
        (SCORES.argsort().argsort() < 1981, False),
        ((SCORES < 0.7) | (np.arange(2000) % 20 == 0), True),
        ((SCORES < 0.7) | (np.arange(2000) % 3 == 0), False),
    ],
    ids=["a few", "enough", "enough missing", "a few missing", "overrides", "only thinner"],
)
def test_a_selection_has_many_labels_and_an_end_that_plainly_lacks_them(known, is_selection):
    assert (found_in(known) is not None) == is_selection


def test_one_score_for_all_has_no_ends():
    assert found_in(np.arange(2000) < 1000, np.full(2000, 0.3)) is None


@pytest.mark.parametrize(
    ("known", "positive", "is_withheld"),
    [
        (SCORES < 0.8, 1, True),
        (SCORES < 0.2, 1, True),
        (SCORES > 0.2, 1, True),
        (SCORES > 0.8, 1, False),
        (SCORES > 0.8, 0, True),
        (SCORES < 0.2, 0, False),
    ],
)
def test_labels_can_still_be_had_where_only_a_few_flagged_cases_were_looked_into(
    known, positive, is_withheld
):
    assert found_in(known, positive=positive).is_withheld == is_withheld
