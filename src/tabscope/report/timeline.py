"""A monitor's timeline, as a page and for the terminal."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from rich.console import Group, RenderableType

from tabscope.core.errors import counted
from tabscope.core.results import Record, amount
from tabscope.report import scores, timeline_plots, words
from tabscope.report.chart_svg import svg
from tabscope.report.steps import Step, check_predictions, check_stretches
from tabscope.report.templating import render
from tabscope.report.terminal import COLOURS, grid, metrics_table, text

_SHOWN = 120  # more windows cannot be told apart in a picture
_SIZES = (("wide", 7.5), ("narrow", 4.2))


class Headline(NamedTuple):
    """What a page leads with, and the window that it is about."""

    words: str
    tone: str
    window: Record


def name_of(window: Record, size: int | str) -> str:
    """A window by its dates if the calendar cut it, or else by its number."""
    if isinstance(size, int):
        return str(window["index"])
    start = date.fromisoformat(window["start"])
    if size == "quarter":
        return f"{start.year} Q{(start.month + 2) // 3}"
    return f"{start:%b %Y}" if size == "month" else f"{start.day} {start:%b %Y}"


def _in_order(windows: list[Record], size: int | str) -> list[Record]:
    """With their names. A period that came late goes back to its place."""
    ordered = windows if isinstance(size, int) else sorted(windows, key=lambda w: w["start"])
    return [window | {"name": name_of(window, size)} for window in ordered]


def _latest(windows: list[Record]) -> Record:
    """The last window that says anything. A few rows, perhaps of a mistyped year, hide no other."""
    telling = [w for w in windows if w["verdict"] != "cannot_assess" or w["kind"] == "performance"]
    return (telling or windows)[-1]


def _headline(windows: list[Record]) -> Headline:
    """Labels come late, so the last window that has any may know more than the latest."""
    latest = _latest(windows)
    labelled = _latest([window for window in windows if window["observed"]] or [latest])
    if latest["kind"] == "performance":
        return Headline("Performance alarm in the latest window", "performance", latest)
    repaired = (latest["adaptation"] or {}).get("judged") and not labelled["adaptation"]
    if labelled["kind"] == "performance" and not repaired:
        return Headline("Performance alarm in the latest labelled window", "performance", labelled)
    said = {
        "reliable": "No sign of harm in the latest window",
        "uncertain": "Uncertain in the latest window",
        "degraded": "A fault in the latest window, but its labels show no harm",
        "unreliable": "The model has not been shown to learn its target",
    }
    verdict = latest["verdict"]
    return Headline(said.get(verdict, "Too few rows in the latest window"), verdict, latest)


def _steps(window: Record, target: str) -> list[Step]:
    found = [
        Step(f"Mend {column['name']!r} in the stream: {column['fix']}.", "")
        for column in window["drift"]
        if column.get("gain") is not None
    ]
    found += check_predictions(window["reason_codes"]) + check_stretches(window["reason_codes"])
    if found or (window["kind"] != "performance" and not window["to_label"]):
        return found
    if window["to_label"]:
        detail = f"That should settle it. Write the sheet, fill in {target!r}, and hand it back:"
        commands = (
            "tabscope monitor ... --to-label sheet.csv",
            "tabscope monitor ... --labels sheet.csv",
        )
        return [Step(f"Label {counted(len(window['to_label']), 'row')}.", detail, commands)]
    if (window["adaptation"] or {}).get("judged"):
        return [
            Step("Find the cause, or retrain.", "The labels so far have not repaired the model.")
        ]
    action = "Adapt the model" if window["observed"] else "Label some rows, and adapt the model"
    detail = "The labelled rows then join the context, and the history carries on:"
    return [Step(f"{action}.", detail, ("tabscope monitor ... --adapt",))]


def monitor_page(monitor: Record) -> str:
    """The timeline of a monitor."""
    every = _in_order(monitor["windows"], monitor["window"])
    windows = every[-_SHOWN:]
    shown = monitor | {"windows": windows}
    pictures = {
        name: {size: svg(chart, width, height=2.8) for size, width in _SIZES}
        for name, chart in timeline_plots.charts(shown).items()
    }
    headline = _headline(windows) if windows else None
    return render(
        "monitor.html",
        **shown,
        every=every,
        headline=headline,
        steps=_steps(headline.window, monitor["target"]) if headline else [],
        scores=scores.of_window(headline.window, monitor["requirements"]) if headline else [],
        pictures=pictures,
    )


def windows_summary(
    windows: list[Record], size: int | str, requirements: Sequence[str] = ()
) -> RenderableType:
    """One line per window, the reason for each alarm, then the metrics of the last."""
    windows, metric = _in_order(windows, size), windows[0]["estimate"]["metric"]
    adapted = [window["adaptation"] or {} for window in windows]
    kinds = {"performance": text("performance", "bold red"), "input": text("input", "dim")}
    columns = {
        "window": [window["name"] for window in windows],
        "estimated error": [words.with_interval(w["estimate"], metric) for w in windows],
        "with labels": [
            w["with_labels"] and amount(w["with_labels"]["value"], metric) for w in windows
        ],
        "labels": [w["observed"] and f"{w['observed']['rows']:,}" for w in windows],
        "not adapted": [
            a.get("before") is not None and amount(a["before"], metric) for a in adapted
        ],
        "adapted": [a.get("after") is not None and amount(a["after"], metric) for a in adapted],
        "verdict": [text(w["verdict"], COLOURS[w["verdict"]]) for w in windows],
        "alarm": [kinds.get(window["kind"], "none") for window in windows],
    }
    columns = {
        name: [cell or "" for cell in cells] for name, cells in columns.items() if any(cells)
    }
    parts: list[RenderableType] = [grid(zip(*columns.values(), strict=True), list(columns))]
    if reasons := [
        (w["name"], text(w["reason"], "dim" * (w["kind"] == "input")))
        for w in windows
        if w["alarm"]
    ]:
        parts += ["", grid(reasons)]
    latest = _latest(windows)
    if rows := scores.of_window(latest, list(requirements)):
        parts += ["", text(f"Window {latest['name']}", "bold"), metrics_table(rows)]
    return Group(*parts)
