"""Quick hashes of rows, which tell equal rows within one run. Nothing stores them."""

import numpy as np

_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_MARK_BITS = 23


def quick_hashes(x: np.ndarray) -> np.ndarray:
    """One number per row, equal for equal rows."""
    hashes, tidy = np.zeros(len(x), np.uint64), np.empty(len(x))
    bits = tidy.view(np.uint64)
    for column in x.T:
        np.fmax(column, -np.inf, out=tidy)  # every kind of NaN becomes one value
        tidy += 0.0  # and so does either zero
        hashes ^= bits
        hashes ^= np.right_shift(hashes, np.uint64(32), out=bits)
        hashes *= _FACTOR
    return hashes


class KnownRows:
    """The hashes of a context's rows, ready for looking up millions."""

    def __init__(self, hashes: np.ndarray) -> None:
        self._ordered = np.sort(hashes)
        self._marks = np.zeros(2**_MARK_BITS, bool)  # most rows are ruled out by their first bits
        self._marks[self._first_bits(hashes)] = True

    @staticmethod
    def _first_bits(hashes: np.ndarray) -> np.ndarray:
        return (hashes >> np.uint64(64 - _MARK_BITS)).view(np.int64)

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return KnownRows, (self._ordered,)

    def find(self, hashes: np.ndarray) -> np.ndarray:
        """The positions of those that are known."""
        maybe = np.flatnonzero(self._marks[self._first_bits(hashes)])
        places = self._ordered.searchsorted(hashes[maybe])
        return maybe[self._ordered.take(places, mode="clip") == hashes[maybe]]
