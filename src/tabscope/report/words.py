"""The wording that every rendering shares."""

import re

from tabscope.core.errors import counted
from tabscope.core.results import Record, amount

# Control characters, overrides of the text's direction, and halves of surrogate pairs.
_ACTING = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

VERDICTS = {
    "reliable": (
        "Reliable",
        "Nothing suggests that the model does worse on the query than its limits allow.",
    ),
    "uncertain": (
        "Uncertain",
        "The evidence cannot tell whether the model keeps to its limits on this query.",
    ),
    "degraded": (
        "Degraded",
        "The model has learned this target, but should not be trusted on this query as it stands.",
    ),
    "unreliable": ("Unreliable", "The model has not been shown to learn this target."),
    "cannot_assess": (
        "Cannot assess",
        "There are too few different rows for a verdict. The figures below are rough.",
    ),
}

# How a result's provenance marks a model that the user brought.
_OWN_LICENCE = "your own model"
_STORED = "stored predictions"

_SUBJECTS = {"h0": "Pieces", "h1": "Loops", "h2": "Cavities"}
_MEASURES = {
    "count": "how many ever appear",
    "total": "summed over the layers",
    "area": "summed over the layers",
    "mean": "mean lifetime, in layers",
    "max": "longest lifetime, in layers",
    "durable": "summed over those that last two layers",
    "durable_fraction": "share that last two layers",
    "early": "share in the first third",
    "middle": "share in the middle third",
    "late": "share in the last third",
    "peak_layer": "layer where most arise, from 0",
}


def model_kind(provenance: Record) -> str:
    """``stored`` predictions, the user's own ``estimator``, or a ``network`` that tabscope runs."""
    if provenance["weights_licence"] != _OWN_LICENCE:
        return "network"
    return "stored" if provenance["model"] == _STORED else "estimator"


def model_name(name: str) -> str:
    """A challenger, or the model that would adapt, in a sentence."""
    return "the built-in model" if name == "builtin" else name


def sentence_case(phrase: str) -> str:
    """With a capital first, and the rest as it is."""
    return phrase[:1].upper() + phrase[1:]


def span(entry: Record, metric: str) -> str:
    """The ends of an interval, or nothing if it has none or they read the same."""
    low, high = (amount(entry[end], metric) for end in ("low", "high"))
    return "" if low == high else f"{low} to {high}"


def with_interval(entry: Record, metric: str) -> str:
    """A value, with its interval in brackets."""
    ends = span(entry, metric)
    value = amount(entry["value"], metric)
    return f"{value} ({ends})" if ends else value


def evidence(with_labels: Record | None) -> str:
    """What an audit's estimates rest on, from its ``with_labels``."""
    return f"with {counted(with_labels['labels'], 'label')}" if with_labels else "without labels"


def change(value: float, metric: str) -> str:
    """A difference between two scores. That of two percentages is in points."""
    return amount(value, metric).replace("%", " points")


def share(part: float) -> str:
    """A whole percentage, which is 0% or 100% only if that is exact."""
    return "<1%" if 0 < part < 0.01 else ">99%" if 0.99 < part < 1 else f"{part:.0%}"


def descriptor(name: str) -> str:
    """A descriptor's name in words."""
    subject, _, measure = name.partition("_")
    return f"{_SUBJECTS.get(subject, 'Holes')}: {_MEASURES[measure]}"


def printable(value: object) -> str:
    """Text with its control characters spelt out, so that they cannot act on a screen."""
    return _ACTING.sub(lambda found: found[0].encode("unicode_escape").decode(), str(value))


def number(value: float | None) -> str:
    """A figure of about three digits, or a dash if there is none."""
    if value is None or value != value:
        return "–"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
