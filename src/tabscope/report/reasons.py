"""The sentence for each reason. A reason is a code and its figures, and is only worded here."""

from collections.abc import Callable
from typing import NamedTuple

from tabscope.core.audit_schema import Reason
from tabscope.core.errors import counted, quoted
from tabscope.core.results import Record, amount, title
from tabscope.report import counts, faults, flags, monitoring
from tabscope.report.options import option


class Sides(NamedTuple):
    """What the labelled rows and the new rows are called."""

    context: str
    query: str


AUDIT = Sides("context", "query")
MONITOR = Sides("reference", "window")


def _too_few_rows(figures: Record, sides: Sides) -> str:
    rows = counted(figures["rows"], "distinct row")
    side = getattr(sides, figures["side"])
    return f"The {side} has only {rows}, and a verdict needs {figures['least']}."


def _against_a_guess(figures: Record) -> str:
    metric = figures["metric"]
    score, guess = amount(figures["score"], metric), amount(figures["constant"], metric)
    return f"a guess that ignores every column ({title(metric)} {score} against {guess})"


def _learned(figures: Record, sides: Sides) -> str:
    return f"The model learns this target: it does clearly better than {_against_a_guess(figures)}."


def _not_learned(figures: Record, sides: Sides) -> str:
    return (
        f"On held-out {sides.context} rows the model is not clearly better than "
        f"{_against_a_guess(figures)}, so it has not been shown to learn this target."
    )


def _score(figures: Record, sides: Sides) -> str:
    """A metric's estimate beside its reference."""
    metric = figures["metric"]
    value, low, high, reference = (
        amount(figures[name], metric) for name in ("value", "low", "high", "reference")
    )
    against = f"against {reference} on held-out {sides.context} rows"
    if figures["labels"] == figures["rows"]:
        return f"The {title(metric)} on the {sides.query}'s labels is {value}, {against}"
    sources = []
    if figures["labels"]:
        sources.append(counted(figures["labels"], "label"))
    if figures["earlier_labels"]:
        sources.append("the labels of earlier windows")
    start = f"With {' and '.join(sources)}, the" if sources else "The"
    return f"{start} estimated {title(metric)} is {value} (90% interval {low} to {high}), {against}"


def _past_the_limit(figures: Record) -> str:
    metric, falls = figures["metric"], figures["at_least"]
    if not figures["tolerance"]:
        return f"{'below' if falls else 'above'} the limit of {amount(figures['limit'], metric)}"
    allowed = amount(abs(figures["limit"] - (figures["reference"] or 0)), metric)
    return f"a {'fall' if falls else 'rise'} of more than the {allowed} allowed"


def _limit_met(figures: Record, sides: Sides) -> str:
    return f"{_score(figures, sides)}."


def _limit_in_doubt(figures: Record, sides: Sides) -> str:
    return f"{_score(figures, sides)}. That may or may not be {_past_the_limit(figures)}."


def _limit_broken(figures: Record, sides: Sides) -> str:
    return f"{_score(figures, sides)}: {_past_the_limit(figures)}."


def _metric_undefined(figures: Record, sides: Sides) -> str:
    return (
        f"The {title(figures['metric'])} is undefined on this {sides.query}, so "
        f"{figures['requirement']} cannot be checked."
    )


def _unknown_labels(figures: Record, sides: Sides) -> str:
    return (
        f"{quoted(figures['labels'])}, in {counted(figures['rows'], 'row')} of the {sides.query}, "
        f"is no class of the {sides.context}, and was kept out of the scores. Pass "
        f"{option('new_labels', 'placeholder')}, or {option('new_labels', 'class')} to count it "
        "as an error."
    )


def _labels_needed(figures: Record, sides: Sides) -> str:
    labels = "more labels" if figures["given"] else "labels"
    return f"About {figures['needed']:,} {labels} should settle it."


def _selected_labels(figures: Record, sides: Sides) -> str:
    start = (
        f"The {counted(figures['rows'], 'row')} with the {figures['end']} scores have next to no "
        "labels"
    )
    rest = "Their part in each metric is estimated, and the observed scores leave it out."
    if not figures["withheld"]:
        return f"{start}, as when only flagged cases are looked into. {rest}"
    return (
        f"{start}, as when only approved cases are followed up, and none of them is asked for. {rest} "
        "To be sure of it, approve a few of them at random."
    )


def _broken_column(figures: Record, sides: Sides) -> str:
    fault = faults.of_column(figures["change"], figures["size"], sides.context)
    return f"The model relies on {figures['column']!r}, which in the {sides.query} {fault}."


def _harmless_fault(figures: Record, sides: Sides) -> str:
    fault = faults.of_column(figures["change"], figures["size"], sides.context)
    return f"In the {sides.query} {figures['column']!r} {fault}, but this hardly moves the predictions."


def _mend_column(figures: Record, sides: Sides) -> str:
    advice = f"To mend {figures['column']!r}, {faults.fix(figures['factor'])}"
    metric, gain = figures["metric"], figures["gain"]
    if figures.get("deciding", metric) != metric:
        return f"{advice}: that should undo what it does to the {title(figures['deciding'])}."
    if gain <= 0:
        return f"{advice}."
    return f"{advice}: that should lower the {title(metric)} by {amount(gain, metric)}."


def _shifted_column(figures: Record, sides: Sides) -> str:
    return f"Of the columns that have shifted, {figures['column']!r} moves the predictions most."


def _broken_predictions(figures: Record, sides: Sides) -> str:
    fault = faults.of_predictions(figures["change"], figures["size"], sides.context)
    return f"The model's predictions are broken: in the {sides.query} they {fault}."


def _changed_predictions(figures: Record, sides: Sides) -> str:
    fault = faults.of_predictions(figures["change"], figures["size"], sides.context)
    return f"The model's predictions have changed: in the {sides.query} they {fault}."


def _narrow_interval(figures: Record, sides: Sides) -> str:
    return (
        f"The model's own 90% prediction interval should hold only about {figures['coverage']:.0%} "
        f"of the {sides.query}'s values."
    )


def _better_challenger(figures: Record, sides: Sides) -> str:
    name = figures["name"]
    challenger = "The built-in model" if name == "builtin" else f"A plain {name}"
    return f"{challenger} does clearly better than the model on the same held-out rows."


_WORDINGS: dict[str, Callable[[Record, Sides], str]] = {
    "too_few_rows": _too_few_rows,
    "learned": _learned,
    "not_learned": _not_learned,
    "limit_met": _limit_met,
    "limit_in_doubt": _limit_in_doubt,
    "limit_broken": _limit_broken,
    "metric_undefined": _metric_undefined,
    "unknown_labels": _unknown_labels,
    "labels_needed": _labels_needed,
    "selected_labels": _selected_labels,
    "broken_column": _broken_column,
    "harmless_fault": _harmless_fault,
    "mend_column": _mend_column,
    "shifted_column": _shifted_column,
    "broken_predictions": _broken_predictions,
    "changed_predictions": _changed_predictions,
    "broken_stretch": lambda figures, _: counts.sentence(figures, degrades=True),
    "faulty_stretch": lambda figures, _: counts.sentence(figures, degrades=False),
    "narrow_interval": _narrow_interval,
    "better_challenger": _better_challenger,
    **monitoring.WORDINGS,
}


def sentence(reason: Reason, sides: Sides = AUDIT) -> str:
    """Word a reason. Any code that is not listed here is a flag's."""
    if reason.code in _WORDINGS:
        return _WORDINGS[reason.code](reason.figures, sides)
    return flags.sentence(reason)
