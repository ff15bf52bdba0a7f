"""From what the user calls a model to the model."""

import importlib
import os
from functools import cache
from pathlib import Path
from typing import Any

from tabscope.core.errors import InputError, quoted
from tabscope.core.extras import require
from tabscope.models.builtin import SHIPPED
from tabscope.models.devices import chosen, resolved
from tabscope.models.protocol import Network

LIBRARIES = ("tabpfn", "tabicl", "tabdpt")


def _library_of(estimator: Any) -> str | None:
    libraries = (parent.__module__.partition(".")[0] for parent in type(estimator).__mro__)
    return next((library for library in libraries if library in LIBRARIES), None)


def is_network(model: Any) -> bool:
    """Whether ``load_model`` takes it."""
    return (
        isinstance(model, str | os.PathLike)
        or hasattr(model, "condition")
        or bool(_library_of(model))
    )


def load_model(model: Any) -> Network:
    """A shipped model, ``LIBRARY``, ``LIBRARY:PATH``, a pre-training folder or a library's estimator.

    It runs where ``on_device`` says. An estimator, or a model already loaded, keeps its own device.
    """
    if hasattr(model, "condition"):
        return model
    if not isinstance(model, str | os.PathLike):
        if own := _library_of(model):
            return _adapter(own, estimator=model)
        raise InputError(
            f"A {type(model).__name__} does not learn in context. Pass an estimator of "
            f"{quoted(LIBRARIES)}, or a model's name."
        )
    library, colon, path = str(model).partition(":")
    if library in LIBRARIES and isinstance(model, str):
        weights = Path(path).expanduser().absolute() if colon else None
        if weights and not weights.is_file():
            raise InputError(f"The weights {path!r} are not a file. Check the path.")
        return _adapter(library, path=weights)
    if not (folder := weights_folder(model)).is_dir():
        raise InputError(
            f"There is no model {str(model)!r}. Give one of {quoted(SHIPPED + LIBRARIES)}, "
            "LIBRARY:PATH, or a folder written by tabscope pretrain."
        )
    return _from_folder(folder, str(model) if model in SHIPPED else folder.resolve().name)


def shared_model(name: str) -> Network:
    """A model that is loaded once for each choice of device, until ``forget_shared``."""
    return _loaded(name, chosen())


@cache
def _loaded(name: str, device: str) -> Network:
    return load_model(name)


def forget_shared() -> None:
    """Have ``shared_model`` read its folders again."""
    _loaded.cache_clear()


def weights_folder(model: str | os.PathLike[str]) -> Path:
    """The folder of a shipped model, or the one that is named."""
    shipped = Path(__file__).parent / "builtin" / "shipped"
    return shipped / str(model) if model in SHIPPED else Path(model).expanduser()


def _from_folder(folder: Path, name: str) -> Network:
    from tabscope.models.builtin.exported import ExportedNetwork
    from tabscope.models.builtin.model import RowModel
    from tabscope.models.builtin.weights import load_weights

    weights, device = load_weights(folder), resolved()
    if weights.shape.architecture == "row":
        network = ExportedNetwork(weights) if device == "cpu" else weights.network.to(device)
        return RowModel(name, weights, network)
    weights.network.to(device)
    from tabscope.models.adapters.tabpfn import CellModel

    return CellModel(name, weights)


def _adapter(library: str, **source: Any) -> Network:
    require(library)
    module = importlib.import_module(f"tabscope.models.adapters.{library}")
    return module.Adapter(**source)
