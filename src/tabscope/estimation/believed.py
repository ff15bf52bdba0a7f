"""The rows of a query or of a segment, with a belief in the place of each label that is missing."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.estimation.amounts import Amounts
from tabscope.estimation.bias import Labelled, with_exact
from tabscope.estimation.comparison import Comparison
from tabscope.estimation.draws import Scorer, outline
from tabscope.estimation.laplace import Normal, Plausible
from tabscope.estimation.posterior import Posterior
from tabscope.estimation.selection import Selection
from tabscope.estimation.tuning import Tuning
from tabscope.metrics import DecisionRule, Metric, Outcomes, Tally

_DRAWN_CELLS, _FEWEST_DRAWN = 2000, 400  # rows times classes that are scored in a draw, and rows
_RESAMPLED_CELLS, _FEWEST_RESAMPLED = 10_000, 1000
_FEWEST_HELD = 30  # a segment with fewer held-out rows borrows the whole's bias and noise


@dataclass(frozen=True)
class Part:
    """A segment or, by default, the whole query, with what has been counted beyond its samples."""

    rows: np.ndarray | None = None  # marks it among the query's rows
    held: np.ndarray | None = None  # and among the reference's held-out rows
    reference: dict[str, float | None] | None = None  # on all its rows of the reference
    tally: Tally | None = None  # of all its labelled rows
    weight: float | None = None  # of all its rows


@dataclass(frozen=True)
class BelievedRows:
    """With ``as_amounts``, no value near zero is believed but such as the reference has."""

    posterior: Posterior
    decision: DecisionRule
    part: Part
    selection: Selection | None = None
    as_amounts: bool = False

    @property
    def comparison(self) -> Comparison:
        """The whole query beside its context."""
        return self.posterior.prior.label_free.comparison

    @property
    def tuning(self) -> Tuning:
        """The values in use."""
        return self.posterior.prior.label_free.tuning

    @cached_property
    def _marks(self) -> np.ndarray:
        return (
            np.ones(len(self.posterior.known), bool) if self.part.rows is None else self.part.rows
        )

    @cached_property
    def known(self) -> np.ndarray:
        """The positions of the rows with a label."""
        return np.flatnonzero(self._marks & self.posterior.known)

    @cached_property
    def _unknown(self) -> np.ndarray:
        return np.flatnonzero(self._marks & ~self.posterior.known)

    @cached_property
    def counts(self) -> np.ndarray:
        """How many of these rows each row of the query stands for. The labelled add up to the tally's."""
        counts, tally = self.comparison.query.row_weights * self._marks, self.part.tally
        if tally and len(self.known):
            others = max(counts.sum() - tally.rows, len(self._unknown))
            counts[self.known] *= tally.rows / counts[self.known].sum()
            counts[self._unknown] *= others / (counts[self._unknown].sum() or 1.0)
        return counts

    @cached_property
    def masses(self) -> np.ndarray:
        """The same, times the user's weights."""
        masses = self.counts * self.comparison.query.row_importance
        if self.part.tally and len(self.known):
            masses[self.known] *= self.part.tally.weight / masses[self.known].sum()
        return masses

    @property
    def size(self) -> float:
        """How many rows there are, less what the user's uneven weights cost."""
        return float(self.counts.sum() * self.comparison.query.evenness(self._marks))

    @property
    def unknown_share(self) -> float:
        """That of the rows without a label, by weight."""
        return float(self.masses[self._unknown].sum() / self.masses.sum())

    @property
    def unscored(self) -> float:
        """What to multiply one label's variance by, if a score is of the sampled labels alone."""
        fewer = max(0.0, 1 / len(self.known) - 1 / self.counts[self.known].sum())
        return fewer / self.comparison.query.evenness(self.known)

    @cached_property
    def _deviation(self) -> Normal | None:
        return None if self.part.held is None else self.posterior.prior.deviation(self.part.held)

    @cached_property
    def plausible(self) -> Plausible:
        """The tilts of their belief."""
        if self._deviation is None:
            return self.posterior.whole
        return self.posterior.of_segment(self._marks, self._deviation)

    def of_amounts(self) -> "BelievedRows":
        """The same ``as_amounts``. All that has been found of these rows holds of those too."""
        twin = copy(self)
        vars(twin)["as_amounts"] = True
        return twin

    @property
    def _amounts(self) -> Amounts:
        return self.posterior.prior.amounts

    def belief(self, rows: np.ndarray) -> Prediction:
        """The central one, of the rows at these positions."""
        tilts = self.posterior.prior.tilts.take(rows)
        belief = tilts.belief(self.plausible.centre)
        return self._amounts.belief(belief, tilts.answers) if self.as_amounts else belief

    def risks(self, rows: np.ndarray) -> np.ndarray:
        """Their expected errors."""
        return self.posterior.prior.tilts.take(rows).errors(self.plausible.centre[None])[0]

    def _scorer(self, metrics: list[Metric], rows: np.ndarray) -> Scorer:
        return Scorer(metrics, self.comparison.prediction[rows], self.decision)

    def _labels(self, rows: np.ndarray) -> Outcomes:
        return Outcomes.of_labels(self.posterior.labels[rows], self.comparison.query.classes)

    def _with_labels(self, outcomes: Outcomes, rows: np.ndarray) -> Outcomes:
        """Outcomes of these rows, with their labels in place where they have one."""
        known = self.posterior.known[rows]
        given = self._labels(rows[known])
        if outcomes.values is None:
            outcomes.weights[..., known, :] = given.weights
        else:
            outcomes.values[..., known, :] = given.values
        return outcomes

    def values(self, metrics: list[Metric], counted: dict[str, float | None]) -> np.ndarray:
        """The scores against the belief and the labels, less what the sampled labels are off by.

        ``counted`` has the scores that are known on all the labelled rows.
        """
        known, rows = self.known, np.flatnonzero(self._marks)
        if len(known):
            sampled = self._scorer(metrics, known).on(
                self._labels(known).weighted(self.masses[known])
            )
            exact = with_exact(metrics, sampled, counted)
        if not len(self._unknown):
            return exact
        expected = self._with_labels(Outcomes.of_belief(self.belief(rows)), rows)
        values = self._scorer(metrics, rows).on(expected.weighted(self.masses[rows]))
        if len(known):
            values += (1 - self.unknown_share) * np.nan_to_num(exact - sampled)
        return values

    @cached_property
    def outline(self) -> tuple[np.ndarray, np.ndarray]:
        """Few enough rows to score many times, and their weights.

        Those without a label are all that varies, so they have half of the places, however few.
        """
        known, unknown = self.known, self._unknown
        size = max(_FEWEST_DRAWN, _DRAWN_CELLS // max(2, self.comparison.query.classes))
        errors = self.comparison.prediction[known].errors(self.posterior.labels[known])
        first, of_first = outline(errors, self.masses[known], size // 2)
        rest, of_rest = outline(self.risks(unknown), self.masses[unknown], size - len(first))
        return np.r_[known[first], unknown[rest]], np.r_[of_first, of_rest]

    @property
    def _drawn_tilts(self) -> np.ndarray:
        """The other end of a selection has a shift of its own, of which the labels say nothing."""
        draws, prior, unknown = self.plausible.draws, self.posterior.prior, self._unknown
        if not self.selection:
            return draws
        apart = self.selection.marks(self.comparison.prediction[unknown])
        share = np.average(apart, weights=self.masses[unknown] * self.risks(unknown) + 1e-300)
        return draws + share * (prior.draws(self.posterior.rng(9)) - prior.centre)

    def plausible_scores(self, metrics: list[Metric]) -> np.ndarray:
        """Scores (metrics, draws), each under a plausible tilt and labels drawn from it."""
        (rows, weights), rng = self.outline, self.posterior.rng(6)
        tilts = self.posterior.prior.tilts.take(rows)
        # One row that stands for k has the noise of their mean, if its drawn label weighs 1 / root k.
        noise = np.sqrt(self.masses[rows] / self.counts[rows] / weights).clip(max=1)

        def outcomes(lot: np.ndarray) -> Outcomes:
            drawn = tilts.outcomes(lot, noise, rng)
            if self.as_amounts and drawn.values is not None:
                values = self._amounts.lifted(drawn.values, tilts.answers[:, None])
                drawn = Outcomes(drawn.weights, values)
            return self._with_labels(drawn, rows).weighted(weights)

        return self._scorer(metrics, rows).on_each(self._drawn_tilts, outcomes)

    def _few_enough(self, rows: np.ndarray) -> np.ndarray:
        most = max(_FEWEST_RESAMPLED, _RESAMPLED_CELLS // max(2, self.comparison.query.classes))
        return np.sort(self.posterior.rng(7).permutation(rows)[:most])

    def labelled(self, metrics: list[Metric]) -> Labelled:
        """Those that have a label."""
        rows = self._few_enough(self.known)
        return Labelled(
            scorer=self._scorer(metrics, rows),
            y=self.posterior.labels[rows],
            believe=lambda: self.belief(rows),
            counts=self.counts[rows],
            importance=self.comparison.query.row_importance[rows],
            clusters=self.posterior.clusters[rows],
        )

    def held(self, metrics: list[Metric]) -> tuple[Labelled, dict[str, float | None], float]:
        """Their like in the reference, any scores that were counted on more rows, and on how many."""
        fitted, prior, part = self.comparison.fitted, self.posterior.prior, self.part
        reference = fitted.reference
        is_own = part.held is not None and part.held.sum() >= _FEWEST_HELD
        rows = np.flatnonzero(part.held) if is_own else np.arange(len(reference.rows))  # type: ignore[arg-type]
        share, rows = reference.counts[rows].sum() / len(reference.rows), self._few_enough(rows)

        def believe() -> Prediction:
            tilt, tilts = prior.recalibration.mean, prior.held.tilts.take(rows)
            belief = tilts.belief(
                tilt + self._deviation.mean if is_own and self._deviation else tilt
            )
            return self._amounts.belief(belief, tilts.answers) if self.as_amounts else belief

        held = Labelled(
            scorer=Scorer(metrics, reference.prediction[rows], self.decision),
            y=reference.sample.y[rows],
            believe=believe,
            counts=reference.counts[rows],
            importance=reference.sample.row_importance[rows],
            clusters=reference.sample.structure.take(rows).clusters(len(rows)),
        )
        if not part.reference or not (is_own or part.held is None):
            return held, {}, held.rows
        exact = {m.name: part.reference[m.name] for m in metrics if m.counted_by != "rows"}
        return held, exact, held.rows * max(1.0, share * fitted.anchor_rows / len(rows))
