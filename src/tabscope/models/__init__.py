"""Models behind one protocol: give them a context, then ask for the trace of a query."""

from tabscope.core.prediction import LEVELS, Prediction
from tabscope.models.conditioning import condition
from tabscope.models.protocol import SCOPES, Capture, Model, Predictor, Trace
from tabscope.models.registry import load_model

__all__ = [
    "LEVELS",
    "SCOPES",
    "Capture",
    "Model",
    "Prediction",
    "Predictor",
    "Trace",
    "condition",
    "load_model",
]
