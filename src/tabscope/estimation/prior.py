"""What is believed of a query's tilt before its labels: the reference's own tilt, and a shift."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from tabscope.core.prediction import Prediction
from tabscope.core.sampling import Design, level_of
from tabscope.estimation.amounts import Amounts
from tabscope.estimation.draws import outline
from tabscope.estimation.label_free import LabelFreeEstimate, Z
from tabscope.estimation.laplace import DRAWS, Normal, Observed, root_of, updated
from tabscope.estimation.tilts import Tilts, slopes_of, tilts_of

_OUTLINE_ROWS = 300  # on these, each drawn tilt is given its error
_LEAST_SHARE = 0.02  # of the estimate, under which no drawn error lies


def _risks(belief: Prediction, prediction: Prediction) -> np.ndarray:
    """Each row's expected error: in log odds, or as a logarithm."""
    errors = belief.expected_errors(of=prediction)
    if belief.mean is None:
        return special.logit(errors.clip(1e-4, 1 - 1e-4))
    return np.log(errors + 0.2 * errors.mean() + 1e-300)


@dataclass(frozen=True)
class Prior:
    """``design`` cuts the scores into bands, with an edge wherever a decision changes."""

    label_free: LabelFreeEstimate
    design: Design

    def _tilts_of(self, belief: Prediction, prediction: Prediction) -> Tilts:
        """The features are 1, a mark for each band, the risk and, in a regression, the value."""
        fitted, edges = self.label_free.comparison.fitted, self.design.edges
        bands = np.eye(len(edges) + 1)[edges.searchsorted(level_of(prediction), "right")]
        slopes = [_risks(belief, prediction) - self._usual_risk]
        if belief.mean is not None:
            usual = fitted.reference.sample.y.mean()
            slopes.append(np.arcsinh((belief.mean - usual) / fitted.unit))
        features = np.column_stack([np.ones(len(bands)), bands, *slopes])
        return tilts_of(belief, prediction.point, features)

    @cached_property
    def _usual_risk(self) -> float:
        reference = self.label_free.comparison.fitted.reference
        return float(_risks(self.label_free.blend.belief.held, reference.prediction).mean())

    @cached_property
    def _sizes(self) -> np.ndarray:
        """Each coefficient's standard deviation for a unit of doubt. The first has one of its own."""
        tuning, classes = self.label_free.tuning, self.label_free.comparison.query.classes
        bands = np.ones(len(self.design.edges) + 1)
        if classes:
            return np.r_[0, tuning.band * bands, tuning.slope, np.full(classes, tuning.lean)]
        own = np.r_[tuning.value_band * bands, tuning.value_slope, tuning.value_slope]
        return np.r_[0, own, tuning.centre, own]

    @cached_property
    def tilts(self) -> Tilts:
        """Those of the query's belief."""
        label_free = self.label_free
        return self._tilts_of(label_free.blend.belief.query, label_free.comparison.prediction)

    @cached_property
    def held(self) -> Observed:
        """The reference's held-out rows. Of a longer one, they have its mistakes in each band."""
        fitted = self.label_free.comparison.fitted
        reference, whole = fitted.reference, fitted.whole_reference
        weights = reference.weights
        if fitted.is_counted and reference.sample.classes:
            cells, of_all = (
                2 * self.design.bands(own.prediction) + own.errors.astype(int)
                for own in (reference, whole)
            )
            wanted = np.bincount(of_all, whole.weights, cells.max() + 1)
            weights = weights * wanted[cells] / np.bincount(cells, weights)[cells]
        tilts = self._tilts_of(self.label_free.blend.belief.held, reference.prediction)
        weights = weights * self.label_free.reference_rows / weights.sum()
        return Observed(tilts, reference.sample.y, weights)

    def _with_the_anchor(self, tilt: np.ndarray) -> np.ndarray:
        fitted = self.label_free.comparison.fitted
        return self.held.tilts.with_errors(
            tilt[None], np.array([fitted.anchor]), fitted.reference.weights
        )[0]

    @cached_property
    def recalibration(self) -> Normal:
        """The tilt that the reference's labels ask for. Its mean has the reference's error."""
        size = self.held.tilts.size
        root = self.label_free.tuning.recalibration * np.eye(size)
        found = updated(Normal(self._with_the_anchor(np.zeros(size)), root), self.held)[0]
        return Normal(self._with_the_anchor(found.mean), found.root)

    @cached_property
    def amounts(self) -> Amounts:
        """How near zero a value may be believed to lie, by the reference."""
        reference = self.label_free.comparison.fitted.reference
        belief = self.held.tilts.belief(self.recalibration.mean)
        return Amounts(belief, reference.prediction.point, reference.sample.y)

    def deviation(self, held: np.ndarray) -> Normal:
        """How the tilt of a segment differs from the whole's, by the marked ones of the held-out rows.

        Only the error and the leans, or the centre, are its own.
        """
        (tilts, y, weights), whole = self.held, self.recalibration.mean
        root = self.label_free.tuning.segment * np.eye(tilts.size)[:, tilts.levels]
        rows = np.flatnonzero(held)
        found = updated(Normal(whole, root), Observed(tilts.take(rows), y[rows], weights[rows]))[0]
        # The whole's own doubt already holds that of its share.
        others = max(0.0, 1 - weights[rows].sum() / weights.sum())
        return Normal(found.mean - whole, np.sqrt(others) * found.root)

    @cached_property
    def centre(self) -> np.ndarray:
        """The recalibration, as far as it is trusted, with the label-free estimate's error."""
        label_free = self.label_free
        tilt = label_free.trust * self.recalibration.mean[None]
        masses = label_free.comparison.query.row_masses
        return self.tilts.with_errors(tilt, np.array([label_free.value]), masses)[0]

    @cached_property
    def _outline(self) -> tuple[Tilts, np.ndarray]:
        risks = self.tilts.errors(self.centre[None])[0]
        rows, weights = outline(risks, self.label_free.comparison.query.row_masses, _OUTLINE_ROWS)
        return self.tilts.take(rows), weights

    def _mean_errors(self, tilts: np.ndarray) -> np.ndarray:
        few, weights = self._outline
        return np.average(few.errors(tilts), 1, weights)

    @cached_property
    def _error_slopes(self) -> np.ndarray:
        """How fast the query's error grows with each coefficient."""
        slopes = slopes_of(self._mean_errors, self.centre)
        slopes[0] = max(slopes[0], 1e-12 * self.label_free.comparison.fitted.unit)
        return slopes

    def _root(self, covariance: np.ndarray, spread: float) -> np.ndarray:
        """The first coefficient undoes what the others do to the error, and has its own ``spread``."""
        root, slopes = root_of(covariance), self._error_slopes
        root[0] -= slopes @ root / slopes[0]
        first = min(spread, self.label_free.tuning.most_spread) * np.eye(len(root))[0]
        return np.column_stack([first, root])

    def shift(self, times: float, unseen: float) -> np.ndarray:
        """The root of a shift of so many ``times`` the doubt, and a further one that no row showed."""
        label_free, tuning = self.label_free, self.label_free.tuning
        doubt = min(tuning.most_doubt, np.hypot(times * label_free.doubt, unseen))
        # The first coefficient of a regression is on the doubt's own scale.
        spread = label_free.doubt
        if label_free.comparison.query.classes:
            spread = label_free.reaches.mean() / Z / self._error_slopes[0]
        spread = np.hypot(times * spread, tuning.unseen_error * unseen)
        return self._root(np.diag(np.square(doubt * self._sizes)), spread)

    def normal(self, times: float = 1.0, unseen: float = 0.0) -> Normal:
        """The distribution of the query's tilt, with such a ``shift``."""
        root = self.recalibration.root
        noise = self.label_free.context_noise / self._error_slopes[0]
        both = np.hstack([self._root(root @ root.T, noise), self.shift(times, unseen)])
        return Normal(self.centre, root_of(both @ both.T))

    def draws(self, rng: np.random.Generator) -> np.ndarray:
        """Plausible tilts, whose errors reach as far on each side as real shifts have taught."""
        label_free, (few, weights) = self.label_free, self._outline
        below, above = np.hypot(Z * label_free.context_noise, label_free.reaches)
        steps = special.ndtri((np.arange(DRAWS) + 0.5) / DRAWS) / Z
        central = self._mean_errors(np.tile(self.centre, (2, 1)))[0]
        errors = (central + steps * np.where(steps < 0, below, above)).clip(_LEAST_SHARE * central)
        return few.with_errors(self.normal().draws(DRAWS, rng), rng.permutation(errors), weights)
