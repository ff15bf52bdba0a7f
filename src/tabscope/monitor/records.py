"""What goes into a history and comes out of it, other than its windows."""

from typing import Literal

from pydantic import Field

from tabscope.core.audit_schema import Provenance, Reason
from tabscope.core.results import Record
from tabscope.core.schemas import Count, Positive, Schema


class ReferenceSummary(Schema):
    """All that is shown of the fitted reference, so that a run with nothing new need not fit it."""

    basis: str  # a hash of the versions and the options under which it holds
    error: float
    limit: float
    requirements: list[str]
    probabilistic: bool
    flags: list[Reason]
    notes: list[str]
    provenance: Provenance


class About(Schema):
    """What holds for the whole history."""

    setup: Record  # what the windows depend on
    weights: str = ""  # the hash of those that judged the latest window
    reference: ReferenceSummary | None = None
    rows: Count = 0  # how many have been taken in
    sheets: Count = 0  # how many tables of labels have been
    new_labels: Literal["class", "placeholder"] | None = None
    id_type: str | None = None  # the Arrow schema of the latest batch's ids, in hexadecimal
    cut_in_utc: bool = False  # whether periods are cut in UTC, whatever zone the times are in
    readings: list[str] = Field(default_factory=list)  # other rules by which batches were read
    migrated: bool = False  # whether it began in an earlier format
    piece_rows: Positive | None = None  # a long batch without ids is hashed in pieces of so many
    target: str | None = None
    name: str | None = None  # what the user calls this monitor
    segments: list[str] = Field(default_factory=list)  # the columns
    last_batch: float | None = None  # when new rows last came, in seconds since 1970

    @property
    def classify(self) -> bool:
        """Whether the target has classes."""
        return bool(self.setup["classes"])


class Delivery(Schema):
    """A batch, a table of labels or a closing, and the windows that a retry of it must give."""

    digest: str
    windows: list[Count] = Field(default_factory=list)
    first_row: Count | None = None  # the number of the first row that it brought, if that is known
    head: str | None = None  # without ids, the hash of that row
    rows: Count = 0  # and how many it brought
    may_correct: bool = True  # False if it is not known which labels it brought
    number: int | None = Field(default=None, exclude=True)  # in the history, once it is stored
