"""What the adapters share: where an estimator comes from, and hooks that cannot outlive a run."""

import copy
import hashlib
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from safetensors import SafetensorError
from sklearn.base import ClassifierMixin
from torch import Tensor, nn

from tabscope.core.errors import InputError
from tabscope.models.prediction import Prediction
from tabscope.models.protocol import Capture, Context, Identity, Trace, check_capture

_FINE_TUNED = (
    "finetuned_inference_classifier_",
    "finetuned_inference_regressor_",
    "_final_estimator_",
)
_LIBRARY_ERRORS = (
    ValueError, RuntimeError, OSError, KeyError, TypeError, AssertionError, EOFError, IndexError,
    pickle.UnpicklingError, SafetensorError,
)  # fmt: skip


@dataclass
class Recorder:
    """Keeps the first state that each layer gives: that of an ensemble's first member."""

    capture: Capture
    context_rows: int
    query_rows: int
    thinking_rows: int = 0
    states: dict[int, np.ndarray] = field(default_factory=dict)
    attention: dict[int, np.ndarray] = field(default_factory=dict)

    def keep(self, layer: int, rows: Tensor) -> None:
        """Slice, then copy, a state (rows, width) or (rows, tokens, width) whose label is last."""
        if layer in self.states:
            return
        before = len(rows) - self.query_rows - self.thinking_rows
        if before <= 0 or (self.capture.scope != "query" and before != self.context_rows):
            raise InputError(
                f"The model's blocks saw {len(rows):,} rows, which are not the context and the "
                "query. Turn off any row subsampling in the estimator."
            )
        if self.capture.scope == "query":
            rows = rows[-self.query_rows :]
        else:
            rows = rows[self.thinking_rows : -self.query_rows]
        if rows.ndim == 3:
            rows = rows[:, :-1].mean(1) if self.capture.scope == "context_feature" else rows[:, -1]
        # A copy, because in memory-saving mode the next block overwrites this tensor.
        self.states[layer] = rows.detach().to("cpu", torch.float32, copy=True).numpy()

    def trace(self, prediction: Prediction) -> Trace:
        """What was recorded while the prediction was made."""
        if not self.states:
            raise InputError("The model answered without running its blocks, so it has no states.")
        attention = np.stack(list(self.attention.values())) if self.attention else None
        return Trace(prediction, np.stack(list(self.states.values())), attention)


@contextmanager
def watching(
    blocks: Sequence[nn.Module], rows: Callable[[Any, Any], Tensor], recorder: Recorder
) -> Iterator[None]:
    """Record ``rows(inputs, output)`` after each block."""
    with ExitStack() as hooks:
        for layer, block in enumerate(blocks):

            def hook(_: nn.Module, inputs: Any, output: Any, layer: int = layer) -> None:
                recorder.keep(layer, rows(inputs, output))

            hooks.enter_context(block.register_forward_hook(hook))
        yield


