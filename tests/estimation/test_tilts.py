"""A tilt's errors, likelihood and derivatives, each against an obvious version."""

import numpy as np
import pytest
from beliefs import labels_from, random_tilts

from tabscope.estimation.tilts import slopes_of

EVERY_KIND = pytest.mark.parametrize("classes", [0, 2, 4])


def case(classes, rows=60):
    rng = np.random.default_rng(classes)
    tilts = random_tilts(classes, rows, rng)
    return tilts, 0.4 * rng.standard_normal(tilts.size), rng.uniform(0.2, 3, rows), rng


def differences(function, point, step=1e-5):
    """Central ones, with a row for each coefficient."""
    moves = step * np.eye(len(point))
    return np.array([function(point + move) - function(point - move) for move in moves]) / 2 / step


def mean_errors(tilts, belief):
    """Each row's expected error, straight from a distribution."""
    if belief.mean is None:
        return 1 - belief.distribution[np.arange(len(belief)), tilts.answers]
    return np.abs(belief.distribution - tilts.answers[:, None]).mean(1)


@EVERY_KIND
def test_the_errors_are_those_of_the_tilted_belief(classes):
    tilts, tilt, _, _ = case(classes)
    expected = mean_errors(tilts, tilts.belief(tilt))
    np.testing.assert_allclose(tilts.errors(tilt[None])[0], expected)
    np.testing.assert_allclose(tilts.errors(np.array([tilt, 0 * tilt]))[0], expected, rtol=0.02)
    rows = np.array([7, 3, 40])
    np.testing.assert_allclose(tilts.take(rows).errors(tilt[None])[0], expected[rows])


@EVERY_KIND
@pytest.mark.parametrize("error", [0.001, 0.05, 0.7, 0.98])
def test_a_tilt_reaches_the_wanted_error_by_its_first_coefficient_alone(classes, error):
    tilts, tilt, weights, _ = case(classes, 200)
    (found,) = tilts.with_errors(tilt[None], np.array([error]), weights)
    reached = np.average(mean_errors(tilts, tilts.belief(found)), weights=weights)
    assert reached == pytest.approx(error, rel=1e-4)
    np.testing.assert_array_equal(found[1:], tilt[1:])


@EVERY_KIND
def test_many_tilts_each_reach_their_own_error(classes):
    tilts, _, weights, rng = case(classes, 200)
    wanted = np.linspace(0.01, 0.9, 25)
    found = tilts.with_errors(rng.standard_normal((25, tilts.size)), wanted, weights)
    reached = [np.average(mean_errors(tilts, tilts.belief(own)), weights=weights) for own in found]
    np.testing.assert_allclose(reached, wanted, rtol=0.02)


@EVERY_KIND
@pytest.mark.parametrize("noise", [1.0, 0.3])
def test_drawn_labels_have_the_error_of_their_tilt(classes, noise):
    tilts, tilt, _, rng = case(classes, 400)
    drawn = tilts.outcomes(np.tile(tilt, (300, 1)), np.full(400, noise), rng)
    if classes:
        errors = 1 - drawn.weights[:, np.arange(400), tilts.answers]
    else:
        errors = (drawn.weights * np.abs(drawn.values - tilts.answers[:, None])).sum(-1)
    assert errors.mean() == pytest.approx(tilts.errors(tilt[None]).mean(), rel=0.05)

    belief = tilts.belief(tilt)
    plain = np.array([labels_from(belief, rng) for _ in range(300)])
    plain = plain != tilts.answers if classes else np.abs(plain - tilts.answers)
    assert errors.mean(1).std() == pytest.approx(noise * plain.mean(1).std(), rel=0.15)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_likelihood_of_a_class_is_its_chance_and_that_of_a_new_one_is_the_error(classes):
    tilts, tilt, _, rng = case(classes)
    y, chances = rng.integers(classes, size=60), tilts.belief(tilt).distribution
    np.testing.assert_allclose(np.exp(tilts.log_likelihoods(tilt, y)), chances[np.arange(60), y])
    of_a_new_class = np.exp(tilts.log_likelihoods(tilt, np.full(60, -1)))
    np.testing.assert_allclose(of_a_new_class, tilts.errors(tilt[None])[0])


@EVERY_KIND
def test_the_gradient_is_that_of_the_log_likelihood(classes):
    tilts, tilt, weights, rng = case(classes)
    y = labels_from(tilts.belief(0 * tilt), rng)
    if classes:
        y[:5] = -1
    expected = differences(lambda own: weights @ tilts.log_likelihoods(own, y), tilt)
    np.testing.assert_allclose(tilts.gradient(tilt, y, weights), expected, atol=1e-6)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_information_of_classes_is_the_curvature_whatever_the_labels(classes):
    tilts, tilt, weights, rng = case(classes)
    y = rng.integers(classes, size=60)
    curvature = -differences(lambda own: tilts.gradient(own, y, weights), tilt)
    np.testing.assert_allclose(tilts.information(tilt, weights), curvature, atol=1e-6)


def test_the_information_of_values_is_about_the_mean_curvature():
    tilts, tilt, weights, _ = case(0)
    each = [
        -differences(lambda own, y=y: tilts.gradient(own, y, weights), tilt)
        for y in tilts.belief(tilt).distribution.T
    ]
    # It is that of the double exponential itself. Rounding off the peak takes some curvature away.
    ratios = np.linalg.eigvals(np.linalg.solve(tilts.information(tilt, weights), np.mean(each, 0)))
    assert 0.65 < ratios.real.min() <= ratios.real.max() < 1.05


@EVERY_KIND
def test_the_rows_variances_add_up_to_the_information_in_a_direction(classes):
    tilts, tilt, weights, rng = case(classes)
    direction = rng.standard_normal(tilts.size)
    expected = direction @ tilts.information(tilt, weights) @ direction
    assert weights @ tilts.variances(tilt, direction) == pytest.approx(expected)


def test_slopes_are_a_functions_own_and_an_undefined_one_has_none():
    tilt = np.array([0.5, -1.0, 2.0])
    found = slopes_of(lambda tilts: np.sin(tilts) @ [1, 2, 3], tilt)
    np.testing.assert_allclose(found, np.cos(tilt) * [1, 2, 3], atol=0.02)
    assert not slopes_of(lambda tilts: np.full(len(tilts), np.nan), tilt).any()
