"""Any metric of the query or of a part of it, from the label-free estimate and any labels.

The value is the metric's score against the belief, less what that score is off by where labels are
known. The interval comes from scoring whole sets of labels that the belief finds plausible.
"""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tabscope.core.randomness import stream
from tabscope.core.sample import effective_rows, resampled
from tabscope.drift.permutation import query_clusters
from tabscope.estimation.amounts import Amounts
from tabscope.estimation.bias import NOISE_DRAWS, Bias, biases, with_exact
from tabscope.estimation.draws import Scorer, in_lots, spread
from tabscope.estimation.informed import informed
from tabscope.estimation.label_free import LEVEL, LabelFreeEstimate, Z
from tabscope.estimation.posterior import posterior
from tabscope.estimation.tilts import tilts_of
from tabscope.metrics import DecisionRule, Metric, Outcomes, Tally
from tabscope.metrics.own import standing_for
from tabscope.metrics.regression import MAPE

_DRAWS = 400  # these find the ends of an interval to about a thirtieth of its width
_DRAWN_CELLS = 8000  # rows times classes in a draw; a longer query's noise is scaled from these
_FEWEST_DRAWN_ROWS = 500
_EVEN_LABELS = 70  # with this many labels, the bias that they show counts as much as the context's
_UNDERSTATED = 1.15  # resampling a few hundred rows understates the spread of a skewed score
_FEWEST_HELD = 30  # a segment with fewer held-out rows borrows the bias of the whole


class Estimate(NamedTuple):
    """``chance`` is the standard error that the query's labels, as a sample, leave in a change."""

    value: float
    low: float
    high: float
    chance: float = 0.0


@dataclass(frozen=True)
class Part:
    """A segment or, by default, the whole query, with what has been counted beyond its samples."""

    rows: np.ndarray | None = None  # marks it among the query's rows
    held: np.ndarray | None = None  # and among the reference's held-out rows
    reference: dict[str, float | None] | None = None  # on all its rows of the reference
    tally: Tally | None = None  # of all its labelled rows
    weight: float | None = None  # of all its rows


