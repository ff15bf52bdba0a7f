"""The row network on onnxruntime, which needs no torch.

``make graphs`` exports each step of ``network.RowNetwork`` to a graph. A graph holds no weights and
no sizes. It takes the step's arrays and then its weights, so the same few serve every row network.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tabscope.core.threads import Map, worker_threads
from tabscope.models.builtin.arrays import Array
from tabscope.models.builtin.cells import Columns
from tabscope.models.builtin.stack import ColumnMemory, RowMemory, Stack
from tabscope.models.builtin.weights import Weights

GRAPHS = Path(__file__).parent / "graphs"


@cache
def _onnxruntime() -> Any:
    """The library, which would otherwise report its use over the network."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when it starts
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


@cache
def _session(graph: Path) -> Any:
    """One for the whole process, so that a model holds only arrays and can be pickled."""
    options = _onnxruntime().SessionOptions()
    # With no pool of its own, it leaves no thread to spin, or to be lost in a fork.
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # it would keep a plan for each size of table
    # Fresh pages for every few rows' attention scores would take a fifth of the time.
    options.enable_cpu_mem_arena = graph.stem.startswith("update")
    return _onnxruntime().InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class ExportedNetwork(Stack):
    """Runs in float32 on the CPU. See ``Stack`` for the steps."""

    package = "onnxruntime"

    def __init__(self, weights: Weights) -> None:
        self._shape, self._tensors = weights.shape, weights.tensors
        self.layers, self.plain = weights.shape.layers, weights.shape.encoder == "plain"
        self.directions = weights.tensors["directions"]
        self._update = "update_gated" if weights.shape.gated else "update"

    def _run(self, step: str, *arrays: Array, index: int = 0, options: Any = None) -> list[Array]:
        """``index`` says which of the blocks, or of the column embeddings, gives the weights."""
        session = _session(GRAPHS / f"{step}.onnx")
        names = [given.name for given in session.get_inputs()]
        weights = [self._weight(name, index) for name in names[len(arrays) :]]
        return session.run(None, dict(zip(names, [*arrays, *weights], strict=True)), options)

    def _weight(self, name: str, index: int) -> Array:
        """The graphs name the weights of the first layer, in a network whose keys are not tied."""
        if self._shape.tied_keys:
            name = name.replace(".key.", ".query.")
        return self._tensors[name if self._shape.looped else name.replace(".0.", f".{index}.")]

    def begin(self, labels: Array, classes: Array) -> Array:
        return self._run("begin", labels, classes)[0]

    def read_columns(
        self, layer: int, tokens: Array, cells: Array, squares: Array, columns: Columns
    ) -> tuple[ColumnMemory, Array]:
        *memory, own_share = self._run(
            "read_columns", tokens, cells, squares, *columns, index=layer // 2
        )
        return ColumnMemory(*memory), own_share

    def embed(self, tokens: Array, cells: Array, memory: ColumnMemory) -> Array:
        return self._run("embed", tokens, cells, *memory)[0]

    def read_rows(self, layer: int, tokens: Array) -> RowMemory:
        return RowMemory(*self._run("read_rows", tokens, index=layer))

    def update(
        self, layer: int, tokens: Array, memory: RowMemory, unseen: Array
    ) -> tuple[Array, Array]:
        tokens, weights = self._run(self._update, tokens, *memory, unseen, index=layer)
        return tokens, weights

    def decode(self, tokens: Array) -> tuple[Array, Array]:
        logits, quantiles = self._run("decode", tokens)
        return logits, quantiles

    @contextmanager
    def predicting(self) -> Iterator[Map]:
        with worker_threads() as each:
            yield each
        self._empty_the_arena()

    def _empty_the_arena(self) -> None:
        """onnxruntime gives memory back only at the end of a run, so this runs one token."""
        options = _onnxruntime().RunOptions()
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        token, unseen = np.zeros((1, 1, self._shape.width), np.float32), np.zeros((1, 0), np.int64)
        self._run(self._update, token, *self.read_rows(0, token), unseen, options=options)

    def from_numpy(self, x: np.ndarray) -> Array:
        return x

    def to_numpy(self, x: Array) -> np.ndarray:
        return x
