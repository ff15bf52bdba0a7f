"""The row network as a ``Network``."""

from contextlib import AbstractContextManager
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.core.threads import Map, one_blas_thread
from tabscope.models.builtin.arrays import Array
from tabscope.models.builtin.cells import MAX_CLASSES, MAX_COLUMNS, Encoder, label_channels
from tabscope.models.builtin.stack import ROWS_AT_ONCE, ContextMemory, RowMemory, Stack
from tabscope.models.builtin.weights import Weights
from tabscope.models.protocol import (
    Capture,
    Identity,
    Trace,
    check_capture,
    check_memory,
    check_states,
)
from tabscope.models.scaling import Scaling

if TYPE_CHECKING:
    from torch import Tensor, nn

MAX_CONTEXT = 4096
_TILE = 32  # rows are padded to a multiple, as a lone row would be rounded differently

# An audit holds many contexts. Their keys and values are large and quick to make again, so they are
# kept only for the one that was used last.
_last_used: "WeakKeyDictionary[RowPredictor, list[RowMemory]]" = WeakKeyDictionary()


@dataclass
class RowModel:
    """Runs in float32, in one pass, with nothing random."""

    name: str
    weights: Weights
    network: Stack  # with those weights, on onnxruntime or in torch
    regresses: bool = True
    max_classes: int | None = MAX_CLASSES
    max_context: int | None = MAX_CONTEXT

    def condition(self, context: Sample, seed: int) -> "RowPredictor":
        """Read the context once."""
        return RowPredictor(self, context)

    def threads(self) -> AbstractContextManager[object]:
        """It runs nobody else's code, so BLAS is held to one thread."""
        return one_blas_thread()

    def independent(self, context: Sample) -> tuple["RowModel", "nn.Module"]:
        """A twin that runs in torch with weights of its own, and the network that holds them."""
        weights = replace(self.weights, tensors=deepcopy(self.weights.tensors), sha256="fine-tuned")
        network = weights.network.to(self.network.directions.device)
        return replace(self, weights=weights, network=network), network

    def logits(self, network: "nn.Module", x: "Tensor", y: "Tensor") -> "Tensor":
        """Differentiable logits for the rows of x (rows, features) after the labelled ones."""
        categorical = x.new_zeros(1, x.shape[1]).bool()
        return network(x[None], y[None], categorical, y.max().long()[None] + 1)[0][0]


class RowPredictor:
    """Holds what the network made of a context."""

    row_by_row = True  # query rows never see each other

    def __init__(self, model: RowModel, context: Sample) -> None:
        self._model, self._network, self._context = model, model.network, context
        rows, features = context.x.shape
        check_memory(rows * features * 200, "Reading this context", "Leave out some columns.")
        self._scaling = Scaling.fit(context.x)
        if context.classes:
            # Commonest first, so that what the classes are called makes no difference.
            _, first, counts = np.unique(context.y, return_index=True, return_counts=True)
            self._slot = np.lexsort((first, -counts)).argsort()
            self._y = self._slot[context.y.astype(int)]
        else:
            self._centre, self._spread = context.y.mean(), context.y.std()
            self._y = (context.y - self._centre) / (self._spread or 1.0)
        self._encoder = self._network.encoder()
        _last_used.clear()
        memory = self._read(self._encoder, keep_states=False)
        self._tokens = self._by_layer(
            memory.tokens
        )  # in one piece, which leaves no holes around it
        self._memory = memory._replace(tokens=[], rows=[])
        _last_used[self] = memory.rows

    def identity(self) -> Identity:
        """The weights, and a note if not every feature could be used."""
        notes = self._model.weights.notes(self._model.name)
        features = self._context.x.shape[1]
        if features > MAX_COLUMNS and not self._network.plain:
            notes += (
                f"{self._model.name} reads {MAX_COLUMNS} features, so it kept those of the "
                f"{features:,} that say most about the target in the context.",
            )
        weights, temperature = self._model.weights, 1.0 if self._context.classes else None
        packages = (self._network.package,)
        return Identity(weights.sha256, weights.licence, notes, temperature, packages)

    def check(self, rows: int, capture: Capture | None = None) -> None:
        """Only the query's states grow with its size."""
        check_capture(capture, self._model.name, cell_tokens=False)
        if capture and capture.scope == "query":
            check_states(self._network.layers, rows, self._model.weights.shape.width)

    def run(self, x: np.ndarray, capture: Capture | None = None) -> Trace:
        """Predict rows, a few at a time."""
        self.check(len(x), capture)
        network, layers = self._network, self._network.layers
        states = attention = None
        if capture and capture.scope == "query":
            states = np.empty((layers, len(x), self._model.weights.shape.width), np.float32)
        if capture and capture.attention:
            attention = np.empty((layers, len(x), len(self._y)), np.float32)

        def outputs_from(start: int) -> np.ndarray:
            part = slice(start, start + ROWS_AT_ONCE)
            count = len(x[part])
            padded = np.pad(x[part], ((0, -count % _TILE), (0, 0)), "edge")
            cells = self._encoder.encode(self._batch(self._scaling.apply(padded)))
            weights: list[Array] | None = None if attention is None else []
            tokens = network.states(memory, cells, weights)
            if states is not None:
                states[:, part] = self._by_layer(tokens)[:, :count]
            if attention is not None and weights:
                attention[:, part] = self._by_layer(weights)[:, :count]
            logits, quantiles = network.decode(tokens[-1])
            output = network.to_numpy(logits if self._context.classes else quantiles)
            return output[0, :count].astype(float)

        with network.predicting() as each:
            memory = self._whole_memory(each)
            outputs = np.concatenate(list(each(outputs_from, range(0, len(x), ROWS_AT_ONCE))))
        if capture and capture.scope != "query":
            states = self._by_layer(self._read(network.encoder(), keep_states=True).states)
        return Trace(self._prediction(outputs), states, attention)

    def _whole_memory(self, each: Map) -> ContextMemory:
        """The memory with its keys and values."""
        rows = _last_used.get(self)
        if rows is None:
            _last_used.clear()
            layers, tokens = range(len(self._tokens)), map(self._batch, self._tokens)
            rows = list(each(self._network.read_rows, layers, tokens))
            _last_used[self] = rows
        return self._memory._replace(rows=rows)

    def _prediction(self, outputs: np.ndarray) -> Prediction:
        if self._context.classes:
            logits = outputs[:, self._slot]
            odds = np.exp(logits - logits.max(1, keepdims=True))
            return Prediction(odds / odds.sum(1, keepdims=True))
        quantiles = self._centre + self._spread * np.sort(outputs)
        return Prediction(quantiles, quantiles.mean(1))

    def _batch(self, x: np.ndarray) -> Array:
        """A batch of one task, as the network takes it."""
        return self._network.from_numpy(x[None].copy())

    def _by_layer(self, batches: list[Array]) -> np.ndarray:
        return np.concatenate([self._network.to_numpy(batch) for batch in batches])

    def _read(self, encoder: Encoder, keep_states: bool) -> ContextMemory:
        x = self._batch(self._scaling.apply(self._context.x))
        classes = self._batch(np.array(self._context.classes, np.int64))
        with self._network.predicting() as each:
            labels = label_channels(self._batch(self._y.astype(np.float32)), classes)
            cells = encoder.fit(x, self._batch(self._context.categorical), labels)
            return self._network.read(
                encoder, cells, labels, classes, keep_states=keep_states, each=each
            )
