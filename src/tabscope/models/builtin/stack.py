"""The order of the row network's steps, whichever library computes them.

``network.RowNetwork`` defines the steps in torch, and ``exported.ExportedNetwork`` runs their graphs
on onnxruntime. Each layer first reads the context into a memory, then updates any rows from that
memory. Query rows therefore never see each other, and the context is read once however many follow.

Shapes: B tasks, N context rows, M query rows, R any rows, F columns, K channels, H heads, E width.
"""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from tabscope.core.threads import Map
from tabscope.models.builtin.arrays import Array
from tabscope.models.builtin.cells import (
    LABEL_CHANNELS,
    MAX_COLUMNS,
    CellEncoder,
    Columns,
    Encoder,
    PlainEncoder,
)

ROWS_AT_ONCE = 256  # bounds the attention scores held in memory


class ColumnMemory(NamedTuple):
    """What each cell channel adds to a row's token."""

    embedding: Array  # (B, F * K, E)
    offset: Array  # (B, 1, E)


class RowMemory(NamedTuple):
    """The context's keys and values."""

    centre: Array  # (B, 1, E)
    keys: Array  # (B, H, N, E / H)
    values: Array  # (B, H, N, E / H)


class ContextMemory(NamedTuple):
    """All that the network makes of a context, by layer."""

    classes: Array  # (B,), 0 for regression
    columns: dict[int, ColumnMemory]  # of the layers before which cells enter
    tokens: list[Array]  # (B, N, E) as each block is given them
    rows: list[RowMemory]  # which follow from those, and are twice their size
    states: list[Array]  # (B, N, E) as each block leaves them, if asked for


class Stack(ABC):
    """A transformer over rows. Cells enter before the first block and again before every other.

    In a ``plain`` one they enter once, through a fixed linear map as in TabDPT, so attention is the
    only path from the context's labels to a query.
    """

    package: str  # which computes the steps
    layers: int
    plain: bool
    directions: Array  # (MAX_COLUMNS, K, E), where each channel points before any context is read

    def encoder(self) -> Encoder:
        """An encoder of the kind that this network reads, not yet fitted."""
        return PlainEncoder() if self.plain else CellEncoder()

    def read(
        self,
        encoder: Encoder,
        cells: Array,
        labels: Array,
        classes: Array,
        *,
        keep_states: bool = False,
        each: Map = map,
    ) -> ContextMemory:
        """Read contexts, from the cells (B, N, F * K) that ``encoder.fit`` gave and their labels.

        A context row is kept from seeing itself, so that it meets the evidence that a query would.
        """
        xp, memory = array_namespace(cells), ContextMemory(classes, {}, [], [], [])
        tokens, squares = self.begin(labels, classes), cells**2
        places, step = xp.arange(cells.shape[1], device=cells.device)[:, None], self.rows_at_once()
        parts = [slice(start, start + step) for start in range(0, len(places), step)]

        def updated(layer: int, part: slice) -> Array:
            own = memory.tokens[layer][:, part]
            return self.update(layer, own, memory.rows[layer], places[part])[0]

        for layer in range(self.layers):
            if isinstance(encoder, CellEncoder) and layer % 2 == 0:
                memory.columns[layer], own_share = self.read_columns(
                    layer, tokens, cells, squares, encoder.columns
                )
                tokens = self.embed(tokens, cells, memory.columns[layer]) - own_share
            elif layer == 0:
                memory.columns[layer] = self._projection(cells.shape[-1])
                tokens = self.embed(tokens, cells, memory.columns[layer])
            memory.tokens.append(tokens)
            memory.rows.append(self.read_rows(layer, tokens))
            if keep_states or layer < self.layers - 1:  # nothing reads the last update
                tokens = xp.concat(list(each(partial(updated, layer), parts)), axis=1)
            if keep_states:
                memory.states.append(tokens)
        return memory

    def states(
        self, memory: ContextMemory, cells: Array, attention: list[Array] | None = None
    ) -> list[Array]:
        """The tokens (B, M, E) after each block, of query rows with these cells (B, M, F * K).

        Each block's weights (B, M, N), averaged over heads, are added to ``attention`` if given.
        """
        xp, (tasks, rows, _) = array_namespace(cells), cells.shape
        unlabelled = xp.zeros((tasks, rows, LABEL_CHANNELS), dtype=xp.float32, device=cells.device)
        unseen = xp.zeros((rows, 0), dtype=xp.int64, device=cells.device)
        tokens, states = self.begin(unlabelled, memory.classes), []
        for layer in range(self.layers):
            if layer in memory.columns:
                tokens = self.embed(tokens, cells, memory.columns[layer])
            tokens, weights = self.update(layer, tokens, memory.rows[layer], unseen)
            states.append(tokens)
            if attention is not None:
                attention.append(weights.mean(1))
        return states

    def _projection(self, columns: int) -> ColumnMemory:
        """A plain network's fixed map. Columns past ``MAX_COLUMNS`` use the directions again."""
        xp, directions = array_namespace(self.directions), self.directions[None, :, 0]
        repeated = xp.concat([directions] * (columns // MAX_COLUMNS + 1), axis=1)
        return ColumnMemory(repeated[:, :columns], xp.zeros_like(directions[:, :1]))

    def rows_at_once(self) -> int:
        """How many of the context's rows are updated together."""
        return ROWS_AT_ONCE

    @abstractmethod
    def begin(self, labels: Array, classes: Array) -> Array:
        """The first tokens (B, R, E) of rows with these label channels, which are 0 in a query."""

    @abstractmethod
    def read_columns(
        self, layer: int, tokens: Array, cells: Array, squares: Array, columns: Columns
    ) -> tuple[ColumnMemory, Array]:
        """The memory of the context's columns, and what each row adds to its own update by it."""

    @abstractmethod
    def embed(self, tokens: Array, cells: Array, memory: ColumnMemory) -> Array:
        """Tokens (B, R, E) with their cells (B, R, F * K) added."""

    @abstractmethod
    def read_rows(self, layer: int, tokens: Array) -> RowMemory:
        """The keys and values of the context's tokens (B, N, E)."""

    @abstractmethod
    def update(
        self, layer: int, tokens: Array, memory: RowMemory, unseen: Array
    ) -> tuple[Array, Array]:
        """Tokens (B, R, E) after a block, and its attention weights (B, H, R, N).

        ``unseen`` holds the context row that each may not attend to (R, 1), or none (R, 0).
        """

    @abstractmethod
    def decode(self, tokens: Array) -> tuple[Array, Array]:
        """Class logits (B, M, MAX_CLASSES) and unsorted quantiles (B, M, QUANTILES)."""

    @abstractmethod
    def predicting(self) -> AbstractContextManager[Map]:
        """A block to predict in. It gives the ``map`` with which to share out the work."""

    @abstractmethod
    def from_numpy(self, x: np.ndarray) -> Array:
        """An array as the steps take it."""

    @abstractmethod
    def to_numpy(self, x: Array) -> np.ndarray:
        """An array that the steps gave."""
