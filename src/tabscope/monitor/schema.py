"""The fields of a stored ``state.json``."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from tabscope.core.audit_schema import (
    Baselines,
    BlamedColumn,
    Descriptors,
    Estimate,
    MetricEntry,
    Observed,
    WithLabels,
)
from tabscope.core.results import Record, Verdict
from tabscope.core.schemas import Count, Positive, Schema


class StoredWindow(Schema):
    model_config = ConfigDict(extra="forbid")

    index: Count
    first_row: Count
    rows: Positive
    alarm: bool
    kind: Literal["input", "performance"] | None
    reason: str | None
    p_value: float
    verdict: Verdict
    reasons: Annotated[list[str], Field(min_length=1)]
    estimate: Estimate
    baselines: Baselines
    drift: list[BlamedColumn]
    topology: Descriptors | None
    observed: Observed | None
    metrics: dict[str, MetricEntry] = Field(default_factory=dict)
    with_labels: WithLabels | None = None

    @model_validator(mode="after")
    def _alarm_is_explained(self) -> Self:
        if self.alarm and not (self.kind and self.reason):
            raise ValueError("an alarm should have a kind and a reason")
        return self


class StoredState(Schema):
    """The whole file. The monitor compares ``setup`` with its own."""

    model_config = ConfigDict(extra="forbid")

    format: int
    setup: Record
    windows: list[StoredWindow]
    waiting: list[list[float | None]]
    batches: dict[str, list[Count]]
    ids: list[str]
    row_hashes: list[str]
    points: list[float]
    labels: dict[str, float]
    waiting_extras: list[list[float | None]] = Field(default_factory=list)
    first_rules_rows: Count = 0

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        indices, judged = range(len(self.windows)), sum(window.rows for window in self.windows)
        if [window.index for window in self.windows] != list(indices) or any(
            index not in indices for completed in self.batches.values() for index in completed
        ):
            raise ValueError("a window is missing")
        if any(len(set(map(len, rows))) > 1 for rows in (self.waiting, self.waiting_extras)):
            raise ValueError("the waiting rows differ in length")
        if self.waiting_extras and len(self.waiting_extras) != len(self.waiting):
            raise ValueError("waiting_extras does not match the waiting rows")
        taken = judged + len(self.waiting)
        expected = (0, 0, 0) if self.setup.get("id") is None else (taken, taken, judged)
        if (len(self.ids), len(self.row_hashes), len(self.points)) != expected:
            raise ValueError("ids, row_hashes and points do not match the rows taken in")
        return self
