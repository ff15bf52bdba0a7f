"""The published weights, wherever their hub can be reached."""

import httpx
import numpy as np
import pytest
from huggingface_hub import errors
from sklearn.datasets import load_breast_cancer
from tabpfn.errors import TabPFNHuggingFaceGatedRepoError

from tabscope import InputError
from tabscope.core.sample import Sample
from tabscope.models import Capture, condition, load_model

UNREACHABLE = (
    errors.LocalEntryNotFoundError
    | errors.HfHubHTTPError
    | httpx.HTTPError
    | TabPFNHuggingFaceGatedRepoError
)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tabpfn", "tabicl", "tabdpt"])
def test_published_weights_learn_and_are_captured_unchanged(name):
    x, y = load_breast_cancer(return_X_y=True)
    try:
        predictor = condition(load_model(name), Sample.of_numbers(x[::3, :10], y[::3], 2), 0)
    except InputError as error:
        causes = error.__cause__, error.__cause__ and error.__cause__.__cause__  # TabPFN wraps it
        if any(isinstance(cause, UNREACHABLE) for cause in causes):
            pytest.skip(f"the weights of {name} cannot be downloaded")
        raise
    trace = predictor.run(x[1::3, :10], Capture())
    assert trace.prediction.errors(y[1::3]).mean() < 0.12
    np.testing.assert_array_equal(
        trace.prediction.distribution, predictor.run(x[1::3, :10]).prediction.distribution
    )
    if name == "tabpfn":
        assert predictor.first.estimator.configs_[0].features_per_group == 1
        assert trace.states.shape == (12, 190, 192)
