"""A researcher's own torch network, as a ``Network``."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tabscope.core.arrays import as_array, is_tensor, without_batch
from tabscope.core.errors import InputError, counted, whole_number
from tabscope.core.extras import require
from tabscope.core.fingerprint import reachable
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.models.protocol import (
    OWN_LICENCE,
    Capture,
    Identity,
    MissingStatesError,
    Trace,
    check_capture,
    check_states,
)

if TYPE_CHECKING:
    from torch import Tensor, nn


class TorchModel:
    """Any torch network that learns in context, to trace, audit or study.

    It runs without gradients, seeded, and in evaluation mode, and is left as it was.

    Args:
        predict: ``predict(x_context, y_context, x_query)`` gives class probabilities (query rows,
            classes), or one value for each query row. It is given tensors of the layers' precision,
            on their device: the columns (rows, features), unscaled, and the classes as int64 from
            0, or the values as floats.
        layers: The modules to follow, in order. Each one's output, or the first of a tuple, is
            (rows, width) or (rows, tokens, width) with the label's token last, and ends with the
            query's rows. It may have an axis for a batch of one. List a module once for each time
            that it runs.
        name: What reports and results call it.
        max_classes: How many classes it tells apart at once. More are predicted in several passes.
        max_context: The most context rows that it reads. A longer context is sampled.
        takes_gaps: Whether to give it NaN for a gap. Otherwise it gets the context's mean.

    Example:
        >>> import tabscope, torch
        >>> from sklearn.datasets import load_iris
        >>> embed = torch.nn.Linear(4, 16)
        >>> def predict(x_context, y_context, x_query):
        ...     rows = embed(torch.cat([x_context, x_query]))
        ...     distances = torch.cdist(rows[len(x_context) :], rows[: len(x_context)])
        ...     return (-distances).softmax(1) @ torch.nn.functional.one_hot(y_context).float()
        >>> iris = load_iris(as_frame=True).frame
        >>> model = tabscope.TorchModel(predict, [embed])
        >>> tabscope.trace(iris[::2], "target", iris[1::2], model, task="classification").states.shape
        (1, 75, 16)
    """

    regresses = True
    takes_any_columns = False  # its first layer may be of a fixed width, so none is added

    def __init__(
        self,
        predict: Callable[["Tensor", "Tensor", "Tensor"], Any],
        layers: Iterable["nn.Module"],
        *,
        name: str = "TorchModel",
        max_classes: int | None = None,
        max_context: int | None = None,
        takes_gaps: bool = False,
    ) -> None:
        module = require("torch", "lab").nn.Module
        if not callable(predict):
            raise InputError("predict must be a function of x_context, y_context and x_query.")
        self.predict, self.layers = predict, list(layers) if np.iterable(layers) else []
        if not self.layers or not all(isinstance(layer, module) for layer in self.layers):
            raise InputError("layers must be a list of torch modules, such as a network's blocks.")
        if not isinstance(name, str) or not name:
            raise InputError(f"name must be some text, not {name!r}.")
        self.name, self.takes_gaps = name, takes_gaps
        self.max_classes = _limit("max_classes", max_classes)
        self.max_context = _limit("max_context", max_context)

    def condition(self, context: Sample, seed: int) -> "TorchPredictor":
        """Keep the ``context``, which is read again, under the ``seed``, for each prediction."""
        torch = require("torch", "lab")
        found = reachable([self.layers, self.predict])
        modules = [part for part in found if isinstance(part, torch.nn.Module)]
        weights = [part for part in found if isinstance(part, torch.nn.Parameter)]
        return TorchPredictor(self, context, seed, modules, weights)


def _limit(name: str, value: int | None) -> int | None:
    return None if value is None else whole_number(name, value, 2)


@dataclass(frozen=True)
class TorchPredictor:
    """A ``TorchModel`` with its context, and all the modules and weights that it can reach."""

    model: TorchModel
    context: Sample
    seed: int
    modules: list["nn.Module"]
    weights: list["Tensor"]

    def identity(self) -> Identity:
        """A hash of the weights and stored buffers, and a note if gaps were filled."""
        from tabscope.models.adapters.base import imputation_notes

        stored = [t for module in self.modules for t in module.state_dict(keep_vars=True).values()]
        digest = hashlib.sha256()
        for tensor in {id(t): t for t in (*self.weights, *stored) if is_tensor(t)}.values():
            digest.update(as_array("A weight", tensor).tobytes())
        notes = [] if self.model.takes_gaps else imputation_notes(self.model.name, self.context.x)
        return Identity(digest.hexdigest(), OWN_LICENCE, tuple(notes), packages=("torch",))

    def check(self, rows: int, capture: Capture | None = None) -> None:
        """Only the outputs of the layers can be followed."""
        if capture and capture.attention:
            raise MissingStatesError(f"The attention of {self.model.name} cannot be read.")
        check_capture(capture, self.model.name, cell_tokens=False)

    def run(self, x: np.ndarray, capture: Capture | None = None) -> Trace:
        """Predict rows, with hooks on the layers if states are wanted."""
        self.check(len(x), capture)
        outputs: dict[nn.Module, list[np.ndarray]] = defaultdict(list)

        def keep(layer: "nn.Module", _: object, output: object) -> None:
            outputs[layer].append(self._rows(layer, output))

        with self._running(), ExitStack() as hooks:
            for layer in dict.fromkeys(self.model.layers if capture else ()):
                hooks.enter_context(layer.register_forward_hook(keep))
            answer = self.model.predict(*self._tensors(x))
        prediction = self._prediction(answer, len(x))
        if capture is None:
            return Trace(prediction)
        return Trace(prediction, self._states(outputs, len(x), capture.scope))

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Run the network alone, and turn whatever it raises into one message."""
        import torch

        from tabscope.models.exclusive import seeded

        with seeded(self.seed, self._like().device), torch.no_grad(), ExitStack() as restore:
            # torch's fused transformer layer is not used under a hook, and rounds in another way.
            fused = torch.backends.mha.get_fastpath_enabled()
            restore.callback(torch.backends.mha.set_fastpath_enabled, fused)
            torch.backends.mha.set_fastpath_enabled(False)
            for module in self.modules:
                restore.callback(setattr, module, "training", module.training)
                module.training = False
            try:
                yield
            except InputError:
                raise
            except Exception as error:  # the caller's code may raise anything
                reason = str(error).strip().partition("\n")[0]
                raise InputError(
                    f"{self.model.name} failed with {type(error).__name__}: {reason}"
                ) from error

    def _like(self) -> "Tensor":
        """A tensor of the precision and device that the network works in."""
        import torch

        return next((w for w in self.weights if w.is_floating_point()), torch.zeros(0))

    def _tensors(self, x: np.ndarray) -> list["Tensor"]:
        """The arguments of ``predict``: copies, which it may change."""
        like, columns = self._like().detach(), [self.context.x, x]
        if not self.model.takes_gaps:
            means = np.ma.masked_invalid(self.context.x).mean(0).filled(0)
            columns = [np.where(np.isnan(part), means, part) for part in columns]
        x_context, x_query = (like.new_tensor(np.ascontiguousarray(part)) for part in columns)
        like_y = like.new_zeros(0).long() if self.context.classes else like
        return [x_context, like_y.new_tensor(np.ascontiguousarray(self.context.y)), x_query]

    def _prediction(self, answer: object, rows: int) -> Prediction:
        name, classes = self.model.name, self.context.classes
        given = as_array(f"What {name} predicts", answer).astype(float)
        shape = given.shape
        if shape in ((rows,), (1, rows)):
            given = given.reshape(rows, 1)
        given = without_batch(given)
        is_table = given.ndim == 2 and len(given) == rows
        if not classes:
            if not is_table or given.shape[1] != 1:
                raise InputError(
                    f"The task is regression, so {name} must predict one value for each of the "
                    f"{rows:,} query rows. It gave the shape {shape}."
                )
            return Prediction.of_values(given[:, 0])
        if is_table and given.shape[1] == 1 and classes == 2:
            given = np.column_stack([1 - given, given])
        if not is_table or given.shape[1] < classes:
            raise InputError(
                f"{name} must predict probabilities of the shape ({rows}, {classes}), and gave "
                f"{shape}. If it has a fixed number of classes, pass max_classes."
            )
        if Prediction(given).impossible_rows().any():
            raise InputError(
                f"{name} must predict probabilities. If it gives logits, add a softmax."
            )
        return Prediction(
            given[:, :classes]
        ).clipped()  # a head may have more classes than the task

    def _rows(self, layer: "nn.Module", output: object) -> np.ndarray:
        """A copy of a layer's output, as (rows, width)."""
        first = output[0] if isinstance(output, tuple | list) and output else output
        name = f"The output of layer {self.model.layers.index(layer)}"
        state = as_array(name, first)
        shape = state.shape
        state = without_batch(state)
        if state.ndim == 3:
            state = state[:, -1]
        if state.ndim != 2:
            raise InputError(f"{name} must have the shape (rows, width), not {shape}.")
        check_states(len(self.model.layers), *state.shape)
        return state.astype(np.float32)

    def _states(
        self, outputs: dict["nn.Module", list[np.ndarray]], queries: int, scope: str
    ) -> np.ndarray:
        """The scope's rows, as (layers, points, width). Zeros pad a narrower layer."""
        layers, given = self.model.layers, len(self.context.y)
        for layer, listed in Counter(layers).items():
            runs = outputs[layer]
            if listed == 1 and [len(rows) for rows in runs] == [given, queries]:
                runs[:] = [np.concatenate(runs)]  # it read the context, and then the query
            if len(runs) != listed:
                raise InputError(
                    f"Layer {layers.index(layer)} ran {counted(len(runs), 'time')}, and is listed "
                    f"{counted(listed, 'time')}. List a module once for each time that predict "
                    "calls it, and give it the whole query at once."
                )
        needed, points = (queries, queries) if scope == "query" else (given + queries, given)
        states = []
        for index, layer in enumerate(layers):
            rows = outputs[layer].pop(0)
            if len(rows) < needed:
                wanted = "the query's" if scope == "query" else "the context's and then the query's"
                raise MissingStatesError(
                    f"The output of layer {index} has {counted(len(rows), 'row')}, and must end "
                    f"with {wanted}: {needed:,}."
                )
            states.append(rows[-needed:][:points])
        width = max(state.shape[1] for state in states)
        return np.stack([np.pad(state, ((0, 0), (0, width - state.shape[1]))) for state in states])
