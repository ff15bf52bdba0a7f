"""Models behind one protocol: give them a context, then ask for the trace of a query."""

from tabscope.models.conditioning import condition
from tabscope.models.prediction import LEVELS, Prediction
from tabscope.models.protocol import SCOPES, Capture, Context, Model, Predictor, Trace
from tabscope.models.registry import load_model

__all__ = [
    "LEVELS",
    "SCOPES",
    "Capture",
    "Context",
    "Model",
    "Prediction",
    "Predictor",
    "Trace",
    "condition",
    "load_model",
]
