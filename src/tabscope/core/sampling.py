"""Which rows of a long table are modelled, and how many rows each of them then stands for.

Each row has a random key, which depends only on its number and the seed. The sample holds the rows
with the smallest keys in the whole table, and also those in each band of the predictions, among the
labelled rows, in each segment and in each band of heavy weights. So a row that is dropped is never
wanted again, whatever rows follow, and samples of two stretches merge into the sample of both.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.core.randomness import stream

MOST_MODELLED = 5000  # a table of up to this many rows is its own sample
_PLAIN, _LABELLED, _OF_A_SEGMENT = 3000, 2000, 200
_OF_A_BAND, _OF_ALL_BANDS = 60, 2000
# Rows that weigh more than most are in bands, each twice as heavy as the last.
_HEAVY_FROM, _OF_A_HEAVY_BAND = 2.0 ** np.arange(0.5, 20), 400
_TAILS = np.array([0.002, 0.005, 0.01, 0.02, 0.05])
_BAND_LEVELS = np.r_[_TAILS, np.arange(1, 10) / 10, 1 - _TAILS[::-1]]
_CONFIDENCE_LEVELS = np.array([0.1, 0.4])  # with more than two classes, each class has three bands


def random_keys(numbers: np.ndarray, seed: int) -> np.ndarray:
    """A number from 0 to 1 for each row number, by the mixing function of SplitMix64."""
    mixed = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed += stream(seed, "sampling").integers(2**64, dtype=np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return (mixed >> np.uint64(11)).view(np.int64) * 2.0**-53


class Grouping(NamedTuple):
    """A group for each row, and for each group how many of its rows the sample takes."""

    groups: np.ndarray
    quotas: np.ndarray

    def sizes(self) -> np.ndarray:
        """How many of these rows each group has."""
        return np.bincount(self.groups, minlength=len(self.quotas))

    def take(self, rows: np.ndarray) -> "Grouping":
        """That of the rows at these positions."""
        return Grouping(self.groups[rows], self.quotas)

    def bars(self, keys: np.ndarray) -> np.ndarray:
        """For each group, the largest key that is taken; 1 if it has room for more rows."""
        order = keys.argsort()
        order = order[self.groups[order].argsort(kind="stable")]
        sizes = self.sizes()
        bars = np.where(self.quotas > 0, 1.0, -1.0)
        full = (sizes >= self.quotas) & (self.quotas > 0)
        bars[full] = keys[order[(sizes.cumsum() - sizes + self.quotas - 1)[full]]]
        return bars


def wanted(
    keys: np.ndarray, groupings: Sequence[Grouping], bars: Sequence[np.ndarray] | None = None
) -> np.ndarray:
    """Mark the rows that any of their groups takes. ``bars`` are by default those of these rows."""
    bars = bars or [grouping.bars(keys) for grouping in groupings]
    marks = np.zeros(len(keys), bool)
    for grouping, own in zip(groupings, bars, strict=True):
        marks |= keys <= (own[0] if len(own) == 1 else own[grouping.groups])
    return marks


class Drawn(NamedTuple):
    """The positions of a sample's rows, and for each the two fields of a ``Sample``."""

    rows: np.ndarray
    weights: np.ndarray
    plain: np.ndarray


def drawn(
    keys: np.ndarray, groupings: Sequence[Grouping], sizes: Sequence[np.ndarray] | None = None
) -> Drawn:
    """The sample, from rows that include all that are ``wanted``. ``sizes`` are the whole table's.

    A row's weight is one over its chance of being taken. The weights are then scaled so that each
    group of the last grouping adds up to its exact size. The first grouping is the plain one.
    """
    sizes = sizes or [grouping.sizes() for grouping in groupings]
    rows = np.flatnonzero(wanted(keys, groupings))
    keys, groupings = keys[rows], [grouping.take(rows) for grouping in groupings]
    chances = np.max(
        [(g.quotas / size.clip(1))[g.groups] for g, size in zip(groupings, sizes, strict=True)], 0
    )
    weights, certain, cells = 1 / chances.clip(max=1), chances >= 1, groupings[-1].groups
    left = sizes[-1] - np.bincount(cells, certain, len(sizes[-1]))
    found = np.bincount(cells, weights * ~certain, len(left))
    weights[~certain] *= (left / found.clip(1))[cells[~certain]]
    return Drawn(rows, weights, wanted(keys, groupings[:1]))


