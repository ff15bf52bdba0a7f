"""The coverage simulations are in several files, so that workers share them."""

import intervals
import pytest


@pytest.mark.parametrize("model", intervals.MODELS)
@pytest.mark.parametrize("kind", ["rare", "groups"])
def test_every_interval_covers_and_is_no_wider_than_sampling_demands(kind, model):
    intervals.check(model, kind)
