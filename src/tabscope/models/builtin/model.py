"""The row network as a ``Network``."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import torch

from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.models.builtin.cells import MAX_COLUMNS
from tabscope.models.builtin.network import MAX_CLASSES, ContextMemory, RowNetwork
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

MAX_CONTEXT = 4096
_CELLS_AT_ONCE = 100_000
_TILE = 32  # rows are padded to a multiple, as a lone row would be rounded differently


@dataclass
class RowModel:
    """Runs in float32 on the device of its weights, in one pass, with nothing random."""

    name: str
    weights: Weights
    regresses: bool = True
    max_classes: int | None = MAX_CLASSES
    max_context: int | None = MAX_CONTEXT

    def condition(self, context: Sample, seed: int) -> "RowPredictor":
        """Read the context once."""
        return RowPredictor(self, context)

    def independent(self, context: Sample) -> tuple["RowModel", torch.nn.Module]:
        """A twin with weights of its own, and the network that holds them."""
        network = copy.deepcopy(self.weights.network)
        return replace(
            self, weights=replace(self.weights, network=network, sha256="fine-tuned")
        ), network

    def logits(self, network: torch.nn.Module, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """Differentiable logits for the rows of x (rows, features) after the labelled ones."""
        numbers = torch.zeros(1, x.shape[1], dtype=torch.bool, device=x.device)
        return network(x[None], y[None], numbers, y.max().long()[None] + 1)[0][0]


class RowPredictor:
    """Holds a context's keys and values."""

    row_by_row = True  # query rows never see each other

    def __init__(self, model: RowModel, context: Sample) -> None:
        assert isinstance(model.weights.network, RowNetwork)
        self._model, self._network, self._context = model, model.weights.network, context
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
        self._memory = self._read(keep_states=False)

    def identity(self) -> Identity:
        """The weights, and a note if not every feature could be used."""
        notes = self._model.weights.notes(self._model.name)
        if (features := self._context.x.shape[1]) > MAX_COLUMNS and not self._network.plain:
            notes += (
                f"{self._model.name} reads {MAX_COLUMNS} features, so it kept those of the "
                f"{features:,} that say most about the target in the context.",
            )
        weights, temperature = self._model.weights, 1.0 if self._context.classes else None
        return Identity(weights.sha256, weights.licence, notes, temperature)

    def check(self, rows: int, capture: Capture | None = None) -> None:
        """Only the query's states grow with its size."""
        check_capture(capture, self._model.name, cell_tokens=False)
        if capture and capture.scope == "query":
            check_states(self._network.layers, rows, self._network.task.embedding_dim)

    @torch.no_grad()
    def run(self, x: np.ndarray, capture: Capture | None = None) -> Trace:
        """Predict rows, a few at a time."""
        self.check(len(x), capture)
        states, outputs, attention = None, [], []
        if keep := capture is not None and capture.scope == "query":
            shape = (self._network.layers, len(x), self._network.task.embedding_dim)
            states = np.empty(shape, np.float32)
        elif capture:
            states = torch.cat(self._read(keep_states=True).states).cpu().numpy()
        step = min(1024, max(64, _CELLS_AT_ONCE // x.shape[1]))
        for start in range(0, len(x), step):
            weights: list[torch.Tensor] | None = [] if capture and capture.attention else None
            count = len(rows := x[start : start + step])
            padded = self._tensor(np.pad(rows, ((0, -count % _TILE), (0, 0)), "edge"))
            tokens = self._network.states(self._memory, padded, weights)
            attention += [torch.cat(weights)[:, :count].cpu().numpy()] if weights else []
            output = self._network.decode(tokens[-1])[0 if self._context.classes else 1]
            outputs.append(output[0, :count].clone())  # a view would keep both heads' outputs
            if keep and states is not None:
                states[:, start : start + step] = torch.cat(tokens)[:, :count].cpu().numpy()
        prediction = self._prediction(torch.cat(outputs).cpu().double())
        return Trace(prediction, states, np.concatenate(attention, 1) if attention else None)

    def _prediction(self, output: torch.Tensor) -> Prediction:
        if classes := self._context.classes:
            return Prediction(output[:, :classes].softmax(-1).numpy()[:, self._slot])
        quantiles = self._centre + self._spread * np.sort(output.numpy())
        return Prediction(quantiles, quantiles.mean(1))

    def _tensor(self, x: np.ndarray) -> torch.Tensor:
        scaled = np.ascontiguousarray(self._scaling.apply(x))
        return torch.from_numpy(scaled)[None].to(self._network.directions.device)

    @torch.no_grad()
    def _read(self, keep_states: bool) -> ContextMemory:
        x = self._tensor(self._context.x)
        y = torch.tensor(self._y, dtype=torch.float32, device=x.device)[None]
        categorical = torch.tensor(self._context.categorical, device=x.device)[None]
        classes = torch.tensor([self._context.classes], device=x.device)
        return self._network.read(x, y, categorical, classes, keep_states)
