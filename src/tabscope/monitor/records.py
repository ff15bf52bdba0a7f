"""What goes into a history and comes out of it, other than its windows."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from tabscope.core.results import Record
from tabscope.core.schemas import Count, Schema
from tabscope.monitor.categories import Unseen
from tabscope.monitor.window import Adaptation


class About(Schema):
    """What holds for the whole history."""

    setup: Record  # what the windows depend on
    weights: str  # the hash of those that judged the latest window
    rows: Count = 0  # how many have been taken in
    sheets: Count = 0  # how many tables of labels have been
    new_labels: Literal["class", "placeholder"] | None = None
    id_type: str | None = None  # the Arrow schema of the latest batch's ids, in hexadecimal
    cut_in_utc: bool = False  # whether periods are cut in UTC, whatever zone the times are in
    readings: list[str] = Field(default_factory=list)  # other rules by which batches were read

    @property
    def classify(self) -> bool:
        """Whether the target has classes."""
        return bool(self.setup["classes"])


class Delivery(Schema):
    """A batch, a table of labels or a closing, and the windows that a retry of it must give."""

    digest: str
    windows: list[Count] = Field(default_factory=list)
    first_row: Count | None = None  # the number of the first row that it brought, if that is known
    may_correct: bool = True  # False if it is not known which labels it brought
    number: int | None = Field(default=None, exclude=True)  # in the history, once it is stored


class Label(NamedTuple):
    """``y`` is None for one that is no class of the reference, or a word among numbers."""

    y: float | None
    text: str

    @property
    def meaning(self) -> str:
        """Equal for labels that say the same."""
        return self.text if self.y is None else repr(self.y)


class Served(NamedTuple):
    """A row's predictions, each as its answer and then its distribution.

    ``prediction`` is that of the model as it was given. Of some rows only the answer is known.
    """

    prediction: np.ndarray | None
    adaptation: Adaptation | None = None
    adapted: np.ndarray | None = None


class Traits(NamedTuple):
    """What a row whose id comes again must have kept, as it is stored. None is not known."""

    hash: str | None
    time: float | None
    group: float | None
    prediction: bytes | None  # packed, if it is a stored score
    others: bytes | None  # see ``batch.other_cells``


@dataclass(frozen=True)
class Rows:
    """Some rows of the stream. ``x`` is None if their features are not known."""

    numbers: list[int]
    ids: list[str]
    x: np.ndarray | None
    unseen: list[Unseen]
    time: np.ndarray  # NaN where it is not known, as are the next two
    local_time: np.ndarray
    group: np.ndarray
    served: list[Served]
    labels: pd.DataFrame  # as in ``tables.labels``
