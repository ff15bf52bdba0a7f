"""The states of earlier releases, brought to today's format when they are opened.

Such a state knows its batches by hashes of the numbers that they became then. Those cannot be
converted, so it names the ``readings`` under which a batch must also be looked for.
"""

from pathlib import Path

from tabscope.auditing.inputs import ModelAndContext
from tabscope.monitor import store
from tabscope.monitor.history import History
from tabscope.monitor.migrations import format1, format2
from tabscope.monitor.migrations.readings import Readings
from tabscope.monitor.records import About

__all__ = ["Readings", "begin"]


def begin(folder: Path | None, about: About, inputs: ModelAndContext, history: History) -> None:
    """Fill a new history from an earlier state in the folder, if there is one."""
    history.about = about
    if folder and (folder / store.STATE).exists():
        format2.read(folder / store.STATE).write(history, inputs)
    elif folder and (folder / format1.STATE).exists():
        format1.read(folder / format1.STATE).write(history, inputs)
