"""How large a table may be, if it must be held whole."""

from tabscope.core.errors import InputError

MAX_BYTES = 2**30
MAX_ROWS = 5_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 200_000_000

_REMEDY = "Use a part of it. An audit or a monitor takes Parquet and CSV of any length."
MOST_HELD_QUERY = 50_000  # rows. A longer query is read a batch at a time


def too_large(name: str) -> InputError:
    """The error for a table past the stated limits."""
    return InputError(
        f"{name} is too large to hold whole: the limits are {MAX_ROWS:,} rows, {MAX_COLUMNS:,} "
        f"columns and {MAX_CELLS:,} cells. {_REMEDY}"
    )


def check_size(name: str, rows: int, columns: int) -> None:
    """Refuse to hold a table past the stated limits."""
    check_columns(name, columns)
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise too_large(name)


def check_columns(name: str, columns: int) -> None:
    """Refuse a table that is too wide, however it is read."""
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{name} is too large: it has {columns:,} columns, and the limit is {MAX_COLUMNS:,}."
        )


def check_bytes(name: str, size: int) -> None:
    """Refuse to hold what is, or would unpack to, too many bytes."""
    if size > MAX_BYTES:
        raise InputError(f"{name} is over the limit of 1 GiB, unpacked, to hold whole. {_REMEDY}")
