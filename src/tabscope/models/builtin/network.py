"""The row network: one token per row, labels on the context's tokens, and a head on the query's."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from tabscope.models.builtin.cells import CellEncoder
from tabscope.models.builtin.layers import (
    Block,
    ColumnEmbedding,
    ColumnMemory,
    RowMemory,
    channel_directions,
    normalise,
)
from tabscope.models.prediction import QUANTILES

MAX_CLASSES = 10


@dataclass
class Reading:
    """All that the network keeps of a context."""

    cells: CellEncoder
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
    """A transformer over rows. Cells enter before the first block and again before every other."""

    def __init__(self, width: int, layers: int, heads: int) -> None:
        super().__init__()
        self.directions = channel_directions(width)
        self.label = nn.Linear(MAX_CLASSES + 2, width, bias=False)
        self.task = nn.Embedding(MAX_CLASSES + 1, width)
        self.embeddings = nn.ModuleList(
            ColumnEmbedding(width, first=layer == 0) for layer in range(0, layers, 2)
        )
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(layers))
        self.hidden = nn.Linear(width, 2 * width)
        self.head = nn.Linear(3 * width, MAX_CLASSES + 1 + QUANTILES)
        nn.init.normal_(self.label.weight, std=0.5)
        nn.init.normal_(self.task.weight, std=0.02)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def read(
        self, x: Tensor, y: Tensor, categorical: Tensor, classes: Tensor, keep_states: bool = False
    ) -> Reading:
        """Read contexts x (B, N, F) with class numbers or standardised values y (B, N)."""
        labels = _label_channels(y.contiguous(), classes)
        with torch.autocast(x.device.type, enabled=False):
            cells = CellEncoder(x, categorical, labels)
        cells.context = cells.context.to(_working_type(x))
        reading = Reading(cells, classes, [], [], [])
        tokens = self.label(labels) + self.task(classes)[:, None].to(cells.context.dtype)
        for layer, block in enumerate(self.blocks):
            assert isinstance(block, Block)
            if layer % 2 == 0:
                embedding = self.embeddings[layer // 2]
                assert isinstance(embedding, ColumnEmbedding)
                columns = embedding.read(tokens, cells, self.directions)
                reading.columns.append(columns)
                tokens = embedding(tokens, cells.context, columns, own=True)
            reading.rows.append(block.read(tokens))
            if keep_states or layer < len(self.blocks) - 1:  # nothing reads the last update
                tokens = block(tokens, reading.rows[-1], own=True)
            if keep_states:
                reading.states.append(tokens)
        return reading

    def states(
        self, reading: Reading, x: Tensor, attention: list[Tensor] | None = None
    ) -> list[Tensor]:
        """The tokens (B, M, E) of query rows x (B, M, F) after each block."""
        with torch.autocast(x.device.type, enabled=False):
            cells = reading.cells.encode(x)
        cells = cells.to(_working_type(x))
        tokens = self.task(reading.classes)[:, None].to(cells.dtype)
        states = []
        for layer, block in enumerate(self.blocks):
            if layer % 2 == 0:
                columns = reading.columns[layer // 2]
                tokens = self.embeddings[layer // 2](tokens, cells, columns, own=False)
            tokens = block(tokens, reading.rows[layer], own=False, attention=attention)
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
        reading = self.read(x[:, :rows], y, categorical, classes)
        return self.decode(self.states(reading, x[:, rows:])[-1])


def _working_type(x: Tensor) -> torch.dtype:
    device = x.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype
