"""The command for people with a stream: monitor."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from tabscope.cli import options as o
from tabscope.cli.auditing import write_result
from tabscope.cli.console import FAILED, progress, show, tell
from tabscope.core.results import VERDICTS, at_least
from tabscope.core.storage import check_outputs


@o.reads_tables
def monitor(
    reference: Annotated[Path, Argument(metavar="REFERENCE", help="Labelled rows: the context.")],
    target: o.Target,
    stream: Annotated[
        list[Path] | None, Argument(metavar="STREAM", help="Batches, in order.")
    ] = None,
    window: Annotated[int, Option(metavar="N", help="Rows per window.")] = 200,
    false_alarm_rate: Annotated[float, Option(help="Per window, over all tests.")] = 0.05,
    labels: Annotated[
        list[Path] | None, Option(metavar="TABLE", help="Late labels, joined on --id; repeatable.")
    ] = None,
    state: Annotated[Path | None, Option(metavar="DIR", help="Carry on across runs.")] = None,
    html: o.Html = None,
    json: o.Json = None,
    fail_on: Annotated[
        Literal[
            "alarm", "input", "performance", "uncertain", "degraded", "unreliable", "cannot_assess"
        ]
        | None,
        Option(
            help="Exit with 3 if a window of these batches has this alarm or verdict, or worse."
        ),
    ] = None,
    model: o.Model = "builtin",
    predictions: o.Predictions = None,
    seed: o.Seed = 0,
    task: o.Task = None,
    id: o.Id = None,
    ignore: o.Ignore = None,
    time: o.Time = None,
    group: o.Group = None,
    tolerance: o.Tolerance = None,
    max_error: o.MaxError = None,
    require: o.Require = None,
    threshold: o.Threshold = None,
    positive: o.Positive = None,
    cost: o.Cost = None,
    calibration: o.Calibration = None,
    **reading: Any,
) -> None:
    """Cut a stream into windows, estimate the error of each, and alarm when one drifts."""
    settings: dict[str, Any] = locals() | {"ignore": ignore or ()}
    for name in ("stream", "labels", "html", "json", "fail_on", "reading"):
        del settings[name]
    check_outputs(
        [html, json], [reference, *(stream or []), *(labels or []), state and state / "state.json"]
    )
    with progress():
        from tabscope import api
        from tabscope.report.timeline import windows_summary

        watcher = api.Monitor(**settings, **reading)
        completed = {w.index for batch in stream or [] for w in watcher.feed(batch)[0]}
        for table in labels or []:
            watcher.add_labels(table)
        write_result(watcher, html, json)
    windows = [w for w in watcher.windows if w.index in completed]
    if shown := windows if stream else watcher.windows:
        show(windows_summary([vars(w) for w in shown]))
    if waiting := watcher.waiting:
        kept = (
            "It is kept in the state." if state else "Pass --state to carry it into the next run."
        )
        watcher.notes.append(f"The last window has {waiting} of its {window} rows. {kept}")
    tell(dict.fromkeys(watcher.notes))
    if fail_on in VERDICTS:
        failed = any(at_least(w.verdict, str(fail_on)) for w in windows)
    else:
        failed = any(w.alarm and fail_on in ("alarm", "input", w.kind) for w in windows)
    if failed:
        raise Exit(FAILED)


COMMANDS = (monitor,)
