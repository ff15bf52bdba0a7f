"""The result of one window, and what is kept beside it so that later labels can be weighed."""

from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from tabscope.core import audit_schema as schema
from tabscope.core.results import Record, Verdict, at_least
from tabscope.core.schemas import Count, Positive, Schema
from tabscope.estimation.earlier import Miss
from tabscope.monitor.sequential import Bets, Standing


@dataclass(frozen=True)
class Window:
    """The result of one window. ``kind`` is ``input`` or ``performance`` if it alarms."""

    index: int
    first_row: int
    rows: int
    alarm: bool
    kind: str | None
    reason: str | None
    p_value: float
    verdict: str
    reasons: list[str]
    estimate: Record
    baselines: Record
    drift: list[Record]
    topology: Record | None
    observed: Record | None = None
    metrics: Record = field(default_factory=dict)
    with_labels: Record | None = None
    start: str | None = None
    end: str | None = None
    labels_needed: int | None = None
    to_label: list[str | int] = field(default_factory=list)
    lasting_since: int | None = None
    adaptation: Record | None = None
    limits: list[Record] = field(default_factory=list)


class Adaptation(Schema):
    """The error on a window's labelled rows, without and with earlier labels in the context."""

    model: str
    labels: Positive
    judged: bool  # whether the rest of the window is about the adapted model
    new_classes: list[str]
    faults: list[str]  # broken columns that it has learned as they now are
    before: float | None = None
    after: float | None = None


class Judged(Schema):
    """A window on its own evidence. A field with a default is one that format 1 lacks."""

    index: Count
    first_row: Count
    rows: Positive
    alarm: bool
    kind: Literal["input", "performance"] | None
    reason: str | None
    p_value: float
    verdict: Verdict
    reasons: Annotated[list[str], Field(min_length=1)]
    estimate: schema.Estimate
    baselines: schema.Baselines
    drift: list[schema.BlamedColumn]
    topology: schema.Descriptors | None
    observed: schema.Observed | None
    metrics: dict[str, schema.MetricEntry] = Field(default_factory=dict)
    with_labels: schema.WithLabels | None = None
    start: str | None = None
    end: str | None = None
    labels_needed: Positive | None = None
    to_label: list[str | int] = Field(default_factory=list)
    adaptation: Adaptation | None = None
    limits: list[schema.LimitState] = Field(default_factory=list)

    @model_validator(mode="after")
    def _alarm_is_explained(self) -> Self:
        if self.alarm and not (self.kind and self.reason):
            raise ValueError("an alarm should have a kind and a reason")
        return self


class Look(Schema):
    """What a window's rows show whatever their labels are."""

    p_value: float
    difference: str | None  # the reason for an input alarm
    remarks: list[str]
    topology: schema.Descriptors | None
    weights: str = ""  # the hash of those that made its predictions


class Entry(Schema):
    """One window in the history."""

    judged: Judged
    look: Look
    miss: Miss | None = None
    bets: Bets | None = None
    standing: Standing = Field(default_factory=Standing)
    lasting: str | None = None  # the sequential test's reason, if it alarms here

    @property
    def labels(self) -> int:
        """How many of its rows were scored."""
        return self.judged.observed.rows if self.judged.observed else 0

    @property
    def adapted(self) -> bool:
        """Whether the model that was judged had been given earlier labels."""
        return bool(self.judged.adaptation and self.judged.adaptation.judged)

    @property
    def window(self) -> Window:
        """On all the evidence, that of the windows before it included."""
        judged = self.judged
        fields = judged.model_dump(exclude_unset=True)
        if self.lasting:
            fields |= {"alarm": True, "lasting_since": self.standing.since, "to_label": []}
            fields |= {"reasons": [self.lasting, *judged.reasons], "labels_needed": None}
            if judged.kind != "performance":
                fields |= {"kind": "performance", "reason": self.lasting}
            if not at_least(judged.verdict, "degraded"):
                fields["verdict"] = "degraded"
        return Window(**fields)
