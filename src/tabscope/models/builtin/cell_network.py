"""The cell network: the tabpfn package's v2 architecture, with one feature per token.

tabpfn predicts with it. Training takes the same function by a shorter way, on tokens laid out as
(rows, tasks, columns, width), so that neither kind of attention has to transpose them all.

Shapes: B tasks, N context rows, M query rows, F features, E width.
"""

from functools import cache
from typing import Any

import torch
from tabpfn.architectures import tabpfn_v2
from torch import Tensor, nn
from torch.nn import functional

from tabscope.models.builtin.cells import MAX_CLASSES
from tabscope.models.builtin.kernels import attention
from tabscope.models.builtin.layers import normalise
from tabscope.models.builtin.network import working_type

_REACH = 12  # standard deviations, beyond which TabPFNClassifier tames a cell too


@cache
@torch.inference_mode(False)  # training may follow a prediction
def _column_noise(columns: int, width: int, seed: int, device: torch.device) -> Tensor:
    return torch.randn((columns, width), generator=torch.Generator().manual_seed(seed)).to(device)


class PortableV2(tabpfn_v2.TabPFNV2):  # type: ignore[misc]
    """tabpfn draws its column embeddings anew for each device and type. These are always the same."""

    def column_noise(self, columns: int, device: torch.device) -> Tensor:
        """What the embeddings are a linear map of: (columns, E / 4), as a CPU draws it in float32."""
        return _column_noise(columns, self.emsize // 4, self.seed, device)

    def add_column_embeddings(self, tokens: Tensor) -> Tensor:
        """Add their columns' embeddings to tokens (..., columns, E)."""
        noise = self.column_noise(tokens.shape[-2], tokens.device).to(tokens.dtype)
        return tokens + self.feature_positional_embedding_embeddings(noise)


class CellNetwork(nn.Module):
    """Gives tabpfn's network the call signature of ``RowNetwork``, for the trainer."""

    def __init__(self, width: int, layers: int, heads: int) -> None:
        super().__init__()
        self.config = tabpfn_v2.TabPFNV2Config(
            emsize=width,
            nlayers=layers,
            nhead=heads,
            features_per_group=1,
            max_num_classes=MAX_CLASSES,
            num_buckets=-1,
        )
        self.tabpfn = PortableV2(config=self.config, n_out=MAX_CLASSES)
        self.depth = layers  # the trainer may start with fewer: a fresh block changes nothing

    def forward(
        self, x: Tensor, y: Tensor, categorical: Tensor, classes: Tensor
    ) -> tuple[Tensor, None]:
        """Class logits for the rows of x (B, N + M, F) that follow the N labelled ones.

        Under autocast the blocks, and they alone, run in its type.
        """
        context, dtype = y.shape[1], working_type(x)
        with torch.autocast(x.device.type, enabled=False):
            tokens = self._tokens(x.transpose(0, 1), y.T).to(dtype)
            for index, block in enumerate(self.tabpfn.blocks[: self.depth], 1):
                tokens = _block(block, tokens, context, last=index == self.depth)
            return self.tabpfn.output_projection(tokens[:, :, 0].float()).transpose(0, 1), None

    def _tokens(self, x: Tensor, y: Tensor) -> Tensor:
        """(N + M, B, F + 1, E), from x (N + M, B, F) and y (N, B). The label's token is last."""
        context, gap = len(y), tabpfn_v2.NAN_INDICATOR
        mean = x[:context].nanmean(0)
        reach = _REACH * (x[:context] - mean).square().nanmean(0).sqrt()
        x = x.clamp(mean - reach, mean + reach)
        gaps = x.isnan()
        x = torch.where(gaps, x[:context].nanmean(0).nan_to_num(), x)
        spread = x[:context].std(0)
        x = ((x - x[:context].mean(0)) / spread.masked_fill(spread < 1e-6, 1)).clamp(-100, 100)
        features = self.tabpfn.feature_group_embedder(torch.stack([x, gap * gaps], -1))
        unknown = functional.pad(y.mean(0).ceil()[:, None], (0, 1), value=gap)
        known = functional.pad(y[..., None], (0, 1))
        labels = torch.cat([known, unknown.expand(len(x) - context, -1, -1)])
        labels = self.tabpfn.target_embedder(labels)[:, :, None]
        return torch.cat([self.tabpfn.add_column_embeddings(features), labels], 2)


def _linear(layer: nn.Linear, x: Tensor) -> Tensor:
    return functional.linear(x, layer.weight.to(x.dtype))


def _queries(part: Any, x: Tensor) -> Tensor:
    """The scale of the scores goes into the weights, which are far fewer than the tokens."""
    return functional.linear(x, (part.q_projection.weight * part.head_dim**-0.5).to(x.dtype))


def _block(block: Any, tokens: Tensor, context: int, last: bool) -> Tensor:
    """Of the ``last`` block, only the query's label tokens (M, B, 1, E) are worked out."""
    own = tokens[:, :, -1:] if last else tokens
    tokens = normalise(own + _across(block.per_sample_attention_between_features, own, tokens))
    given, asked = tokens.split([context, len(tokens) - context])
    update = _down(block.per_column_attention_between_cells, given, asked, last)
    tokens = normalise((asked if last else tokens) + update)
    up, _, down = block.mlp
    return normalise(tokens + _linear(down, functional.gelu(_linear(up, tokens))))


def _across(part: Any, own: Tensor, tokens: Tensor) -> Tensor:
    """What ``own`` tokens read from all those of their row."""
    q, k, v = (
        x.flatten(0, 1).unflatten(-1, (part.num_heads, -1)).transpose(1, 2)
        for x in (
            _queries(part, own),
            _linear(part.k_projection, tokens),
            _linear(part.v_projection, tokens),
        )
    )
    return _linear(part.out_projection, attention(q, k, v).transpose(1, 2).reshape(own.shape))


def _down(part: Any, given: Tensor, asked: Tensor, only_asked: bool) -> Tensor:
    """What tokens read from the context's in their column. A query's heads all read the first."""

    def by_head(x: Tensor) -> Tensor:
        return x.view(len(x), -1, part.num_heads, part.head_dim).permute(1, 2, 0, 3)

    def read(rows: Tensor, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        found = attention(q, k, v).reshape(-1, part.num_heads, len(rows), part.head_dim)
        return found.permute(2, 0, 1, 3)

    k, v = by_head(_linear(part.k_projection, given)), by_head(_linear(part.v_projection, given))
    q = by_head(_queries(part, asked)).flatten(1, 2)[:, None]
    parts = [read(asked, q, k[:, :1], v[:, :1])]
    if not only_asked:
        parts.insert(0, read(given, by_head(_queries(part, given)), k, v))
    return _linear(part.out_projection, torch.cat(parts).reshape(-1, *given.shape[1:]))
