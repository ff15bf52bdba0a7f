"""Muon in a precision of our choosing.

``torch.optim.Muon`` always multiplies in bfloat16. On a CPU without instructions for that, its step
takes several times as long as the forward and backward passes together. This is the same update,
with ``adjust_lr_fn="match_rms_adamw"``, applied to all matrices of one shape at once.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _ITERATIONS, _POLYNOMIAL = 0.95, 5, (3.4445, -4.7750, 2.0315)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Newton-Schulz iterations, which bring the singular values of (count, m, n) near to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    first, third, fifth = _POLYNOMIAL
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=third, alpha=fifth), x, beta=first
        )
    return x


class Muon(torch.optim.Optimizer):
    """Steps along the orthogonalised Nesterov momentum of each matrix."""

    def __init__(
        self, matrices: list[Tensor], rate: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(matrices, {"lr": rate, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update every matrix that has a gradient."""
        (group,), alike = self.param_groups, defaultdict(list)
        for matrix in group["params"]:
            if matrix.grad is not None:
                if not (state := self.state[matrix]):
                    state["momentum_buffer"] = torch.zeros_like(matrix)
                alike[matrix.shape].append(matrix)
        for shape, matrices in alike.items():  # a GPU waits for each call, so they are few
            gradients = [matrix.grad for matrix in matrices]
            momenta = [self.state[matrix]["momentum_buffer"] for matrix in matrices]
            torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
            ahead = torch.stack(torch._foreach_lerp(gradients, momenta, _MOMENTUM))
            updates = _orthogonalised(ahead.to(self._dtype)).to(ahead.dtype).contiguous()
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(
                matrices, updates.unbind(), alpha=-group["lr"] * 0.2 * max(shape) ** 0.5
            )
