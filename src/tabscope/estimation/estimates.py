"""Any metric of the query or of a segment, with its interval: see docs/method.md.

The value is the metric's score against the central belief, less what that score is off by where labels
are known. The interval comes from scoring whole sets of labels that are plausible.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tabscope.core.sample import effective_rows
from tabscope.estimation.believed import BelievedRows, Part
from tabscope.estimation.label_free import LEVEL, Z
from tabscope.estimation.posterior import Posterior
from tabscope.estimation.selection import Selection, selection_of
from tabscope.metrics import DecisionRule, Metric
from tabscope.metrics.own import standing_for
from tabscope.metrics.regression import MAPE

_ROUNDING = 1e-6  # of a score, since draws are scored in single precision


class Estimate(NamedTuple):
    """``chance`` is the standard error that the query's labels, as a sample, leave in a change."""

    value: float
    low: float
    high: float
    chance: float = 0.0


@dataclass(frozen=True)
class Estimator:
    """Of one query, with its labels."""

    posterior: Posterior
    decision: DecisionRule

    @cached_property
    def whole(self) -> BelievedRows:
        """All the query's rows."""
        return BelievedRows(self.posterior, self.decision, Part())

    @cached_property
    def selection(self) -> Selection | None:
        """That of the labelled rows, if they are all from one end of the scores."""
        comparison, known = self.whole.comparison, self.posterior.known
        counts, positive = comparison.query.row_weights, self.decision.positive
        return selection_of(comparison.prediction, known, counts, positive)

    def estimates(
        self, metrics: list[Metric], part: Part | None = None
    ) -> dict[str, Estimate | None]:
        """Of the whole query, or of a segment. None stands for a metric that is undefined there."""
        rows = BelievedRows(self.posterior, self.decision, part or Part(), self.selection)
        found = self._estimates([metric for metric in metrics if metric is not MAPE], rows)
        if MAPE in metrics:
            found |= self._estimates([MAPE], rows.of_amounts())
        return {metric.name: found[metric.name] for metric in metrics}

    def _own_share(self, rows: BelievedRows, sides: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        """For each metric, how far the bias on the labelled rows counts, beside that on the reference's.

        It is never more than the labels' share of what is known, so that a few cannot undo what a
        long reference leaves in no doubt. None counts for the other end of a selection.
        """
        if not len(rows.known) or not rows.unknown_share:
            return np.zeros(len(spreads))
        labels = effective_rows(rows.comparison.query.row_importance[rows.known])
        doubts = sides.mean(0) / Z / rows.unknown_share
        shares = labels * np.square(doubts / spreads.clip(1e-150))
        shares = np.square(shares.clip(max=1)).clip(max=labels / (labels + rows.tuning.even_labels))
        if self.selection:
            apart = self.selection.marks(rows.comparison.prediction)
            shares *= np.average(~apart, weights=rows.masses * ~self.posterior.known)
        return shares

    def _is_plain_sample(self, rows: BelievedRows) -> bool:
        """Whether these are all the rows of a regression that shows no shift, and has no labels.

        Resampling the reference then says more than the belief, of which one far row can decide an R².
        """
        label_free = self.posterior.prior.label_free
        is_known = len(rows.known) or label_free.earlier_labels
        return not (
            rows.comparison.query.classes
            or label_free.doubt
            or is_known
            or rows.part.rows is not None
        )

    def _estimates(self, metrics: list[Metric], rows: BelievedRows) -> dict[str, Estimate | None]:
        if not metrics:
            return {}
        part, tuning, rng = rows.part, rows.tuning, self.posterior.rng
        # Every score is taken as if on all the part's rows, so that a total is of the same size on any.
        metrics = [standing_for(metric, part.weight or rows.masses.sum()) for metric in metrics]
        counted = part.tally.scores(metrics, self.decision) if part.tally else {}
        held, exact, reference_size = rows.held(metrics)
        unknown, spreads = rows.unknown_share, held.spreads(rng(3))
        values = rows.values(metrics, counted)
        sides = _sides(rows.plausible_scores(metrics)) if unknown else np.zeros((2, len(metrics)))
        from_own = unknown * self._own_share(rows, sides, spreads)
        from_held, rounding = unknown - from_own, _ROUNDING * np.abs(np.nan_to_num(values))

        variances, of_change = np.zeros((2, len(metrics)))
        if unknown:
            trust = tuning.held_correction * self.posterior.prior.label_free.trust
            # No belief is off in a score that the missing labels cannot move.
            values += from_held * trust * held.bias(exact) * (sides.sum(0) > rounding)
            # Of a long table, only a sample has a belief.
            sampled = 1 / effective_rows(rows.counts) - 1 / rows.counts.sum()
            sampled += 1 / held.rows - 1 / reference_size
            if sampled > 1e-9:
                bands = self.posterior.prior.design.bands(held.scorer.prediction)
                variances += sampled * np.square(from_held * held.belief_spreads(bands, rng(4)))
        if len(rows.known):
            own = rows.labelled(metrics)
            own_spreads = own.spreads(rng(5))
            of_change = (1 - from_held) * spreads**2 / reference_size
            of_change += (1 - unknown) * own_spreads**2 / rows.size
            is_uncounted = np.array([metric.name not in counted for metric in metrics])
            variances += is_uncounted * rows.unscored * np.square((1 - unknown) * own_spreads)
            if from_own.any():
                values += from_own * own.bias(counted)
                variances += np.square(from_own * own.spreads(rng(5), of_bias=True)) / own.rows

        # A belief can seem to explain more than it does, so no side is narrower than plain sampling
        # of both tables would make it.
        least = spreads * np.sqrt(from_held**2 / reference_size + unknown / rows.size)
        if self._is_plain_sample(rows):
            sides = np.minimum(sides, Z * tuning.most_noise * least)
        least = np.maximum(Z * tuning.least_noise * least, bool(unknown) * rounding)
        sides = np.maximum(np.hypot(sides, Z * np.sqrt(variances)), least)
        found: dict[str, Estimate | None] = {}
        for metric, value, below, above, change in zip(
            metrics, values, *sides, of_change, strict=True
        ):
            ends = np.clip([value, value - below, value + above], metric.lowest, metric.highest)
            estimate = Estimate._make([*ends.tolist(), float(np.sqrt(change))])
            found[metric.name] = None if np.isnan(value) else estimate
        return found


def _sides(scores: np.ndarray) -> np.ndarray:
    """How far each metric's plausible ``scores`` reach below and above their median."""
    sides = np.zeros((2, len(scores)))
    for at, own in enumerate(scores):
        if np.isfinite(own).any():
            levels = [(1 - LEVEL) / 2, 0.5, (1 + LEVEL) / 2]
            sides[:, at] = np.diff(np.quantile(own[np.isfinite(own)], levels))
    return sides
