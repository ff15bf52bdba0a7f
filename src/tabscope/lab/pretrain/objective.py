"""The training loss and the optimisers that lower it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tabscope.lab.pretrain.muon import Muon
from tabscope.lab.pretrain.settings import Settings

_REGRESSION_WEIGHT = 4.0  # brings the pinball loss to about the size of the cross-entropy
_WARM_UP, _DECAY = 0.02, 0.6


def task_losses(logits: Tensor, quantiles: Tensor | None, y: Tensor, classes: Tensor) -> Tensor:
    """The loss (B,) on each task's query labels y (B, M): cross-entropy, or pinball loss."""
    regression = classes == 0
    absent = torch.arange(logits.shape[-1], device=y.device) >= classes.clamp(min=1)[:, None]
    logits = logits.float().masked_fill(absent[:, None], -1e4)
    labels = y.masked_fill(regression[:, None], 0).long()
    losses = functional.cross_entropy(logits.mT, labels, reduction="none").mean(1)
    if quantiles is None:
        return losses
    count = quantiles.shape[-1]
    levels = (torch.arange(count, device=y.device) + 0.5) / count
    miss = y.clamp(-10, 10)[..., None] - quantiles
    pinball = (miss * (levels - (miss < 0).float())).mean((1, 2))
    return torch.where(regression, _REGRESSION_WEIGHT * pinball, losses)


def make_optimisers(
    network: nn.Module, settings: Settings, bfloat16: bool
) -> list[torch.optim.Optimizer]:
    """Muon for the hidden weight matrices and AdamW for the rest."""
    hidden, rest = list[Tensor](), list[Tensor]()
    for name, parameter in network.named_parameters():
        inner = name.startswith(("blocks.", "embeddings.", "hidden.", "tabpfn.blocks."))
        is_matrix = parameter.ndim == 2 and min(parameter.shape) >= 16
        (hidden if inner and is_matrix else rest).append(parameter)
    rate = settings.learning_rate
    return [
        Muon(hidden, rate, settings.weight_decay, torch.bfloat16 if bfloat16 else torch.float32),
        torch.optim.AdamW(rest, rate, betas=(0.9, 0.98), weight_decay=0.0, fused=True),
    ]


def rate_factor(done: float) -> float:
    """The share of the full learning rate: a short rise, a plateau, then a straight fall."""
    return min(1.0, 0.05 + done / _WARM_UP, 0.01 + (1 - done) / _DECAY)
