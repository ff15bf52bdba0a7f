"""One file to a kind of model, so that workers share these long tests."""

import intervals
import pytest


@pytest.mark.parametrize(
    "kind",
    [*(pytest.param(k, marks=pytest.mark.slow) for k in ("plain", "rare", "groups")), "regression"],
)
def test_every_interval_covers_and_is_no_wider_than_sampling_demands(kind):
    intervals.check("pipeline", kind)
