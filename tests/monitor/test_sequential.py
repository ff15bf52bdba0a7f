"""The sequential test alone, on errors that are drawn rather than made by a model."""

import numpy as np
import pytest
from scipy import stats

from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample, Structure
from tabscope.models.reference import Reference
from tabscope.monitor.sequential import SequentialTest, Wealth

RATE, ROWS = 0.05, 200


def errors_of(kind, rng, rows, rise=0.0):
    """Errors whose mean is 0.2 and the rise, and the groups that they come in."""
    clusters = np.arange(rows) // (10 if kind == "groups" else 1)
    if kind == "amounts":
        return (0.2 + rise) * rng.lognormal(-0.32, 0.8, rows), clusters
    own = rng.beta(1.6, 6.4, rows)[clusters] if kind == "groups" else 0.2
    return 1.0 * (rng.random(rows) < own + rise), clusters


def made(kind, rng, rows, tolerance):
    errors, clusters = errors_of(kind, rng, rows)
    classes = 0 if kind == "amounts" else 2
    sample = Sample.of_numbers(errors[:, None], errors, classes)
    sample = Sample(**vars(sample) | {"structure": Structure(group=clusters)})
    answers = (
        Prediction(np.tile([1.0, 0], (rows, 1))) if classes else Prediction.of_values(0 * errors)
    )
    reference = Reference(np.arange(rows), sample, answers, np.ones(rows))
    return SequentialTest.of(reference, reference.error + tolerance, RATE)


def alarms(test, kind, rng, rises, quiet=0):
    """After ``quiet`` windows whose bets were all lost."""
    wealth, found = Wealth(labelled=quiet), []
    for index, rise in enumerate(rises):
        wealth = test.after(wealth, test.bets(*errors_of(kind, rng, ROWS, rise)), index)
        found.append(test.alarms(wealth))
    return np.array(found)


@pytest.mark.parametrize("kind", ["rows", "groups", "amounts"])
def test_it_holds_its_rate_over_200_windows_even_with_no_tolerance(kind):
    rngs = map(np.random.default_rng, range(100))
    ever = sum(alarms(made(kind, rng, 300, 0.0), kind, rng, [0] * 200).any() for rng in rngs)
    assert stats.binomtest(int(ever), 100, RATE, alternative="greater").pvalue > 0.2


@pytest.mark.parametrize(
    ("kind", "quiet", "least"),
    [
        ("rows", 0, 95), ("rows", 200, 95), ("amounts", 0, 95), ("amounts", 200, 95),
        ("groups", 0, 75), ("groups", 200, 35),  # these double the variance of a window's error
    ],
)  # fmt: skip
def test_a_lasting_rise_just_past_the_limit_is_caught_within_20_windows(kind, quiet, least):
    caught = 0
    for rng in map(np.random.default_rng, range(100)):
        test = made(kind, rng, 1000, 0.05)
        caught += alarms(test, kind, rng, [test.limit - 0.17] * 20, quiet).any()
    assert caught >= least


def test_it_falls_quiet_after_a_long_harm_and_a_rise_within_the_limit_is_none():
    rng = np.random.default_rng(0)
    test = made("rows", rng, 1000, 0.05)
    found = alarms(test, "rows", rng, [0.3] * 50 + [0] * 20 + [test.limit - 0.23] * 100)
    assert (found[:50].all(), found[62:].any()) == (True, False)


def test_labels_of_the_riskiest_rows_alone_are_allowed_for():
    rng = np.random.default_rng(0)
    test, (errors, clusters) = made("rows", rng, 1000, 0.05), errors_of("rows", rng, ROWS, 0.3)
    plain, allowed = (test.after(Wealth(), test.bets(errors, clusters, h), 0) for h in (1, 2.5))
    assert (test.alarms(plain), test.alarms(allowed)) == (True, False)
