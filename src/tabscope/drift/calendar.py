"""Columns that only repeat the calendar, such as a month beside a date. They move on as it does."""

import re

import numpy as np
import pandas as pd

from tabscope.core.sample import Sample
from tabscope.tables.dates import as_dates

_PARTS = ("year", "quarter", "month", "day", "day_of_week", "day_of_year", "hour")
_CLOCK = re.compile(r"(?i)(.*[_ ])?(date|datetime|timestamp|day|week|month|year)|time|.*_at")
_ROWS, _FEWEST_EACH = 2000, 3  # with fewer rows to a value, any column could pass for a part


def calendar_features(context: Sample, time: np.ndarray | None) -> tuple[int, ...]:
    """Those that move on with the calendar: dates, and their parts. ``time`` is in seconds."""
    return tuple(sorted({*context.dated, *_parts(context, time)}))


def clock_features(context: Sample, names: list[str]) -> tuple[int, ...]:
    """Numbers that are named as a time is. They are one if a query carries on where they end."""
    return tuple(
        feature
        for feature, name in enumerate(names)
        if _CLOCK.fullmatch(name) and not context.categorical[feature]
    )


def _parts(context: Sample, time: np.ndarray | None) -> set[int]:
    """The features whose values pair off with a part of any date or of the time.

    Such a column may be a number or a name. One that changed once on a new year's day is no year,
    so a part with two values must also be those very numbers.
    """
    rows = context.shuffled(np.random.default_rng(0))[:_ROWS]
    x, owners = context.x[rows], context.owners
    firsts = {owners[feature]: feature for feature in context.dated[::-1]}.values()
    clocks = [x[:, feature] for feature in firsts] + ([] if time is None else [time[rows]])
    found, codes = set[int](), [pd.factorize(column)[0] for column in x.T] if clocks else []
    for dates in map(as_dates, clocks):
        for part in (np.asarray(getattr(dates, name), float) for name in _PARTS):
            own = pd.factorize(part)[0]  # equal for columns that pair off
            if 2 <= (values := own.max() + 1) <= len(x) / _FEWEST_EACH:
                found |= {
                    feature
                    for feature, theirs in enumerate(codes)
                    if np.array_equal(theirs, own)
                    and (values > 2 or np.array_equal(x[:, feature], part, equal_nan=True))
                }
    return found
