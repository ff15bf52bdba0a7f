"""The two kinds of layer in the row network.

Each first ``read``s the context into a memory, then updates any rows from that memory. Query rows
therefore never see each other, and the context is read once however many queries follow. A context
row is kept from seeing itself, so that it meets the same evidence as a query row would.

Shapes: B tasks, N context rows, R any rows, F columns, K channels, H heads, E width.
"""

import math
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from tabscope.models.builtin import kernels
from tabscope.models.builtin.cells import CHANNELS, FACTS, SHAPES, CellEncoder
from tabscope.models.builtin.kernels import Linear, product

Keys = Literal["alike", "apart", "tied"]

_GROUPS, _GROUP_WIDTH, _COLUMN_WIDTH = 3, 12, 64
_ROWS_AT_ONCE = 256  # bounds the attention scores held in memory


def normalise(x: Tensor) -> Tensor:
    """Layer normalisation without parameters. A CPU's kernel is quicker when it is given some."""
    width = x.shape[-1:]
    return functional.layer_norm(x, width, x.new_ones(width), x.new_zeros(width))


class ColumnMemory(NamedTuple):
    """What each cell channel adds to a row's token."""

    embedding: Tensor  # (B, F * K, E)
    offset: Tensor  # (B, 1, E)


class ColumnEmbedding(nn.Module):
    """A linear embedding of a row's cells, whose weights are set by the context.

    Each channel is correlated with a projection of the context's tokens. From those correlations a
    small network decides how loudly to embed the channel, and how much of them to pass on.
    """

    def __init__(self, width: int, first: bool) -> None:
        super().__init__()
        self.value = Linear(width, _GROUPS * _GROUP_WIDTH, bias=False)
        self.describe = Linear(FACTS + 2 * CHANNELS * _GROUPS, _COLUMN_WIDTH)
        self.compare = Linear(3 * _COLUMN_WIDTH, _COLUMN_WIDTH)
        self.gates = Linear(_COLUMN_WIDTH, CHANNELS * (_GROUPS + 1))
        self.summary = Linear(2 * _COLUMN_WIDTH, width)
        self.out = Linear(_GROUPS * _GROUP_WIDTH, width, bias=False)
        self.loudness = nn.Parameter(torch.tensor(1.0 if first else 0.2))
        nn.init.zeros_(self.gates.weight)
        nn.init.zeros_(self.summary.weight)
        with torch.no_grad():  # start from the rank and the value, with little of the waves
            bias = self.gates.bias.view(CHANNELS, _GROUPS + 1)
            bias.fill_(-1.5)
            bias[[0, SHAPES]] = 0.0

    def read(
        self, tokens: Tensor, cells: CellEncoder, directions: Tensor
    ) -> tuple[ColumnMemory, Tensor]:
        """The memory of context tokens (B, N, E), and what each contributes to its own update.

        ``directions`` (MAX_COLUMNS, K, E) are the channels'.
        """
        rows, columns = tokens.shape[1], cells.active.shape[1]
        value = self.value(normalise(tokens))
        value = (value - value.mean(1, keepdim=True)).unflatten(-1, (_GROUPS, -1))
        moments = product(value.flatten(2).mT, cells.context.mT).mT.float() / rows
        moments = moments.reshape(-1, columns, CHANNELS, _GROUPS, _GROUP_WIDTH)
        variance = value.float().square().sum(-1).mean(1)[:, None, None] + 1e-4
        explained = (moments.square().sum(-1) / variance).flatten(2)
        evidence = [cells.facts, (explained * rows).log1p() / 2, 3 * (explained + 1e-5).sqrt()]

        active = cells.active[..., None]
        column = functional.gelu(self.describe(torch.cat(evidence, -1))) * active
        mean = column.sum(1, keepdim=True) / active.sum(1, keepdim=True).clamp(min=1)
        table = torch.cat([mean, column.amax(1, keepdim=True).clamp(min=0)], -1)
        both = torch.cat([column, table.expand(-1, columns, -1)], -1)
        column = column + functional.gelu(self.compare(both))
        gates = self.gates(column).float().unflatten(-1, (CHANNELS, _GROUPS + 1))

        volume = functional.softplus(gates[..., 0]) * active
        power = (volume.square() * cells.energy).sum((1, 2), keepdim=True)
        volume = self.loudness * volume * (power + 1e-4).rsqrt()
        passed = 2 * gates[..., 1:].sigmoid() / cells.redundancy[..., None, None].sqrt()
        embedding = self.out((moments * passed[..., None]).flatten(3))
        embedding = embedding + volume[..., None] * directions[:columns]
        leverage = product(cells.squares, passed.flatten(1, 2).mT) / rows
        own_share = self.out((leverage[..., None] * value).flatten(2))
        return ColumnMemory(embedding.flatten(1, 2), self.summary(table)), own_share

    def forward(
        self, tokens: Tensor, cells: Tensor, memory: ColumnMemory, own_share: Tensor | None = None
    ) -> Tensor:
        """Update tokens (B, R, E) from their cells (B, R, F * K), less a context's own share."""
        update = product(cells, memory.embedding.mT) + memory.offset
        return tokens + (update if own_share is None else update - own_share)


