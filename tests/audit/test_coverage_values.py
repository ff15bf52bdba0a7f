"""The coverage simulations are in several files, so that workers share them."""

import intervals
import pytest


@pytest.mark.parametrize("model", intervals.MODELS)
@pytest.mark.parametrize("labels", [0, intervals.FEW_LABELS])
def test_every_interval_covers_and_is_no_wider_than_sampling_demands(labels, model):
    intervals.check(model, "regression", labels=labels)


@pytest.mark.slow
def test_so_does_each_of_amounts():
    intervals.check("stored", "amounts")


@pytest.mark.slow
def test_so_does_each_under_weights_and_that_of_ones_own_metric():
    intervals.check("stored", "amounts", weighted=True)
