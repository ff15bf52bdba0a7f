"""The states of earlier releases, brought to today's format when they are opened.

Such a state knows its batches by hashes of the numbers that they became then. Those cannot be
converted, so it names the ``readings`` under which a batch must also be looked for.
"""

from pathlib import Path

from tabscope.core.results import Record
from tabscope.monitor import store
from tabscope.monitor.history import History
from tabscope.monitor.migrations import format1, format2, format3
from tabscope.monitor.migrations.readings import Readings
from tabscope.monitor.records import About

__all__ = ["Readings", "began_earlier", "begin"]


def began_earlier(folder: Path | None) -> bool:
    """Whether a folder's state is of an earlier format, or was once."""
    about = store.about_of(folder)
    if about:
        return about.migrated
    return folder is not None and any(
        (folder / own).exists() for own in (store.STATE, format1.STATE)
    )


def begin(
    folder: Path | None, about: About, asked: Record, readings: Readings, history: History
) -> None:
    """Fill a new history from an earlier state in the folder, if there is one.

    ``about`` is that of a history with no past, and ``asked`` the setup that a state must have.
    """
    history.about = about
    if folder and (folder / store.STATE).exists():
        if store.format_of(folder / store.STATE) == format3.FORMAT:
            format3.copy(folder / store.STATE, history, readings.inputs.context.x.shape[1])
        else:
            format2.read(folder / store.STATE).write(history, asked, readings)
    elif folder and (folder / format1.STATE).exists():
        format1.read(folder / format1.STATE).write(history, asked, readings)
