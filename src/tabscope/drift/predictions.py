"""Whether a model's predictions still follow from the columns, as they did on the reference.

Predictions can break while the inputs do not: they are inverted, stuck, joined to the wrong rows or
in other units. So a few randomised trees learn to imitate the model on the reference. On the query,
the model and its imitation should agree as well as they did there. No label is needed.

Honest models part from their imitation too once the rows move, since each extrapolates in its own
way. So the bars rise with the shift in the columns that the imitation reads, and scores that seem to
have left their rows are tested again on the query alone. The bars were chosen on shifts/dev and
large/dev: see benchmarks/broken_predictions.py.
"""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.tree import ExtraTreeRegressor

from tabscope.core.prediction import Prediction
from tabscope.core.randomness import stream
from tabscope.core.sample import Sample
from tabscope.drift.findings import typical_factor
from tabscope.drift.permutation import query_clusters
from tabscope.drift.profile import Drift

Change = Literal[
    "missing",
    "not_probabilities",
    "stuck",
    "inverted",
    "swapped",
    "rescaled",
    "other_scale",
    "unrelated",
    "loose",
]

_ROUNDS = 8  # of three trees each
_MOST_REFERENCE_ROWS = 2000
_MOST_QUERY_ROWS = 4000
_MOST_CLASSES = 10  # those that the model gives most weight to are imitated
_FEWEST_ROWS = 20
_SIGNIFICANT = 4.0  # standard errors
_SAMPLES, _MARGIN = 300, 1.1  # a loss must also pass the worst of these samples by this factor

# Three losses are watched: the share of their correlation that model and imitation have lost, the
# rise in their distance over that of random pairs, and the log of the change in their spreads' ratio.
_CHANGED_FROM = np.array([0.1, 0.1, 0.2])
_BROKEN_FROM = np.array([0.25, 0.25, 0.4])
_RISE_PER_SHIFT = np.array(
    [1.75, 2.5, 8.0]
)  # of each bar, where the columns have nothing in common
_SLIGHT_SHIFT = 0.05
_FOLLOWS = 0.7  # of the correlation that trees grown on the query should reach with a sound model
_REVERSED = 0.3  # of the reference's correlation, with the other sign or with another class
_STUCK = 0.3  # of the rows, beyond the share of the reference's commonest prediction
_VARIES = 0.3  # of the imitation's spread on the reference, which rows must show to be called stuck


class PredictionChange(NamedTuple):
    """How a model's predictions have changed. ``size`` is a share of the rows, or a factor."""

    change: Change
    size: float = 1.0
    is_broken: bool = True


class _Agreement(NamedTuple):
    """A model beside its imitation: their correlation, distance and log ratio of spreads."""

    values: np.ndarray
    errors: np.ndarray  # their standard errors

    def worse_than(self, other: "_Agreement") -> np.ndarray:
        correlation, distance, spread = self.values - other.values
        return np.array([-correlation, distance, abs(spread)])


def _standardised(scores: np.ndarray) -> np.ndarray:
    centred = scores - scores.mean(0)
    spread = np.sqrt(np.square(centred).sum(1).mean())
    return centred / spread if spread > 1e-9 else np.zeros_like(centred)


def _agreement(scores: np.ndarray, imitated: np.ndarray, clusters: np.ndarray) -> _Agreement:
    own, theirs = _standardised(scores), _standardised(imitated)
    products = (own * theirs).sum(1)
    correlation = products.mean()
    distances = np.abs(scores - imitated).sum(1)
    # How far each row moves each figure. Related rows are summed, so that they count as one.
    influences = (
        products - correlation * (np.square(own) + np.square(theirs)).sum(1) / 2,
        distances - distances.mean(),
        (np.square(own) - np.square(theirs)).sum(1) / 2,
    )
    errors = [np.linalg.norm(np.bincount(clusters, rows)) / len(rows) for rows in influences]
    spreads = np.log(np.linalg.norm([scores.std(0), imitated.std(0)], axis=1) + 1e-9)
    return _Agreement(
        np.array([correlation, distances.mean(), spreads[0] - spreads[1]]), np.array(errors)
    )


def _commonest(prediction: Prediction) -> np.ndarray:
    """Mark the rows that have the commonest prediction."""
    _, kinds, counts = np.unique(
        prediction.distribution, return_inverse=True, return_counts=True, axis=0
    )
    return kinds == counts.argmax()


