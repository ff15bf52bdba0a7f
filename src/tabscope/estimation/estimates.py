"""Any metric of the query or of a part of it, from the forecast and whatever labels there are.

The value is the metric's score against the belief, less what that score is off by where labels are
known. The interval comes from scoring whole sets of labels that the belief finds plausible.
"""

from typing import NamedTuple

import numpy as np

from tabscope.core.randomness import stream
from tabscope.core.sample import resampled
from tabscope.drift.permutation import query_clusters
from tabscope.estimation.bias import NOISE_DRAWS, Bias, LabelledRows, spread
from tabscope.estimation.informed import informed
from tabscope.estimation.label_free import LEVEL, LabelFreeEstimate, Z
from tabscope.estimation.posterior import posterior
from tabscope.estimation.tilts import tilts_of
from tabscope.metrics import DecisionRule, Metric, Outcomes

_DRAWS = 400  # these find the ends of an interval to about a thirtieth of its width
_DRAWN_CELLS = 8000  # rows times classes in a draw; a longer query's noise is scaled from these
_SCORED_AT_ONCE = 100_000  # drawn labels: a score takes several arrays of their size
_EVEN_LABELS = 70  # with this many labels, the bias that they show counts as much as the context's
_UNDERSTATED = 1.15  # resampling a few hundred rows understates the spread of a skewed score
_FEWEST_HELD = 30  # a segment with fewer held-out rows borrows the bias of the whole


class Estimate(NamedTuple):
    """``chance`` is the standard error that the query's labels, as a sample, leave in a change."""

    value: float
    low: float
    high: float
    chance: float = 0.0


