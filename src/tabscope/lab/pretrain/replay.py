"""A step's kernels, recorded once for each shape of batch and then replayed as a CUDA graph.

A step has thousands of small kernels. Launched one by one, they keep a GPU waiting for Python.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from tabscope.lab.pretrain.batches import Tensors

Pass = Callable[[Tensors], Tensor]


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    batch: Tensors  # where it reads
    result: Tensor  # where it writes


class Replayed:
    """Stands for ``work``, which must never wait for the GPU, nor replace a tensor that it keeps.

    The recordings share their memory, so a result lasts only until the next call.
    """

    def __init__(self, work: Pass) -> None:
        self._work, self._pool = work, torch.cuda.graph_pool_handle()
        self._recordings: dict[tuple[int, ...], _Recording | None] = {}

    def __call__(self, batch: Tensors) -> Tensor:
        shape = (*batch.x.shape, batch.context)
        if shape not in self._recordings:  # this sets up what cannot be set up while recording
            self._recordings[shape] = None
            return self._work(batch)
        recording = self._recordings[shape] = self._recordings[shape] or self._record(batch)
        for place, tensor in zip(recording.batch[:-1], batch[:-1], strict=True):
            place.copy_(tensor)
        recording.graph.replay()
        return recording.result

    def _record(self, batch: Tensors) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        # Another thread may be pinning the next batch's memory.
        with torch.cuda.graph(graph, self._pool, capture_error_mode="thread_local"):
            result = self._work(batch)
        return _Recording(graph, batch, result)