class LibraryModel(ABC):
    """A model of an outside library: from its hub, from a file, or from the user's estimator."""

    name: str
    regresses = True
    max_classes: int | None = None
    max_context: int | None = None

    def __init__(self, path: Path | None = None, estimator: Any = None) -> None:
        self.path, self.notes = path, list[str]()
        tuned = [getattr(estimator, name) for name in _FINE_TUNED if hasattr(estimator, name)]
        if tuned:
            estimator = tuned[0]
            self.notes.append(
                "The weights were fine-tuned, and stay frozen here. If they were tuned on these "
                "context rows, cross-validation may flatter them."
            )
        elif "Finetuned" in type(estimator).__name__:
            raise InputError("Fit this fine-tuning estimator first: tabscope trains no weights.")
        self.own = estimator is not None
        self._templates: dict[bool, Any] = {}
        if self.own:
            self._templates[isinstance(estimator, ClassifierMixin)] = self.detached(estimator)

    def condition(self, context: Context, seed: int) -> "LibraryPredictor":
        """Fit a copy of the estimator."""
        classify = bool(context.classes)
        if self.own and classify not in self._templates:
            task, kind = (
                ("classification", "regressor") if classify else ("regression", "classifier")
            )
            raise InputError(f"The task is {task}, and the estimator is a {kind}. Check --task.")
        with self.explained(), torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)  # TabDPT reduces wide tables by an unseeded PCA
            if classify not in self._templates:
                self._templates[classify] = self.by_name(classify)
            return LibraryPredictor(
                self, self.fitted(self._templates[classify], context), context, seed
            )

    def independent(self, context: Context) -> tuple[Self, nn.Module]:
        """A twin with weights of its own, and the network that holds them."""
        twin = copy.copy(self)
        twin._templates = {True: self.detached(self.condition(context, 0).estimator)}
        return twin, twin.network(twin.condition(context, 0).estimator)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the library's refusals, of weights or of a table, into one message."""
        try:
            yield
        except InputError:
            raise
        except _LIBRARY_ERRORS as error:
            source = f" with the weights {self.path}" if self.path else ""
            hint = "" if self._templates else f" Without a network, pass {self.name}:PATH."
            reason = str(error).strip().partition("\n")[0] or type(error).__name__
            raise InputError(
                f"{self.name} failed{source}: {reason}{'' if self.path else hint}"
            ) from error

    def table(self, x: np.ndarray, categorical: np.ndarray) -> Any:
        """Rows as the library expects them: categories as text, in the order of their codes."""
        if not categorical.any():
            return x.copy()
        frame = pd.DataFrame(x.copy())
        for column in np.flatnonzero(categorical):
            names = [np.nan if np.isnan(code) else f"c{code:07.0f}" for code in x[:, column]]
            frame[column] = pd.Series(names, dtype=object)
        return frame

    def identity(self, estimator: Any) -> Identity:
        """A hash of the tensors in use, whatever file they came from."""
        digest = hashlib.sha256()
        for name, tensor in sorted(self.network(estimator).state_dict().items()):
            digest.update(name.encode() + tensor.detach().cpu().float().numpy().tobytes())
        notes = list(self.notes)
        if (members := self.members(estimator)) > 1:
            notes.append(f"The prediction averages {members} members; the topology is the first's.")
        licence = self.licence(estimator)
        if self.path or self.own:
            licence = f"your own weights; if they derive from the published ones: {licence}"
        return Identity(digest.hexdigest(), licence, tuple(notes))

    def has_cell_tokens(self, estimator: Any) -> bool:
        """Whether the blocks hold one token per cell, not one per row."""
        return False

    def check_size(self, estimator: Any, rows: int, features: int) -> None:  # noqa: B027
        """Refuse a run that would not fit in memory."""

    @abstractmethod
    def by_name(self, classify: bool) -> Any:
        """A plain, single-member estimator on ``path``, or on the published weights."""

    @abstractmethod
    def detached(self, estimator: Any) -> Any:
        """A copy of the user's estimator, with its settings and the weights that it holds."""

    @abstractmethod
    def fitted(self, template: Any, context: Context) -> Any:
        """A copy of ``template`` fitted on the context."""

    @abstractmethod
    def predict(self, estimator: Any, table: Any, classify: bool, seed: int) -> Prediction:
        """The library's own prediction."""

    @abstractmethod
    def watch(self, estimator: Any, recorder: Recorder) -> AbstractContextManager[None]:
        """Hook the blocks for the length of a ``with``."""

    @abstractmethod
    def logits(self, network: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        """Differentiable logits for the rows of x (rows, features) after the labelled ones."""

    @abstractmethod
    def network(self, estimator: Any) -> nn.Module:
        """The fitted estimator's network."""

    @abstractmethod
    def members(self, estimator: Any) -> int:
        """How many passes a prediction averages."""

    @abstractmethod
    def licence(self, estimator: Any) -> str:
        """The licence of the published weights of this architecture."""


@dataclass(frozen=True)
class LibraryPredictor:
    """A fitted estimator of an outside library."""

    model: LibraryModel
    estimator: Any
    context: Context
    seed: int

    def identity(self) -> Identity:
        """The weights in use."""
        return self.model.identity(self.estimator)

    def run(self, x: np.ndarray, capture: Capture | None = None) -> Trace:
        """Predict rows through the library, with hooks on its blocks if states are wanted."""
        model, rows = self.model, len(self.context.y)
        check_capture(capture, model.name, cell_tokens := model.has_cell_tokens(self.estimator))
        if capture and capture.attention and not cell_tokens:
            raise InputError(f"The attention of this {model.name} model cannot be read.")
        model.check_size(self.estimator, rows + len(x), x.shape[1])
        recorder = Recorder(capture, rows, len(x)) if capture else None
        table, classify = model.table(x, self.context.categorical), bool(self.context.classes)
        with (
            model.explained(),
            torch.random.fork_rng(devices=[]),
            model.watch(self.estimator, recorder) if recorder else nullcontext(),
        ):
            torch.manual_seed(self.seed)
            prediction = model.predict(self.estimator, table, classify, self.seed)
        return recorder.trace(prediction) if recorder else Trace(prediction)
