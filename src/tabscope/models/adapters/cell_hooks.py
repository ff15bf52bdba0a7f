"""Hooks inside the blocks of TabPFN v2.x, which hold one token per cell.

When memory is short a block calls its parts chunk by chunk, so each hook gathers chunks until it
has seen the whole of the first member's tensor.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from tabscope.models.adapters.base import Recorder

_NORMS = ("layernorm_mha1", "layernorm_mha2", "layernorm_mlp")


class _Gatherer:
    """Joins the chunks of one part at a time."""

    def __init__(self, hooks: ExitStack, first_block: nn.Module) -> None:
        self.rows = self.tokens = 0
        self._chunks: list[Tensor] = []
        hooks.enter_context(first_block.register_forward_pre_hook(self._note_shape))

    def _note_shape(self, _: nn.Module, inputs: Any) -> None:
        self.rows, self.tokens = inputs[0][0].shape[-3:-1]  # the block empties this list

    def add(self, chunk: Tensor, length: int) -> Tensor | None:
        """The whole tensor, once its chunks come to ``length``."""
        self._chunks.append(chunk.clone())
        if sum(map(len, self._chunks)) < length:
            return None
        whole, self._chunks = torch.cat(self._chunks)[:length], []
        return whole


def _hook_each(hooks: ExitStack, modules: list[nn.Module], hook: Callable[..., None]) -> None:
    for layer, module in enumerate(modules):
        hooks.enter_context(module.register_forward_hook(partial(hook, layer)))


@contextmanager
def watching_sub_blocks(blocks: nn.ModuleList, recorder: Recorder) -> Iterator[None]:
    """Record after feature attention, row attention and the MLP, each of which ends in a norm."""

    def hook(layer: int, _: nn.Module, __: Any, output: Tensor) -> None:
        rows, tokens = gatherer.rows, gatherer.tokens
        if (
            layer not in recorder.states
            and (flat := gatherer.add(output, rows * tokens)) is not None
        ):
            by_column = flat.view(tokens, rows, -1).transpose(0, 1)  # as row attention has them
            recorder.keep(layer, by_column if layer % 3 == 1 else flat.view(rows, tokens, -1))

    with ExitStack() as hooks:
        gatherer = _Gatherer(hooks, blocks[0])
        _hook_each(hooks, [getattr(block, name) for block in blocks for name in _NORMS], hook)
        yield


@contextmanager
def watching_attention(blocks: nn.ModuleList, recorder: Recorder) -> Iterator[None]:
    """Record the attention of the query's label tokens. The fused kernels return no weights."""
    over_rows, queries = recorder.capture.attention == "rows", recorder.query_rows

    def hook(layer: int, attention: Any, inputs: Any, _: Any) -> None:
        if layer in recorder.attention:
            return
        x = gatherer.add(inputs[0], gatherer.tokens if over_rows else gatherer.rows)
        if x is None:
            return
        heads = (attention.num_heads, attention.head_dim)
        label = x[-1, -queries:] if over_rows else x[-queries:, -1]
        q = attention.q_projection(label).unflatten(-1, heads) / attention.head_dim**0.5
        if over_rows:  # query rows use the first key head with every query head
            k = attention.k_projection(x[-1, :-queries]).unflatten(-1, heads)[:, 0]
            weights = (q @ k.T).softmax(-1)[..., recorder.thinking_rows :]
        else:
            k = attention.k_projection(x[-queries:]).unflatten(-1, heads)
            weights = torch.einsum("mhd,mthd->mht", q, k).softmax(-1)
        recorder.attention[layer] = weights.mean(1).detach().float().cpu().numpy()

    name = (
        "per_column_attention_between_cells"
        if over_rows
        else "per_sample_attention_between_features"
    )
    with ExitStack() as hooks:
        gatherer = _Gatherer(hooks, blocks[0])
        _hook_each(hooks, [getattr(block, name) for block in blocks], hook)
        yield
