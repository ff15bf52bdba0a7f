"""Pre-training, evaluation and the studies: all that trains the product, or measures it."""

import importlib
from typing import TYPE_CHECKING, Any

from tabscope.core.extras import require

if TYPE_CHECKING:
    from tabscope.lab.studies.own import study
    from tabscope.lab.studies.sections import Section
    from tabscope.lab.studies.topology.own import topology_study

__all__ = ["Section", "study", "topology_study"]

# Loaded on first use, since they need torch and matplotlib.
_HOMES = {"Section": "sections", "study": "own", "topology_study": "topology.own"}


def require_lab() -> None:
    """Refuse in one line, before any work, if a package that the studies import is missing."""
    require("torch", "lab")
    require("matplotlib", "lab")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tabscope.lab' has no attribute {name!r}")
    require_lab()
    return getattr(importlib.import_module(f"tabscope.lab.studies.{_HOMES[name]}"), name)
