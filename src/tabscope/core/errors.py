"""The one exception that users are expected to catch, and help in wording it."""

import math
from collections.abc import Iterable
from numbers import Integral, Real


class InputError(ValueError):
    """Bad input. The message names the cause and, where there is one, the remedy."""


def whole_number(name: str, value: object, least: int) -> int:
    """Check an argument that must be a whole number."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_seed(seed: object) -> None:
    """Check a seed, which every library in use must accept."""
    if whole_number("The seed", seed, 0) >= 2**32:
        raise InputError(f"The seed must be below 2**32, not {seed}.")


def quoted(names: Iterable[object], most: int = 8) -> str:
    """List names for a message."""
    return listed((repr(str(name)) for name in names), most)


def listed(items: Iterable[object], most: int = 8) -> str:
    """List things for a message, cutting a long list short."""
    shown = [str(item) for item in items]
    if len(shown) > most:
        return f"{', '.join(shown[:most])} and {len(shown) - most} more"
    return ", ".join(shown)


def counted(count: int, noun: str) -> str:
    """Write a count with its noun: '1 row', '1,200 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def finite_number(name: str, value: object, least: float = -math.inf) -> float:
    """Check an argument that must be a real number."""
    if not isinstance(value, Real) or isinstance(value, bool) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    if float(value) < least:
        raise InputError(f"{name} must be at least {least:g}, not {value!r}.")
    return float(value)
