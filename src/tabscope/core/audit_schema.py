"""The sections of an audit, which docs/formats.md describes. A monitor's windows share some.

A field with a default is one that the files of an earlier release lack.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from tabscope.core.results import Kind, State, TaskName, Verdict
from tabscope.core.schemas import Count, Positive, Scalar, Schema

ErrorMetric = Literal["error_rate", "mae"]
Curve = list[float]


class Target(Schema):
    name: str
    classes: list[str]


class Rows(Schema):
    context: Count
    query: Count
    left_out: Count = 0  # rows of the query that have no prediction, and so are in no score


class Column(Schema):
    name: str
    kind: Kind
    used: bool
    note: str


class Flag(Schema):
    code: str
    columns: list[str]
    rows: list[int]
    count: Count | None = None  # if ``rows`` lists only the first
    count_of_code: Count | None = None


class Reason(Schema):
    """One finding behind a verdict. ``report.reasons`` words it."""

    code: str
    figures: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def of(cls, code: str, **figures: Any) -> Self:
        """Make one from its code and its figures."""
        return cls(code=code, figures=figures)


class LimitState(Schema):
    """A limit that the verdict watched. A ``tolerance`` is set by the reference's own score."""

    metric: str
    limit: float
    at_least: bool
    tolerance: bool
    state: State


class Interval(Schema):
    value: float
    low: float
    high: float


class Signal(Schema):
    name: str
    meaning: str
    value: float
    moved: float


class Estimate(Interval):
    metric: ErrorMetric
    level: float
    method: str
    signals: list[Signal]


class WithLabels(Interval):
    metric: ErrorMetric
    labels: Positive


class MetricEntry(Schema):
    """None where a metric is undefined, as precision is when no row is chosen."""

    reference: float | None
    value: float | None
    low: float | None
    high: float | None
    observed: float | None
    limit: float | None = None  # of several, the one whose state is worst
    state: State | None = None


class Gain(Schema):
    """One metric before and after a repair. A ``gain`` is a change towards its limit's good side."""

    before: float
    after: float
    gain: float
    low: float
    high: float
    breaks_limit: bool  # whether the change would take the query past a limit, or clearly further


class Repair(Schema):
    """The error on the labelled rows, before and when each is predicted with the others added."""

    model: str
    metric: ErrorMetric
    labels: Positive
    before: float
    after: float
    gain: float
    low: float
    high: float
    # Every watched metric, the error too. None where the labelled rows cannot tell.
    metrics: dict[str, Gain | None] = Field(default_factory=dict)


class Separation(Schema):
    by_layer: list[float]
    chance: float
    novelty: float


class CalibrationBin(Schema):
    predicted: float
    observed: float
    rows: Positive


class CalibrationCurves(Schema):
    of: Literal["positive", "confidence", "quantiles", "values"]
    reference: list[CalibrationBin]
    query: list[CalibrationBin] | None


class Baselines(Schema):
    confidence: float | None  # None for a model that states none
    cross_validation: float


class Challenger(Schema):
    name: str
    error: float
    better: bool


class Performance(Schema):
    positive: str
    threshold: float | None  # in points for a scorecard, and None for classes alone
    auc: float | None
    precision: float | None
    recall: float | None


class Segment(Interval):
    segment: str
    rows: Count
    metrics: dict[str, MetricEntry] = Field(default_factory=dict)


class Segments(Schema):
    column: str
    count: Count
    estimates: list[Segment]


class Observed(Schema):
    metric: ErrorMetric
    value: float
    rows: Count
    unseen_class_rows: Count = 0
    auc: float | None = None
    precision: float | None = None
    recall: float | None = None


class Comparison(Schema):
    query: float
    context: float
    low: float
    high: float
    z: float


class Descriptors(Schema):
    """The descriptors of a query beside those of held-out context rows."""

    rows: Count
    descriptors: dict[str, Comparison]
    stress: str | None

    @model_validator(mode="after")
    def _has_those_drawn(self) -> Self:
        if not {"h0_count", "h1_area"} <= self.descriptors.keys():
            raise ValueError("a descriptor is missing")
        return self


class BettiCurves(Schema):
    query: tuple[Curve, Curve]
    context: tuple[Curve, Curve]


class TopologyReference(Descriptors):
    samples: Count
    betti: BettiCurves


class LongBar(Schema):
    dim: Count
    birth: Count
    death: Count
    rows: list[int]


class Maps(Schema):
    layers: list[Count]
    tint: list[int]
    points: list[list[tuple[int, int]]]

    @model_validator(mode="after")
    def _one_point_a_row_and_layer(self) -> Self:
        if list(map(len, self.points)) != [len(self.tint)] * len(self.layers):
            raise ValueError("its lists differ in length")
        return self


class LayerMaps(Schema):
    """Both tables in the judge's layers. Rows after ``random_rows`` were added for their class."""

    random_rows: Positive
    parted: bool  # whether the second axis is the one along which the tables part
    context: Maps
    query: Maps

    @model_validator(mode="after")
    def _same_layers(self) -> Self:
        if self.context.layers != self.query.layers:
            raise ValueError("the context and the query differ in their layers")
        return self


