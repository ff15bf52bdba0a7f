"""Which columns have changed within one segment, where the whole window may show nothing."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tabscope.core.sampling import level_of
from tabscope.models.reference import Reference

_BINS = 10
_CHANCE = 0.01  # that any column of a segment that has not changed is named
_MOST_NAMED = 3


@dataclass(frozen=True)
class SegmentCauses:
    """``names`` are those of the used columns."""

    reference: Reference
    names: list[str]

    def changed_columns(self, x: np.ndarray, of_reference: np.ndarray) -> list[str]:
        """Those that differ between the rows ``x`` and the reference's marked rows.

        The first is the one whose change goes with the largest move in the predictions.
        """
        sample, level = self.reference.sample, level_of(self.reference.prediction)
        features = np.setdiff1d(np.arange(x.shape[1]), [*sample.dated, *sample.clocks])
        effects: dict[str, float] = {}
        for feature in features.astype(int):
            values = np.r_[sample.x[:, feature], x[:, feature]]
            bins = _bins(values, len(level), bool(sample.categorical[feature]))
            ours, theirs = np.split(bins, [len(level)])
            count = bins.max() + 1
            sizes = np.array(
                [np.bincount(own, minlength=count) for own in (ours[of_reference], theirs)]
            )
            if _p_value(sizes) > _CHANCE / len(features):
                continue
            # How far the predictions in each bin are from the mean prediction.
            sums = np.bincount(ours, level - level.mean(), count)
            pull = sums / np.bincount(ours, minlength=count).clip(1)
            before, after = sizes / sizes.sum(1, keepdims=True)
            name = self.names[sample.owners[feature]]
            effects[name] = max(
                effects.get(name, 0.0), float(np.abs((after - before) * pull).sum())
            )
        return sorted(effects, key=lambda name: -effects[name])[:_MOST_NAMED]


def _bins(values: np.ndarray, reference_rows: int, is_category: bool) -> np.ndarray:
    """Categories, or the tenths of the reference, whose rows come first. Gaps have a bin too."""
    known = values[:reference_rows][~np.isnan(values[:reference_rows])]
    if not is_category and len(known):
        edges = np.quantile(known, np.arange(1, _BINS) / _BINS)
        values = np.where(np.isnan(values), np.nan, edges.searchsorted(values))
    return np.unique(values, return_inverse=True)[1]


def _p_value(sizes: np.ndarray) -> float:
    """Of Pearson's test that two rows of counts have the same shares."""
    sizes = sizes[:, sizes.any(0)]
    if sizes.shape[1] < 2 or not sizes.any(1).all():
        return 1.0
    expected = np.outer(sizes.sum(1), sizes.sum(0)) / sizes.sum()
    return float(special.chdtrc(sizes.shape[1] - 1, (np.square(sizes - expected) / expected).sum()))
