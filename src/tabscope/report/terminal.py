"""Summaries for the terminal."""

import io
from collections.abc import Iterable, Sequence

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from tabscope.core.errors import counted, quoted
from tabscope.core.results import TASKS, Record, amount, title
from tabscope.report import scores, steps, words

COLOURS = {
    "reliable": "green",
    "uncertain": "magenta",
    "degraded": "yellow",
    "unreliable": "red",
    "cannot_assess": "blue",
}
_TABLE_REMARKS = {
    "skipped": "is skipped",
    "same_rows": "shares its rows with",
    "same_columns": "has the columns of",
}
_LISTED_COLUMNS, _LISTED_SEGMENTS = 12, 3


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


def _error_table(audit: Record) -> Table:
    metric = audit["estimate"]["metric"]
    name = words.sentence_case(title(metric))
    rows = [(f"{name}, without labels", words.with_interval(audit["estimate"], metric))]
    if given := audit["with_labels"]:
        rows.append(
            (f"  with {counted(given['labels'], 'label')}", words.with_interval(given, metric))
        )
    if (confidence := audit["baselines"]["confidence"]) is not None:
        rows.append(("  by confidence alone", amount(confidence, metric)))
    rows += [
        (f"  in segment {part.segment}", words.with_interval(part.entry, metric))
        for part in scores.by_segment(audit).get(metric, [])[:_LISTED_SEGMENTS]
    ]
    return grid(rows)


def audit_summary(audit: Record) -> RenderableType:
    """The verdict, its reasons and the main figures."""
    rows, verdict, target = audit["rows"], audit["verdict"], audit["target"]["name"]
    kind = words.model_kind(audit["provenance"])
    verb = "of" if kind == "stored" else "predicting"
    headline = text(words.VERDICTS[verdict][0].upper(), f"bold {COLOURS[verdict]}") + text(
        f"  {audit['provenance']['model']} {verb} {target!r}: "
        f"{counted(rows['context'], 'context row')}, {counted(rows['query'], 'query row')}"
        + " held out"
        * audit["held_out"],
        "not bold default",
    )
    reasons = grid(("-", reason) for reason in audit["reasons"])
    parts: list[RenderableType] = [
        headline,
        "",
        reasons,
        "",
        _error_table(audit),
        "",
        metrics_table(scores.of_audit(audit)),
    ]
    if audit["repair"]:
        command = " To do so: tabscope predict --labels." * steps.worth_adapting(audit)
        parts += ["", text(f"Repair: {steps.repair_sentence(audit)}{command}")]
    notes = list(audit["notes"])
    if cut := audit["performance"]:
        found = f"Precision and recall are of {cut['positive']!r}, at a threshold of {cut['threshold']:g}."
        notes.insert(0, found)
    if unused := [c["name"] for c in audit["columns"] if not c["used"] and c["name"] != target]:
        left_out = (
            "Not used as features" if kind == "network" else "Not compared between the tables"
        )
        notes.append(f"{left_out}: {quoted(unused)}.")
    return Group(*parts, *[""] * bool(notes), *(text(note, "dim") for note in notes))


def leaderboard_summary(summary: Record) -> RenderableType:
    """Per task: each contender's scores, then how often each row beats each column."""
    parts: list[RenderableType] = []
    for task in (task for task in TASKS if task in summary):
        contenders, wins = summary[task]["contenders"], summary[task]["win_rates"]
        metrics = [name for name in next(iter(contenders.values())) if name != "elo"]
        rows = [
            (
                name,
                f"{entry['elo']:.0f}",
                f"{entry[metrics[0]]['mean']:.4f}",
                *(
                    "{iqm:.3f} [{low:.3f}, {high:.3f}]".format(**entry[metric])
                    for metric in metrics
                ),
            )
            for name, entry in contenders.items()
        ]
        header = ("", "Elo", f"mean {metrics[0]}", *(f"IQM {metric} [95%]" for metric in metrics))
        matrix = [(a, *(f"{wins[a][b]:.0%}" * (a != b) for b in contenders)) for a in contenders]
        heading = text(f"{task.capitalize()}, {counted(summary[task]['tables'], 'table')}", "bold")
        parts += [heading, grid(rows, header), "", grid(matrix, ("wins against", *contenders)), ""]
    return Group(*parts)


def calibration_summary(calibration: Record) -> RenderableType:
    """How a fitted interval did on tables that it was not fitted on."""
    rows = [
        (
            task,
            c["tables"],
            c["queries"],
            f"{c['coverage']:.0%}",
            f"{c['width']:.3f}",
            f"{c['interval_score']:.3f}",
        )
        for task, fitted in calibration["tasks"].items()
        for c in [fitted["checked"]]
    ]
    return grid(
        rows, ("", "tables", "queries", "coverage on unseen tables", "width", "interval score")
    )


def _task_count(log10: float | None) -> str:
    if log10 is None:
        return "0"
    return f"{10**log10:,.0f}" if log10 < 6 else f"1e{log10:.0f}"


def corpus_summary(corpus: Record) -> RenderableType:
    """One line per table, then what cleaning does to each."""
    rows, details = [], list[RenderableType]()
    for table in corpus["tables"]:
        kept, tasks = f"{table['kept']} of {table['columns']}", _task_count(table["log10_tasks"])
        expected, skipped = words.number(table["usefulness"]), "skipped" * bool(table["skipped"])
        rows.append(
            (table["name"], f"{table['rows']:,}", kept, table["targets"], tasks, expected, skipped)
        )
        remarks = [(label, table[key]) for key, label in _TABLE_REMARKS.items() if table[key]]
        remarks += [("the file", note) for note in table["notes"]]
        dropped = [(f"drops {name!r}", why) for name, why in table["dropped"].items()]
        if len(dropped) > _LISTED_COLUMNS:
            rest = len(dropped) - _LISTED_COLUMNS + 1
            dropped[_LISTED_COLUMNS - 1 :] = [(f"drops {rest} more", "--json FILE lists them all")]
        if remarks or dropped:
            details += [
                "",
                text(table["name"], "bold"),
                grid(("", *row) for row in remarks + dropped),
            ]
    fit = corpus["predictor"]
    note = (
        "Usefulness is the mean AUC on unseen tables to expect of a very small model trained on "
        f"that table alone, uncleaned. Cross-validated on {fit['tables']} tables, it is off by "
        f"{fit['error']:.3f} (R² {fit['r2']:.2f}); a constant is off by {fit['constant_error']:.3f}."
    )
    header = ("table", "rows", "columns kept", "targets", "tasks", "usefulness", "")
    return Group(grid(rows, header), "", text(note, "dim"), *details)
