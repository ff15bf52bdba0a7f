"""Put a trained cell network inside a wider one, which then predicts as it did.

A wide token is the narrow one several times over, which layer normalisation does not notice. The
added heads, channels and hidden units keep their fresh weights, and at first write nothing.
"""

from typing import Any

import torch
from torch import Tensor, nn


@torch.no_grad()
def widen(narrow: Any, wide: Any) -> None:
    """Overwrite the fresh ``CellNetwork`` ``wide``, whose heads are no fewer and no shallower."""
    old, new = narrow.tabpfn, wide.tabpfn
    copies = new.emsize // old.emsize
    for name in ("feature_group_embedder", "target_embedder"):
        for given, own in zip(*(getattr(n, name).parameters() for n in (old, new)), strict=True):
            own.copy_(torch.cat([given] * copies))
    _column_embeddings(old, new, copies)
    for given, own in zip(old.blocks, new.blocks, strict=True):
        for name in ("per_sample_attention_between_features", "per_column_attention_between_cells"):
            _attention(getattr(given, name), getattr(own, name), copies)
        _hidden_layer(given.mlp, own.mlp, copies)
    _hidden_layer(old.output_projection, new.output_projection, 1)


def _reads(given: Tensor, own: nn.Linear, units: Tensor) -> None:
    """Have these units read the mean of a token's copies.

    The fresh weights stay where they cancel over the copies, or those would always learn alike.
    """
    fresh = own.weight[units].unflatten(1, (-1, given.shape[1]))
    shares = given[:, None] / fresh.shape[1] + (fresh - fresh.mean(1, keepdim=True)) / 2
    own.weight[units] = shares.flatten(1)


def _writes(given: Tensor, own: nn.Linear, units: Tensor, copies: int) -> None:
    own.weight.zero_()[:, units] = given.repeat(copies, 1)


def _hidden_layer(given: Any, own: Any, copies: int) -> None:
    units = torch.arange(given[0].out_features)
    _reads(given[0].weight, own[0], units)
    _writes(given[2].weight, own[2], units, copies)
    for index in (0, 2):
        if (bias := given[index].bias) is not None:
            own[index].bias[: len(bias)] = bias


def _attention(given: Any, own: Any, copies: int) -> None:
    heads = torch.arange(given.num_heads * own.head_dim).view(given.num_heads, -1)
    units = heads[:, : given.head_dim].flatten()
    rescaled = given.q_projection.weight * (own.head_dim / given.head_dim) ** 0.5
    _reads(rescaled, own.q_projection, units)
    own.q_projection.weight[heads[:, given.head_dim :]] = 0
    _reads(given.k_projection.weight, own.k_projection, units)
    _reads(given.v_projection.weight, own.v_projection, units)
    _writes(given.out_projection.weight, own.out_projection, units, copies)


def _column_embeddings(old: Any, new: Any, copies: int) -> None:
    """They are a linear map of noise that changes with the width, so only the first can be kept."""
    columns, layer = new.emsize // 8, new.feature_positional_embedding_embeddings
    wanted = old.add_column_embeddings(torch.zeros(columns, old.emsize)).repeat(1, copies)
    layer.bias.copy_(old.feature_positional_embedding_embeddings.bias.repeat(copies))
    layer.weight.copy_(
        (new.column_noise(columns, wanted.device).pinverse() @ (wanted - layer.bias)).T
    )
