"""Which notices a change calls for, and sending each of them at least once."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext

from tabscope.core.locks import locked
from tabscope.monitor.history import History
from tabscope.monitor.outbox import Notice
from tabscope.monitor.recipients import Recipient
from tabscope.monitor.store import Store
from tabscope.report import notices, standing


def address(history: History, recipients: Sequence[Recipient]) -> None:
    """Make these the recipients of a history. A run without any leaves them as they were."""
    digests = [recipient.digest for recipient in recipients]
    if digests and not history.outbox.is_addressed_to(digests):
        history.outbox.address(digests)


def record(
    history: History, raised: Collection[int], first_new: int, subject: notices.Subject
) -> None:
    """Store a notice for each window that has ``raised`` an alarm, and one wherever the alarms end.

    The windows from ``first_new`` on have just been made. They are gone through in turn, so a long
    batch gives the notices that they would have given one at a time.
    """
    outbox = history.outbox

    def end_if_over(up_to: int | None) -> None:
        if not outbox.alarm_stands:
            return
        stored = history.latest_windows(up_to, in_full=False)
        windows = standing.in_order([vars(window.result()) for window in stored], subject.window)
        headline = standing.headline(windows)
        if headline.tone not in ("performance", "cannot_assess"):
            outbox.add(Notice(kind="end", **notices.of_end(headline.window, subject)._asdict()))

    for index in sorted({*raised, *range(first_new, history.count)}):
        if index in raised:
            window = vars(history.window(index).result())
            outbox.add(Notice(kind="alarm", **notices.of_alarm(window, subject)._asdict()))
        elif not history.came_late(index):
            end_if_over(index)
    end_if_over(None)


def send(store: Store, recipients: Sequence[Recipient]) -> list[str]:
    """Send each recipient what it has not had, in order, and give a note for each that fails.

    A lock of its own keeps two runs from sending one notice, and lets batches go on meanwhile.
    """
    with store.reading() as history:
        is_addressed = history.outbox.is_addressed_to([own.digest for own in recipients])
        if is_addressed and not history.outbox.unsent:
            return []
    notes = []
    with locked(store.folder, "notices.lock", wait=True) if store.folder else nullcontext():
        if not is_addressed:
            with store.changing() as history:
                address(history, recipients)
        for recipient in recipients:
            with store.reading() as history:
                unsent = history.outbox.unsent_to(recipient.digest)
            for done, (number, notice) in enumerate(unsent):
                cause = recipient.send(notice)
                if cause is not None:
                    left, has_state = len(unsent) - done, store.folder is not None
                    notes.append(notices.not_sent(left, recipient.name, cause, has_state))
                    break
                with store.changing() as history:
                    history.outbox.mark_sent(recipient.digest, number)
    return notes
