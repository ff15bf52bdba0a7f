"""What the adapters share: where an estimator comes from, and hooks that cannot outlive a run."""

import copy
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np
import pandas as pd
import torch
from sklearn.base import ClassifierMixin
from torch import Tensor, nn

from tabscope.core.errors import InputError, counted
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.models.devices import chosen
from tabscope.models.exclusive import LOCK, seeded
from tabscope.models.protocol import (
    Capture,
    Identity,
    Trace,
    check_capture,
    check_memory,
    check_states,
)
from tabscope.models.relevance import most_relevant

_FINE_TUNED = (
    "finetuned_inference_classifier_",
    "finetuned_inference_regressor_",
    "_final_estimator_",
)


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
    blocks: Iterable[nn.Module], rows: Callable[[Any, Any], Tensor], recorder: Recorder
) -> Iterator[None]:
    """Record ``rows(inputs, output)`` after each block."""
    with ExitStack() as hooks:
        for layer, block in enumerate(blocks):

            def hook(_: nn.Module, inputs: Any, output: Any, layer: int = layer) -> None:
                recorder.keep(layer, rows(inputs, output))

            hooks.enter_context(block.register_forward_hook(hook))
        yield


def _digest(network: nn.Module) -> str:
    """A hash of the tensors in use, whatever file they came from."""
    digest = hashlib.sha256()
    for name, tensor in sorted(network.state_dict().items()):
        digest.update(name.encode() + tensor.detach().cpu().float().numpy().tobytes())
    return digest.hexdigest()


def imputation_notes(name: str, x: np.ndarray) -> list[str]:
    """For a library that fills the gaps of these features with their means."""
    if not (count := int(np.isnan(x).any(0).sum())):
        return []
    return [
        f"{name} fills the gaps in {counted(count, 'feature')} with the mean, so it is not told "
        "which cells were empty."
    ]


