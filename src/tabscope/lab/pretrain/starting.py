"""Where a run begins: from fresh weights, or from those of an earlier stage."""

from dataclasses import asdict

from torch import nn

from tabscope.core.errors import InputError, quoted
from tabscope.lab.pretrain.settings import NetworkSettings, Settings
from tabscope.lab.pretrain.widening import widen
from tabscope.models.builtin import SHIPPED
from tabscope.models.builtin.weights import Shape, Weights, load_weights
from tabscope.models.registry import weights_folder


def earlier_weights(name: str) -> Weights:
    """Those of a shipped model, or of a run's folder."""
    if not (folder := weights_folder(name)).is_dir():
        raise InputError(
            f"There are no weights {name!r} to start from. Give one of {quoted(SHIPPED)}, or a "
            "folder written by tabscope pretrain."
        )
    return load_weights(folder)


def settled(settings: Settings, earlier: Weights | None) -> tuple[Settings, Shape]:
    """A run's settings and its network's shape. Earlier weights decide the shape.

    Only a cell network's may be given a greater size.
    """
    if earlier is None:
        variant = settings.network.model_dump()
        return settings, Shape.of_size(
            settings.architecture, settings.size, settings.heads, **variant
        )
    shape = earlier.shape
    wider = "size" in settings.model_fields_set and settings.size > shape.size
    if wider and shape.architecture == "cell":
        shape = _widened(shape, settings)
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


def _widened(narrow: Shape, settings: Settings) -> Shape:
    wide = Shape.of_size("cell", settings.size, settings.heads)
    depth = narrow.width // narrow.heads
    if wide.width % narrow.width or not narrow.heads <= wide.heads <= wide.width // depth:
        raise InputError(
            f"To widen these weights, 'size' must be a multiple of {narrow.size}, with "
            f"{narrow.heads} or more 'heads' of {depth} or more channels."
        )
    return wide


def first_network(shape: Shape, seed: int, earlier: Weights | None) -> nn.Module:
    """The network before its first step."""
    network = shape.build(seed)
    if earlier and earlier.shape == shape:
        network.load_state_dict(earlier.network.state_dict())
    elif earlier:
        widen(earlier.network, network)
    return network
