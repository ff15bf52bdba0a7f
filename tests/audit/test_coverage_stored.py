"""One file to a kind of model, so that workers share these long tests."""

import intervals
import pytest


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["plain", "rare", "groups", "regression", "amounts"])
def test_every_interval_covers_and_is_no_wider_than_sampling_demands(kind):
    intervals.check("stored", kind)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["plain", "amounts"])
def test_so_does_each_under_weights_and_that_of_ones_own_metric(kind):
    intervals.check("stored", kind, weighted=True)
