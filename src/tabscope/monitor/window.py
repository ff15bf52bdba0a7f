"""The result of one window, and what is stored of it so that later labels can be weighed."""

from dataclasses import dataclass, field, fields
from typing import Annotated

from pydantic import Field

from tabscope.core import audit_schema as schema
from tabscope.core.audit_schema import Reason
from tabscope.core.results import Record, State, Verdict, at_least
from tabscope.core.schemas import Count, Positive, Schema
from tabscope.estimation.earlier import Miss
from tabscope.monitor.sequential import Bets, Wealth
from tabscope.report.monitoring import WORDED
from tabscope.report.reasons import MONITOR, sentence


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
    reason_codes: list[Record] = field(default_factory=list)
    without_prediction: int = 0
    segments: list[Record] = field(default_factory=list)
    failing_segments: list[Record] = field(default_factory=list)


class Adaptation(Schema):
    """What an adapted model had learned, and the error on a window's labels without and with it."""

    model: str
    labels: Positive
    judged: bool  # whether the rest of the window is about the adapted model
    new_classes: list[str]
    faults: list[str]  # broken columns that it has learned as they now are
    before: float | None = None
    after: float | None = None


class WindowSegment(Schema):
    """One segment of a window. ``state`` is that of its worst limit, or None if it is too small."""

    segment: str
    rows: Positive
    labels: Count
    state: State | None
    limits: list[schema.LimitState]
    metrics: dict[str, schema.MetricEntry]


class WindowSegments(Schema):
    """The largest of the ``count`` segments that one column has in a window, the largest first."""

    column: str
    count: Count
    estimates: list[WindowSegment]


class FailingSegment(Schema):
    """A segment that raises a performance alarm."""

    column: str
    segment: str


class StoredWindow(Schema):
    """One window in the history. Its verdict and limits are those of its own assessment."""

    # What its rows show, whatever their labels are.
    index: Count
    first_row: Count
    rows: Positive
    start: str | None = None
    end: str | None = None
    p_value: float
    difference: Reason | None  # the reason for an input alarm
    remarks: list[Reason]
    topology: schema.Descriptors | None
    estimate: schema.Estimate
    without_prediction: Count = 0
    stretches: list[schema.StretchFault] = Field(default_factory=list)

    # What is judged again when labels come.
    verdict: Verdict
    harm: Reason | None  # the reason for a performance alarm
    reasons: Annotated[list[Reason], Field(min_length=1)]
    limits: list[schema.LimitState] = Field(default_factory=list)
    metrics: dict[str, schema.MetricEntry] = Field(default_factory=dict)
    baselines: schema.Baselines
    drift: list[schema.BlamedColumn]
    labels: Count = 0
    observed: schema.Observed | None
    with_labels: schema.WithLabels | None = None
    labels_needed: Positive | None = None
    to_label: list[str | int] = Field(default_factory=list)
    adaptation: Adaptation | None = None
    segments: list[WindowSegments] = Field(default_factory=list)
    failing_segments: list[FailingSegment] = Field(default_factory=list)  # the worst first
    miss: Miss | None = None
    bets: Bets | None = None

    # The sequential test, up to and including this window.
    wealth: Wealth = Field(default_factory=Wealth)
    lasting: Reason | None = None  # the reason for its alarm

    def result(self) -> Window:
        """The window on all the evidence, that of the sequential test included, in words."""
        window = self if self.lasting is None else self._with_broken_limit(self.lasting)
        alarm, kind = window.difference, "input"
        if window.harm:
            alarm, kind = window.harm, "performance"
        reasons = window.reasons + window.remarks
        same = {entry.name for entry in fields(Window)} - {"reasons"}
        return Window(
            **window.model_dump(include=same, exclude_unset=True),
            alarm=alarm is not None,
            kind=kind if alarm else None,
            reason=sentence(alarm, MONITOR) if alarm else None,
            reasons=[sentence(reason, MONITOR) for reason in reasons],
            reason_codes=[reason.model_dump() for reason in reasons if reason.code != WORDED],
            lasting_since=self.wealth.since if self.lasting else None,
        )

    def _with_broken_limit(self, lasting: Reason) -> "StoredWindow":
        """The window once the sequential test has shown the error's lowest limit to be broken."""
        window = self.model_copy(deep=True)
        metric = self.estimate.metric
        own = [limit for limit in window.limits if limit.metric == metric]
        lowest = min((limit.limit for limit in own), default=None)
        for limit in own:
            if limit.limit == lowest:
                limit.state = "broken"
        if own and metric in window.metrics:
            window.metrics[metric].limit = lowest
            window.metrics[metric].state = "broken"

        def is_outdated(reason: Reason) -> bool:
            if reason.figures.get("metric") != metric:
                return reason.code == "labels_needed"
            if reason.code == "limit_in_doubt":
                return reason.figures["limit"] == lowest
            return reason.code == "limit_met"

        window.reasons = [lasting, *(reason for reason in self.reasons if not is_outdated(reason))]
        window.harm = self.harm or lasting
        window.labels_needed = None
        window.to_label = []
        if not at_least(self.verdict, "degraded"):
            window.verdict = "degraded"
        return window