class Estimator:
    """``labels`` has an entry for each query row: NaN where unknown, and -1 for a new class."""

    def __init__(
        self, label_free: LabelFreeEstimate, labels: np.ndarray, decision: DecisionRule
    ) -> None:
        self.label_free, self.labels, self.decision = label_free, labels, decision
        comparison, self.known = label_free.comparison, ~np.isnan(labels)
        (held, belief), answers, reference = (
            label_free.blend.belief,
            comparison.prediction.point,
            comparison.fitted.reference,
        )
        self.rng = rng = stream(comparison.fitted.seed, "outcomes")
        tilts = posterior(label_free.prior(bool(self.known.any())), belief, answers, labels, rng)
        plain, least = np.zeros(tilts.shape[1] - 1), 1e-6 * comparison.fitted.unit
        centre = tilts.mean(0) if self.known.any() else np.r_[max(label_free.value, least), plain]
        self.belief = tilts_of(belief, answers).belief(centre)
        self.informed = informed(label_free, self.belief, labels)
        self.held_belief = tilts_of(held, reference.prediction.point).belief(
            np.r_[max(reference.error, least), plain]
        )
        self.most_rows = max(500, _DRAWN_CELLS // max(2, comparison.query.classes))
        self.drawn_rows = rows = np.sort(rng.permutation(len(labels))[: self.most_rows])
        # Labels (draws, rows) under every plausible tilt, and under the central one alone.
        self.plausible, self.central = (
            np.where(self.known[rows], labels[rows], drawn)
            for drawn in (
                tilts_of(belief, answers, rows).draw(rng.permutation(tilts)[:_DRAWS], rng),
                self.belief[rows].drawn(NOISE_DRAWS, rng),
            )
        )

    def estimates(
        self,
        metrics: list[Metric],
        part: np.ndarray | None = None,
        held_part: np.ndarray | None = None,
    ) -> dict[str, Estimate | None]:
        """Of the whole query or, given masks of its rows and the reference's, of a segment.

        The first metric is the error. None stands for a metric that is undefined on these rows.
        """
        own_reference = held_part is not None and held_part.sum() >= _FEWEST_HELD
        rows = _Part(
            self,
            np.ones(len(self.labels), bool) if part is None else part,
            held_part if own_reference else None,
        )
        found = {m.name: rows.estimate(m, m is metrics[0] and not own_reference) for m in metrics}
        if part is None and not self.known.any():
            found[metrics[0].name] = Estimate(self.label_free.value, *self.label_free.interval)
        return found


class _Part:
    """Some rows of the query, with what all their metrics share."""

    def __init__(self, whole: Estimator, part: np.ndarray, held_part: np.ndarray | None) -> None:
        comparison, rng, self._decision = whole.label_free.comparison, whole.rng, whole.decision
        reference, classes = comparison.fitted.reference, comparison.query.classes
        rows, clusters = (
            np.flatnonzero(part),
            query_clusters(comparison.query, comparison.fitted.context),
        )
        known = rng.permutation(rows[whole.known[rows]])
        self._unknown, heard = 1 - len(known) / len(rows), len(known) / (len(known) + _EVEN_LABELS)
        # How far the bias on the reference counts, and that on the query's own labels.
        self._from_held, self._from_labels = self._unknown * (1 - heard), self._unknown * heard
        self._trust = 1 - comparison.separation.beyond_chance

        self._prediction, self._expected = (
            comparison.prediction[rows],
            Outcomes.of_belief(whole.informed[rows]),
        )
        given = Outcomes.of_labels(whole.labels[rows][whole.known[rows]], classes)
        if self._expected.values is None:
            self._expected.weights[whole.known[rows]] = given.weights
        else:
            self._expected.values[whole.known[rows]] = given.values

        held = np.arange(len(reference.rows)) if held_part is None else np.flatnonzero(held_part)
        held = np.sort(rng.permutation(held)[: 2 * whole.most_rows])
        sample, self._held_per_row = reference.sample.take(held), len(held) / len(rows)
        self._held = LabelledRows.of(
            reference.prediction[held],
            sample.y,
            whole.held_belief[held],
            reference.weights[held],
            sample.structure.clusters(len(held)),
            rng,
        )
        self._labelled = None
        if self._from_labels:
            known = known[: whole.most_rows]
            self._labelled = LabelledRows.of(
                comparison.prediction[known],
                whole.labels[known],
                whole.belief[known],
                np.ones(len(known)),
                clusters[known],
                rng,
            )

        drawn = part[whole.drawn_rows]
        self._drawn, self._drawn_share = (
            comparison.prediction[whole.drawn_rows[drawn]],
            drawn.sum() / len(rows),
        )
        lots = 1 + whole.plausible.size // _SCORED_AT_ONCE
        self._plausible, self._central = (
            [Outcomes.of_labels(some[:, drawn], classes) for some in np.array_split(y, lots)]
            for y in (whole.plausible, whole.central)
        )
        self._resampled = None
        if len(known) and drawn.any():
            again = resampled(clusters[whole.drawn_rows[drawn]], NOISE_DRAWS, rng)
            self._resampled = Outcomes.of_labels(whole.plausible[0, drawn], classes).weighted(again)

    def estimate(self, metric: Metric, corrected: bool) -> Estimate | None:
        """The error is already ``corrected`` for its bias on the reference, by the forecast."""
        if np.isnan(value := float(metric.score(self._prediction, self._expected, self._decision))):
            return None
        held, variance = self._held.bias(metric, self._decision), 0.0
        if not corrected:
            value += self._from_held * self._trust * held.value
        if not corrected or self._unknown == 1:
            variance += (self._from_held * max(held.error, held.scale * held.drawn_error)) ** 2
        if self._labelled:
            own = self._labelled.bias(metric, self._decision)
            value += self._from_labels * own.value
            variance += (self._from_labels * own.error) ** 2
        # With few rows or clusters the belief can seem to explain more than it does, so no side is
        # narrower than plain sampling of both tables would make it.
        least = _UNDERSTATED * self._from_held * held.score_error * np.sqrt(1 + self._held_per_row)
        below, above = np.maximum(
            np.hypot(self._sides(metric, held), Z * np.sqrt(variance)), Z * least
        )
        value, low, high = np.clip(
            value + np.array([0, -below, above]), metric.lowest, metric.highest
        ).tolist()
        return Estimate(value, low, high, self._chance(metric, held))

    def _scores(self, metric: Metric, lots: list[Outcomes]) -> np.ndarray:
        return np.concatenate([metric.score(self._drawn, lot, self._decision) for lot in lots])

    def _sides(self, metric: Metric, held: Bias) -> np.ndarray:
        """How far the plausible scores reach below and above their mean."""
        if not self._drawn_share or not spread(scores := self._scores(metric, self._plausible)):
            return np.zeros(2)
        scores = scores[np.isfinite(scores)]
        noise = min(
            1.0,
            spread(self._scores(metric, self._central)) ** 2 / scores.var(),
        )
        growth = 1 + (held.scale**2 * self._drawn_share - 1) * noise
        return np.abs(
            np.quantile(scores, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]) - scores.mean()
        ) * np.sqrt(growth)

    def _chance(self, metric: Metric, held: Bias) -> float:
        if self._resampled is None:
            return 0.0
        query = (
            spread(metric.score(self._drawn, self._resampled, self._decision)) ** 2
            * self._drawn_share
        )
        return float(
            np.sqrt((1 - self._unknown) * query + (1 - self._from_held) * held.score_error**2)
        )
