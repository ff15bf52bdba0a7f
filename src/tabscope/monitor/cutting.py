"""Where a stream is cut into windows: after so many rows, or by the calendar in UTC."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tabscope.auditing.verdict import MIN_DISTINCT
from tabscope.core.errors import InputError, quoted, whole_number
from tabscope.tables.dates import as_dates

PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q"}  # a week begins on Monday
BY_ROWS = ""  # the period of every row, when windows are counted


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
        if (period := window.strip().lower()) not in PERIODS:
            raise InputError(
                f"The window must be a number of rows or one of {quoted(PERIODS)}, not {window!r}."
            )
        if not dated:
            raise InputError(
                f"Windows of a {period} need a column of dates. Name one with --time, or time=."
            )
        return cls(period, dated)

    def _periods(self, times: np.ndarray) -> pd.PeriodIndex:
        return as_dates(times).to_period(PERIODS.get(str(self.size), "D"))

    def periods(self, times: np.ndarray) -> list[str]:
        """For each row, the first day of its period."""
        if isinstance(self.size, int):
            return [BY_ROWS] * len(times)
        return self._periods(times).asfreq("D", "start").astype(str).tolist()

    def dates(self, times: np.ndarray) -> tuple[str | None, str | None]:
        """The first and the last day of a window with rows of these times."""
        if not self.dated or np.isnan(times).any():
            return None, None
        first, last = self._periods(np.array([times.min(), times.max()]))
        return str(first.asfreq("D", "start")), str(last.asfreq("D", "end"))
