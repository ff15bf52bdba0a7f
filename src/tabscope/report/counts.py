"""Words for what was counted and what was sampled, and for where a fault lies."""

from tabscope.core.errors import quoted
from tabscope.core.results import Record
from tabscope.report import faults


def notes(counts: Record, lists_rows: bool) -> list[str]:
    """One sentence or two for each table that was not modelled whole."""
    found, context, query = [], counts["context"], counts["query"]
    if context["modelled"] < context["counted"]:
        start = f"All {context['counted']:,} rows of the context were counted, for its"
        if context["scored"] == context["counted"]:
            found.append(
                f"{start} scores, gaps and distributions. The judge and the challengers were checked "
                f"on a random sample of {context['modelled']:,}."
            )
        else:
            found.append(
                f"{start} gaps and distributions. Its scores are those of {context['scored']:,} "
                "held-out rows."
            )
    if query["modelled"] < query["counted"]:
        every = query["scored"] == query["counted"]
        counted = "observed scores, segments" if every else "segments"
        sampled = "The estimates" if every else "The observed scores, the estimates"
        found.append(
            f"All {query['counted']:,} rows of the query were counted, for its {counted}, gaps, "
            f"unseen values and distributions. {sampled}, the tests of drift and the rows named come "
            f"from a random sample of {query['modelled']:,}."
        )
    if not lists_rows:
        found.append("The query is too long for its predictions to be listed in the JSON.")
    return found


def on_inexact_scores(table: str, has_median: bool, own: list[str]) -> list[str]:
    """Say which scores of a ``table`` that was too long to hold are not exact counts."""
    found = []
    if has_median:
        found.append(f"The median error on the {table}'s labels comes from a fine histogram.")
    if own:
        found.append(
            f"On the {table}'s labels, {quoted(own)} was scored on a weighted sample of the rows."
        )
    return found


def on_weights(column: str) -> str:
    """Say that there are weights."""
    return f"Every metric is weighted by {column!r}. Counts of rows and labels are not."


def place(figures: Record) -> str:
    """Complete "In ...": some rows, and the files that they are in."""
    table = figures.get("table", "the query")
    rows = f"about rows {figures['first_row']:,} to {figures['last_row']:,} of {table}"
    if not figures["files"]:
        return rows
    (first_file, first), (last_file, last) = figures["files"]
    if first_file == last_file:
        return f"{rows} (rows {first:,} to {last:,} of {first_file})"
    return f"{rows} (from row {first:,} of {first_file} to row {last:,} of {last_file})"


def fault(figures: Record) -> str:
    """What is wrong there."""
    if figures["column"] is None:
        return f"the predictions {faults.of_predictions(figures['change'], figures['size'])}"
    return f"{figures['column']!r} {faults.of_column(figures['change'], figures['size'])}"


def sentence(figures: Record, degrades: bool) -> str:
    """A fault in one stretch."""
    start = f"In {place(figures)}, {fault(figures)}."
    if not figures["relied_on"]:
        return f"{start} That hardly moves the predictions."
    relies = "The model relies on it" if figures["column"] else "Those rows cannot be trusted"
    return (
        f"{start} {relies}." if degrades else f"{start} {relies}, but the rows are under 1% of all."
    )
