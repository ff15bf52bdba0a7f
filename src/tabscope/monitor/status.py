"""How a monitor stands, read from its state alone: neither its reference nor any model is needed."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from tabscope.core.errors import InputError
from tabscope.core.results import Record
from tabscope.monitor import store
from tabscope.monitor.history import History
from tabscope.monitor.migrations import format1, format2
from tabscope.monitor.records import About
from tabscope.monitor.window import StoredWindow

_PATIENCE = 10  # seconds to wait for a run that is writing


def _status(about: About, windows: Iterable[StoredWindow], unsent_notices: int = 0) -> Record:
    size = about.setup.get("window")
    return {
        "name": about.name,
        "target": about.target,
        "window": size if isinstance(size, str) else int(size or 0),
        "requirements": about.reference.requirements if about.reference else [],
        "last_batch": about.last_batch,
        "unsent_notices": unsent_notices,
        "windows": [vars(window.result()) for window in windows],
    }


def of_history(history: History, in_full: bool = True) -> Record:
    """Its latest windows and its latest labelled ones, with what is needed to show them."""
    windows = history.latest_windows(in_full=in_full)
    return _status(history.about, windows, history.outbox.unsent)


def _has_a_state(folder: Path) -> bool:
    return any((folder / name).is_file() for name in (store.STATE, format1.STATE))


def folders_of(paths: Iterable[Path]) -> Iterator[Path]:
    """Each state's folder once. A path may also be a state's file, or a folder of states."""
    seen = set()
    for path in paths:
        folders = [path.parent if path.name in (store.STATE, format1.STATE) else path]
        try:
            if path.is_dir() and not _has_a_state(path):
                folders = sorted(own for own in path.iterdir() if own.is_dir()) or folders
            names = [folder.resolve() for folder in folders]
        except (OSError, RuntimeError):  # reading it will say what is wrong
            names = folders
        for folder, name in zip(folders, names, strict=True):
            if name not in seen:
                seen.add(name)
                yield folder


def of_folder(folder: Path) -> Record:
    """The same for a state of any release, which is not changed.

    An earlier release did not store when a batch came, so the time of its file stands for that.
    """
    path = folder / store.STATE
    try:
        if not _has_a_state(folder):
            raise InputError(f"{folder} holds no monitor's state.")
        if not path.is_file():
            path = folder / format1.STATE
            state = format1.read(path)
            status = _status(state.about, (window for _, window in state.windows))
        else:
            with store.explained(path), store.connect(path, _PATIENCE) as file, file:
                file.execute("BEGIN")
                history = History(file, path)
                if store.format_in(file, path) == format2.FORMAT:
                    windows = history.latest_windows(parse=lambda text: format2.window(text, path))
                    status = _status(history.about, windows)
                else:
                    status = of_history(history, in_full=False)
        if status["last_batch"] is None and status["windows"]:
            status["last_batch"] = path.stat().st_mtime
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return status
