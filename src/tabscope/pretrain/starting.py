"""Where a run begins: from fresh weights, or from those of an earlier stage."""

from dataclasses import asdict

from tabscope.core.errors import InputError, quoted
from tabscope.models.builtin import SHIPPED
from tabscope.models.builtin.weights import Shape, Weights, load_weights
from tabscope.models.registry import weights_folder
from tabscope.pretrain.settings import NetworkSettings, Settings


def earlier_weights(name: str) -> Weights:
    """Those of a shipped model, or of a run's folder."""
    if not (folder := weights_folder(name)).is_dir():
        raise InputError(
            f"There are no weights {name!r} to start from. Give one of {quoted(SHIPPED)}, or a "
            "folder written by tabscope pretrain."
        )
    return load_weights(folder)


def settled(settings: Settings, earlier: Weights | None) -> tuple[Settings, Shape]:
    """A run's settings and its network's shape. Earlier weights decide the shape."""
    if earlier is None:
        variant = settings.network.model_dump()
        return settings, Shape.of_size(
            settings.architecture, settings.size, settings.heads, **variant
        )
    shape = earlier.shape
    theirs = {
        "architecture": shape.architecture,
        "size": shape.size,
        "heads": shape.heads,
        "network": NetworkSettings(**{n: asdict(shape)[n] for n in NetworkSettings.model_fields}),
        "grow": False,  # leaving out a trained block would change what the network does
    }
    for name, value in theirs.items():
        if name in settings.model_fields_set and getattr(settings, name) not in (None, value):
            raise InputError(
                f"The setting {name!r} is {getattr(settings, name)}, and the weights to start from "
                f"need {value}. Leave it out."
            )
    return settings.model_copy(update=theirs), shape
