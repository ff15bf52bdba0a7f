"""A monitor's timeline, as a page and for the terminal."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.console import Group, RenderableType

from tabscope.core.results import STATES, Record, amount, title
from tabscope.report import scores, standing, timeline_plots, words
from tabscope.report.chart_svg import svg
from tabscope.report.charts import Chart
from tabscope.report.deciding import deciding_among
from tabscope.report.monitoring import segment_name
from tabscope.report.templating import render
from tabscope.report.terminal import COLOURS, grid, metrics_table, text

_SHOWN = 120  # more windows cannot be told apart in a picture
_SIZES = (("wide", 7.5), ("narrow", 4.2))
_LISTED_SEGMENTS = 5  # of each column, in the terminal


class SegmentRow(NamedTuple):
    """One segment of a window, by the metric that decides it."""

    segment: str
    rows: int
    state: str | None
    metric: str
    entry: Record


def _segment_rows(of_column: Record, usual_metric: str) -> list[SegmentRow]:
    """The worst first. A segment goes by the ``usual_metric`` unless it breaks a limit on another."""

    def row(part: Record) -> SegmentRow:
        metric, entries = usual_metric, part["metrics"]
        if part["state"] == "broken" and entries[metric]["state"] != "broken":
            values = {name: entry["value"] for name, entry in entries.items()}
            metric = deciding_among(part["limits"], values, error=next(iter(entries)))
        return SegmentRow(part["segment"], part["rows"], part["state"], metric, entries[metric])

    def place(row: SegmentRow) -> tuple[int, int]:
        own = row.state if row.state == "broken" else row.entry["state"]
        return -STATES.index(own) if own else 1, -row.rows

    parts = [part for part in of_column["estimates"] if usual_metric in part["metrics"]]
    return sorted(map(row, parts), key=place)


def _with_telling_segments(windows: list[Record]) -> Record:
    """The window whose segments are listed: the headline's, unless only earlier labels show any to fail."""
    index = standing.headline(windows).window["index"]
    lead = next(window for window in windows if window["index"] == index)
    labelled = standing.latest_labelled(windows) or lead
    return labelled if labelled["failing_segments"] and not lead["failing_segments"] else lead


def _drawn(chart: Chart) -> dict[str, str]:
    return {size: svg(chart, width, height=2.8) for size, width in _SIZES}


def monitor_page(monitor: Record) -> str:
    """The timeline of a monitor."""
    every = standing.in_order(monitor["windows"], monitor["window"])
    windows = every[-_SHOWN:]
    shown = monitor | {"windows": windows}
    page: Record = {"headline": None}
    if windows:
        headline = standing.headline(windows)
        lead, metrics = headline.window, timeline_plots.drawn_metrics(shown)
        listed = _with_telling_segments(windows)
        page = {
            "headline": headline,
            "metrics": metrics,
            "listed": listed,
            "steps": standing.steps(lead, monitor["target"]),
            "scores": scores.of_window(lead, monitor["requirements"]),
            "segment_rows": {
                own["column"]: _segment_rows(own, metrics[0]) for own in listed["segments"]
            },
            "pictures": {name: _drawn(own) for name, own in timeline_plots.charts(shown).items()},
            "segment_pictures": {
                column: _drawn(own) for column, own in timeline_plots.of_segments(shown).items()
            },
        }
    return render("monitor.html", **shown, **page, every=every, standing=standing)


def _score_columns(windows: list[Record], requirements: Sequence[str]) -> dict[str, list[object]]:
    """The metric that decides comes first. Only the error is kept as it was before any label."""
    error, metric = windows[0]["estimate"]["metric"], standing.leading_metric(windows, requirements)
    labels: list[object] = [w["observed"] and f"{w['observed']['rows']:,}" for w in windows]
    if metric == error:
        return {
            "estimated error": [words.with_interval(w["estimate"], error) for w in windows],
            "with labels": [
                w["with_labels"] and amount(w["with_labels"]["value"], error) for w in windows
            ],
            "labels": labels,
        }
    return {
        title(metric): [words.with_interval(standing.entry_of(w, metric), metric) for w in windows],
        "labels": labels,
        "error": [amount(standing.entry_of(w, error)["value"], error) for w in windows],
    }


def _segments_table(window: Record, metric: str) -> RenderableType:
    lines = []
    for of_column in window["segments"]:
        rows = _segment_rows(of_column, metric)
        broken = sum(row.state == "broken" for row in rows)
        for row in rows[: max(broken, _LISTED_SEGMENTS)]:
            limit = "" if row.entry["limit"] is None else amount(row.entry["limit"], row.metric)
            state = text("in doubt" if row.entry["state"] == "in_doubt" else "")
            if row.state == "broken":
                state = text("not met", "bold red")
            lines.append(
                (
                    segment_name(of_column["column"], row.segment),
                    f"{row.rows:,}",
                    title(row.metric),
                    amount(row.entry["reference"], row.metric),
                    words.with_interval(row.entry, row.metric),
                    limit,
                    state,
                )
            )
    return grid(lines, ["segment", "rows", "", "reference", "estimate", "limit", ""])


def windows_summary(
    windows: list[Record], size: int | str, requirements: Sequence[str] = ()
) -> RenderableType:
    """One line per window, the reason for each alarm, then the figures of the one that matters now."""
    windows, error = standing.in_order(windows, size), windows[0]["estimate"]["metric"]
    adapted = [window["adaptation"] or {} for window in windows]
    kinds = {"performance": text("performance", "bold red"), "input": text("input", "dim")}
    columns = {
        "window": [window["name"] for window in windows],
        **_score_columns(windows, requirements),
        "not adapted": [
            a.get("before") is not None and amount(a["before"], error) for a in adapted
        ],
        "adapted": [a.get("after") is not None and amount(a["after"], error) for a in adapted],
        "verdict": [text(w["verdict"], COLOURS[w["verdict"]]) for w in windows],
        "alarm": [kinds.get(window["kind"], "none") for window in windows],
    }
    columns = {
        name: [cell or "" for cell in cells] for name, cells in columns.items() if any(cells)
    }
    parts: list[RenderableType] = [grid(zip(*columns.values(), strict=True), list(columns))]
    if reasons := [
        (w["name"], text(standing.alarm_reason(w), "dim" * (w["kind"] == "input")))
        for w in windows
        if w["alarm"]
    ]:
        parts += ["", grid(reasons)]
    lead = standing.headline(windows).window
    if rows := scores.of_window(lead, list(requirements)):
        parts += ["", text(f"Window {lead['name']}", "bold"), metrics_table(rows)]
    listed = _with_telling_segments(windows)
    if listed["segments"]:
        table = _segments_table(listed, standing.leading_metric(windows, requirements))
        parts += ["", text(f"The worst segments of window {listed['name']}", "bold"), table]
    return Group(*parts)
