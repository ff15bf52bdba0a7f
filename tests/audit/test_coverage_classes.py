"""The coverage simulations are in several files, so that workers share them."""

import intervals
import pytest


@pytest.mark.parametrize("model", intervals.MODELS)
def test_every_interval_covers_and_is_no_wider_than_sampling_demands(model):
    intervals.check(model, "plain")


@pytest.mark.slow
def test_so_does_each_under_weights_and_that_of_ones_own_metric():
    intervals.check("stored", "plain", weighted=True)
