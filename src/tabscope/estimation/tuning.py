"""Every value of the estimate and the verdict that was chosen by trial, on the dev tables.

docs/method.md has the equations that they stand in. The interval's coefficients are fitted, and are in
``calibration.json``. Counts of draws and of rows only trade time for precision, and stay where they are used.
"""

from dataclasses import dataclass
from typing import NamedTuple


class Shift(NamedTuple):
    """A size of shift that labels may show."""

    times: float  # the doubt that the rows raised
    unseen: float  # and a doubt that no row showed
    chance: float


@dataclass(frozen=True)
class Tuning:
    """The backtest takes a correction out by giving its value here as 0."""

    # The blend. The judge has a weight of 1, and the linear model half of the forest's.
    forest_weight: float = 0.25
    added_when_novel: float = 1.25
    full_novelty: float = 0.1  # the share of rows far from the context's, at which all is added
    own_weight: float = 1.0  # of the model's own confidence, where it is as true as the judge
    distrust: float = 1.0  # of what the reference taught, for each unit of separation

    # The standard deviations of a tilt's coefficients, before the reference's labels: for the whole,
    # and for how a segment differs from it.
    recalibration: float = 0.5
    segment: float = 0.5

    # Those of a shift, for each unit of doubt: of classes, and then of values.
    slope: float = 3.5
    lean: float = 6.0
    band: float = 3.0
    centre: float = 5.0
    value_slope: float = 1.0
    value_band: float = 0.3
    unseen_error: float = 5.0  # of the first coefficient, where no row showed the shift
    most_doubt: float = 0.3
    most_spread: float = 2.5  # of the first coefficient
    segment_shift: float = 0.5  # how far a segment shifts apart from the whole, beside the whole
    shifts: tuple[Shift, ...] = (
        Shift(times=0.5, unseen=0.0, chance=0.45),
        Shift(times=1.3, unseen=0.0, chance=0.45),
        Shift(times=1.0, unseen=0.03, chance=0.04),
        Shift(times=1.0, unseen=0.1, chance=0.03),
        Shift(times=1.0, unseen=0.3, chance=0.03),
    )

    # What a belief's score is still off by.
    held_correction: float = 1.0
    even_labels: float = 200.0  # so many of the query's labels count as much as the reference's
    least_noise: float = 1.1  # resampling a few hundred rows understates a skewed score's spread
    most_noise: float = 1.8  # times the same spread, in a regression that shows no shift

    # The share of the asked-for rows that is spread evenly, whichever metric is in doubt.
    asked_evenly: float = 0.3
    # Labels are counted as if the truth lay at least this share of the interval's width from the limit,
    # or this share of the tolerance if that is less.
    least_gap: float = 0.15
    least_gap_of_tolerance: float = 0.75

    # The chance of being past a limit, from which it is broken and under which it is met: first with
    # no labels, then with many. Without labels the interval is wide whatever the truth, so less is asked.
    tolerance_broken_from: tuple[float, float] = (0.7, 0.9)
    own_limit_broken_from: tuple[float, float] = (0.5, 0.9)
    unchanged_broken_from: float = 0.95  # of a tolerance, where nothing shows a change
    met_under: tuple[float, float] = (0.35, 0.25)
    halfway_labels: float = 10.0  # with so many, each bar is halfway between its two values

    # In a stream: the share of a miss that is left one window later and long after, how fast the one
    # becomes the other, and the standard deviation of its change between windows, over its size.
    miss_next: float = 0.9
    miss_lasting: float = 0.5
    miss_fade: float = 0.7
    miss_wander: float = 0.4


TUNED = Tuning()
