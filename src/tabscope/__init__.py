"""Know whether to trust a tabular foundation model on your table, before the labels arrive."""

import importlib
from typing import TYPE_CHECKING, Any

from tabscope.core.errors import InputError
from tabscope.core.version import __version__

if TYPE_CHECKING:
    from tabscope import lab, synthetic, topology
    from tabscope.auditing.auditor import Auditor
    from tabscope.auditing.one_call import audit
    from tabscope.auditing.result import Audit
    from tabscope.inference.trace_result import Trace
    from tabscope.inference.tracing import trace
    from tabscope.metrics.own import make_metric
    from tabscope.models.estimators import Classifier, Regressor
    from tabscope.models.torch_model import TorchModel
    from tabscope.monitor.monitor import Monitor
    from tabscope.tables import read_table

__all__ = [
    "Audit",
    "Auditor",
    "Classifier",
    "InputError",
    "Monitor",
    "Regressor",
    "TorchModel",
    "Trace",
    "__version__",
    "audit",
    "lab",
    "make_metric",
    "read_table",
    "synthetic",
    "topology",
    "trace",
]

# Loaded on first use, so that importing tabscope loads none of torch, numba and matplotlib.
_HOMES = {
    "Audit": "auditing.result",
    "Auditor": "auditing.auditor",
    "Monitor": "monitor.monitor",
    "TorchModel": "models.torch_model",
    "Trace": "inference.trace_result",
    "audit": "auditing.one_call",
    "make_metric": "metrics.own",
    "trace": "inference.tracing",
    "Classifier": "models.estimators",
    "Regressor": "models.estimators",
    "read_table": "tables",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"tabscope.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"tabscope.{name}")
    raise AttributeError(f"module 'tabscope' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
