"""What tabscope asks of a model."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol, runtime_checkable

import numpy as np

from tabscope.core.errors import InputError, quoted
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample

if TYPE_CHECKING:
    from torch import Tensor, nn

SCOPES = ("query", "context_label", "context_feature")
OWN_LICENCE = "your own model"
MAX_WORKING_BYTES = 8 * 2**30


class MissingStatesError(InputError):
    """The model's architecture does not have the states that were asked for."""


@dataclass(frozen=True)
class Capture:
    """Which states to keep: one per block or, with ``sub_blocks``, one per part of a block.

    ``attention`` asks for each query row's weights over the context's ``"rows"``, or for its label
    token's weights over its own ``"features"``.
    """

    scope: str = "query"
    sub_blocks: bool = False
    attention: Literal["rows", "features"] | None = None


@dataclass(frozen=True)
class Trace:
    """One run of a model."""

    prediction: Prediction
    states: np.ndarray | None = None  # (layers, points, width), if captured
    attention: np.ndarray | None = None  # (blocks, query rows, attended), the mean of the heads


@dataclass(frozen=True)
class Identity:
    """Which weights made a prediction, and what a reader should know about their use."""

    sha256: str
    licence: str
    notes: tuple[str, ...] = ()
    temperature: float | None = None  # what the logits are divided by, if there is a softmax
    packages: tuple[str, ...] = ()  # those that run the network


class Predictor(ABC):
    """A model that has been given its context."""

    @abstractmethod
    def identity(self) -> Identity:
        """Say what makes the predictions."""

    @abstractmethod
    def predict(self, query: Sample) -> Prediction:
        """Give one prediction for each row."""

    def states(self, x: np.ndarray, capture: Capture | None = None) -> np.ndarray:
        """The hidden states (layers, points, width) for these rows, if the model ``gives_states``."""
        raise MissingStatesError("This model has no hidden states.")

    def release(self) -> None:  # noqa: B027
        """Free what is large and can be made again, since it may not be needed."""

    def check(self, rows: int, capture: Capture | None = None) -> None:  # noqa: B027
        """Refuse, before any long work, a run of this many rows that could not be done."""


class Model(ABC):
    """Anything that can be audited. It says what it can do, so that nothing asks for its class."""

    frozen: bool = False  # it learns nothing from a context, which is therefore held out from it
    gives_states = False  # its predictors have hidden states
    can_adapt = False  # it can add labelled rows of a new kind to its context
    scored_class: int | None = None  # the class whose probability it gives, if it gives only one
    gives_scores = True  # False if its predictions are classes alone
    # It gives points or classes, which stand in its predictions as the reference's shares of each class.
    scores_are_calibrated = False
    cut_off: float | None = None  # the points at which its decision changes
    takes_changed_rows = False  # it reads our encoding, so it can predict rows that we make up
    takes_any_columns = True  # False if no feature may be added to those of the table
    in_context = False  # it reads its context again for each prediction, which is slow

    @property
    @abstractmethod
    def name(self) -> str:
        """What reports call the model."""

    @abstractmethod
    def condition(self, context: Sample, seed: int) -> Predictor:
        """Learn from a context, unless the model is frozen."""

    def adapt(self, context: Sample, x: np.ndarray, y: np.ndarray, seed: int) -> Predictor:
        """Learn from a context and from newer rows, if the model ``can_adapt``."""
        raise NotImplementedError(f"{self.name} cannot adapt.")

    def refittable(self) -> "Model | None":
        """A copy of a frozen model that can be fitted afresh, if one can be made."""
        return None

    def has_seen(self, context: Sample) -> bool | None:
        """Whether a frozen model was fitted on rows of this context, if it keeps a record of that."""
        return None

    def threads(self) -> AbstractContextManager[object]:
        """A block to audit it in. BLAS's threads spin after each small product, and starve the judge.

        So a model holds BLAS to one thread, unless it runs the code of others, which may need more.
        """
        return nullcontext()


class NetworkPredictor(Protocol):
    """A network that has been given its context, and can show its hidden states."""

    def identity(self) -> Identity:
        """The weights in use."""

    def check(self, rows: int, capture: Capture | None = None) -> None:
        """Refuse a run of this many rows that lacks the states, or would not fit in memory."""

    def run(self, x: np.ndarray, capture: Capture | None = None) -> Trace:
        """Predict rows (rows, features). Capturing never changes the prediction."""


class Network(Protocol):
    """Frozen weights that predict from a context. Call ``conditioning.condition`` to use one."""

    name: str
    regresses: bool
    max_context: int | None

    @property
    def max_classes(self) -> int | None:
        """How many classes one pass can tell apart. Finding out may load the weights."""

    def condition(self, context: Sample, seed: int) -> NetworkPredictor:
        """Read a context that is within the limits above and holds every one of its classes."""


@runtime_checkable
class Tunable(Network, Protocol):
    """A network that can be fine-tuned."""

    def independent(self, context: Sample) -> tuple["Tunable", "nn.Module"]:
        """For fine-tuning a classifier: a twin with weights of its own, and their network."""

    def logits(self, network: "nn.Module", x: "Tensor", y: "Tensor") -> "Tensor":
        """Differentiable logits for the rows of x (rows, features) after the labelled ones."""


def check_capture(capture: Capture | None, name: str, cell_tokens: bool) -> None:
    """Refuse states that a model does not have."""
    if capture is None:
        return
    scopes = SCOPES if cell_tokens else SCOPES[:2]
    if capture.scope not in scopes:
        raise MissingStatesError(
            f"{name} has no scope {capture.scope!r}. Choose from {quoted(scopes)}."
        )
    if capture.attention == "features" and not cell_tokens:
        raise MissingStatesError(
            f"{name} has one token per row, and so no attention between features."
        )
    if capture.sub_blocks and not cell_tokens:
        raise MissingStatesError(
            f"{name} has no sub-blocks: they are those of TabPFN v2 and builtin-cell."
        )


def check_states(layers: int, rows: int, width: int) -> None:
    """Refuse to capture more float32 states than would fit."""
    what = f"The states of {rows:,} rows"
    check_memory(4 * layers * rows * width, what, "Audit a sample of the rows.")


def check_memory(size: int, what: str, remedy: str) -> None:
    """Refuse work that would not fit, before it starts."""
    if size > MAX_WORKING_BYTES:
        raise InputError(
            f"{what} would take about {size / 2**30:,.0f} GB, and the limit is "
            f"{MAX_WORKING_BYTES // 2**30} GB. {remedy}"
        )
