"""The words of a notice. They name columns and segments, and hold no row's id, label or values."""

import re
from typing import NamedTuple

from tabscope.core.errors import counted
from tabscope.core.results import Record, title
from tabscope.report import standing, words
from tabscope.report.deciding import deciding_metric
from tabscope.report.monitoring import shortened
from tabscope.report.options import option

_MOST_STEPS = 2
_MENTION = re.compile(
    r"(?i)@(?=everyone|here|channel|all\b|[&!]?\d)"
)  # in a chat, it would ring phones


class Subject(NamedTuple):
    """The monitor that a notice is from."""

    target: str
    name: str | None
    state: str | None  # its folder
    window: int | str

    def __str__(self) -> str:
        return shortened(self.name) if self.name else f"the model of {shortened(self.target)!r}"


class Message(NamedTuple):
    """Plain text, with no control character but the ends of the body's lines."""

    title: str
    body: str


def _as_text(line: str) -> str:
    return _MENTION.sub("@\N{ZERO WIDTH SPACE}", words.printable(line))


def _message(heading: str, lines: list[str], window: Record, subject: Subject) -> Message:
    where = f"{counted(window['rows'], 'row')} in {standing.in_a_sentence(window, subject.window)}"
    if window["observed"]:
        where += f", with {counted(window['observed']['rows'], 'label')}"
    if subject.state:
        where += f". State: {subject.state}"
    return Message(_as_text(heading), "\n".join(map(_as_text, [*lines, where])))


def of_alarm(window: Record, subject: Subject) -> Message:
    """What broke in a window, and what to do."""
    lines = [standing.alarm_reason(window)]
    already_named = 1 if standing.is_of_a_segment(window) else 0
    if len(window["failing_segments"]) > already_named:
        lines.append(f"Failing segments: {', '.join(standing.failing_segments(window))}.")
    for step in standing.steps(window, subject.target)[:_MOST_STEPS]:
        lines.append(" ".join(["What to do:", step.action, step.detail, *step.commands]).strip())
    when = standing.in_a_sentence(window, subject.window)
    return _message(f"Performance alarm: {subject}, {when}", lines, window, subject)


def of_end(window: Record, subject: Subject) -> Message:
    """That the alarm no longer stands, on the evidence of this window."""
    when = standing.in_a_sentence(window, subject.window)
    said = f"The alarm has ended. The verdict of {when} is {window['verdict'].replace('_', ' ')}"
    metric = deciding_metric(window)
    entry = standing.entry_of(window, metric)
    if entry["value"] is not None:
        said += f", and its {title(metric)} is {words.with_interval(entry, metric)}"
    lines = [f"{said}."]
    if window["verdict"] == "uncertain":
        lines.append("That does not yet show that the model has recovered. Labels would.")
    return _message(f"Alarm ended: {subject}, {when}", lines, window, subject)


def not_sent(count: int, recipient: str, cause: str, has_state: bool) -> str:
    """A note on notices that a service did not take."""
    fate = "The state keeps what was not sent, and the next run tries again."
    if not has_state:
        fate = f"Without {option('state')}, nothing keeps that for another run."
    return f"{counted(count, 'notice')} could not be sent to {recipient}: {cause} {fate}"


def waiting(count: int) -> str:
    """A note on notices that wait, in a run that has no URL."""
    return (
        f"The state keeps {counted(count, 'notice')} still to be sent. Pass {option('notify')}, or "
        "set TABSCOPE_NOTIFY."
    )
