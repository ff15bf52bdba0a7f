"""The commands for people with a stream: monitor and overview."""

import re
import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from tabscope.cli import options as o
from tabscope.cli.auditing import contents_of
from tabscope.cli.console import FAILED, progress, show, tell
from tabscope.core.errors import InputError, counted
from tabscope.core.results import VERDICTS, Record, at_least
from tabscope.core.storage import check_outputs, write_files

FailOn = Literal[
    "alarm", "input", "performance", "uncertain", "degraded", "unreliable", "cannot_assess"
]
_STATE_FILES = ("state.db", "state.json")
# The options of the command that are no keywords of a ``Monitor``.
_OF_ONE_RUN = (
    *("stream", "labels", "relabel", "close", "fail_on", "reading"),
    *("to_label", "out", "html", "json", "table", "prometheus"),
)


def _fails(window: Record, fail_on: str | None) -> bool:
    if fail_on in VERDICTS:
        return at_least(window["verdict"], str(fail_on))
    return bool(window["alarm"]) and fail_on in ("alarm", "input", window["kind"])


def _refuse_stray_urls(tables: list[Path]) -> None:
    """A second URL after one --notify would be taken for a table, and be quoted in a message."""
    if any(re.match(r"\w\w+:/", str(path)) and not Path(path.parts[0]).exists() for path in tables):
        raise InputError(
            "A URL was given in place of a table. A database goes after --database, and "
            "each URL for notices after its own --notify."
        )


@o.reads_tables
def monitor(
    reference: Annotated[Path, Argument(metavar="REFERENCE", help="Labelled rows: the context.")],
    target: o.Target,
    stream: Annotated[
        list[Path] | None, Argument(metavar="STREAM", help="Batches, in order.")
    ] = None,
    window: Annotated[
        str | None,
        Option(
            metavar="SIZE",
            help="Rows; or with --time, day, week, month or quarter. By default the state's, or "
            "a size that suits the reference.",
        ),
    ] = None,
    false_alarm_rate: Annotated[float, Option(help="Per window, over all tests.")] = 0.05,
    labels: Annotated[
        list[Path] | None, Option(metavar="TABLE", help="Late labels, joined on --id; repeatable.")
    ] = None,
    relabel: Annotated[
        bool, Option("--relabel", help="Apply those labels even if they have come before.")
    ] = False,
    new_labels: o.NewLabels = None,
    to_label: Annotated[
        Path | None, Option(metavar="FILE", help="Write the rows that uncertain windows ask for.")
    ] = None,
    adapt: Annotated[
        bool, Option("--adapt", help="Add the labelled rows of earlier windows to the context.")
    ] = False,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the predictions of these batches.")
    ] = None,
    close: Annotated[
        bool, Option("--close", help="At the end, make a window of the rows that wait.")
    ] = False,
    state: Annotated[Path | None, Option(metavar="DIR", help="Carry on across runs.")] = None,
    html: o.Html = None,
    json: o.Json = None,
    table: o.Table = None,
    prometheus: Annotated[
        Path | None, Option(metavar="FILE", help="Write the latest figures for the node exporter.")
    ] = None,
    notify: Annotated[
        list[str] | None,
        Option(
            metavar="URL",
            help="Send each performance alarm and its end; repeatable.  [default: TABSCOPE_NOTIFY]",
        ),
    ] = None,
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="What notices and dashboards call this monitor."),
    ] = None,
    fail_on: Annotated[
        FailOn | None,
        Option(
            help="Exit with 3 if a window that this run bears on has this alarm or verdict, or worse."
        ),
    ] = None,
    model: o.Model = "builtin",
    predictions: o.Predictions = None,
    training_rows: o.TrainingRows = None,
    device: o.Device = "auto",
    seed: o.Seed = 0,
    task: o.Task = None,
    id: o.Id = None,
    ignore: o.Ignore = None,
    time: o.Time = None,
    group: o.Group = None,
    segment: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Hold each of its values to its own limits; repeatable."),
    ] = None,
    weight: o.Weight = None,
    tolerance: o.Tolerance = None,
    max_error: o.MaxError = None,
    require: o.Require = None,
    threshold: o.Threshold = None,
    positive: o.Positive = None,
    cost: o.Cost = None,
    calibration: o.Calibration = None,
    **reading: Any,
) -> None:
    """Cut a stream into windows, judge each, and alarm when one drifts or the model is harmed."""
    settings: dict[str, Any] = locals() | {"ignore": ignore or ()}
    for keyword in _OF_ONE_RUN:
        del settings[keyword]
    if segment:  # an empty name says that there are to be none
        settings["segment"] = [column for column in segment if column]
    tables = [reference, *(stream or []), *(labels or [])]
    _refuse_stray_urls(tables)
    kept = [state / file for file in _STATE_FILES] if state else []
    check_outputs([html, json, table, prometheus, to_label, out], [*tables, *kept])
    with progress():
        from tabscope.monitor.files import check_sheet
        from tabscope.monitor.monitor import Monitor
        from tabscope.report.prometheus import library
        from tabscope.report.spreadsheet import check_table_name
        from tabscope.report.timeline import windows_summary

        if to_label:
            check_sheet(to_label, target, id)
        for path in filter(None, (out, table)):
            check_table_name(path)
        if prometheus:
            library()
        if out and not stream:
            raise InputError("--out writes the predictions of a batch, and none was given.")
        if relabel and not labels:
            raise InputError("--relabel applies the tables of --labels, and none was given.")
        watcher = Monitor(**settings, **reading)
        with watcher.holding_notices():
            if labels:  # first, so that they inform the windows that the batches complete
                watcher.add_labels(labels, relabel=relabel)
            if out:
                watcher.update_and_write(stream or [], out)
            else:
                for batch in stream or []:
                    watcher.update(batch)
            if close:
                watcher.close()
        contents = contents_of(watcher, html, json, table)
        if prometheus:
            contents[prometheus] = watcher.to_prometheus().encode()
        write_files(contents)
        asked = watcher.write_to_label(to_label) if to_label else 0
    windows, notes = watcher.recent, watcher.notes
    shown = windows if stream or labels else watcher.windows
    if shown:
        show(windows_summary([vars(w) for w in shown], watcher.window, watcher.requirements))
    if waiting := watcher.waiting:
        fate = (
            "They are kept in the state."
            if state
            else "Pass --state to keep them for the next run."
        )
        notes.append(
            f"The next window has {counted(waiting, 'row')} so far. {fate} --close judges them now."
        )
    if asked:
        notes.append(
            f"Wrote {counted(asked, 'row')} to {to_label}. Fill in {target!r}, and pass the file "
            "as --labels."
        )
    elif to_label:
        notes.append(f"No window asks for labels, so {to_label} was not written.")
    elif any(w.to_label for w in windows):
        notes.append("For the rows that the uncertain windows ask for, pass --to-label FILE.")
    tell(dict.fromkeys(notes))
    if any(_fails(vars(window), fail_on) for window in windows):
        raise Exit(FAILED)


def overview(
    states: Annotated[
        list[Path], Argument(metavar="STATE", help="Folders of --state, or a folder of those.")
    ],
    html: o.Html = None,
    fail_on: Annotated[
        FailOn | None,
        Option(help="Exit with 3 if a monitor stands at this or worse, or a state cannot be read."),
    ] = None,
) -> None:
    """Show many monitors together, the worst first."""
    from tabscope.monitor import status
    from tabscope.report import overview as report

    folders, now = list(status.folders_of(states)), time.time()
    check_outputs([html], [folder / file for folder in folders for file in _STATE_FILES])
    rows = [
        report.row_of(name, partial(status.of_folder, folder), now)
        for name, folder in zip(report.short_names(folders), folders, strict=True)
    ]
    if all(row.is_unreadable for row in rows):
        raise InputError(" ".join(row.reason for row in rows))
    rows = report.worst_first(rows)
    if html:
        write_files({html: report.page(rows, now).encode()})
    show(report.summary(rows))
    tell(row.reason for row in rows if row.is_unreadable)
    for row in rows if fail_on else ():
        if row.is_unreadable or any(_fails(window, fail_on) for window in row.judged):
            raise Exit(FAILED)


COMMANDS = (monitor, overview)
