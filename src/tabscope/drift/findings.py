"""What has happened to one feature: a fault of the column, or just another population."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import special

from tabscope.drift.marginals import Marginal, at_ranks, critical_distance, distance

Change = Literal[
    "gaps", "filled", "constant", "rescaled", "other_scale", "outside", "loose", "noisy", "shifted"
]

MANY_GAPS = 0.3  # a column that loses or gains fewer of its values is still of use
_FEW_LEVELS = 12  # with so few, such as years or grades, a query may well hold only one
_PLAIN_DISTANCE = 0.2  # below this, no population has moved so far as to pass for a fault
_LOOSE = 0.4  # sampling alone seldom takes away more of a column's link to the others
_PARTLY_LOOSE = 0.8  # as when only some rows are badly joined, if nothing else has changed
_LEAST_FACTOR, _GROSS_FACTOR = 1.5, 5  # prices and sizes drift by less; no population by more
_LONE_FACTOR = 2  # the least that is a change of units when no other column can tell
_FACTORS = (2.2046, 2.54, 3.2808, 1.6093, 12, 24, 52, 60, 365, 3600)


@dataclass(frozen=True)
class Finding:
    """A change in one feature. ``ours`` and ``theirs`` are its values, in order, on each side."""

    feature: int
    change: Change
    marginal: Marginal
    ours: np.ndarray
    theirs: np.ndarray
    categorical: bool
    link_kept: float  # the share of its link to the other features; NaN if that is not known
    factor: float = 1.0  # by which a rescaled feature was multiplied

    @property
    def is_fault(self) -> bool:
        """Whether the column has changed, and not the people or things that it describes."""
        return self.change != "shifted"

    @property
    def may_be_population(self) -> bool:
        """Whether other people, too, could show this fault."""
        if self.change == "constant":
            return bool(np.mean(self.ours == self.theirs[0]) > 0.1 and not self.link_kept < _LOOSE)
        if self.change == "gaps":
            return self.marginal.gaps_before > 0.05
        if self.change == "rescaled":
            return max(self.factor, 1 / self.factor) < _GROSS_FACTOR
        return self.change in ("filled", "outside")

    @property
    def is_broken(self) -> bool:
        """Whether it is a fault, and more than a slight one."""
        if self.change in ("gaps", "filled"):
            return self.size >= MANY_GAPS
        return self.change not in ("noisy", "shifted")

    @property
    def size(self) -> float:
        """The share of the rows that a fault affects, or the factor of a change of units."""
        shares = {
            "gaps": self.marginal.new_gaps,
            "filled": self.marginal.fewer_gaps,
            "outside": self.marginal.outside,
        }
        return float(shares.get(self.change, self.factor))

    @property
    def can_be_mended(self) -> bool:
        """Whether ``undo`` mends the column."""
        return self.change == "rescaled"

    def undo(self, column: np.ndarray) -> np.ndarray:
        """The query's column as it would be without a change of units."""
        return column / self.factor

    def apply(self, column: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Change a column of the context's rows as the query's has changed."""
        gaps, marginal = np.isnan(column), self.marginal
        if self.change == "rescaled":
            column = column * self.factor
        elif self.change not in ("gaps", "filled") and len(self.theirs) and len(self.ours):
            column = np.where(gaps, np.nan, self._redrawn(column, rng))
        if marginal.fewer_gaps and gaps.any():
            filled = gaps & (rng.random(len(column)) * gaps.mean() < marginal.fewer_gaps)
            column = np.where(filled, rng.choice(self.theirs, len(column)), column)
        return np.where(rng.random(len(column)) < marginal.new_gaps, np.nan, column)

    def _redrawn(self, column: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The query's values, each near the rank of the value that it replaces."""
        kept, spread = float(np.nan_to_num(self.link_kept, nan=1.0)), self.marginal.spread
        if self.categorical:
            redrawn = rng.random(len(column)) < max(1 - kept, 1 - min(1.0, spread))
            return np.where(redrawn, rng.choice(self.theirs, len(column)), column)
        if self.change == "noisy":
            kept = 1 / spread if np.isnan(self.link_kept) else max(kept, 1 / spread)
        low, high = (np.searchsorted(self.ours, column, side) for side in ("left", "right"))
        ranks = ((low + (high - low) * rng.random(len(column))) / len(self.ours)).clip(
            1e-6, 1 - 1e-6
        )
        score = kept * special.ndtri(ranks) + np.sqrt(1 - kept**2) * rng.standard_normal(
            len(column)
        )
        return at_ranks(self.theirs, special.ndtr(score))


def typical_factor(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The ratio of the typical sizes: a power of ten or a usual conversion, if one is near."""
    sizes = [np.abs(side[side != 0]) for side in (ours, theirs)]
    if not all(map(len, sizes)):
        return 1.0
    log = np.log(np.median(sizes[1]) / np.median(sizes[0]))
    usual = np.log([10.0 ** round(abs(log) / np.log(10)), *_FACTORS])
    misses = np.abs(usual - abs(log)) * np.r_[0.4, np.ones(len(_FACTORS))]  # tens are far likelier
    return float(np.exp(np.sign(log) * usual[misses.argmin()] if misses.min() < 0.12 else log))


def _change_of_scale(found: Finding, factor: float) -> Change | None:
    """It is ``rescaled`` only if dividing by the factor would mend the column.

    Degrees Celsius for Fahrenheit are several times smaller too, but no factor undoes that.
    """
    ours, marginal = found.ours, found.marginal
    size, spread = max(factor, 1 / factor), marginal.spread / factor
    if size < _LEAST_FACTOR:
        return None
    mended = (found.theirs / factor).astype(np.float32)  # rounding must not part equal values
    if len(np.unique(ours)) > 50:
        left = distance(ours.astype(np.float32), mended)
    else:
        left = _ranks_apart(ours, mended)
    by_chance = critical_distance(len(ours), len(mended))
    if 0.7 < spread < 1.4 and left < by_chance + 0.05 and left < marginal.distance / 2:
        return "rescaled"
    if size < _GROSS_FACTOR or marginal.outside < 0.5 or not 1 / 3 < spread < 3:
        return None
    # A power of ten is so unlikely to be chance that the population may have moved as well.
    power_of_ten = np.isclose(np.log10(size), round(np.log10(size)))
    if power_of_ten and 0.5 < spread < 2 and left < by_chance + _PLAIN_DISTANCE:
        return "rescaled"
    return "other_scale"


def _ranks_apart(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The distance once each of their values has gone to the nearest of our few."""
    levels = np.unique(ours)
    return distance(ours, levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, theirs)])


