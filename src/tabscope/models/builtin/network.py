"""The row network: one token per row, labels on the context's tokens, and a head on the query's."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from tabscope.core.prediction import QUANTILES
from tabscope.models.builtin.cells import CHANNELS, MAX_COLUMNS, CellEncoder, PlainEncoder
from tabscope.models.builtin.layers import (
    Block,
    ColumnEmbedding,
    ColumnMemory,
    Keys,
    RowMemory,
    normalise,
)

MAX_CLASSES = 10


@dataclass
class ContextMemory:
    """All that the network keeps of a context."""

    cells: CellEncoder | PlainEncoder
    classes: Tensor  # (B,), 0 for regression
    columns: list[ColumnMemory]
    rows: list[RowMemory]
    states: list[Tensor]  # the context's tokens after each block, if asked for


def _label_channels(y: Tensor, classes: Tensor) -> Tensor:
    """(B, N, MAX_CLASSES + 2): a one-hot class, or a standardised value and its rank."""
    regression = (classes == 0)[:, None]
    one_hot = functional.one_hot(y.masked_fill(regression, 0).long(), MAX_CLASSES)
    ordered = y.sort(-1).values
    rank = torch.searchsorted(ordered, y) + torch.searchsorted(ordered, y, right=True)
    value = torch.stack([y.clamp(-8, 8) / 2, (rank / y.shape[1] - 1) / 2], -1)
    return torch.cat([one_hot * ~regression[..., None], value * regression[..., None]], -1)


class RowNetwork(nn.Module):
    """A transformer over rows. Cells enter before the first block and again before every other.

    In a ``plain`` one they enter once, through a fixed linear map as in TabDPT, so attention is the
    only path from the context's labels to a query. A ``looped`` one has one block for every layer.
    """

    def __init__(
        self,
        width: int,
        layers: int,
        heads: int,
        *,
        plain: bool = False,
        tied_keys: bool = False,
        looped: bool = False,
        gated: bool = False,
    ) -> None:
        super().__init__()
        self.layers, self.plain = layers, plain
        distinct = 1 if looped else layers
        keys: Keys = "tied" if tied_keys else "apart" if plain else "alike"
        self.directions = nn.Parameter(torch.randn(MAX_COLUMNS, 1 if plain else CHANNELS, width))
        self.label = nn.Linear(MAX_CLASSES + 2, width, bias=False)
        self.task = nn.Embedding(MAX_CLASSES + 1, width)
        self.embeddings = nn.ModuleList(
            ColumnEmbedding(width, first=layer == 0) for layer in range(0, distinct, 2) if not plain
        )
        self.blocks = nn.ModuleList(Block(width, heads, keys, gated) for _ in range(distinct))
        self.hidden = nn.Linear(width, 2 * width)
        self.head = nn.Linear(3 * width, MAX_CLASSES + 1 + QUANTILES)
        nn.init.normal_(self.label.weight, std=0.5)
        nn.init.normal_(self.task.weight, std=0.02)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def _stack(self) -> Iterator[tuple[Any, Any]]:
        """Each layer's column embedding, if it has one, and its block."""
        embeddings, blocks = cycle(self.embeddings), cycle(self.blocks)
        for layer in range(self.layers):
            yield None if layer % 2 else next(embeddings, None), next(blocks)

    def _projected(self, cells: Tensor) -> Tensor:
        """Columns past ``MAX_COLUMNS`` use the directions again."""
        columns = cells.shape[-1]
        return cells @ self.directions[:, 0].repeat(columns // MAX_COLUMNS + 1, 1)[:columns]

    def read(
        self, x: Tensor, y: Tensor, categorical: Tensor, classes: Tensor, keep_states: bool = False
    ) -> ContextMemory:
        """Read contexts x (B, N, F) with class numbers or standardised values y (B, N)."""
        labels = _label_channels(y.contiguous(), classes)
        with torch.autocast(x.device.type, enabled=False):
            cells = PlainEncoder(x) if self.plain else CellEncoder(x, categorical, labels)
        cells.context = cells.context.to(working_type(x))
        memory = ContextMemory(cells, classes, [], [], [])
        tokens = self.label(labels) + self.task(classes)[:, None].to(cells.context.dtype)
        if self.plain:
            tokens = tokens + self._projected(cells.context)
        for layer, (embedding, block) in enumerate(self._stack()):
            if embedding:
                assert isinstance(cells, CellEncoder)
                columns, own_share = embedding.read(tokens, cells, self.directions)
                memory.columns.append(columns)
                tokens = embedding(tokens, cells.context, columns, own_share)
            memory.rows.append(block.read(tokens))
            if keep_states or layer < self.layers - 1:  # nothing reads the last update
                tokens = block(tokens, memory.rows[-1], own=True)
            if keep_states:
                memory.states.append(tokens)
        del cells.context  # it is large, and no query needs it
        if isinstance(cells, CellEncoder):
            del cells.squares
        return memory

    def states(
        self, memory: ContextMemory, x: Tensor, attention: list[Tensor] | None = None
    ) -> list[Tensor]:
        """The tokens (B, M, E) of query rows x (B, M, F) after each block."""
        with torch.autocast(x.device.type, enabled=False):
            cells = memory.cells.encode(x)
        cells = cells.to(working_type(x))
        tokens = self.task(memory.classes)[:, None].to(cells.dtype)
        if self.plain:
            tokens = tokens + self._projected(cells)
        states = []
        for layer, (embedding, block) in enumerate(self._stack()):
            if embedding:
                tokens = embedding(tokens, cells, memory.columns[layer // 2])
            tokens = block(tokens, memory.rows[layer], own=False, attention=attention)
            states.append(tokens)
        return states

    def decode(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Class logits (B, M, MAX_CLASSES) and unsorted quantiles (B, M, QUANTILES)."""
        with torch.autocast(tokens.device.type, enabled=False):
            normal = normalise(tokens.float())
            output = self.head(torch.cat([normal, functional.gelu(self.hidden(normal))], -1))
        logits, centre, offsets = output.split([MAX_CLASSES, 1, QUANTILES], -1)
        return logits, (centre + offsets) / 2

    def forward(
        self, x: Tensor, y: Tensor, categorical: Tensor, classes: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Predict the rows of x (B, N + M, F) that follow the N labelled ones."""
        rows = y.shape[1]
        memory = self.read(x[:, :rows], y, categorical, classes)
        return self.decode(self.states(memory, x[:, rows:])[-1])


def working_type(x: Tensor) -> torch.dtype:
    """The type of autocast, if that is on."""
    device = x.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype
