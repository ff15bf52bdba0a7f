"""The two kinds of layer in the row network.

Their graphs are exported with no size fixed, so they take every size from a tensor's shape.

Shapes: B tasks, N context rows, R any rows, F columns, K channels, H heads, E width.
"""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import Linear, functional

from tabscope.models.builtin import arrays, kernels
from tabscope.models.builtin.cells import CHANNELS, FACTS, SHAPES, Columns
from tabscope.models.builtin.stack import ColumnMemory, RowMemory

Keys = Literal["alike", "apart", "tied"]

_GROUPS, _GROUP_WIDTH, _COLUMN_WIDTH = 3, 12, 64
_HIDDEN = -1e30  # a score that gets no weight


def normalise(x: Tensor) -> Tensor:
    """Layer normalisation without parameters. A CPU's kernel is quicker when it is given some."""
    width = x.shape[-1:]
    return functional.layer_norm(x, width, x.new_ones(width), x.new_zeros(width))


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

    def forward(
        self, tokens: Tensor, cells: Tensor, squares: Tensor, columns: Columns, directions: Tensor
    ) -> tuple[ColumnMemory, Tensor]:
        """The memory of context tokens (B, N, E), and what each contributes to its own update.

        ``cells`` and their ``squares`` are (B, N, F * K), and the channels' ``directions`` (F, K, E).
        """
        rows, count = tokens.shape[1], columns.active.shape[1]
        value = self.value(normalise(tokens))
        value = (value - value.mean(1, keepdim=True)).unflatten(-1, (_GROUPS, -1))
        moments = (value.flatten(2).mT @ cells).mT.float() / rows
        moments = moments.reshape(-1, count, CHANNELS, _GROUPS, _GROUP_WIDTH)
        variance = value.float().square().sum(-1).mean(1)[:, None, None] + 1e-4
        explained = (moments.square().sum(-1) / variance).flatten(2)
        evidence = [columns.facts, (explained * rows).log1p() / 2, 3 * (explained + 1e-5).sqrt()]

        active = columns.active[..., None]
        column = functional.gelu(self.describe(torch.cat(evidence, -1))) * active
        mean = column.sum(1, keepdim=True) / active.sum(1, keepdim=True).clamp(min=1)
        table = torch.cat([mean, column.amax(1, keepdim=True).clamp(min=0)], -1)
        both = torch.cat([column, table.expand(-1, count, -1)], -1)
        column = column + functional.gelu(self.compare(both))
        gates = self.gates(column).float().unflatten(-1, (CHANNELS, _GROUPS + 1))

        volume = functional.softplus(gates[..., 0]) * active
        power = (volume.square() * columns.energy).sum((1, 2), keepdim=True)
        volume = self.loudness * volume * (power + 1e-4).rsqrt()
        passed = 2 * gates[..., 1:].sigmoid() / columns.redundancy[..., None, None].sqrt()
        embedding = self.out((moments * passed[..., None]).flatten(3))
        embedding = embedding + volume[..., None] * directions
        leverage = squares @ passed.flatten(1, 2) / rows
        own_share = self.out((leverage[..., None] * value).flatten(2))
        return ColumnMemory(embedding.flatten(1, 2), self.summary(table)), own_share


def _hide(scores: Tensor, unseen: Tensor) -> None:
    """Take each row's ``unseen`` keys (R, 0 or 1) out of its scores (B, H, R, N), in place."""
    if scores.dtype == torch.bfloat16:  # scatter would copy them all to float32, and back
        scores[:, :, torch.arange(len(unseen), device=unseen.device)[:, None], unseen] = _HIDDEN
    else:  # this becomes one operation of a graph
        scores.scatter_(-1, unseen.expand(*scores.shape[:3], -1), _HIDDEN)


class Block(nn.Module):
    """Attention to the context rows, then a feed-forward layer.

    A score is minus the squared distance from query to key, times a sharpness that each row sets
    for itself. If ``keys`` is ``"alike"``, queries and keys start from one projection, so at first a
    row looks at its likes; if ``"tied"`` they keep to one. A ``gated`` block scales its update by a
    function of the context's mean token.
    """

    def __init__(self, width: int, heads: int, keys: Keys = "alike", gated: bool = False) -> None:
        super().__init__()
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
        heads = self.sharpness.weight.shape[0]
        return x.unflatten(-1, (heads, -1)).transpose(1, 2)

    def read(self, tokens: Tensor) -> RowMemory:
        """Read context tokens (B, N, E)."""
        normal = normalise(tokens)
        centre = normal.mean(1, keepdim=True)
        keys = self._split((self.key or self.query)(normal - centre))
        # -|q - k|²/2 is q·k - |k|²/2 up to a term that the softmax ignores.
        keys = torch.cat([keys, (keys * keys).sum(-1, keepdim=True).to(keys.dtype) / -2], -1)
        return RowMemory(centre, keys, self._split(self.value(normal)).contiguous())

    def fuses(self) -> bool:
        """Whether attention is one kernel. That gives no weights, and is slow on a CPU."""
        return self.training and arrays.on_gpu(self.query.weight)

    def forward(
        self, tokens: Tensor, memory: RowMemory, unseen: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """See ``Stack.update``."""
        normal = normalise(tokens)
        rows, depth = memory.keys.shape[2:]
        scale = 4 * tokens.new_full((), rows, dtype=torch.float32).log1p() / depth
        sharpness = self._split(3 * (self.sharpness(normal) / 3).tanh()).exp()
        queries = functional.pad(self._split(self.query(normal - memory.centre)), (0, 1), value=1)
        queries = queries * (sharpness * scale).to(queries.dtype)
        if self.fuses():
            seen = unseen != torch.arange(rows, device=tokens.device) if unseen.numel() else None
            read, weights = kernels.fused_attention(queries, memory.keys, memory.values, seen), None
        else:
            scores = queries @ memory.keys.mT
            _hide(scores.detach(), unseen)
            weights = scores.softmax(-1)
            read = weights @ memory.values
        mixed = tokens + self.out(read.transpose(1, 2).flatten(2))
        updated = mixed + self.down(functional.gelu(self.up(normalise(mixed))))
        if self.gate is not None:
            updated = tokens + 2 * self.gate(memory.centre).sigmoid() * (updated - tokens)
        return updated, weights