def classify(found: Finding, shifted: bool, dated: bool, alone: bool) -> tuple[Change, float]:
    """The kind of a change, and its factor.

    Another population keeps to the context's values and moves related columns together. A fault
    does one or the other differently. ``alone`` says that no other feature has changed.
    """
    marginal, ours, theirs = found.marginal, found.ours, found.theirs
    far = shifted and marginal.distance > _PLAIN_DISTANCE
    many = not found.categorical and len(np.unique(ours)) > _FEW_LEVELS
    if shifted and max(marginal.new_gaps, marginal.fewer_gaps) >= MANY_GAPS:
        return "gaps" if marginal.new_gaps else "filled", 1.0
    if not dated and len(theirs) and len(ours):
        if (
            far
            and theirs[0] == theirs[-1]
            and (many or (theirs[0] == 0 and not found.categorical) or found.link_kept < _LOOSE)
        ):
            return "constant", 1.0
        if shifted and not found.categorical:
            factor = typical_factor(ours, theirs)
            if change := _change_of_scale(found, factor):
                return change, factor if change == "rescaled" else 1.0
        if far and many and marginal.outside >= 0.5:
            return "outside", 1.0
        if found.link_kept < _LOOSE and not far:
            return "loose", 1.0
        centred = abs(marginal.moved) < 0.25 * marginal.spread
        loosened = marginal.novel >= 0.4 or found.link_kept < 0.9
        if not found.categorical and marginal.spread > 1.1 and centred and loosened:
            return "noisy", 1.0
        if alone and not shifted and found.link_kept < _PARTLY_LOOSE:
            return "loose", 1.0
    if marginal.gaps_p_value <= marginal.p_value and shifted:
        return "gaps" if marginal.new_gaps else "filled", 1.0
    return "shifted", 1.0


def as_populations(findings: list[Finding], loose: np.ndarray) -> list[Finding]:
    """The findings, with those faults that another population explains taken as plain shifts.

    ``loose`` marks the features that the others no longer predict as they did.
    """
    shifted = sum(not finding.is_fault for finding in findings)
    moved = shifted >= max(2, (len(findings) - shifted) / 2)

    def explained(finding: Finding) -> bool:
        if finding.change == "rescaled" and finding.may_be_population:
            # Richer people have larger amounts. Only a column that moves without its fellows is broken.
            size = max(finding.factor, 1 / finding.factor)
            return moved or (not loose[finding.feature] and (bool(shifted) or size < _LONE_FACTOR))
        return moved and finding.may_be_population

    return [replace(f, change="shifted", factor=1.0) if explained(f) else f for f in findings]
