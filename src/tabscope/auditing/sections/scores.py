"""The sections that hold a query's scores: estimated, and observed on its labelled rows."""

from collections.abc import Sequence

from tabscope.core import audit_schema as schema
from tabscope.core.results import STATES
from tabscope.estimation.comparison import Comparison
from tabscope.estimation.estimates import Estimate
from tabscope.estimation.label_free import LEVEL, LabelFreeEstimate
from tabscope.metrics import DecisionRule, Metric
from tabscope.models.protocol import Model

_OF_THE_POSITIVE_CLASS = ("auc", "precision", "recall")


def estimate(label_free: LabelFreeEstimate, error: Estimate) -> schema.Estimate:
    """The error without any of the query's labels, and how far each belief moved it."""
    comparison = label_free.comparison
    reference_error = comparison.fitted.whole_reference.error
    signals = [
        schema.Signal(
            name=opinion.way.name,
            meaning=opinion.way.meaning,
            value=opinion.error,
            moved=opinion.weight * (opinion.error - reference_error),
        )
        for opinion in label_free.blend.opinions
    ]
    if rise := label_free.error - label_free.blend.error:
        meaning = "what the opinions usually miss when the columns drift"
        signals.append(
            schema.Signal(name="drift", meaning=meaning, value=label_free.error, moved=rise)
        )
    return schema.Estimate(
        metric="error_rate" if comparison.query.classes else "mae",
        value=error.value,
        low=error.low,
        high=error.high,
        level=LEVEL,
        method="blend",
        signals=sorted(signals, key=lambda signal: -abs(signal.moved)),
    )


def baselines(comparison: Comparison, reference_error: float) -> schema.Baselines:
    """The cheap estimates that ours stands beside."""
    prediction = comparison.prediction
    return schema.Baselines(
        confidence=comparison.query.mean(prediction.expected_errors())
        if prediction.probabilistic
        else None,
        cross_validation=reference_error,
    )


def with_labels(metric: Metric, error: Estimate, labels: int) -> schema.WithLabels | None:
    """The whole query's error given its labels, if it has any."""
    if not labels:
        return None
    fields = {"metric": metric.name, "labels": labels, **error._asdict()}
    return schema.WithLabels.model_validate(fields)


def metrics(
    reference: dict[str, float | None],
    estimates: dict[str, Estimate | None],
    observed: dict[str, float | None],
    limits: Sequence[schema.LimitState] = (),
) -> dict[str, schema.MetricEntry]:
    """Each metric's three scores side by side, with the limit on it that stands worst."""
    entries = {}
    for name, found in estimates.items():
        own = (limit for limit in limits if limit.metric == name)
        limit = max(own, key=_worst_then_strictest, default=None)
        entries[name] = schema.MetricEntry(
            reference=reference[name],
            value=found and found.value,
            low=found and found.low,
            high=found and found.high,
            observed=observed[name],
            limit=limit.limit if limit else None,
            state=limit.state if limit else None,
        )
    return entries


def _worst_then_strictest(limit: schema.LimitState) -> tuple[int, float]:
    return STATES.index(limit.state), limit.limit if limit.at_least else -limit.limit


def performance(
    entries: dict[str, schema.MetricEntry], classes: list[str], decision: DecisionRule, model: Model
) -> schema.Performance | None:
    """Estimated AUC, precision and recall, if there is a positive class."""
    if decision.positive is None:
        return None
    threshold = 0.5 if decision.threshold is None else decision.threshold
    return schema.Performance(
        positive=classes[decision.positive],
        threshold=model.cut_off if model.scores_are_calibrated else threshold,
        **{
            name: entries[name].value if name in entries else None
            for name in _OF_THE_POSITIVE_CLASS
        },
    )


def observed(
    entries: dict[str, schema.MetricEntry], rows: int, unseen: int, decision: DecisionRule
) -> schema.Observed | None:
    """The plain score on so many labelled ``rows``. ``unseen`` counts the labels of no known class."""
    error = next(iter(entries))
    if not rows or entries[error].observed is None:  # or none of them has any weight
        return None
    fields: dict[str, object] = {"metric": error, "value": entries[error].observed, "rows": rows}
    if error == "error_rate":
        fields["unseen_class_rows"] = unseen
    if decision.positive is not None:
        fields |= {
            name: entries[name].observed if name in entries else None
            for name in _OF_THE_POSITIVE_CLASS
        }
    return schema.Observed.model_validate(fields)