def _grown(
    design: np.ndarray, scores: np.ndarray, clusters: np.ndarray, rng: np.random.Generator
) -> tuple[list[ExtraTreeRegressor], np.ndarray]:
    """Trees that each saw two thirds of the clusters, and each row's mean over those that did not."""
    trees: list[ExtraTreeRegressor] = []
    total = np.zeros_like(scores)
    for _ in range(_ROUNDS):
        thirds = (rng.permutation(clusters.max() + 1) % 3)[clusters]
        for held in (thirds == third for third in range(3)):
            given = held if held.all() else ~held  # one cluster alone can only be fitted
            tree = ExtraTreeRegressor(min_samples_leaf=2, max_features=0.5, random_state=len(trees))
            trees.append(tree.fit(design[given], scores[given], check_input=False))
            total[held] += tree.tree_.predict(design[held]).reshape(-1, scores.shape[1])
    return trees, total / _ROUNDS


class Imitation:
    """Trees that predict a model's predictions from the columns."""

    def __init__(self, reference: Sample, prediction: Prediction, seed: int) -> None:
        """``prediction`` is the model's, of the reference's rows."""
        self._reference, self._seed = reference, seed
        rng = stream(seed, "imitation")
        rows = reference.shuffled(rng)[:_MOST_REFERENCE_ROWS]
        self._prediction = prediction = prediction[rows]
        self._centre = pd.DataFrame(reference.x[rows]).median().fillna(0).to_numpy()
        self._classes = np.argsort(-prediction.distribution.mean(0))[:_MOST_CLASSES]
        self._middle = float(np.median(prediction.point))
        self._unit = float(np.abs(prediction.point - self._middle).mean()) or 1.0

        scores = self._scores(prediction)
        clusters = reference.take(rows).structure.clusters(len(rows))
        self._trees, imitated = _grown(self._design(reference.x[rows]), scores, clusters, rng)
        self._agreement = _agreement(scores, imitated, clusters)
        self._held_out = scores, imitated
        self._spread = imitated.std(0).sum()
        self._random_distance = np.abs(scores - rng.permutation(imitated)).sum(1).mean()

    def _design(self, x: np.ndarray) -> np.ndarray:
        """The columns around their medians, so that float32 holds them. A gap is the median."""
        return np.nan_to_num(x - self._centre).clip(-1e30, 1e30).astype(np.float32)

    def _scores(self, prediction: Prediction) -> np.ndarray:
        """Predictions on a scale on which neither a rare class nor a long tail is lost."""
        if prediction.mean is None:
            return np.arcsin(np.sqrt(prediction.distribution[:, self._classes].clip(0, 1)))
        return np.arcsinh((prediction.mean[:, None] - self._middle) / self._unit)

    def compare(
        self, query: Sample, prediction: Prediction, drift: Drift
    ) -> PredictionChange | None:
        """Say how the query's predictions have changed, beyond what its ``drift`` explains."""
        rows = query.shuffled(stream(self._seed, "imitation", 1))[:_MOST_QUERY_ROWS]
        if len(rows) < _FEWEST_ROWS:
            return None
        clusters = query_clusters(query, self._reference)[rows]
        prediction, design = prediction[rows], self._design(query.x[rows])
        # Each row is imitated by one tree of each round, as the reference's rows were.
        by_tree = np.array([tree.tree_.predict(design) for tree in self._trees])
        by_third = by_tree.reshape(_ROUNDS, 3, len(rows), -1).mean(0)
        imitated = by_third[np.arange(len(rows)) % 3, np.arange(len(rows))]
        if stuck := self._stuck(prediction, imitated):
            return stuck
        scores, shift = self._scores(prediction), self._shift(drift)
        lost = self._losses(scores, imitated, clusters)
        if lost[0] > 1 + _REVERSED and imitated.shape[1] <= 2:
            return PredictionChange("inverted")
        excess = lost - shift * _RISE_PER_SHIFT
        has_changed = bool((excess > _CHANGED_FROM).any())
        is_broken = bool((excess > _BROKEN_FROM).any())
        if is_broken and _commonest(prediction).all():
            return PredictionChange("stuck")
        if has_changed and scores.shape[1] > 2 and self._has_swapped_classes(scores, imitated):
            return PredictionChange("swapped", is_broken=is_broken)
        if has_changed and prediction.mean is not None:
            factor = typical_factor(self._prediction.point, prediction.mean)
            mended = self._scores(Prediction.of_values(prediction.mean / factor))
            if (self._losses(mended, imitated, clusters) <= _CHANGED_FROM).all():
                return PredictionChange("rescaled", factor, is_broken)
        if lost[0] <= _CHANGED_FROM[0]:
            return PredictionChange("other_scale", is_broken=is_broken) if has_changed else None
        if shift > _SLIGHT_SHIFT and lost[0] > _BROKEN_FROM[0]:
            # Among other rows, a sound model may part from its imitation, but it still follows them.
            off_scale = bool((excess > _BROKEN_FROM)[1:].any())
            is_broken = off_scale or not self._follows_its_rows(design, scores, imitated, clusters)
        if not (has_changed or is_broken):
            return None
        unrelated = is_broken and lost[0] > 1 - _REVERSED
        return PredictionChange("unrelated" if unrelated else "loose", is_broken=is_broken)

    def _follows_its_rows(
        self, design: np.ndarray, scores: np.ndarray, imitated: np.ndarray, clusters: np.ndarray
    ) -> bool:
        """Whether trees learn the scores from the query alone, as they do the imitation's."""
        rng, rows = stream(self._seed, "imitation", 2), slice(_MOST_REFERENCE_ROWS)
        design, clusters = design[rows], pd.factorize(clusters[rows])[0]
        own, control = (
            _agreement(side[rows], _grown(design, side[rows], clusters, rng)[1], clusters)
            for side in (scores, imitated)
        )
        expected = _FOLLOWS * control.values[0] * self._agreement.values[0]
        return bool(own.values[0] + 2 * own.errors[0] >= expected or own.errors[0] == 0)

    def _losses(self, scores: np.ndarray, imitated: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        """The three losses, each of which is 0 if chance explains it."""
        reference, query = self._agreement, _agreement(scores, imitated, clusters)
        worse = query.worse_than(reference)
        significant = worse > _SIGNIFICANT * np.hypot(query.errors, reference.errors) + 1e-9
        significant[0] &= reference.values[0] > _SIGNIFICANT * reference.errors[0]
        if significant.any():
            significant &= worse > self._worst_by_chance(len(scores))
        whole = np.array([reference.values[0], self._random_distance, 1]).clip(1e-9)
        return np.where(significant, worse / whole, 0.0)

    def _worst_by_chance(self, count: int) -> np.ndarray:
        """The most that samples of this many held-out rows lose.

        A standard error says little where few rows have a score that stands out, as for a rare class.
        """
        scores, imitated = self._held_out
        count = min(count, len(scores))
        samples = stream(self._seed, "imitation", 3).integers(len(scores), size=(_SAMPLES, count))
        found = (_agreement(scores[rows], imitated[rows], np.arange(count)) for rows in samples)
        return _MARGIN * np.max([sample.worse_than(self._agreement) for sample in found], 0)

    def _shift(self, drift: Drift) -> float:
        """The drift of the columns from 0 to 1, each weighted by how much the imitation reads it."""
        sizes = np.zeros(len(drift.sizes))
        for finding in drift.findings:
            sizes[finding.feature] = drift.sizes[finding.feature]
        for feature in drift.dated:
            sizes[feature] = drift.marginals[feature].distance
        return float(np.mean([tree.feature_importances_ for tree in self._trees], 0) @ sizes)

    def _stuck(self, prediction: Prediction, imitated: np.ndarray) -> PredictionChange | None:
        """Far more rows share one prediction than did, though the imitation tells them apart."""
        stuck = _commonest(prediction)
        usual = _commonest(self._prediction).mean()
        if usual > _STUCK or stuck.mean() - usual < _STUCK or stuck.sum() < _FEWEST_ROWS:
            return None
        if imitated[stuck].std(0).sum() < _VARIES * self._spread:
            return None
        return PredictionChange("stuck", float(stuck.mean()))

    def _has_swapped_classes(self, scores: np.ndarray, imitated: np.ndarray) -> bool:
        """Whether the scores agree with the imitation again once the classes are reordered."""
        links = _standardised(scores).T @ _standardised(imitated) / len(scores)
        best = links[linear_sum_assignment(links, maximize=True)].sum()
        whole = self._agreement.values[0]
        return bool(best > (1 - _BROKEN_FROM[0]) * whole and best - links.trace() > 0.1 * whole)
