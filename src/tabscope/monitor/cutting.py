"""Where a stream is cut into windows: after so many rows, or by the calendar."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tabscope.auditing.verdict import MIN_DISTINCT
from tabscope.core.errors import InputError, quoted, whole_number

PERIODS = ("day", "week", "month", "quarter")
BY_ROWS = ""  # the period of every row, when windows are counted

_FAR = np.timedelta64(270, "D")  # a wrong year moves even a quarter further than this
_FIRST_MONDAY = 4  # in days since 1970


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

    def periods(self, times: np.ndarray) -> list[str]:
        """For each local time, the first day of its period."""
        if isinstance(self.size, int):
            return [BY_ROWS] * len(times)
        return self._bounds(times)[0].astype(str).tolist()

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
