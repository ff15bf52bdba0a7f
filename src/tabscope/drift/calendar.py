"""Columns that only repeat the calendar, such as a month beside a date. They move on as it does."""

import numpy as np
import pandas as pd

from tabscope.core.sample import Sample
from tabscope.tables.dates import as_dates

_PARTS = ("year", "quarter", "month", "day", "day_of_week", "day_of_year", "hour")
_ROWS, _FEWEST_EACH = 2000, 3  # with fewer rows to a value, any column could pass for a part


def with_calendar_parts(context: Sample, time: np.ndarray | None) -> tuple[int, ...]:
    """The dated features, and those whose values pair off with a part of any date or of the time.

    Such a column may be a number or a name. One that changed once on a new year's day is no year,
    so a part with two values must also be those very numbers.
    """
    step = -(-len(context.x) // _ROWS)
    x, owners = context.x[::step], context.owners
    firsts = {owners[feature]: feature for feature in context.dated[::-1]}.values()
    clocks = [x[:, feature] for feature in firsts] + ([] if time is None else [time[::step]])
    found = set(context.dated)
    if not clocks:
        return ()
    codes = [pd.factorize(column)[0] for column in x.T]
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
    return tuple(sorted(found))
