"""Weights on disk: ``weights.safetensors`` for the tensors and ``model.json`` for the rest."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import safetensors.torch
from torch import nn

from tabscope.core.errors import InputError, quoted
from tabscope.core.schemas import Positive, Schema
from tabscope.core.storage import json_bytes, write_files
from tabscope.models.builtin import SHIPPED
from tabscope.models.builtin.network import RowNetwork
from tabscope.models.exclusive import seeded

FORMAT = 1
TENSORS, DESCRIPTION = "weights.safetensors", "model.json"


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
    def of_size(cls, architecture: str, size: int, **variant: Any) -> "Shape":
        """The shape that the one size setting stands for."""
        if architecture == "cell":
            return cls(architecture, 16 * size, 12, size)
        heads = 2 ** max(1, size.bit_length() - 2)
        return cls(architecture, 32 * size, 2 * size, heads, **variant)

    def build(self) -> nn.Module:
        """A network with fresh weights."""
        if self.architecture == "cell":
            from tabscope.models.builtin.cell_network import CellNetwork

            return CellNetwork(self.width, self.layers, self.heads)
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


class _Description(Schema):
    """The part of ``model.json`` that is read."""

    shape: _StoredShape
    sha256: str
    licence: str = ""
    tables: tuple[_StoredTable, ...] = ()


@dataclass(frozen=True)
class Weights:
    """A network read from disk."""

    network: nn.Module
    sha256: str
    licence: str
    tables: tuple[str, ...] = ()  # those that it was trained on

    def notes(self, name: str) -> tuple[str, ...]:
        """A warning for weights that may have been trained on the very rows that they now score."""
        if name in SHIPPED or not self.tables:
            return ()
        return (
            f"{name} was pre-trained on {quoted(self.tables, most=3)}. If these rows were among "
            "them, cross-validation may flatter it.",
        )


def save_weights(folder: Path, network: nn.Module, shape: Shape, about: dict[str, Any]) -> None:
    """Write a network, with whatever ``about`` says of where it came from."""
    tensors = safetensors.torch.save({n: t.cpu() for n, t in network.state_dict().items()})
    digest = hashlib.sha256(tensors).hexdigest()
    description = {"format": FORMAT, "shape": asdict(shape), "sha256": digest, **about}
    write_files({folder / TENSORS: tensors, folder / DESCRIPTION: json_bytes(description)})


def load_weights(folder: Path) -> Weights:
    """Read a folder written by ``save_weights``, leaving torch's random state as it was."""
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
    if (digest := hashlib.sha256(tensors).hexdigest()) != description["sha256"]:
        raise InputError(
            f"{folder / TENSORS} is damaged: its hash is not the one in {DESCRIPTION}."
        )
    try:
        with seeded(0):
            network = Shape(**description["shape"]).build()
        network.load_state_dict(safetensors.torch.load(tensors))
    except (TypeError, RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(f"{folder / DESCRIPTION} does not describe {TENSORS}.") from error
    tables = tuple(t["name"] for t in description.get("tables", ()) if not t["skipped"])
    return Weights(network.eval(), digest, description.get("licence", "not stated"), tables)
