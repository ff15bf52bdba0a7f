"""From what the user calls a model to the model."""

import importlib
import os
from pathlib import Path
from typing import Any

from tabscope.core.errors import InputError, quoted
from tabscope.core.extras import require
from tabscope.models.builtin import SHIPPED
from tabscope.models.protocol import Model

LIBRARIES = ("tabpfn", "tabicl", "tabdpt")


def load_model(model: Any) -> Model:
    """A shipped model, ``LIBRARY``, ``LIBRARY:PATH``, a pre-training folder or an estimator."""
    if hasattr(model, "condition"):
        return model
    if not isinstance(model, str | os.PathLike):
        for parent in type(model).__mro__:
            if (library := parent.__module__.partition(".")[0]) in LIBRARIES:
                return _adapter(library, estimator=model)
        raise InputError(
            f"Cannot follow the layers of a {type(model).__name__}. Pass an estimator of "
            f"{quoted(LIBRARIES)}, or a model's name."
        )
    library, colon, path = str(model).partition(":")
    if library in LIBRARIES and isinstance(model, str):
        weights = Path(path).expanduser().absolute() if colon else None
        if weights and not weights.is_file():
            raise InputError(f"The weights {path!r} are not a file. Check the path.")
        return _adapter(library, path=weights)
    shipped = Path(__file__).parent / "builtin" / "shipped"
    folder = shipped / str(model) if model in SHIPPED else Path(model).expanduser()
    if not folder.is_dir():
        raise InputError(
            f"There is no model {str(model)!r}. Give one of {quoted(SHIPPED + LIBRARIES)}, "
            "LIBRARY:PATH, or a folder written by tabscope pretrain."
        )
    return _from_folder(folder, str(model) if model in SHIPPED else folder.resolve().name)


def _from_folder(folder: Path, name: str) -> Model:
    from tabscope.models.builtin.model import RowModel
    from tabscope.models.builtin.network import RowNetwork
    from tabscope.models.builtin.weights import load_weights

    weights = load_weights(folder)
    if isinstance(weights.network, RowNetwork):
        return RowModel(name, weights)
    from tabscope.models.adapters.tabpfn import CellModel

    return CellModel(name, weights)


def _adapter(library: str, **source: Any) -> Model:
    require(library)
    module = importlib.import_module(f"tabscope.models.adapters.{library}")
    return module.Adapter(**source)
