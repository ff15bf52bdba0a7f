"""Summaries for the terminal."""

import io
from collections.abc import Iterable, Sequence

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from tabscope.core.errors import counted, quoted
from tabscope.core.results import Record, amount, title
from tabscope.report import repairs, scores, words

COLOURS = {
    "reliable": "green",
    "uncertain": "magenta",
    "degraded": "yellow",
    "unreliable": "red",
    "cannot_assess": "blue",
}
_LISTED_SEGMENTS = 3


def text(value: object, style: str = "") -> Text:
    """Any value as literal text: no markup, and no escape codes."""
    return Text(words.printable(value), style)


def grid(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> Table:
    """Aligned columns of literal text."""
    table = Table(box=None, show_header=bool(header), pad_edge=False)
    for name in header:
        table.add_column(text(name))
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else text(cell) for cell in row))
    for column in table.columns:
        column.overflow = "fold"
    return table


def plain(renderable: RenderableType) -> str:
    """A rendering without colour."""
    Console(file=(out := io.StringIO()), width=100, color_system=None, force_jupyter=False).print(
        renderable
    )
    return "\n".join(line.rstrip() for line in out.getvalue().splitlines())


def metrics_table(rows: list[scores.Score]) -> Table:
    """Without the columns that would be empty."""
    columns = {
        "": [title(row.metric) for row in rows],
        "held-out": [amount(row.entry["reference"], row.metric) for row in rows],
        "estimate (90% interval)": [words.with_interval(row.entry, row.metric) for row in rows],
    }
    if any(row.entry["observed"] is not None for row in rows):
        columns["observed"] = [amount(row.entry["observed"], row.metric) for row in rows]
    if any(row.limits for row in rows):
        columns["limit"] = ["; ".join(map(str, row.limits)) for row in rows]
    return grid(zip(*columns.values(), strict=True), list(columns))


def _error_rows(audit: Record) -> list[tuple[str, str]]:
    metric = audit["estimate"]["metric"]
    name = words.sentence_case(title(metric))
    rows = [(f"{name}, without labels", words.with_interval(audit["estimate"], metric))]
    if given := audit["with_labels"]:
        rows.append(
            (f"  with {counted(given['labels'], 'label')}", words.with_interval(given, metric))
        )
    if (confidence := audit["baselines"]["confidence"]) is not None:
        rows.append(("  by confidence alone", amount(confidence, metric)))
    return rows


def _leading_table(audit: Record) -> Table:
    """The deciding metric with its worst segments, and then the error if that is another."""
    deciding = scores.deciding(audit)
    metric, entry = deciding.metric, deciding.entry
    columns, segments = scores.segment_columns(audit), []
    for own in columns:
        noun = own["column"] if len(columns) > 1 else "segment"
        for part in scores.by_segment(audit, own).get(metric, [])[:_LISTED_SEGMENTS]:
            segments.append(
                (f"  in {noun} {part.segment}", words.with_interval(part.entry, metric))
            )
    if metric == audit["estimate"]["metric"]:
        return grid([*_error_rows(audit), *segments])
    rows = [
        (
            f"{deciding.title}, {words.evidence(audit['with_labels'])}",
            words.with_interval(entry, metric),
        ),
        ("  on held-out context rows", amount(entry["reference"], metric)),
    ]
    return grid([*rows, *segments, *_error_rows(audit)])


def _headline(audit: Record) -> Text:
    verdict, rows = audit["verdict"], audit["rows"]
    verb = "of" if words.model_kind(audit["provenance"]) == "stored" else "predicting"
    subject = f"{audit['provenance']['model']} {verb} {audit['target']['name']!r}"
    sizes = f"{counted(rows['context'], 'context row')}, {counted(rows['query'], 'query row')}"
    if audit["held_out"]:
        sizes += " held out"
    name = text(words.VERDICTS[verdict][0].upper(), f"bold {COLOURS[verdict]}")
    return name + text(f"  {subject}: {sizes}", "not bold default")


def _notes(audit: Record) -> list[str]:
    notes = list(audit["notes"])
    if cut := audit["performance"]:
        of = repr(cut["positive"])
        if cut["threshold"] is not None:
            of += f", at a threshold of {cut['threshold']:g}"
        notes.insert(0, f"Precision and recall are of {of}.")
    target = audit["target"]["name"]
    if unused := [c["name"] for c in audit["columns"] if not c["used"] and c["name"] != target]:
        if words.model_kind(audit["provenance"]) == "network":
            notes.append(f"Not used as features: {quoted(unused)}.")
        else:
            notes.append(f"Not compared between the tables: {quoted(unused)}.")
    return notes


def audit_summary(audit: Record) -> RenderableType:
    """The verdict, its reasons and the main figures."""
    reasons = grid(("-", reason) for reason in audit["reasons"])
    metrics = metrics_table(scores.of_audit(audit))
    parts: list[RenderableType] = [
        _headline(audit),
        "",
        reasons,
        "",
        _leading_table(audit),
        "",
        metrics,
    ]
    if audit["repair"]:
        repair = f"Repair: {repairs.sentence(audit)}"
        if repairs.worth_adapting(audit):
            repair += " To do so: tabscope predict --labels."
        parts += ["", text(repair)]
    if notes := _notes(audit):
        parts += ["", *(text(note, "dim") for note in notes)]
    return Group(*parts)
