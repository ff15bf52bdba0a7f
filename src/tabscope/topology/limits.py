"""How many simplices may be held at once."""

from tabscope.core.errors import InputError

MAX_BYTES = 2 * 2**30  # for the simplices of one dimension
_BYTES_PER_FACET = 32  # the list, and its boundaries before and after reduction


def most_simplices(dim: int) -> int:
    """How many simplices of this dimension fit."""
    return MAX_BYTES // ((dim + 1) * _BYTES_PER_FACET)


def check_simplices(count: int, dim: int) -> None:
    """Refuse to list this many simplices if they would not fit."""
    if count > most_simplices(dim):
        raise InputError(
            f"The graphs have over {most_simplices(dim):,} simplices of dimension {dim}, which would "
            f"take over {MAX_BYTES / 2**30:g} GB. Lower k or max_dim, or use fewer points."
        )
