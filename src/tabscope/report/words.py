"""The wording that every rendering shares."""

import unicodedata

VERDICTS = {
    "reliable": (
        "Reliable",
        "Nothing suggests that the model does worse on the query than on rows like its context. "
        "Whether that error is low enough is your decision.",
    ),
    "uncertain": (
        "Uncertain",
        "The query differs from the context in a way that may do harm, and the evidence cannot "
        "tell. A few labels will.",
    ),
    "degraded": (
        "Degraded",
        "The model learns this target, but should not be trusted on this query as it stands. "
        "Check the columns named below, or label some of the query.",
    ),
    "unreliable": (
        "Unreliable",
        "The model has not been shown to learn this target. Do not act on its predictions: try "
        "more rows, other columns or another model.",
    ),
    "cannot_assess": (
        "Cannot assess",
        "There are too few different rows for a verdict. The figures below are rough.",
    ),
}
METRICS = {"error_rate": "error rate", "mae": "mean absolute error"}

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


def descriptor(name: str) -> str:
    """A descriptor's name in words."""
    subject, _, measure = name.partition("_")
    return f"{_SUBJECTS.get(subject, 'Holes')}: {_MEASURES[measure]}"


def printable(value: object) -> str:
    """Text with its control characters spelt out, so that they cannot act on a screen."""
    return "".join(c.encode("unicode_escape").decode() if _acts(c) else c for c in str(value))


def _acts(character: str) -> bool:
    overrides = "\u202a" <= character <= "\u202e" or "\u2066" <= character <= "\u2069"
    return overrides or unicodedata.category(character) in ("Cc", "Cs")


def number(value: float | None) -> str:
    """A figure of about three digits, or a dash if there is none."""
    if value is None or value != value:
        return "–"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
