"""How large a table may be."""

from tabscope.core.errors import InputError

MAX_BYTES = 2**30
MAX_ROWS = 5_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 200_000_000


def check_size(name: str, rows: int, columns: int) -> None:
    """Refuse a table past the stated limits."""
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{name} is too large: the limits are {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns "
            f"and {MAX_CELLS:,} cells. Use a sample of it."
        )


def check_bytes(name: str, size: int) -> None:
    """Refuse a file that is, or would unpack to, too many bytes."""
    if size > MAX_BYTES:
        raise InputError(f"{name} is over the limit of 1 GiB, unpacked. Use a sample of it.")
