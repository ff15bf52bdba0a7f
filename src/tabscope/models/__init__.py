"""Models behind one protocol: give them a context, then ask for the trace of a query."""

from tabscope.core.prediction import LEVELS, Prediction
from tabscope.models.conditioning import condition
from tabscope.models.devices import on_device
from tabscope.models.protocol import SCOPES, Capture, Network, NetworkPredictor, Trace
from tabscope.models.registry import load_model

__all__ = [
    "LEVELS",
    "SCOPES",
    "Capture",
    "Network",
    "NetworkPredictor",
    "Prediction",
    "Trace",
    "condition",
    "load_model",
    "on_device",
]
