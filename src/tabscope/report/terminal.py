"""Summaries for the terminal."""

import io
from collections.abc import Iterable, Sequence

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from tabscope.core.errors import counted, quoted
from tabscope.core.results import Record, amount
from tabscope.report import words

_COLOURS = {"reliable": "green", "degraded": "yellow", "unreliable": "red", "cannot_assess": "blue"}


def text(value: object, style: str = "") -> Text:
    """Any value as literal text: no markup, and no escape codes."""
    return Text(words.printable(value), style)


def grid(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> Table:
    """Aligned columns of literal text."""
    table = Table(*map(text, header), box=None, show_header=bool(header), pad_edge=False)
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


def _interval(estimate: Record) -> str:
    value, low, high = (
        amount(estimate[end], estimate["metric"]) for end in ("value", "low", "high")
    )
    return f"{value} ({low} to {high})"


def audit_summary(audit: Record) -> RenderableType:
    """The verdict, its reasons and the main figures."""
    metric, rows, verdict = audit["estimate"]["metric"], audit["rows"], audit["verdict"]
    headline = text(words.VERDICTS[verdict][0].upper(), f"bold {_COLOURS[verdict]}") + text(
        f"  {audit['provenance']['model']} predicting {audit['target']['name']!r}: "
        f"{counted(rows['context'], 'context row')}, {counted(rows['query'], 'query row')}"
        + " held out"
        * audit["held_out"],
        "not bold default",
    )
    figures = [
        (f"Estimated {words.METRICS[metric]}", _interval(audit["estimate"])),
        ("  by cross-validation alone", amount(audit["baselines"]["cross_validation"], metric)),
        ("  by confidence alone", amount(audit["baselines"]["confidence"], metric)),
    ]
    if observed := audit["observed"]:
        figures.append(("Observed, from the query's labels", amount(observed["value"], metric)))
    if cut := audit["performance"]:
        measures = ", ".join(words.number(cut[name]) for name in ("auc", "precision", "recall"))
        at = f"for {cut['positive']!r} at {cut['threshold']:g}"
        figures.append(("Estimated AUC, precision, recall", f"{measures} {at}"))
    for part in (audit["segments"] or {}).get("estimates", [])[:5]:
        figures.append((f"Segment {part['segment']}", _interval({"metric": metric} | part)))
    notes = list(audit["notes"])
    target = audit["target"]["name"]
    if unused := [c["name"] for c in audit["columns"] if not c["used"] and c["name"] != target]:
        notes.append(f"Not used as features: {quoted(unused)}.")
    reasons = grid(("-", reason) for reason in audit["reasons"])
    return Group(headline, "", reasons, "", grid(figures), *(text(note, "dim") for note in notes))


def windows_summary(windows: list[Record]) -> RenderableType:
    """One line per window of a monitor."""
    rows = []
    for window in windows:
        observed, metric = window["observed"], window["estimate"]["metric"]
        alarm = text(window["kind"], "bold red") if window["alarm"] else "none"
        seen = amount(observed["value"], metric) if observed else ""
        reason = window["reason"] or ""
        rows.append((window["index"], _interval(window["estimate"]), seen, alarm, reason))
    return grid(rows, ("window", "estimated error", "observed", "alarm", "reason"))
