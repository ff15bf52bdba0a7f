"""The computations that are best done in one way on a CPU, and in another on a GPU."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

# Not cuDNN's, which plans afresh for every shape.
_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_HAS_ONEDNN = hasattr(torch.ops.mkldnn, "_linear_pointwise")
_LARGEST_BATCH = 65_535  # CUDA's limit on a side of a kernel's grid
_SHORTEST_FOR_FLASH = 64  # keys: on a GPU it pads them to 128, and the next backend to 64
_MOST_WRITTEN_OUT = 2**25  # scores, which every block holds until the backward pass
_ROOT_ITERATIONS = 16  # enough for eigenvalues down to a ten-thousandth of the norm


def on_gpu(x: Tensor) -> bool:
    """Whether to take a GPU's way with this tensor."""
    return not x.is_cpu


def takes_onednn(x: Tensor) -> bool:
    """Whether to multiply by oneDNN. torch's usual library, MKL, runs at half its speed on AMD's
    processors. It has no backward pass here, so it serves predictions only.
    """
    plain = not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
    return _HAS_ONEDNN and plain and x.is_cpu and x.dtype == torch.float32


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``functional.linear``, in the quickest way."""
    if takes_onednn(x):
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return functional.linear(x, weight, bias)


def product(a: Tensor, b: Tensor) -> Tensor:
    """a @ bᵀ, in the quickest way. The leading axes of the two are the same."""
    if not takes_onednn(a):
        return a @ b.mT
    if b.shape[:-2].numel() == 1:
        return linear(a, b.reshape(b.shape[-2:]))
    return torch.stack([product(own, other) for own, other in zip(a, b, strict=True)])


class Linear(nn.Linear):
    """torch's, by ``linear``."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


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
    if on_gpu(q) or q.dtype != torch.bfloat16:
        return fused_attention(q, k, v)
    if q.shape[:3].numel() * k.shape[2] > _MOST_WRITTEN_OUT:
        return fused_attention(q.float(), k.float(), v.float()).to(q.dtype)
    return (q @ k.mT).softmax(-1) @ v


def inverse_root(matrices: Tensor) -> Tensor:
    """Inverse square roots of definite matrices (B, F, F), by coupled Newton-Schulz iterations."""
    identity = torch.eye(matrices.shape[1], dtype=matrices.dtype, device=matrices.device)
    scale = matrices.norm(dim=(1, 2), keepdim=True)
    root, inverse = matrices / scale, identity.expand_as(matrices)
    for _ in range(_ROOT_ITERATIONS):
        step = torch.baddbmm(identity, inverse, root, beta=1.5, alpha=-0.5)
        root, inverse = root @ step, step @ inverse
    return inverse * scale.rsqrt()
