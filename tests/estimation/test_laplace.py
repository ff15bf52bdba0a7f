"""Laplace's approximation, against a general optimiser and plain importance sampling."""

import numpy as np
import pytest
from beliefs import labels_from, random_tilts
from scipy import optimize, special, stats

from tabscope.estimation.laplace import DRAWS, Normal, Observed, root_of, updated, updated_mixture

EVERY_KIND = pytest.mark.parametrize("classes", [0, 2, 4])


def labelled(classes, rows, surprise=0.8):
    """Rows whose errors are so much larger than the belief expects, with uneven weights."""
    rng = np.random.default_rng(classes)
    tilts = random_tilts(classes, rows, rng)
    y = labels_from(tilts.belief(surprise * np.eye(tilts.size)[0]), rng)
    return Observed(tilts, y, rng.uniform(0.5, 1.5, rows))


def prior_of(observed, spread):
    """One whose coefficients are related."""
    size = observed.tilts.size
    return Normal(np.full(size, 0.05), spread * root_of(0.7 * np.eye(size) + 0.3))


def log_likelihood(observed, tilt):
    return observed.weights @ observed.tilts.log_likelihoods(tilt, observed.y)


def cost_of(prior, observed):
    """The function that the posterior's mode makes least."""

    def cost(tilt):
        z = np.linalg.solve(prior.root, tilt - prior.mean)
        return z @ z / 2 - log_likelihood(observed, tilt)

    return cost


def by_sampling(prior, observed):
    """The posterior's mean and standard deviations, and the log probability of the labels.

    The draws are spread widely around the mode, which may lie where the prior has next to none.
    """
    mode = optimize.minimize(cost_of(prior, observed), prior.mean).x
    proposal = stats.multivariate_normal(mode, prior.root @ prior.root.T)
    draws = proposal.rvs(4000, np.random.default_rng(0))
    logs = np.array([log_likelihood(observed, tilt) for tilt in draws]) - proposal.logpdf(draws)
    logs += stats.multivariate_normal(prior.mean, proposal.cov).logpdf(draws)
    weights = special.softmax(logs)
    mean = weights @ draws
    return mean, np.sqrt(weights @ (draws - mean) ** 2), special.logsumexp(logs, b=1 / len(logs))


@EVERY_KIND
@pytest.mark.parametrize(("rows", "surprise"), [(10, 0.8), (300, 0.8), (300, -3.0), (300, 4.0)])
def test_the_mean_is_the_mode_that_a_general_optimiser_finds(classes, rows, surprise):
    observed = labelled(classes, rows, surprise)
    prior = prior_of(observed, 0.5)
    cost = cost_of(prior, observed)
    best = optimize.minimize(cost, prior.mean)
    assert cost(updated(prior, observed)[0].mean) == pytest.approx(best.fun, abs=0.05)
    assert cost(prior.mean) > best.fun + 0.2


@EVERY_KIND
def test_the_posterior_is_that_of_plain_importance_sampling(classes):
    observed = labelled(classes, 80, 1.2)
    prior = prior_of(observed, 0.3)
    mean, deviations, evidence = by_sampling(prior, observed)
    found, log_chance = updated(prior, observed)
    np.testing.assert_allclose(found.mean, mean, atol=0.05)
    # The information of values is that of a sharp peak, and the likelihood's is rounded off.
    slack = 0.15 if classes else 0.25
    np.testing.assert_allclose(np.linalg.norm(found.root, axis=1), deviations, rtol=slack)
    assert log_chance == pytest.approx(evidence, abs=0.2 if classes else 0.5)
    assert mean[0] > prior.mean[0] + 0.1


@EVERY_KIND
def test_a_label_of_twice_the_weight_counts_as_two(classes):
    tilts, y, weights = observed = labelled(classes, 30)
    twice, prior = np.tile(np.arange(30), 2), prior_of(observed, 0.5)
    heavy, of_heavy = updated(prior, Observed(tilts, y, 2 * weights))
    doubled, of_doubled = updated(prior, Observed(tilts.take(twice), y[twice], weights[twice]))
    np.testing.assert_allclose(heavy.mean, doubled.mean)
    np.testing.assert_allclose(heavy.root, doubled.root, atol=1e-12)
    assert of_heavy == pytest.approx(of_doubled)


@EVERY_KIND
def test_no_labels_leave_the_prior_as_it_was(classes):
    tilts, y, weights = observed = labelled(classes, 30)
    prior = prior_of(observed, 0.5)
    found, log_chance = updated(prior, Observed(tilts.take(np.arange(0)), y[:0], weights[:0]))
    np.testing.assert_allclose(found.mean, prior.mean)
    np.testing.assert_allclose(found.root, prior.root)
    assert log_chance == 0


@EVERY_KIND
def test_labels_move_no_coefficient_that_the_prior_holds_fixed(classes):
    observed = labelled(classes, 100)
    size = observed.tilts.size
    found, _ = updated(Normal(np.zeros(size), np.eye(size)[:, :1]), observed)
    draws = found.draws(50, np.random.default_rng(0))
    assert draws[:, 0].mean() == pytest.approx(0.8, abs=0.4)
    assert not draws[:, 1:].any()


@EVERY_KIND
@pytest.mark.parametrize("surprise", [0.0, 1.6])
def test_a_mixture_gives_each_prior_the_share_that_the_labels_do(classes, surprise):
    observed, rng = labelled(classes, 80, surprise), np.random.default_rng(0)
    narrow, wide = prior_of(observed, 0.05), prior_of(observed, 0.4)
    (*of_narrow, narrow_evidence), (*of_wide, wide_evidence) = (
        by_sampling(prior, observed) for prior in (narrow, wide)
    )
    shares = special.softmax(np.log([0.8, 0.2]) + np.array([narrow_evidence, wide_evidence]))
    means, deviations = np.array([of_narrow, of_wide])[..., 0].T
    mean = shares @ means
    deviation = np.sqrt(shares @ (deviations**2 + (means - mean) ** 2))

    found = updated_mixture([narrow, wide], [0.8, 0.2], observed, rng)
    assert found.draws.shape == (DRAWS, observed.tilts.size)
    assert [found.centre[0], found.draws[:, 0].mean()] == pytest.approx([mean, mean], abs=0.06)
    assert found.draws[:, 0].std() == pytest.approx(deviation, rel=0.25)
    assert (shares[1] > 0.5) == bool(surprise)


def test_a_singular_covariance_has_a_root():
    factor = np.random.default_rng(0).standard_normal((5, 2))
    root = root_of(factor @ factor.T)
    np.testing.assert_allclose(root @ root.T, factor @ factor.T, atol=1e-8)
