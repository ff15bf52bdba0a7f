"""Stored predictions that only rank the rows of two classes, as a scorecard's points do."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special
from sklearn.linear_model import LogisticRegression

from tabscope.core.errors import InputError
from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.models.protocol import OWN_LICENCE, Identity
from tabscope.models.stored import Stored, require_valid
from tabscope.tables import Table, Target
from tabscope.tables.conventions import Convention, numbers_of

# Scores are points if this share of the rows, and of the different values, lie outside 0 to 1.
# Fewer are bad cells among probabilities, and so is one code for a gap, however common.
_OUTSIDE = 0.25
_LEVELS = np.linspace(0.005, 0.995, 34)
_STRAIGHT_FOR = (
    3.0  # spreads on each side of the median, beyond which points count for less and less
)
_LEAST_SLOPE = 0.01
_LONGEST_LOGIT = 10.0  # beyond about this, logits are drawn in, so that no two round to one chance


def _are_points(values: np.ndarray) -> bool:
    values = values[np.isfinite(values)]
    outside = values[(values < 0) | (values > 1)]
    different = len(np.unique(outside))
    is_common = len(outside) > _OUTSIDE * len(values)
    return is_common and different > max(1, _OUTSIDE * len(np.unique(values)))


@dataclass(frozen=True)
class Curve:
    """From points to the log odds of the class that has more of them. It always rises."""

    knots: np.ndarray  # quantiles of the reference's points
    normal: np.ndarray  # the normal score of each, or zeros if the points serve as they are
    centre: float
    spread: float
    slope: float = 1.0
    intercept: float = 0.0

    @classmethod
    def of(cls, points: np.ndarray, is_high: np.ndarray) -> "Curve":
        """A logistic regression on the points or, if that fits better, on their ranks."""
        by_level = pd.Series(special.ndtri(_LEVELS)).groupby(np.quantile(points, _LEVELS)).mean()
        knots, normal = by_level.index.to_numpy(), by_level.to_numpy()
        centre = float(np.median(points))
        spread = float(np.ptp(knots) / 5 or np.ptp(points))
        straight = cls(knots, np.zeros_like(normal), centre, spread)
        ranked = cls(knots, normal, centre, spread / _LEAST_SLOPE)
        signs = np.where(is_high, 1, -1)
        return max(
            (curve._fitted(points, is_high) for curve in (straight, ranked)),
            key=lambda curve: special.log_expit(signs * curve.logits(points)).sum(),
        )

    def _fitted(self, points: np.ndarray, is_high: np.ndarray) -> "Curve":
        fit = LogisticRegression().fit(self._feature(points)[:, None], is_high)
        slope = max(_LEAST_SLOPE, float(fit.coef_[0, 0]))
        return replace(self, slope=slope, intercept=float(fit.intercept_[0]))

    def _feature(self, points: np.ndarray) -> np.ndarray:
        straight = _STRAIGHT_FOR * np.arcsinh((points - self.centre) / self.spread / _STRAIGHT_FOR)
        return straight + np.interp(points, self.knots, self.normal)

    def logits(self, points: np.ndarray) -> np.ndarray:
        """Those of any points."""
        logits = self.intercept + self.slope * self._feature(points)
        return _LONGEST_LOGIT * np.arcsinh(logits / _LONGEST_LOGIT)


@dataclass(frozen=True)
class StoredPoints(Stored):
    """Points stand in its predictions as the chances that the reference shows, in the same order."""

    column: str
    convention: Convention
    classes: list[str]
    high_class: int  # the one whose rows have more points
    curve: Curve
    sha256: str
    cut_off: float = 0.0  # from which a row is called that class

    scores_are_calibrated = True

    @classmethod
    def found(
        cls,
        columns: dict[object, str],
        table: Table,
        target: Target,
        y: np.ndarray,
        threshold: float | None,
    ) -> "StoredPoints | None":
        """The model, if a lone column of the context holds scores that are no probabilities.

        Without a ``threshold``, a row is called the class that is likelier at its points.
        """
        if list(columns) != [None] or len(target.classes) != 2:
            return None
        name = columns[None]
        points, convention, _ = numbers_of(table, name)
        if not _are_points(points):
            return None
        require_valid(table, name, np.isfinite(points), "a number")
        high_class = int(pd.Series(points).rank().groupby(y).mean().idxmax())
        curve = Curve.of(points, y == high_class)
        if threshold is None:
            likelier = points[curve.logits(points) >= 0]
            threshold = likelier.min(initial=np.nextafter(points.max(), np.inf))
        elif not points.min() - np.ptp(points) <= threshold <= points.max() + np.ptp(points):
            raise InputError(
                f"Column {name!r} holds points from {points.min():g} to {points.max():g}, so the "
                f"threshold is in points too, and cannot be {threshold:g}."
            )
        sha256 = hashlib.sha256(points.tobytes()).hexdigest()
        return cls(name, convention, target.classes, high_class, curve, sha256, float(threshold))

    def read(self, table: Table) -> pd.DataFrame:
        """Each row's points."""
        name = table.require(self.column, "the predictions")
        points = numbers_of(table, name, self.convention).values
        return pd.DataFrame(np.where(np.isfinite(points), points, np.nan))

    def identity(self) -> Identity:
        """A hash of the context's predictions."""
        note = (
            f"The predictions were read from {self.column!r} as points, which only rank the rows. "
            f"From {self.cut_off:g} up, a row is called {self.classes[self.high_class]!r}."
        )
        return Identity(self.sha256, OWN_LICENCE, (note,))

    def predict(self, query: Sample) -> Prediction:
        """From what was stored for these rows."""
        assert query.frame is not None
        points = query.frame.to_numpy(float)[:, 0]
        signs = np.where(np.arange(2) == self.high_class, 1.0, -1.0)
        chances = special.expit(np.outer(self.curve.logits(points), signs))
        decided = np.where(points >= self.cut_off, self.high_class, 1 - self.high_class)
        return Prediction(chances, decided=decided, probabilistic=False)