class Topology(Schema):
    model_config = ConfigDict(extra="allow")  # the descriptors

    scope: str
    k: Count
    metric: str
    graph: str
    layers: Positive
    points: Count
    bars: list[tuple[Count, Count, Count, Count]]
    betti: tuple[Curve, Curve]
    heat_map: tuple[list[Curve], list[Curve]]
    long_bars: list[LongBar]
    long_pieces: list[LongBar] = Field(default_factory=list)
    maps: Maps
    reference: TopologyReference

    @model_validator(mode="after")
    def _whole(self) -> Self:
        for name in self.reference.descriptors:
            if type((self.model_extra or {}).get(name)) not in (int, float):
                raise ValueError(f"{name} should be a number")
        curves = (*self.betti, *self.reference.betti.query, *self.reference.betti.context)
        if set(map(len, curves)) != {self.layers}:
            raise ValueError("a Betti curve does not match the layers")
        for grid in self.heat_map:
            if len(grid) != self.layers or set(map(len, grid)) != {self.layers + 1}:
                raise ValueError("heat_map does not match the layers")
        return self


class BlamedColumn(Schema):
    name: str
    score: float
    drift: float
    changed: bool
    fault: str | None
    fix: str | None = None
    gain: float | None = None  # the fall in error that the fix should bring


class Bin(Schema):
    """Rows of each table. A ``new`` value is one that the context lacks."""

    label: str
    kind: Literal["range", "value", "new", "pooled", "missing"]
    context: Count
    query: Count


class Distribution(Schema):
    column: str
    measure: str  # the unit, or the clue of a text that is counted; often empty
    bins: Annotated[list[Bin], Field(min_length=1)]


class BlamedRow(Schema):
    row: int
    score: float
    id: str = ""


class Attribution(Schema):
    columns: list[BlamedColumn]
    rows: list[BlamedRow]
    context_rows: list[BlamedRow]


class CalibrationFile(Schema):
    name: str
    sha256: str


class Labelling(Schema):
    """By position in the query: its rows, the most worth labelling first, and the labelled last.

    Rows whose labels cannot be had are left out. A result that lists no predictions has only its
    sample's rows here, by their numbers, with the ``ids`` of the first.
    """

    order: list[Count]
    labelled: list[Count]
    ids: list[str] = Field(default_factory=list)


class StretchFault(Schema):
    """A fault of a column or, without one, of the predictions, and about where it lies."""

    first_row: Count
    last_row: Count
    rows: Count
    files: list[tuple[str, Count]] | None  # of each end, its file and its row there
    column: str | None
    change: str
    size: float
    relied_on: bool
    degrades: bool


class ColumnCount(Schema):
    """``unseen`` rows have a category that the context lacks, and are not among the gaps."""

    name: str
    context_gaps: Count
    query_gaps: Count
    unseen: Count


class Side(Schema):
    """Of one table, how many rows were counted, had their scores taken, and were modelled."""

    counted: Count
    scored: Count
    modelled: Count


class Counts(Schema):
    """What was counted of long tables, and what was sampled."""

    context: Side
    query: Side
    columns: list[ColumnCount]
    stretches: list[StretchFault]


class Provenance(Schema):
    versions: dict[str, str]
    seed: Count
    settings: dict[str, Scalar]
    model: str
    model_notes: list[str]
    weights_sha256: str
    weights_licence: str
    softmax_temperature: float | None = None
    calibration: CalibrationFile | None = None
    context_sha256: str
    query_sha256: str | None  # a monitor has many queries


class StoredAudit(Schema):
    """The whole file."""

    format: int
    task: TaskName
    target: Target
    rows: Rows
    held_out: bool
    columns: list[Column]
    verdict: Verdict
    reasons: list[str]
    reason_codes: list[Reason] = Field(default_factory=list)  # one for each of ``reasons``
    notes: list[str]
    flags: list[Flag]
    estimate: Estimate
    baselines: Baselines
    constant_guess: float
    challengers: Annotated[list[Challenger], Field(min_length=1)]
    performance: Performance | None
    segments: Segments | list[Segments] | None  # a list only if there are several columns
    observed: Observed | None
    with_labels: WithLabels | None = None
    metrics: dict[str, MetricEntry] = Field(default_factory=dict)
    requirements: list[str] = Field(default_factory=list)
    limits: list[LimitState] = Field(default_factory=list)
    deciding_metric: str | None = None
    labels_needed: Positive | None = None
    repair: Repair | None = None
    calibration_curves: CalibrationCurves | None = None
    separation: Separation | None = None
    layer_maps: LayerMaps | None = None
    distributions: list[Distribution] = Field(default_factory=list)
    labelling: Labelling | None = None
    topology: Topology | None
    attribution: Attribution
    counts: Counts | None = None
    predictions: dict[str, list[Scalar]] | None  # None for a long query
    provenance: Provenance

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.predictions is None:
            if self.counts is None:
                raise ValueError("predictions may be left out only of a long query")
        elif {len(column) for column in self.predictions.values()} != {self.rows.query}:
            raise ValueError("predictions should have one value for each query row")
        if self.reason_codes and len(self.reason_codes) != len(self.reasons):
            raise ValueError("reason_codes should have one entry for each reason")
        assessed = self.rows.query - self.rows.left_out
        if self.labelling and self.predictions:
            order, labelled = self.labelling.order, self.labelling.labelled
            is_selected = any(reason.code == "selected_labels" for reason in self.reason_codes)
            fewest = len(labelled) if is_selected else assessed
            whole = fewest <= len(order) == len(set(order)) <= assessed
            if not whole or max(order + labelled, default=0) >= self.rows.query:
                raise ValueError("labelling does not match the query's rows")
        for found in self.distributions:
            rows = (sum(b.context for b in found.bins), sum(b.query for b in found.bins))
            wanted = (self.rows.context, self.rows.query if self.counts else assessed)
            if rows != wanted or not all(rows):
                raise ValueError("a distribution does not add up to the tables' rows")
        measures = {"auc", "precision", "recall"}
        if self.performance and self.observed and not measures <= self.observed.model_fields_set:
            raise ValueError("observed lacks a measure of performance")
        return self
