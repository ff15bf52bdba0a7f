"""The rows of a window, and the sample on which a long one is modelled."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import KDTree

from tabscope.core.prediction import Prediction
from tabscope.core.randomness import stream
from tabscope.core.sampling import (
    MOST_MODELLED,
    Design,
    Grouping,
    by_segment,
    drawn,
    random_keys,
    wanted,
)
from tabscope.counting.segments import Segmenter
from tabscope.monitor import segment_keys
from tabscope.monitor.adapting import MOST_ROWS
from tabscope.monitor.blocks import Blocks, Place
from tabscope.monitor.rows import Rows
from tabscope.monitor.served import unpacked

RECENT_ROWS = 10_000  # the last of a long window, whose values are kept to adapt on

_TO_EXAMINE = 0.03  # of all rows keep their values too, to show what is wrong in an odd stretch
_OF_A_SEGMENT = 100  # rows in the sample, at least
_JITTER = 1e-9  # shares out the borrowers among rows of equal predictions

LabelsOf = Callable[[Rows], np.ndarray]  # NaN where a row has none


@dataclass
class WindowRows:
    """Gives a window's rows part by part, as often as it is asked. One of a single part is held."""

    blocks: Blocks
    index: int
    _held: list[Rows] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.count, self._with_values = self.blocks.size(self.index)

    def __iter__(self) -> Iterator[Rows]:
        for part in self._held or self.blocks.parts(Place(self.index)):
            if len(part) == self.count:
                self._held = [part]
            yield part

    @property
    def is_long(self) -> bool:
        """Whether it is modelled on a sample."""
        return self.count > MOST_MODELLED

    @property
    def has_values(self) -> bool:
        """Release 0.1.0 kept none."""
        return self._with_values > 0 and (self.is_long or self._with_values == self.count)


@dataclass(frozen=True)
class Modelled:
    """Rows that all have values and predictions. The arrays are None for a whole window."""

    rows: Rows
    weights: np.ndarray | None = None  # these two are those of a ``Sample``
    plain: np.ndarray | None = None
    borrowed: np.ndarray | None = None  # marks the rows that have another row's values
    even: np.ndarray | None = None  # and those among which no labelled row is favoured


def no_labels(rows: Rows) -> np.ndarray:
    """As if no row had one."""
    return np.full(len(rows), np.nan)


def _as_stored(rows: Rows) -> np.ndarray:
    return rows.floats("y")


@dataclass(frozen=True)
class Sampler:
    """Takes rows that have their whole predictions, by the model that made ``like``."""

    design: Design
    like: Prediction
    segmenters: Sequence[Segmenter] = ()

    def _prediction(self, rows: Rows) -> Prediction:
        return unpacked(rows.matrix("prediction"), self.like)

    def _grouped(self, rows: Rows, labels: LabelsOf) -> tuple[np.ndarray, list[Grouping]]:
        keys = random_keys(rows.numbers, self.design.seed)
        segments = [
            by_segment(
                segment_keys.places(rows, own.column, own.followed),
                len(own.followed),
                _OF_A_SEGMENT,
            )
            for own in self.segmenters
        ]
        return keys, self.design.groupings(
            self._prediction(rows), labels(rows), segments, importance=rows.importance
        )

    def _with_wanted(self, held: Rows | None, part: Rows, labels: LabelsOf) -> Rows:
        """Those that the sample wants, of the rows ``held`` so far and of a further part."""
        part = part.take(wanted(*self._grouped(part, labels)))
        if held is None:
            return part
        both = Rows.joined([held, part])
        return both.take(wanted(*self._grouped(both, labels)))

    def sample(self, parts: Iterable[Rows], labels: LabelsOf) -> Modelled:
        """The sample that an audit of these rows would take.

        Labels that come late also fall on rows whose values were not kept. Such a row borrows
        those of the sampled row with the nearest prediction, so that its label still counts.
        """
        rows, sizes = None, []
        for part in parts:
            sizes.append([grouping.sizes() for grouping in self._grouped(part, labels)[1]])
            rows = self._with_wanted(rows, part, labels)
        assert rows is not None
        keys, groupings = self._grouped(rows, labels)
        sample = drawn(keys, groupings, [np.sum(own, 0) for own in zip(*sizes, strict=True)])
        even = wanted(keys, groupings[:2])[sample.rows]
        rows = rows.take(sample.rows)
        borrowed = ~rows.has("x")
        if borrowed.any():
            rows = rows.updated(np.flatnonzero(borrowed), self._lent_values(rows, borrowed))
        return Modelled(rows, sample.weights, sample.plain & ~borrowed, borrowed, even)

    def _lent_values(self, rows: Rows, borrowed: np.ndarray) -> Rows:
        prediction = self._prediction(rows)
        points = prediction.distribution if prediction.mean is None else prediction.mean[:, None]
        jitter = _JITTER * stream(self.design.seed, "sampling", 1).random(len(rows))
        points = np.column_stack([np.nan_to_num(points, nan=-1).clip(-1e100, 1e100), jitter])
        nearest = KDTree(points[~borrowed]).query(points[borrowed])[1]
        return rows.only(["x"]).take(np.flatnonzero(~borrowed)[nearest])

    def kept(self, parts: Iterable[Rows], adapts: bool) -> np.ndarray:
        """The numbers of the rows whose values may be needed, whatever rows follow them."""
        plain = with_labels = None
        recent = labelled = np.empty(0, int)
        samples = []
        segments = [segment_keys.key_column(own.column) for own in self.segmenters]
        for part in parts:
            part = part.only(["prediction", "y", "weight", *segments])
            samples.append(part.numbers[random_keys(part.numbers, self.design.seed) < _TO_EXAMINE])
            plain = self._with_wanted(plain, part, no_labels)
            has_label = ~np.isnan(_as_stored(part))
            if has_label.any():
                with_labels = self._with_wanted(with_labels, part, _as_stored)
            if adapts:
                recent = np.r_[recent, part.numbers][-RECENT_ROWS:]
                labelled = np.r_[labelled, part.numbers[has_label]][-MOST_ROWS:]
        samples += [rows.numbers for rows in (plain, with_labels) if rows is not None]
        return np.concatenate([*samples, recent, labelled])
