"""Answers to what a file can leave open. Each is needed only when a message asks for it."""

from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from tabscope.core.errors import InputError, quoted

_CHOICES = {
    "decimal": (".", ","),
    "dates": ("day-first", "month-first"),
    "ragged": ("pad", "skip"),
    "case": ("keep", "ignore"),
    "na": ("value", "gap"),
}


class ReadKeywords(TypedDict, total=False):
    """The keywords of every function that reads tables: see docs/tables.md."""

    decimal: Literal[".", ","] | None
    dates: Literal["day-first", "month-first"] | None
    header: bool | None
    sheet: str | None
    query_sheet: str | None
    ragged: Literal["pad", "skip"] | None
    rename_repeats: bool
    case: Literal["keep", "ignore"] | None
    na: Literal["value", "gap"] | None
    database: str | None
    scheduler: str | None


class Secret:
    """Text that is never shown, and does not leave this process: its pickle is empty."""

    def __init__(self, text: str = "") -> None:
        self._text = text

    @classmethod
    def of(cls, url: Any) -> "Secret | None":
        """From a URL, if there is one. SQLAlchemy's own prints without its password."""
        if url is None or isinstance(url, Secret):
            return url
        if hasattr(url, "render_as_string"):
            return cls(url.render_as_string(hide_password=False))
        return cls(str(url))

    def reveal(self) -> str:
        """The text itself."""
        return self._text

    def __repr__(self) -> str:
        return "<hidden>"

    def __reduce__(self) -> tuple[type["Secret"], tuple[()]]:
        return Secret, ()

    def __deepcopy__(self, memo: object) -> "Secret":
        return self


@dataclass(frozen=True)
class ReadOptions:
    """Those keywords, checked."""

    decimal: str | None = None
    dates: str | None = None
    header: bool | None = None
    sheet: str | None = None
    query_sheet: str | None = None
    ragged: str | None = None
    rename_repeats: bool = False
    case: str | None = None
    na: str | None = None
    database: str | Secret | None = None  # the URL for .sql files, which is kept as a secret
    scheduler: str | None = None
    wanted: tuple[object, ...] = ()  # the names that a frame's index may supply as columns
    footers: bool = True  # whether remarks below the table are looked for

    def __post_init__(self) -> None:
        object.__setattr__(self, "database", Secret.of(self.database))
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise InputError(f"{name} must be one of {quoted(choices)}.")
