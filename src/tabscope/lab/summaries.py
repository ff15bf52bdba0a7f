"""What the lab's commands print in the terminal."""

from rich.console import Group, RenderableType

from tabscope.core.errors import counted
from tabscope.core.results import TASKS, Record
from tabscope.report import words
from tabscope.report.terminal import grid, text

_TABLE_REMARKS = {
    "skipped": "is skipped",
    "same_rows": "shares its rows with",
    "same_columns": "has the columns of",
}
_LISTED_COLUMNS = 12


def _scores(contenders: Record) -> RenderableType:
    metrics = [name for name in next(iter(contenders.values())) if name != "elo"]
    header = ["", "Elo", f"mean {metrics[0]}", *(f"IQM {metric} [95%]" for metric in metrics)]
    rows = []
    for name, entry in contenders.items():
        ranges = ["{iqm:.3f} [{low:.3f}, {high:.3f}]".format(**entry[metric]) for metric in metrics]
        rows.append([name, f"{entry['elo']:.0f}", f"{entry[metrics[0]]['mean']:.4f}", *ranges])
    return grid(rows, header)


def _win_rates(names: list[str], wins: Record) -> RenderableType:
    rows = [[a, *("" if a == b else f"{wins[a][b]:.0%}" for b in names)] for a in names]
    return grid(rows, ["wins against", *names])


def leaderboard(summary: Record) -> RenderableType:
    """Per task: each contender's scores, then how often each row beats each column."""
    parts: list[RenderableType] = []
    for task in TASKS:
        if task in summary:
            found = summary[task]
            heading = text(f"{task.capitalize()}, {counted(found['tables'], 'table')}", "bold")
            wins = _win_rates(list(found["contenders"]), found["win_rates"])
            parts += [heading, _scores(found["contenders"]), "", wins, ""]
    return Group(*parts)


def calibration(fitted: Record) -> RenderableType:
    """How a fitted interval did on tables that it was not fitted on."""
    header = ("", "tables", "queries", "coverage on unseen tables", "width", "interval score")
    cells = ("{tables}", "{queries}", "{coverage:.0%}", "{width:.3f}", "{interval_score:.3f}")
    rows = [
        [task, *(cell.format(**found["checked"]) for cell in cells)]
        for task, found in fitted["tasks"].items()
    ]
    return grid(rows, header)


def _task_count(log10: float | None) -> str:
    if log10 is None:
        return "0"
    return f"{10**log10:,.0f}" if log10 < 6 else f"1e{log10:.0f}"


def _remarks(table: Record) -> list[tuple[str, str]]:
    """What cleaning does to one table of a corpus."""
    remarks = [(label, table[key]) for key, label in _TABLE_REMARKS.items() if table[key]]
    remarks += [("the file", note) for note in table["notes"]]
    dropped = [(f"drops {name!r}", why) for name, why in table["dropped"].items()]
    if len(dropped) > _LISTED_COLUMNS:
        rest = len(dropped) - _LISTED_COLUMNS + 1
        dropped[_LISTED_COLUMNS - 1 :] = [(f"drops {rest} more", "--json FILE lists them all")]
    return remarks + dropped


def corpus(inspection: Record) -> RenderableType:
    """One line per table, then what cleaning does to each."""
    header = ("table", "rows", "columns kept", "targets", "tasks", "usefulness", "")
    rows = [
        (
            table["name"],
            f"{table['rows']:,}",
            f"{table['kept']} of {table['columns']}",
            table["targets"],
            _task_count(table["log10_tasks"]),
            words.number(table["usefulness"]),
            "skipped" if table["skipped"] else "",
        )
        for table in inspection["tables"]
    ]
    fit = inspection["predictor"]
    note = (
        "Usefulness is the mean AUC on unseen tables to expect of a very small model trained on "
        f"that table alone, uncleaned. Cross-validated on {fit['tables']} tables, it is off by "
        f"{fit['error']:.3f} (R² {fit['r2']:.2f}); a constant is off by {fit['constant_error']:.3f}."
    )
    parts: list[RenderableType] = [grid(rows, header), "", text(note, "dim")]
    for table in inspection["tables"]:
        remarks = _remarks(table)
        if remarks:
            parts += ["", text(table["name"], "bold"), grid(("", *row) for row in remarks)]
    return Group(*parts)
