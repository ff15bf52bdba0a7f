"""How kernels are compiled: once, cached on disk where that is possible, and never in silence."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from tabscope.core.progress import COMPILING, announce

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first call. Sums may be reordered, so that they vectorise, but not fused."""
    options: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc"}}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # neither the install folder nor the user's cache can be written
        return cast(Function, numba.njit(**options)(function))


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith(__package__):
            announce(COMPILING)

    def on_end(self, ended: event.Event) -> None:
        """Nothing to say: the next stage announces itself."""


event.register("numba:compile", _Announcer())
