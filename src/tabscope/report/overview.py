"""Many monitors on one page and in the terminal, the worst first."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from rich.console import Group, RenderableType
from rich.text import Text

from tabscope.core.errors import InputError, counted
from tabscope.core.results import Record, amount, title
from tabscope.report import standing, words
from tabscope.report.monitoring import shortened
from tabscope.report.templating import render
from tabscope.report.terminal import COLOURS, grid, text


class Standing(NamedTuple):
    """What a monitor or a window is called, its letter in a terminal, and its class on a page."""

    words: str
    letter: str
    tone: str


# From the worst to the best.
_STANDINGS = {
    "performance": Standing("performance alarm", "X", "performance"),
    "unreadable": Standing("cannot be read", "", "cannot_assess"),
    "unreliable": Standing("unreliable", "U", "unreliable"),
    "degraded": Standing("degraded", "D", "degraded"),
    "cannot_assess": Standing("too few rows", "-", "cannot_assess"),
    "uncertain": Standing("uncertain", "?", "uncertain"),
    "empty": Standing("no window yet", "", "cannot_assess"),
    "reliable": Standing("reliable", ".", "reliable"),
}
_STYLES = COLOURS | {"performance": "bold red"}
_LISTED_SEGMENTS = 5
_LONGEST_UNBROKEN = 40  # letters of a monitor's name in the terminal


class Row(NamedTuple):
    """One monitor. ``judged`` are the windows that say how it stands."""

    name: str
    standing: Standing
    about: str = ""
    score: str = ""
    limit: str = ""
    reason: str = ""
    recent: tuple[tuple[str, Standing], ...] = ()  # each window's name too, the oldest first
    failing: tuple[str, ...] = ()
    age: str = ""
    unsent_notices: int = 0
    judged: tuple[Record, ...] = ()

    @property
    def is_unreadable(self) -> bool:
        """Whether its state is missing or damaged."""
        return self.standing is _STANDINGS["unreadable"]


def _age(seconds: float) -> str:
    for unit, length, fewest in (("day", 86400, 2), ("hour", 3600, 1), ("minute", 60, 1)):
        if seconds >= fewest * length:
            return f"{counted(int(seconds // length), unit)} ago"
    return "just now"


def _standing_of(window: Record) -> Standing:
    return _STANDINGS["performance" if window["kind"] == "performance" else window["verdict"]]


def _row(folder: str, status: Record, now: float) -> Row:
    about = [folder] if status["name"] and status["name"] != folder else []
    if status["target"]:
        about.append(f"predicts {shortened(status['target'])!r}")
    row = Row(
        name=status["name"] or folder,
        standing=_STANDINGS["empty"],
        about=", ".join(about),
        age="" if status["last_batch"] is None else _age(now - status["last_batch"]),
        unsent_notices=status["unsent_notices"],
    )
    windows = standing.in_order(status["windows"], status["window"])
    if not windows:
        return row
    lead = standing.headline(windows).window
    metric = standing.leading_metric(windows, status["requirements"])
    entry = standing.entry_of(lead, metric)
    reason = ""
    if _standing_of(lead) is not _STANDINGS["reliable"]:
        when = words.sentence_case(standing.in_a_sentence(lead, status["window"]))
        why = standing.alarm_reason(lead) if lead["kind"] == "performance" else lead["reasons"][0]
        reason = f"{when}. {why}"
    return row._replace(
        standing=_standing_of(lead),
        score=f"{title(metric)} {amount(entry['value'], metric)}",
        limit="" if entry["limit"] is None else amount(entry["limit"], metric),
        reason=reason,
        recent=tuple((own["name"], _standing_of(own)) for own in windows[-standing.RECENT :]),
        failing=tuple(standing.failing_segments(lead, _LISTED_SEGMENTS)),
        judged=(lead, standing.latest(windows)),
    )


def row_of(folder: str, read: Callable[[], Record], now: float) -> Row:
    """That of the monitor whose status ``read`` gives. Whatever is wrong with it stays in its row."""
    try:
        return _row(folder, read(), now)
    except InputError as error:
        reason = str(error)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        reason = f"The state in {folder} is damaged: a window's parts do not agree."
    return Row(folder, _STANDINGS["unreadable"], reason=reason)


def short_names(folders: list[Path]) -> list[str]:
    """Each folder without the start that they all share. A lone one keeps the last two parts."""
    parts = [folder.parts or (".",) for folder in folders]
    shared = 0
    while shared < min(map(len, parts)) - 1 and len({own[shared] for own in parts}) == 1:
        shared += 1
    if len(folders) == 1:
        shared = max(0, shared - 1)
    return [str(Path(*own[shared:])) for own in parts]


def worst_first(rows: list[Row]) -> list[Row]:
    """Among equals, the one with more alarms in its recent windows comes first."""
    order, alarm = list(_STANDINGS.values()), _STANDINGS["performance"]

    def place(row: Row) -> tuple[int, int]:
        return order.index(row.standing), -sum(own is alarm for _, own in row.recent)

    return sorted(rows, key=place)


def _counts(rows: list[Row]) -> list[tuple[Standing, int]]:
    counts = [(own, sum(row.standing is own for row in rows)) for own in _STANDINGS.values()]
    return [(own, count) for own, count in counts if count]


def _keys(rows: list[Row]) -> list[Standing]:
    shown = {own for row in rows for _, own in row.recent}
    return [own for own in _STANDINGS.values() if own in shown]


def page(rows: list[Row], now: float) -> str:
    """One self-contained page, made at this time."""
    made = f"{datetime.fromtimestamp(now, UTC):%d %b %Y, %H:%M} UTC".lstrip("0")
    return render("overview.html", rows=rows, counts=_counts(rows), keys=_keys(rows), made=made)


def summary(rows: list[Row]) -> RenderableType:
    """A line for each monitor, and then what is wrong with any that could be read."""

    def letters(row: Row) -> Text:
        return Text().join(text(own.letter, _STYLES[own.tone]) for _, own in row.recent)

    lines = [
        (
            row.name,
            text(row.standing.words, _STYLES[row.standing.tone]),
            letters(row),
            row.score,
            row.limit,
            row.age,
        )
        for row in rows
    ]
    remarks = []
    for row in rows:
        said = [row.reason] if row.reason and not row.is_unreadable else []
        if row.failing:
            said.append(f"Failing segments: {', '.join(row.failing)}.")
        if row.unsent_notices:
            said.append(f"{counted(row.unsent_notices, 'notice')} not yet sent.")
        if said:
            remarks.append((row.name, " ".join(said)))
    counts = ", ".join(f"{own.words} {count}" for own, count in _counts(rows))
    table = grid(lines, ["monitor", "stands", "windows", "deciding metric", "limit", "last batch"])
    table.columns[0].no_wrap = max(len(row.name) for row in rows) <= _LONGEST_UNBROKEN
    parts: list[RenderableType] = [
        text(f"{counted(len(rows), 'monitor')} ({counts})", "bold"),
        "",
        table,
    ]
    if keys := _keys(rows):
        legend = ", ".join(f"{own.letter} {own.words}" for own in keys)
        parts.append(text(f"Windows, the latest last: {legend}", "dim"))
    if remarks:
        parts += ["", grid(remarks)]
    return Group(*parts)
