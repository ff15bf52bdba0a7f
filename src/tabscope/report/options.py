"""The name of an option in a sentence: a flag on the command line, and a keyword in Python."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_as_flags = ContextVar("as_flags", default=False)


@contextmanager
def on_command_line() -> Iterator[None]:
    """Name options as flags inside the block."""
    token = _as_flags.set(True)
    try:
        yield
    finally:
        _as_flags.reset(token)


def option(keyword: str, value: str | bool | None = None) -> str:
    """An option as the user would write it, with its value if one is given."""
    if not _as_flags.get():
        return f"{keyword}=" if value is None else f"{keyword}={value!r}"
    flag = keyword.replace("_", "-")
    if value is False:
        return f"--no-{flag}"
    return f"--{flag} {value}" if isinstance(value, str) else f"--{flag}"
