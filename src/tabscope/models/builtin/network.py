"""The row network: one token per row, labels on the context's tokens, and a head on the query's.

This is its one definition. After changing a step, here or in ``layers``, run ``make graphs``.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tabscope.core.prediction import QUANTILES
from tabscope.core.threads import Map
from tabscope.models.builtin.cells import (
    CHANNELS,
    LABEL_CHANNELS,
    MAX_CLASSES,
    MAX_COLUMNS,
    Columns,
    label_channels,
)
from tabscope.models.builtin.layers import Block, ColumnEmbedding, Keys, normalise
from tabscope.models.builtin.stack import ColumnMemory, RowMemory, Stack


class RowNetwork(Stack, nn.Module):
    """The steps of a ``Stack`` in torch. A ``looped`` one has one block for every layer."""

    package = "torch"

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
        self.label = nn.Linear(LABEL_CHANNELS, width, bias=False)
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

    def _block(self, layer: int) -> Any:
        return self.blocks[layer % len(self.blocks)]

    def rows_at_once(self) -> int:
        return sys.maxsize // 2 if self._block(0).fuses() else super().rows_at_once()

    def begin(self, labels: Tensor, classes: Tensor) -> Tensor:
        tokens = self.label(labels)
        return tokens + self.task(classes)[:, None].to(tokens.dtype)

    def read_columns(
        self, layer: int, tokens: Tensor, cells: Tensor, squares: Tensor, columns: Columns
    ) -> tuple[ColumnMemory, Tensor]:
        embedding = self.embeddings[layer // 2 % len(self.embeddings)]
        directions = self.directions[: columns.active.shape[1]]
        return embedding(tokens, cells, squares, columns, directions)

    def embed(self, tokens: Tensor, cells: Tensor, memory: ColumnMemory) -> Tensor:
        update = cells @ memory.embedding
        return tokens + (update + memory.offset.to(update.dtype))

    def read_rows(self, layer: int, tokens: Tensor) -> RowMemory:
        return self._block(layer).read(tokens)

    def update(
        self, layer: int, tokens: Tensor, memory: RowMemory, unseen: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self._block(layer)(tokens, memory, unseen)

    def decode(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(tokens.device.type, enabled=False):
            normal = normalise(tokens.float())
            output = self.head(torch.cat([normal, functional.gelu(self.hidden(normal))], -1))
        logits, centre, offsets = output.split([MAX_CLASSES, 1, QUANTILES], -1)
        return logits, (centre + offsets) / 2

    def forward(
        self, x: Tensor, y: Tensor, categorical: Tensor, classes: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Predict the rows of x (B, N + M, F) that follow the N labelled ones."""
        rows, dtype, encoder = y.shape[1], working_type(x), self.encoder()
        with torch.autocast(x.device.type, enabled=False):
            labels = label_channels(y.contiguous(), classes)
            context = encoder.fit(x[:, :rows], categorical, labels).to(dtype)
            query = encoder.encode(x[:, rows:]).to(dtype)
        memory = self.read(encoder, context, labels, classes)
        return self.decode(self.states(memory, query)[-1])

    @contextmanager
    def predicting(self) -> Iterator[Map]:
        with torch.no_grad():
            yield map

    def from_numpy(self, x: np.ndarray) -> Tensor:
        return torch.from_numpy(x).to(self.directions.device)

    def to_numpy(self, x: Tensor) -> np.ndarray:
        return x.cpu().numpy()


def working_type(x: Tensor) -> torch.dtype:
    """The type of autocast, if that is on."""
    device = x.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype
