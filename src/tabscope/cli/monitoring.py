"""The command for people with a stream: monitor."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from tabscope.cli import options as o
from tabscope.cli.auditing import write_result
from tabscope.cli.console import FAILED, progress, show, tell
from tabscope.core.errors import InputError, counted
from tabscope.core.results import VERDICTS, at_least
from tabscope.core.storage import check_outputs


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
    fail_on: Annotated[
        Literal[
            "alarm", "input", "performance", "uncertain", "degraded", "unreliable", "cannot_assess"
        ]
        | None,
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
    for name in (
        "stream",
        "labels",
        "relabel",
        "to_label",
        "out",
        "close",
        "html",
        "json",
        "fail_on",
        "reading",
    ):
        del settings[name]
    kept = [state / name for name in ("state.db", "state.json")] if state else []
    check_outputs([html, json, to_label, out], [reference, *(stream or []), *(labels or []), *kept])
    with progress():
        from tabscope.monitor.files import check_sheet
        from tabscope.monitor.monitor import Monitor
        from tabscope.report.spreadsheet import check_table_name
        from tabscope.report.timeline import windows_summary

        if to_label:
            check_sheet(to_label, target, id)
        if out:
            check_table_name(out)
        if out and not stream:
            raise InputError("--out writes the predictions of a batch, and none was given.")
        if relabel and not labels:
            raise InputError("--relabel applies the tables of --labels, and none was given.")
        watcher = Monitor(**settings, **reading)
        if labels:  # first, so that they inform the windows that the batches complete
            watcher.add_labels(labels, relabel=relabel)
        if out:
            watcher.update_and_write(stream or [], out)
        else:
            for batch in stream or []:
                watcher.update(batch)
        if close:
            watcher.close()
        write_result(watcher, html, json)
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
    if fail_on in VERDICTS:
        failed = any(at_least(w.verdict, str(fail_on)) for w in windows)
    else:
        failed = any(w.alarm and fail_on in ("alarm", "input", w.kind) for w in windows)
    if failed:
        raise Exit(FAILED)


COMMANDS = (monitor,)
