"""Attention in training, which is best done in one way on a CPU and in another on a GPU."""

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from tabscope.models.builtin import arrays

# Not cuDNN's, which plans afresh for every shape.
_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_LARGEST_BATCH = 65_535  # CUDA's limit on a side of a kernel's grid
_SHORTEST_FOR_FLASH = 64  # keys: on a GPU it pads them to 128, and the next backend to 64
_MOST_WRITTEN_OUT = 2**25  # scores, which every block holds until the backward pass


def fused_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
    """softmax(q kᵀ) v, of tensors (batch, heads, sequence, depth), where ``mask`` is true."""
    if len(q) > _LARGEST_BATCH:
        parts = zip(*(tensor.split(_LARGEST_BATCH) for tensor in (q, k, v)), strict=True)
        return torch.cat([fused_attention(a, b, c, mask) for a, b, c in parts])
    short = not k.is_cpu and k.shape[2] < _SHORTEST_FOR_FLASH
    with sdpa_kernel(_BACKENDS[1:] if short else _BACKENDS):
        return functional.scaled_dot_product_attention(q, k, v, mask, scale=1.0)


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """The same with no mask, in the quickest way. A CPU's fused kernel is slow in bfloat16."""
    if arrays.on_gpu(q) or q.dtype != torch.bfloat16:
        return fused_attention(q, k, v)
    if q.shape[:3].numel() * k.shape[2] > _MOST_WRITTEN_OUT:
        return fused_attention(q.float(), k.float(), v.float()).to(q.dtype)
    return (q @ k.mT).softmax(-1) @ v
