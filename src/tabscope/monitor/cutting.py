"""Where a stream is cut into windows: after so many rows, or by the calendar."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabscope.auditing.verdict import MIN_DISTINCT
from tabscope.core.errors import InputError, quoted, whole_number

PERIODS = ("day", "week", "month", "quarter")

_SMALL_WINDOW, _SMALL_REFERENCE = (
    200,
    2000,
)  # the default window, and the reference up to which it is
_MOST_GROWN = 100_000  # beyond this, more rows would only make a window come later
_OF_A_RARE_CLASS = 50  # so many rows give its recall to about 0.14
_FAR = np.timedelta64(270, "D")  # a wrong year moves even a quarter further than this
_FIRST_MONDAY = 4  # in days since 1970


def default_window(rows: int, by_class: np.ndarray, positive: int | None) -> int:
    """The rows of a window, for a reference of so many ``rows``, and so many ``by_class``.

    That is a tenth of the reference, or what holds enough of the rarest class, to two digits. Among
    many classes, one that the reference itself has too few of counts only if it is the ``positive``.
    """
    if rows <= _SMALL_REFERENCE:
        return _SMALL_WINDOW
    size = min(rows * _SMALL_WINDOW / _SMALL_REFERENCE, _MOST_GROWN)
    for number, count in enumerate(by_class):
        if count >= _OF_A_RARE_CLASS or (count and number == positive):
            size = max(size, _OF_A_RARE_CLASS * rows / count)
    step = 10 ** (len(str(int(size))) - 2)
    return min(math.ceil(size / step) * step, rows)


def counted_period(window: int) -> str:
    """What stands for the period of a window that is cut by count. These sort as the windows do."""
    return f"#{window:012}"


@dataclass(frozen=True)
class Cutting:
    """``size`` is a count of rows, or one of ``PERIODS``. ``dated`` says that times are dates."""

    size: int | str
    dated: bool

    @classmethod
    def of(cls, window: int | str, dated: bool) -> "Cutting":
        """From what the user asked for."""
        if not isinstance(window, str):
            return cls(whole_number("The window", window, MIN_DISTINCT["query"]), dated)
        if window.strip().isdecimal():
            return cls.of(int(window), dated)
        period = window.strip().lower()
        if period not in PERIODS:
            raise InputError(
                f"The window must be a number of rows or one of {quoted(PERIODS)}, not {window!r}."
            )
        if not dated:
            raise InputError(
                f"Windows of a {period} need a column of dates. Name one with --time, or time=."
            )
        return cls(period, dated)

    def _bounds(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each local time, the first day of its period and of the next."""
        days = (times // 86400).astype(int)
        if self.size in ("month", "quarter"):
            length = 1 if self.size == "month" else 3
            months = days.astype("datetime64[D]").astype("datetime64[M]").astype(int)
            first = (months - months % length).astype("datetime64[M]")
        else:
            length = 7 if self.size == "week" else 1
            first = (days - (days - _FIRST_MONDAY) % length).astype("datetime64[D]")
        return first.astype("datetime64[D]"), (first + length).astype("datetime64[D]")

    def by_period(self, times: np.ndarray, windows: int, waiting: int) -> dict[str, np.ndarray]:
        """The positions of the rows of each period, which is named by its first day.

        ``times`` are the rows' local times. They come after so many ``windows`` and ``waiting`` rows.
        """
        if isinstance(self.size, int):
            periods = windows + (waiting + np.arange(len(times))) // self.size
            found = pd.Series(periods).groupby(periods).indices
            return {counted_period(int(index)): places for index, places in found.items()}
        days = self._bounds(times)[0].astype(int)
        found = pd.Series(days).groupby(days).indices
        return {str(np.datetime64(int(day), "D")): places for day, places in found.items()}

    def dates(self, times: np.ndarray) -> tuple[str | None, str | None]:
        """The first and the last day of a window with rows of these local times."""
        if not self.dated or np.isnan(times).any():
            return None, None
        first, following = self._bounds(times)
        return str(first.min()), str(following.max() - 1)


def far_off_periods(rows: Mapping[str, int]) -> set[str]:
    """The periods whose year may be mistyped: those of a few rows, far from where most rows are.

    ``rows`` counts those of each period.
    """
    periods = np.array(sorted(rows), str)
    jumps = np.flatnonzero(np.diff(periods.astype("datetime64[D]")) > _FAR) + 1
    stretches = [stretch.tolist() for stretch in np.split(periods, jumps)]
    sizes = [sum(rows[period] for period in stretch) for stretch in stretches]
    return {
        period
        for place, stretch in enumerate(stretches)
        if sizes[place] < MIN_DISTINCT["query"] and place != np.argmax(sizes)
        for period in stretch
    }