class Estimator:
    """``labels`` has an entry for each query row: NaN where unknown, and -1 for a new class."""

    def __init__(
        self,
        label_free: LabelFreeEstimate,
        labels: np.ndarray,
        decision: DecisionRule,
        borrowed: np.ndarray | None = None,
    ) -> None:
        """``borrowed`` marks rows whose values are another row's, so that nothing learns from them."""
        self.label_free, self.labels, self.decision = label_free, labels, decision
        self.known = ~np.isnan(labels)
        self._comparison = comparison = label_free.comparison
        self._rng = rng = stream(comparison.fitted.seed, "outcomes")
        self._clusters = query_clusters(comparison.query, comparison.fitted.context)
        blend, answers = label_free.blend.belief, comparison.prediction.point
        reference, classes = comparison.fitted.reference, comparison.query.classes

        has_labels = bool(self.known.any())
        weights = comparison.query.masses
        tilts = posterior(label_free.prior(has_labels), blend.query, answers, labels, rng, weights)

        def only_the_error(error: float) -> np.ndarray:
            return np.r_[max(error, 1e-6 * comparison.fitted.unit), np.zeros(tilts.shape[1] - 1)]

        centre = tilts.mean(0) if has_labels else only_the_error(label_free.value)
        self._belief = tilts_of(blend.query, answers, weights=weights).belief(centre)
        taught = labels if borrowed is None else np.where(borrowed, np.nan, labels)
        self.informed = informed(label_free, self._belief, taught)
        held_tilts = tilts_of(blend.held, reference.prediction.point, weights=reference.weights)
        self._held_belief = held_tilts.belief(only_the_error(comparison.fitted.anchor))

        # Labels (draws, rows) of some rows: under every plausible tilt, and under the central one.
        self._most_rows = max(_FEWEST_DRAWN_ROWS, _DRAWN_CELLS // max(2, classes))
        self._drawn_rows = rows = np.sort(rng.permutation(len(labels))[: self._most_rows])
        lots = in_lots(rng.permutation(tilts)[:_DRAWS], len(rows) * (classes + 1))
        drawn_tilts = tilts_of(blend.query, answers, rows, weights)
        plausible = np.concatenate([drawn_tilts.draw(lot, rng) for lot in lots])
        central = self._belief[rows].drawn(NOISE_DRAWS, rng)
        self._plausible = np.where(self.known[rows], labels[rows], plausible)
        self._central = np.where(self.known[rows], labels[rows], central)

    def estimates(
        self, metrics: list[Metric], part: Part | None = None
    ) -> dict[str, Estimate | None]:
        """Of the whole query, or of a segment.

        The first metric is the error. None stands for a metric that is undefined on these rows.
        """
        part = part or Part()
        found = self._estimates([m for m in metrics if m is not MAPE], part, error=metrics[0])
        if MAPE in metrics:
            found |= self._of_amounts._estimates([MAPE], part, error=metrics[0])
        if part.rows is None and not self.known.any():
            found[metrics[0].name] = Estimate(self.label_free.value, *self.label_free.interval)
        return {metric.name: found[metric.name] for metric in metrics}

    @cached_property
    def _of_amounts(self) -> "Estimator":
        """A twin whose beliefs have no values near zero but such as the reference has."""
        fitted, answers = self._comparison.fitted, self._comparison.prediction.point
        held_answers, drawn = fitted.reference.prediction.point, self._drawn_rows
        amounts = Amounts(self._held_belief, held_answers, fitted.reference.sample.y)
        twin = copy.copy(self)
        twin._rng = stream(fitted.seed, "outcomes", 1)
        twin._belief = amounts.belief(self._belief, answers)
        twin.informed = amounts.belief(self.informed, answers)
        twin._held_belief = amounts.belief(self._held_belief, held_answers)
        twin._plausible, twin._central = (
            np.where(self.known[drawn], values, amounts.lifted(values, answers[drawn]))
            for values in (self._plausible, self._central)
        )
        return twin

    def _estimates(
        self, metrics: list[Metric], part: Part, error: Metric
    ) -> dict[str, Estimate | None]:
        query = self._comparison.query
        marks = np.ones(len(self.labels), bool) if part.rows is None else part.rows
        borrows_bias = part.held is not None and part.held.sum() < _FEWEST_HELD
        held_part, exact_reference = (None, None) if borrows_bias else (part.held, part.reference)
        rows = np.flatnonzero(marks)
        known = self._rng.permutation(rows[self.known[rows]])
        counts = self._counts(marks, part.tally)
        weights = counts * query.row_importance
        if part.tally and len(known):
            weights[known] *= part.tally.weight / weights[known].sum()
        # Every score is taken as if on all the part's rows, so that a total is of the same size on any.
        metrics = [standing_for(metric, part.weight or weights.sum()) for metric in metrics]
        if exact_reference:
            counted = (metric.name for metric in metrics if metric.counted_by != "rows")
            exact_reference = {name: exact_reference[name] for name in counted}
        observed = part.tally.scores(metrics, self.decision) if part.tally else {}
        count = counts.sum() * query.evenness(rows)
        unknown_share = 1 - weights[known].sum() / weights.sum() if len(known) < len(rows) else 0.0
        # The share of the labelled rows that are not in the sample, for scores that nothing has counted.
        unscored = 0.0
        if len(known) and len(observed) < len(metrics):
            unscored = max(0.0, 1 - len(known) / counts[known].sum())
        # How far the bias on the reference counts, and that on the query's own labels.
        labels = effective_rows(query.row_importance[known])
        label_weight = labels / (labels + _EVEN_LABELS)
        from_held, from_labels = unknown_share * (1 - label_weight), unknown_share * label_weight
        trust = 1 - self._comparison.separation.beyond_chance

        values = self._values(metrics, rows, weights, observed)
        held_biases, held_rows = self._held_biases(metrics, held_part, exact_reference)
        own_biases = None
        if from_labels or unscored:
            own_biases = self._own_biases(metrics, known, weights, observed)
        drawn = marks[self._drawn_rows]
        drawn_share = effective_rows(weights[self._drawn_rows]) / count
        plausible, central, again = self._drawn_scores(metrics, drawn, weights, bool(len(known)))
        found: dict[str, Estimate | None] = {}
        for at, metric in enumerate(metrics):
            value, held, variance = float(values[at]), held_biases[at], 0.0
            if np.isnan(value):
                found[metric.name] = None
                continue
            # The label-free estimate has already corrected the error by the whole reference.
            corrected = metric is error and held_part is None
            if not corrected:
                value += from_held * trust * held.value
            if not corrected or not len(known):
                variance += (from_held * max(held.error, held.scale * held.drawn_error)) ** 2
            if own_biases:
                value += from_labels * own_biases[at].value
                variance += (from_labels * own_biases[at].error) ** 2
            if own_biases and metric.name not in observed:
                variance += unscored * ((1 - unknown_share) * own_biases[at].score_error) ** 2
            sides = _sides(plausible[at], central[at], held.scale**2 * drawn_share)
            # With few rows or clusters the belief can seem to explain more than it does, so no side
            # is narrower than plain sampling of both tables would make it.
            least = _UNDERSTATED * from_held * held.score_error * np.sqrt(1 + held_rows / count)
            below, above = np.maximum(np.hypot(sides, Z * np.sqrt(variance)), Z * least)
            ends = np.clip([value, value - below, value + above], metric.lowest, metric.highest)
            chance = 0.0
            if again.size:
                of_query = (1 - unknown_share) * spread(again[at]) ** 2 * drawn_share
                chance = float(np.sqrt(of_query + (1 - from_held) * held.score_error**2))
            found[metric.name] = Estimate(float(ends[0]), float(ends[1]), float(ends[2]), chance)
        return found

    def _counts(self, marks: np.ndarray, tally: Tally | None) -> np.ndarray:
        """How many rows each marked row stands for. The labelled ones add up to the tally's."""
        weights = self._comparison.query.row_weights * marks
        known, rest = marks & self.known, marks & ~self.known
        if tally and known.any():
            others = max(weights.sum() - tally.rows, rest.sum())
            weights[known] *= tally.rows / weights[known].sum()
            weights[rest] *= others / (weights[rest].sum() or 1.0)
        return weights

    def _values(
        self,
        metrics: list[Metric],
        rows: np.ndarray,
        weights: np.ndarray,
        observed: dict[str, float | None],
    ) -> np.ndarray:
        """The scores against the belief and the labels, less what the sampled labels are off by."""
        known = rows[self.known[rows]]
        if len(known):
            labels = Outcomes.of_labels(self.labels[known], self._comparison.query.classes)
            sampled = self._scorer(metrics, known).on(labels.weighted(weights[known]))
            exact = with_exact(metrics, sampled, observed)
        if len(known) == len(rows):
            return exact
        values = self._scorer(metrics, rows).on(self._expected(rows).weighted(weights[rows]))
        if len(known):
            values += weights[known].sum() / weights.sum() * np.nan_to_num(exact - sampled)
        return values

    def _scorer(self, metrics: list[Metric], rows: np.ndarray) -> Scorer:
        return Scorer(metrics, self._comparison.prediction[rows], self.decision)

    def _expected(self, rows: np.ndarray) -> Outcomes:
        """The belief about these rows, with their labels in its place where they have one."""
        expected, known = Outcomes.of_belief(self.informed[rows]), self.known[rows]
        given = Outcomes.of_labels(self.labels[rows][known], self._comparison.query.classes)
        if expected.values is None:
            expected.weights[known] = given.weights
        else:
            expected.values[known] = given.values
        return expected

    def _held_biases(
        self, metrics: list[Metric], part: np.ndarray | None, exact: dict[str, float | None] | None
    ) -> tuple[list[Bias], float]:
        """The biases on held-out rows, and how many effective rows were used."""
        reference = self._comparison.fitted.reference
        rows = np.arange(len(reference.rows)) if part is None else np.flatnonzero(part)
        rows = np.sort(self._rng.permutation(rows)[: 2 * self._most_rows])
        found = biases(
            Scorer(metrics, reference.prediction[rows], self.decision),
            y=reference.sample.y[rows],
            belief=self._held_belief[rows],
            weights=reference.weights[rows],
            clusters=reference.sample.structure.take(rows).clusters(len(rows)),
            rng=self._rng,
            exact=exact,
        )
        return found, effective_rows(reference.sample.row_importance[rows])

    def _own_biases(
        self,
        metrics: list[Metric],
        known: np.ndarray,
        weights: np.ndarray,
        exact: dict[str, float | None] | None,
    ) -> list[Bias]:
        rows = known[: self._most_rows]
        return biases(
            self._scorer(metrics, rows),
            y=self.labels[rows],
            belief=self._belief[rows],
            weights=weights[rows],
            clusters=self._clusters[rows],
            rng=self._rng,
            exact=exact,
        )

    def _drawn_scores(
        self, metrics: list[Metric], drawn: np.ndarray, weights: np.ndarray, resample: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Scores (metrics, draws): on plausible labels, on central ones, and on resampled rows."""
        rows, none = self._drawn_rows[drawn], np.empty((len(metrics), 0))
        if not len(rows):
            return none, none, none
        scorer, again = self._scorer(metrics, rows), none
        own = None if self._comparison.query.masses is None else weights[rows]
        if resample:
            resamples = resampled(self._clusters[rows], NOISE_DRAWS, self._rng)
            labels = Outcomes.of_labels(self._plausible[0, drawn], scorer.classes)
            again = scorer.on_resampled(labels, resamples if own is None else resamples * own)
        plausible = scorer.on_labels(self._plausible[:, drawn], own)
        return plausible, scorer.on_labels(self._central[:, drawn], own), again


def _sides(plausible: np.ndarray, central: np.ndarray, noise_factor: float) -> np.ndarray:
    """How far the plausible scores reach below and above their mean.

    The ``central`` scores show the part of their variance that is the labels' own noise. That part
    is multiplied by ``noise_factor``.
    """
    if not spread(plausible):
        return np.zeros(2)
    plausible = plausible[np.isfinite(plausible)]
    noise_share = min(1.0, spread(central) ** 2 / plausible.var())
    ends = np.quantile(plausible, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return np.abs(ends - plausible.mean()) * np.sqrt(1 + (noise_factor - 1) * noise_share)
