"""Progress reports: the library announces its stages, and the caller may choose to show them."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

COMPILING = "Compiling the topology kernels, which are then cached if a folder can be written"

Listener = Callable[[str, float | None], None]
Item = TypeVar("Item")

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def announce(stage: str, done: float | None = None) -> None:
    """Say what is being done and, if known, what share of it is finished."""
    if listener := _listener.get():
        listener(stage, done)


def track(items: Collection[Item], stage: str) -> Iterator[Item]:
    """Yield the items, announcing the share that is finished before each."""
    for index, item in enumerate(items):
        announce(stage, index / len(items))
        yield item


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send the announcements made inside the block to ``listener``."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
