"""What a monitor remembers, and the folder that keeps it between runs."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from tabscope.core.errors import InputError
from tabscope.core.locks import locked
from tabscope.core.results import Record
from tabscope.core.storage import json_bytes, make_folder, write_files
from tabscope.monitor.schema import StoredState

FORMAT = 2
STATE = "state.json"


@dataclass
class State:
    """Plain data. Rows are numbered from the start of the stream."""

    setup: Record  # what the windows depend on
    windows: list[Record] = field(default_factory=list)
    waiting: list[list[float | None]] = field(default_factory=list)  # encoded rows, None for gaps
    batches: dict[str, list[int]] = field(default_factory=dict)  # hash to the windows it completed
    ids: list[str] = field(default_factory=list)
    row_hashes: list[str] = field(default_factory=list)  # kept only with ids
    points: list[float] = field(default_factory=list)  # predictions; kept only with ids
    labels: dict[str, float] = field(default_factory=dict)
    waiting_extras: list[list[float | None]] = field(default_factory=list)  # see ``windows.extras``
    first_rules_rows: int = 0  # how many rows release 0.1.0 took in, if it encoded them otherwise

    def copy(self) -> "State":
        """A state that can be added to without touching this one."""
        return replace(self, **{name: copy.copy(value) for name, value in vars(self).items()})


class Store:
    """A state in memory and, given a folder, on disk.

    ``upgrade`` is given a state of format 1 that does not match the setup as it stands.
    """

    def __init__(
        self, setup: Record, folder: Path | None, upgrade: Callable[[State], State]
    ) -> None:
        self.folder, self._state, self._upgrade = folder, State(setup), upgrade
        if folder:
            make_folder(folder)
        self.read()

    def read(self) -> State:
        """The latest state, which another process may have written."""
        if self.folder and (path := self.folder / STATE).exists():
            stored = StoredState.read(path, FORMAT, "Restore it, or use a new --state folder.")
            version, setup, state = stored.pop("format"), self._state.setup, State(**stored)
            if version == 1 and any(
                state.setup.get(n) != setup[n] for n in ("reference", "classes")
            ):
                state = self._upgrade(state)
            if changed := [name for name in setup if state.setup.get(name) != setup[name]]:
                raise InputError(
                    f"The state in {self.folder} was made with another {', '.join(changed)}. "
                    "Use the same as before, or a new --state folder."
                )
            self._state = state
        return self._state

    @contextmanager
    def changing(self) -> Iterator[State]:
        """Change the state wholly or not at all. Another process waits its turn."""
        if self.folder is None:
            yield (state := self._state.copy())
        else:
            with locked(self.folder, "lock", wait=True):
                yield (state := self.read().copy())
                content = json_bytes({"format": FORMAT, **vars(state)}, indent=None)
                write_files({self.folder / STATE: content})
        self._state = state