class LibraryModel(ABC):
    """A model of an outside library: from its hub, from a file, or from the user's estimator.

    Threads may share one: every call into the library holds ``exclusive.LOCK``.
    """

    name: str
    regresses = True
    max_context: int | None = None
    max_features: int | None = None  # by name or path; the user's estimator is given them all

    def __init__(self, path: Path | None = None, estimator: Any = None) -> None:
        self.path, self.own = path, estimator is not None
        self.device = None if chosen() == "auto" else chosen()  # None leaves it to the library
        self._templates: dict[bool, Any] = {}
        self._tuning_notes: list[str] = []
        tuned = [getattr(estimator, name) for name in _FINE_TUNED if hasattr(estimator, name)]
        if not tuned and "Finetuned" in type(estimator).__name__:
            raise InputError("Fit this fine-tuning estimator first: tabscope trains no weights.")
        with self.calling():
            if tuned:
                self._tuning_notes = [self._tuning_note(estimator, self.network(tuned[0]))]
                estimator = tuned[0]
            if self.own:
                self._templates[isinstance(estimator, ClassifierMixin)] = self.detached(estimator)

    @property
    def max_classes(self) -> int | None:
        """None for a library that has its own way with many classes."""
        return None

    def condition(self, context: Sample, seed: int) -> "LibraryPredictor":
        """Fit a copy of the estimator."""
        template, kept = self.template(bool(context.classes)), None
        features = context.x.shape[1]
        if not self.own and self.max_features and features > self.max_features:
            context = context.keep(kept := most_relevant(context, self.max_features, seed))
        with self.calling(seed):
            estimator = self.fitted(template, context, seed)
        return LibraryPredictor(self, estimator, context, seed, features, kept)

    def template(self, classify: bool) -> Any:
        """The estimator that is copied for each context. The first call may download weights."""
        if self.own and classify not in self._templates:
            task, kind = (
                ("classification", "regressor") if classify else ("regression", "classifier")
            )
            raise InputError(f"The task is {task}, and the estimator is a {kind}. Check --task.")
        with self.calling(hint="" if self.path else f"Without a network, pass {self.name}:PATH."):
            if classify not in self._templates:
                self._templates[classify] = self.by_name(classify)
            return self._templates[classify]

    def independent(self, context: Sample) -> tuple[Self, nn.Module]:
        """A twin with weights of its own, and the network that holds them."""
        twin = copy.copy(self)
        with self.calling():
            twin._templates = {True: self.detached(self.condition(context, 0).estimator)}
        return twin, twin.network(twin.condition(context, 0).estimator)

    @contextmanager
    def calling(self, seed: int = 0, hint: str = "") -> Iterator[None]:
        """Call the library alone and seeded, and turn whatever it raises into one message."""
        try:
            # In a Dask job the library's own joblib calls would go to the cluster, and wait there
            # for threads that are waiting for the lock.
            with seeded(seed), joblib.parallel_config("threading", n_jobs=1):
                yield
        except InputError:
            raise
        except Exception as error:  # the libraries, their hub and its client share no narrower base
            source = f" with the weights {self.path}" if self.path else ""
            reason = self.reason(error).rstrip(".!:") or type(error).__name__
            if isinstance(error, MemoryError) or "memory" in reason:
                hint = "Use fewer rows or columns."
            raise InputError(f"{self.name} failed{source}: {reason}. {hint}".strip()) from error

    def reason(self, error: Exception) -> str:
        """What of the library's message is worth showing, on one line."""
        return str(error).strip().partition("\n")[0]

    def _tuning_note(self, tuner: Any, network: nn.Module) -> str:
        """Early stopping can hand back the very weights that tuning began from."""
        if (path := self.base_weights(tuner)).is_file():
            base = copy.deepcopy(network)
            base.load_state_dict(self.tensors(path))
            if _digest(base) == _digest(network):
                return f"Tuning left the weights unchanged: they are still those of {path.name}."
        return (
            "The weights were fine-tuned, and stay frozen here. If they were tuned on these "
            "context rows, cross-validation may flatter them."
        )

    def table(self, x: np.ndarray, categorical: np.ndarray) -> Any:
        """Rows as the library expects them: categories as text, in the order of their codes."""
        if not categorical.any():
            return x.copy()
        frame = pd.DataFrame(x.copy())
        for column in np.flatnonzero(categorical):
            names = [np.nan if np.isnan(code) else f"c{code:07.0f}" for code in x[:, column]]
            frame[column] = pd.Series(names, dtype=object)
        return frame

    def identity(self, estimator: Any, context: Sample) -> Identity:
        """The weights in use, and what the library does with this context."""
        notes = [*self._tuning_notes, *self.notes(estimator, context)]
        if (members := self.members(estimator)) > 1:
            notes.append(f"The prediction averages {members} members; the topology is the first's.")
        if (temperature := self.temperature(estimator)) not in (None, 1):
            notes.append(
                f"{self.name} ran at a softmax temperature of {temperature:g}, which changes how "
                "confident its predictions are."
            )
        licence = self.licence(estimator)
        if self.path or self.own:
            licence = f"your own weights; if they derive from the published ones: {licence}"
        digest = _digest(self.network(estimator))
        return Identity(digest, licence, tuple(notes), temperature, ("torch", self.name))

    def has_cell_tokens(self, estimator: Any) -> bool:
        """Whether the blocks hold one token per cell, not one per row."""
        return False

    def base_weights(self, tuner: Any) -> Path:
        """The file that a fine-tuning estimator began from, in a library that has them."""
        raise NotImplementedError

    def tensors(self, path: Path) -> Mapping[str, Tensor]:
        """The network's tensors in that file."""
        raise NotImplementedError

    @abstractmethod
    def notes(self, estimator: Any, context: Sample) -> list[str]:
        """What the library silently does to this context, and which of its limits are passed."""

    @abstractmethod
    def temperature(self, estimator: Any) -> float | None:
        """What the logits are divided by, if there is a softmax."""

    @abstractmethod
    def state_shape(self, estimator: Any) -> tuple[int, int]:
        """The number of blocks, and their width."""

    @abstractmethod
    def working_floats(self, estimator: Any, rows: int, features: int) -> int:
        """About how many numbers a prediction holds at once. ``rows`` counts context and query."""

    @abstractmethod
    def by_name(self, classify: bool) -> Any:
        """A plain, single-member estimator on ``path``, or on the published weights."""

    @abstractmethod
    def detached(self, estimator: Any) -> Any:
        """A copy of the user's estimator, with its settings and the weights that it holds."""

    @abstractmethod
    def fitted(self, template: Any, context: Sample, seed: int) -> Any:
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
    context: Sample  # as the library was given it
    seed: int
    features: int  # how many there were before ``kept`` were chosen
    kept: np.ndarray | None

    def identity(self) -> Identity:
        """The weights in use, and a note if not every feature could be used."""
        with LOCK:
            identity = self.model.identity(self.estimator, self.context)
        if self.kept is None:
            return identity
        note = (
            f"{self.model.name} reads {len(self.kept):,} features, so it was given those of the "
            f"{self.features:,} that say most about the target in the context."
        )
        return replace(identity, notes=(note, *identity.notes))

    def check(self, rows: int, capture: Capture | None = None) -> None:
        """The libraries take the context and the query in one piece."""
        model, (given, features) = self.model, self.context.x.shape
        check_capture(capture, model.name, cell_tokens := model.has_cell_tokens(self.estimator))
        if capture and capture.attention and not cell_tokens:
            raise InputError(f"The attention of this {model.name} model cannot be read.")
        check_memory(
            4 * model.working_floats(self.estimator, given + rows, features),
            f"Running {model.name} on {given + rows:,} rows and {counted(features, 'feature')}",
            "Use fewer rows or columns, or builtin, which takes a query in parts.",
        )
        if capture:
            blocks, width = model.state_shape(self.estimator)
            points = rows if capture.scope == "query" else given
            check_states(blocks * (3 if capture.sub_blocks else 1), points, width)

    def run(self, x: np.ndarray, capture: Capture | None = None) -> Trace:
        """Predict rows through the library, with hooks on its blocks if states are wanted."""
        self.check(len(x), capture)
        model, context = self.model, self.context
        recorder = Recorder(capture, len(context.y), len(x)) if capture else None
        table = model.table(x if self.kept is None else x[:, self.kept], context.categorical)
        with (
            model.calling(self.seed),
            model.watch(self.estimator, recorder) if recorder else nullcontext(),
        ):
            prediction = model.predict(self.estimator, table, bool(context.classes), self.seed)
        return recorder.trace(prediction) if recorder else Trace(prediction)
