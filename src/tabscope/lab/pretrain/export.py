"""Export each step of the row network to the graph that onnxruntime runs: ``make graphs``."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import onnx_ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn
from torch.export import Dim
from torch.utils import _pytree as pytree

from tabscope.models.builtin.cells import CellEncoder, label_channels
from tabscope.models.builtin.exported import GRAPHS
from tabscope.models.builtin.weights import Shape

OPSET = 20  # the first with Gelu
IR_VERSION = 9  # the one that came with it


class _Step(nn.Module):
    """A method of a network, as a module."""

    def __init__(self, network: nn.Module, method: str, leading: tuple[int, ...]) -> None:
        super().__init__()
        self.network, self._method, self._leading = network, method, leading

    def forward(self, *arrays: Any) -> Any:
        return getattr(self.network, self._method)(*self._leading, *arrays)


class _GivenWeights(nn.Module):
    """A step that takes its weights as an argument, so that its graph holds none."""

    def __init__(self, step: _Step) -> None:
        super().__init__()
        self._call = partial(torch.func.functional_call, step)
        self._names = list(step.state_dict())

    def forward(self, arrays: tuple[Any, ...], weights: list[Tensor]) -> Any:
        return self._call(dict(zip(self._names, weights, strict=True)), arrays)


def _examples() -> Iterator[tuple[str, _Step, tuple[Any, ...]]]:
    """Each graph's name, its step, and arrays to trace it with."""
    network, gated = (Shape("row", 40, 1, 2, gated=gated).build(seed=0) for gated in (False, True))
    rows, classes, encoder = 17, torch.tensor([2]), CellEncoder()
    labels = label_channels(torch.arange(rows)[None] % 2.0, classes)
    cells = encoder.fit(torch.rand(1, rows, 5), torch.zeros(1, 5).bool(), labels)
    memory = network.read(encoder, cells, labels, classes)
    tokens, layer = memory.tokens[0], (0,)
    yield "begin", _Step(network, "begin", ()), (labels, classes)
    context = (tokens, cells, cells**2, encoder.columns)
    yield "read_columns", _Step(network, "read_columns", layer), context
    few = torch.rand(1, 7, tokens.shape[2])
    yield "embed", _Step(network, "embed", ()), (few, cells[:, :7].clone(), memory.columns[0])
    yield "read_rows", _Step(network, "read_rows", layer), (tokens,)
    asked = (few, memory.rows[0], torch.zeros(7, 3).long())
    yield "update", _Step(network, "update", layer), asked
    yield "update_gated", _Step(gated, "update", layer), asked
    yield "decode", _Step(network, "decode", ()), (few,)


def _free_sizes(tensor: Tensor) -> list[Any]:
    """A graph takes one task at a time. Every size that is not 1 in the examples may be any."""
    return [Dim.STATIC if size == 1 else Dim.AUTO for size in tensor.shape]


def _graph(step: _Step, arrays: tuple[Any, ...]) -> onnx_ir.Model:
    weights = step.state_dict()
    names = [f"array{place}" for place in range(len(pytree.tree_leaves(arrays)))]
    names += [name.removeprefix("network.") for name in weights]
    given = (arrays, list(weights.values()))
    program = torch.onnx.export(
        _GivenWeights(step).eval(),
        given,
        input_names=names,
        dynamic_shapes=pytree.tree_map(_free_sizes, given),
        opset_version=OPSET,
        verbose=False,
    )
    assert program is not None
    model = program.model
    for unused in [value for value in model.graph.inputs if not value.uses()]:
        model.graph.inputs.remove(unused)
    ClearMetadataAndDocStringPass()(model)  # they hold stack traces, with this machine's paths
    model.ir_version = IR_VERSION
    return model


@torch.no_grad()
def export_graphs(folder: Path) -> None:
    """Write every graph to the folder."""
    for name, step, arrays in _examples():
        onnx_ir.save(_graph(step, arrays), folder / f"{name}.onnx")


if __name__ == "__main__":
    export_graphs(GRAPHS)
