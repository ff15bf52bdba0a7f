"""Where a long column is cut for counting: at each round number that a report might come to name.

A grid is made from the context alone, so that the counts of any batches add up.
"""

from functools import cache

import numpy as np

_DECADES = 4  # on each side of a typical value, which is room for any usual change of units
_STEPS_IN_A_SPAN = 20  # at least; a report's ranges are a tenth of the span or wider
_MOST_COMMON = 32
_CODES_FOR_GAPS = np.outer([-1, 1], 10.0 ** np.arange(1, 10) - 1).ravel()  # 999, -9999
_TAIL = 0.02
_MONTHS, _DAYS, _HOURS = 600, 800, 500  # how far a grid of dates reaches from the context's end


@cache
def _two_digits(power: int) -> np.ndarray:
    """The numbers of two significant digits from 10**power up to ten times that, of either sign."""
    numbers = np.array([float(f"{digits}e{power - 1}") for digits in range(10, 100)])
    return np.r_[-numbers, numbers]


def _common(ordered: np.ndarray) -> np.ndarray:
    values, counts = np.unique(ordered, return_counts=True)
    return values[np.argsort(-counts, kind="stable")[:_MOST_COMMON]]


def of_numbers(ordered: np.ndarray, decades: int = _DECADES) -> np.ndarray:
    """From the context's values, in order."""
    sizes = np.abs(ordered[ordered != 0])
    typical = int(np.log10(np.median(sizes)).clip(-290, 290)) if sizes.size else 0
    points = [_two_digits(power) for power in range(typical - decades, typical + decades + 1)]
    low, high = np.quantile(ordered, [_TAIL, 1 - _TAIL], method="lower") if sizes.size else (0, 0)
    if 1e-290 < high / 2 - low / 2 < 1e290:
        power = int(np.floor(np.log10((high - low) / _STEPS_IN_A_SPAN)))
        first, last = (int(end // 10.0**power) for end in (2 * low - high, 2 * high - low))
        points.append(np.array([float(f"{step}e{power}") for step in range(first, last + 1)]))
    return np.unique(np.concatenate([*points, [0.0], _CODES_FOR_GAPS, _common(ordered)]))


def of_dates(ordered: np.ndarray) -> np.ndarray:
    """The same for seconds since 1970: the starts of years, and of months, days and hours nearby."""
    end = np.datetime64(int(ordered[-1]) if ordered.size else 0, "s")
    starts = [np.arange(np.datetime64("1800"), np.datetime64("2200"))]
    for unit, reach in (("M", _MONTHS), ("D", _DAYS), ("h", _HOURS)):
        starts.append(end.astype(f"datetime64[{unit}]") + np.arange(-reach, reach))
    seconds = [own.astype("datetime64[s]").astype(float) for own in starts]
    return np.unique(np.concatenate([*seconds, _common(ordered)]))


def counted(grid: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The rows below the first point, at it, between it and the next, and so on; and last the gaps.

    A sort and a search for each point take a fifth of the time of a search for each value.
    """
    ordered, ends = np.sort(values), np.empty(2 * len(grid) + 3, np.int64)
    ends[0], ends[-2], ends[-1] = 0, ordered.searchsorted(np.inf, "right"), len(ordered)
    ends[1:-2:2], ends[2:-2:2] = ordered.searchsorted(grid), ordered.searchsorted(grid, "right")
    return np.diff(ends)


def stand_ins(grid: np.ndarray) -> np.ndarray:
    """A value for each of those counts but the gaps'."""
    values = np.empty(2 * len(grid) + 1)
    values[1::2], values[2:-1:2] = grid, grid[:-1] / 2 + grid[1:] / 2
    values[[0, -1]] = np.nextafter(grid[[0, -1]], [-np.inf, np.inf])
    return values