def level_of(prediction: Prediction) -> np.ndarray:
    """What bands are cut on: a value, the chance of the second of two classes, or a confidence."""
    if prediction.mean is not None:
        return prediction.mean
    distribution = prediction.distribution
    return distribution[:, 1] if distribution.shape[1] == 2 else distribution.max(1)


@dataclass(frozen=True)
class Design:
    """How the queries of one model are sampled. Its bands are finest in the reference's tails."""

    seed: int
    edges: np.ndarray
    classes: int  # 0 unless each class has bands of its own
    usual_weight: float = 1.0  # the mean of the user's weights in the reference

    @classmethod
    def of(
        cls, reference: Prediction, seed: int, cuts: Sequence[float] = (), usual_weight: float = 1.0
    ) -> "Design":
        """``cuts`` are any chances of the second of two classes at which a decision changes."""
        classes = reference.distribution.shape[1] if reference.mean is None else 0
        edges = np.quantile(
            level_of(reference), _CONFIDENCE_LEVELS if classes > 2 else _BAND_LEVELS
        )
        if classes == 2:
            edges = np.r_[edges, 0.5, cuts]
        return cls(seed, np.unique(edges), classes if classes > 2 else 0, usual_weight)

    @property
    def band_count(self) -> int:
        """The last two are of rows with no probabilities, and with no prediction at all."""
        return max(1, self.classes) * (len(self.edges) + 1) + 2

    def bands(self, prediction: Prediction) -> np.ndarray:
        """The band of each row."""
        level, bands = level_of(prediction), np.zeros(len(prediction), np.uint16)
        level = np.ascontiguousarray(level)
        for edge in self.edges:  # for so few, this is quicker than a search
            bands += level >= edge
        if self.classes:
            bands += (prediction.point * (len(self.edges) + 1)).astype(np.uint16)
        bands[prediction.impossible_rows()] = self.band_count - 2
        bands[prediction.missing_rows()] = self.band_count - 1
        return bands

    def groupings(
        self,
        prediction: Prediction | None,
        labels: np.ndarray,
        segments: Sequence[Grouping] = (),
        times: int = 1,
        importance: np.ndarray | None = None,
    ) -> list[Grouping]:
        """Those of some rows, whose ``labels`` are NaN where unknown.

        A band has three cells: rows with no label, with the model's class, and with another. So the
        sample has the labelled rows' exact mistakes, however rare. ``times`` makes it that many times
        as large.
        """
        labelled = (~np.isnan(labels)).astype(np.uint16)
        cells = labelled if prediction is None else 3 * self.bands(prediction) + labelled
        if prediction is not None and prediction.mean is None and labelled.any():
            cells += labelled & (labels != prediction.point)
        of_a_band = max(1, min(_OF_A_BAND, _OF_ALL_BANDS // self.band_count))
        return [
            Grouping(np.zeros_like(labelled), np.array([times * _PLAIN])),
            Grouping(labelled, np.array([0, times * _LABELLED])),
            *segments,
            *([] if importance is None else [self._by_weight(importance)]),
            Grouping(cells, np.full(3 * self.band_count, of_a_band)),
        ]

    def _by_weight(self, importance: np.ndarray) -> Grouping:
        bands = _HEAVY_FROM.searchsorted(importance / self.usual_weight).astype(np.uint16)
        return Grouping(bands, np.r_[0, np.full(len(_HEAVY_FROM), _OF_A_HEAVY_BAND)])

    def draw(
        self, numbers: np.ndarray, prediction: Prediction, labels: np.ndarray | None = None
    ) -> Drawn:
        """The sample of rows that are all at hand, from their numbers and their predictions."""
        if labels is None:
            labels = np.full(len(numbers), np.nan)
        return drawn(random_keys(numbers, self.seed), self.groupings(prediction, labels))


def by_segment(segments: np.ndarray, count: int, quota: int = _OF_A_SEGMENT) -> Grouping:
    """From each row's segment, of which ``count`` are reported. The number ``count`` is the rest."""
    return Grouping(segments.astype(np.uint16), np.r_[np.full(count, quota), 0])