class RowMemory(NamedTuple):
    """The context's keys and values."""

    centre: Tensor  # (B, 1, E)
    keys: Tensor  # (B, H, N, E / H)
    values: Tensor  # (B, H, N, E / H)


def _written_out(
    queries: Tensor, memory: RowMemory, own: bool, attention: list[Tensor] | None
) -> Tensor:
    """What queries (B, H, R, E / H) read: (B, R, H, E / H).

    The fused kernel gives no weights, and in bfloat16 on a CPU takes three times as long.
    """
    if memory.keys.shape[1] > 1 and attention is None and kernels.takes_onednn(queries):
        # One head at a time, so that its scores stay in the processor's cache.
        heads = zip(*(whole.split(1, 1) for whole in (queries, *memory[1:])), strict=True)
        return torch.cat(
            [_written_out(q, RowMemory(memory.centre, k, v), own, None) for q, k, v in heads], 2
        )
    parts, weights = [], []
    for index, part in enumerate(queries.split(_ROWS_AT_ONCE, dim=2)):
        scores = product(part, memory.keys)
        if own:
            scores.detach().diagonal(index * _ROWS_AT_ONCE, -2, -1).fill_(-1e30)
        scores = scores.softmax(-1)
        parts.append(product(scores, memory.values.mT).transpose(1, 2))
        if attention is not None:
            weights.append(scores.mean(1))
    if attention is not None:
        attention.append(torch.cat(weights, 1))
    return torch.cat(parts, 1)


class Block(nn.Module):
    """Attention to the context rows, then a feed-forward layer.

    A score is minus the squared distance from query to key, times a sharpness that each row sets
    for itself. If ``keys`` is ``"alike"``, queries and keys start from one projection, so at first a
    row looks at its likes; if ``"tied"`` they keep to one. A ``gated`` block scales its update by a
    function of the context's mean token.
    """

    def __init__(self, width: int, heads: int, keys: Keys = "alike", gated: bool = False) -> None:
        super().__init__()
        self.heads = heads
        self.query = Linear(width, width - heads, bias=False)
        self.key = None if keys == "tied" else Linear(width, width - heads, bias=False)
        self.value = Linear(width, width, bias=False)
        self.sharpness = Linear(width, heads)
        self.out = Linear(width, width, bias=False)
        self.up = Linear(width, 2 * width)
        self.down = Linear(2 * width, width, bias=False)
        nn.init.orthogonal_(self.query.weight)
        if self.key and keys == "alike":
            self.key.load_state_dict(self.query.state_dict())
        self.gate = Linear(width, width) if gated else None
        for silent in filter(None, (self.sharpness, self.out, self.down, self.gate)):
            nn.init.zeros_(silent.weight)

    def _split(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def read(self, tokens: Tensor) -> RowMemory:
        """Read context tokens (B, N, E)."""
        normal = normalise(tokens)
        centre = normal.mean(1, keepdim=True)
        keys = self._split((self.key or self.query)(normal - centre))
        # -|q - k|²/2 is q·k - |k|²/2 up to a term that the softmax ignores.
        keys = torch.cat([keys, (keys * keys).sum(-1, keepdim=True).to(keys.dtype) / -2], -1)
        return RowMemory(centre, keys, self._split(self.value(normal)).contiguous())

    def forward(
        self, tokens: Tensor, memory: RowMemory, own: bool, attention: list[Tensor] | None = None
    ) -> Tensor:
        """Update tokens (B, R, E); ``own`` marks the context.

        The weights (B, R, N), averaged over heads, are added to ``attention`` if it is given.
        """
        normal = normalise(tokens)
        rows, depth = memory.keys.shape[2:]
        sharpness = self._split(3 * (self.sharpness(normal) / 3).tanh()).exp()
        queries = functional.pad(self._split(self.query(normal - memory.centre)), (0, 1), value=1)
        queries = queries * (sharpness * (4 * math.log1p(rows) / depth)).to(queries.dtype)
        if self.training and kernels.on_gpu(tokens):
            others = ~torch.eye(rows, dtype=torch.bool, device=tokens.device) if own else None
            read = kernels.fused_attention(queries, memory.keys, memory.values, others)
            read = read.transpose(1, 2)
        else:
            read = _written_out(queries, memory, own, attention)
        mixed = tokens + self.out(read.flatten(2))
        updated = mixed + self.down(functional.gelu(self.up(normalise(mixed))))
        if self.gate is None:
            return updated
        return tokens + 2 * self.gate(memory.centre).sigmoid() * (updated - tokens)
