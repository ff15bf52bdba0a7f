"""Weights on disk: ``weights.safetensors`` for the tensors and ``model.json`` for the rest."""

import hashlib
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import safetensors.numpy

from tabscope.core.errors import InputError, quoted
from tabscope.core.extras import require
from tabscope.core.results import Record
from tabscope.core.schemas import Positive, Schema
from tabscope.core.storage import json_bytes, write_files
from tabscope.models.builtin import SHIPPED

if TYPE_CHECKING:
    from torch import nn

FORMAT = 1
TENSORS, DESCRIPTION = "weights.safetensors", "model.json"

_WIDTH_PER_SIZE = {"row": 32, "cell": 16}
_KEPT_OF_A_STAGE = ("sha256", "licence", "versions", "settings", "steps", "seconds", "tokens")


@dataclass(frozen=True)
class Shape:
    """Which network, and how large."""

    architecture: str
    width: int
    layers: int
    heads: int
    encoder: str = "adaptive"
    tied_keys: bool = False
    looped: bool = False
    gated: bool = False

    @classmethod
    def of_size(
        cls, architecture: str, size: int, heads: int | None = None, **variant: Any
    ) -> "Shape":
        """The shape that the one size setting stands for. It sets the heads too, unless given."""
        width = _WIDTH_PER_SIZE[architecture] * size
        if heads and (width % heads or width == heads):
            raise InputError(
                f"The setting 'heads' is wrong: a width of {width} does not divide into {heads} "
                "heads of two or more channels."
            )
        if architecture == "cell":
            return cls(architecture, width, 12, heads or size)
        heads = heads or 2 ** max(1, size.bit_length() - 2)
        return cls(architecture, width, 2 * size, heads, **variant)

    @property
    def size(self) -> int:
        """The setting that gives this width."""
        return self.width // _WIDTH_PER_SIZE[self.architecture]

    def build(self, seed: int) -> Any:
        """A torch network with fresh weights. torch's random state is left as it was."""
        if self.architecture == "cell":
            require("tabpfn")
        require("torch", "lab")
        from tabscope.models.exclusive import seeded

        with seeded(seed):
            return self._network()

    def _network(self) -> "nn.Module":
        if self.architecture == "cell":
            from tabscope.models.builtin.cell_network import CellNetwork

            return CellNetwork(self.width, self.layers, self.heads)
        from tabscope.models.builtin.network import RowNetwork

        return RowNetwork(
            self.width,
            self.layers,
            self.heads,
            plain=self.encoder == "plain",
            tied_keys=self.tied_keys,
            looped=self.looped,
            gated=self.gated,
        )


class _StoredShape(Schema):
    architecture: Literal["row", "cell"]
    width: Positive
    layers: Positive
    heads: Positive
    encoder: Literal["adaptive", "plain"] = "adaptive"
    tied_keys: bool = False
    looped: bool = False
    gated: bool = False


class _StoredTable(Schema):
    name: str
    skipped: str | None


class _StoredStage(Schema):
    trained_on: tuple[str, ...]


class _Description(Schema):
    """The part of ``model.json`` that is read."""

    shape: _StoredShape
    sha256: str
    licence: str = ""
    tables: tuple[_StoredTable, ...] = ()
    earlier_stages: tuple[_StoredStage, ...] = ()


@dataclass(frozen=True)
class Weights:
    """A network read from disk."""

    tensors: dict[str, np.ndarray]  # in float32, by torch's names
    sha256: str
    licence: str
    shape: Shape
    stages: tuple[Record, ...]  # of its training, from the first

    @cached_property
    def network(self) -> Any:
        """The torch network with these weights, which is built when it is first asked for."""
        network = self.shape.build(seed=0)
        from torch import from_numpy

        state = {name: from_numpy(tensor) for name, tensor in self.tensors.items()}
        network.load_state_dict(state, assign=True)  # it shares their memory
        return network.eval()

    @property
    def tables(self) -> tuple[str, ...]:
        """Those that it was trained on, from the last stage back."""
        return tuple(dict.fromkeys(t for stage in self.stages[::-1] for t in stage["trained_on"]))

    def notes(self, name: str) -> tuple[str, ...]:
        """A warning for weights that may have been trained on the very rows that they now score."""
        if name in SHIPPED or not self.tables:
            return ()
        return (
            f"{name} was pre-trained on {quoted(self.tables, most=3)}. If these rows were among "
            "them, cross-validation may flatter it.",
        )


def save_weights(
    folder: Path, network: "nn.Module", shape: Shape, about: Record, dtype: str = "float32"
) -> None:
    """Write a network, with whatever ``about`` says of where it came from."""
    state = network.state_dict()
    tensors = safetensors.numpy.save(
        {name: tensor.cpu().numpy().astype(dtype, order="C") for name, tensor in state.items()}
    )
    digest = hashlib.sha256(tensors).hexdigest()
    description = {"format": FORMAT, "shape": asdict(shape), "sha256": digest, **about}
    write_files({folder / TENSORS: tensors, folder / DESCRIPTION: json_bytes(description)})


def load_weights(folder: Path) -> Weights:
    """Read what ``save_weights`` wrote. A row network is read without torch."""
    if not (folder / DESCRIPTION).exists():
        raise InputError(
            f"{folder} holds no finished model: it has no {DESCRIPTION}. If its training was "
            "interrupted, run the same command again with --resume."
        )
    description = _Description.read(folder / DESCRIPTION, FORMAT)
    try:
        tensors = (folder / TENSORS).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {folder / TENSORS}: {error.strerror}.") from error
    digest = hashlib.sha256(tensors).hexdigest()
    if digest != description["sha256"]:
        raise InputError(
            f"{folder / TENSORS} is damaged: its hash is not the one in {DESCRIPTION}."
        )
    last = {name: description[name] for name in _KEPT_OF_A_STAGE if name in description}
    last["trained_on"] = [t["name"] for t in description.get("tables", ()) if not t["skipped"]]
    stages = (*description.get("earlier_stages", ()), last)
    licence = description.get("licence", "not stated")
    try:
        stored = safetensors.numpy.load(tensors)
        arrays = {name: array.astype(np.float32) for name, array in stored.items()}
        weights = Weights(arrays, digest, licence, Shape(**description["shape"]), stages)
        described = _has_its_shape(weights)
    except (TypeError, LookupError, RuntimeError, safetensors.SafetensorError):
        described = False
    if not described:
        raise InputError(f"{folder / DESCRIPTION} does not describe {TENSORS}.")
    return weights


def _has_its_shape(weights: Weights) -> bool:
    """Whether the tensors are those of the network that the shape describes."""
    shape, tensors = weights.shape, weights.tensors
    if shape.architecture == "cell":
        return weights.network is not None  # torch refuses any others
    blocks = sum(name.endswith(".sharpness.weight") for name in tensors)
    return (
        tensors["blocks.0.sharpness.weight"].shape == (shape.heads, shape.width)
        and blocks == (1 if shape.looped else shape.layers)
        and ("embeddings.0.out.weight" in tensors) == (shape.encoder == "adaptive")
        and ("blocks.0.key.weight" in tensors) != shape.tied_keys
        and ("blocks.0.gate.weight" in tensors) == shape.gated
    )
