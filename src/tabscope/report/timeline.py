"""A monitor's timeline, as a page and for the terminal."""

from rich.console import Group, RenderableType

from tabscope.core.results import Record, amount
from tabscope.report import scores, words
from tabscope.report.pages import render
from tabscope.report.terminal import COLOURS, grid, metrics_table, text


def monitor_page(monitor: Record) -> str:
    """The timeline of a monitor."""
    from tabscope.report import figures, timeline_plots

    windows = monitor["windows"]
    plots = {"error": timeline_plots.error, "drift": timeline_plots.drift} if windows else {}
    if any(window["topology"] for window in windows):
        plots["topology"] = timeline_plots.topology
    pictures = {
        name: {
            size: figures.svg(plot, monitor, width=width, height=2.7)
            for size, width in (("wide", 7.5), ("narrow", 4.2))
        }
        for name, plot in plots.items()
    }
    latest = scores.of_window(windows[-1]) if windows else []
    return render("monitor.html", **monitor, pictures=pictures, scores=latest)


def windows_summary(windows: list[Record]) -> RenderableType:
    """One line per window of a monitor, then the metrics of the last."""
    rows = []
    for window in windows:
        observed, metric = window["observed"], window["estimate"]["metric"]
        rows.append(
            (
                window["index"],
                words.with_interval(window["estimate"], metric),
                amount(observed["value"], metric) if observed else "",
                text(window["verdict"], COLOURS[window["verdict"]]),
                text(window["kind"], "bold red") if window["alarm"] else "none",
                window["reason"] or "",
            )
        )
    table = grid(rows, ("window", "estimated error", "observed", "verdict", "alarm", "reason"))
    for column in table.columns[:-1]:
        column.no_wrap = True
    if not (windows and (latest := scores.of_window(windows[-1]))):
        return table
    return Group(table, "", text(f"Window {windows[-1]['index']}", "bold"), metrics_table(latest))
