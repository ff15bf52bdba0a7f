"""What changed predictions gain in each watched metric, on the same labelled rows."""

from dataclasses import dataclass

import numpy as np

from tabscope.core.audit_schema import Gain, LimitState
from tabscope.core.prediction import Prediction
from tabscope.core.results import STATES, above
from tabscope.core.sample import resampled
from tabscope.estimation.label_free import Z
from tabscope.metrics import DecisionRule, Metric, Outcomes
from tabscope.metrics.own import standing_for

_DRAWS = 200
_FEWEST_OF_A_CLASS = 5


@dataclass(frozen=True)
class Trial:
    """Labelled rows, predicted as they are now and after a repair."""

    before: Prediction
    after: Prediction  # may have one more class, which stands for those that the context lacks
    y: np.ndarray  # -1 for such a class
    weights: np.ndarray
    classes: int
    decision: DecisionRule

    def gain(
        self,
        metric: Metric,
        limits: list[LimitState],
        estimate: float | None,
        query_weight: float,
        rng: np.random.Generator,
    ) -> Gain | None:
        """The change towards the good side of the metric's worst limit; None if the rows cannot tell.

        ``estimate`` is the metric on the whole query, whose rows weigh ``query_weight`` together.
        """
        outcomes = Outcomes.of_labels(self.y, self.classes).weighted(self.weights)
        metric = standing_for(metric, float(self.weights.sum()))
        before, after = self._scores(metric, outcomes)
        if self._lacks_a_class() or not np.isfinite(after - before):
            return None
        draws = outcomes.weighted(resampled(np.arange(len(self.y)), _DRAWS, rng))
        changes = np.diff(self._scores(metric, draws), axis=0)
        if not np.isfinite(changes).any():
            return None
        reach = Z * float(np.nanstd(changes))
        worst = max(limits, key=lambda limit: STATES.index(limit.state))
        gain = float(after - before if worst.at_least else before - after)

        on_query = self._scores(standing_for(metric, query_weight), outcomes)
        change = float(on_query[1] - on_query[0])
        start = float(on_query[0]) if estimate is None else estimate
        scale = abs(change / gain) if gain else 1.0  # which is 1 but for a total
        return Gain(
            before=float(before),
            after=float(after),
            gain=gain,
            low=gain - reach,
            high=gain + reach,
            breaks_limit=any(goes_past(limit, start, change, scale * reach) for limit in limits),
        )

    def _lacks_a_class(self) -> bool:
        """Whether too few rows are of the positive class or else the commonest, or are not."""
        if not self.classes:
            return False
        number = self.decision.positive
        if number is None:
            number = int(np.bincount(self.y.astype(int) + 1).argmax()) - 1
        count = int(np.count_nonzero(self.y == number))
        return min(count, len(self.y) - count) < _FEWEST_OF_A_CLASS

    def _scores(self, metric: Metric, outcomes: Outcomes) -> np.ndarray:
        """Before and after. Only a metric that counts decisions has a place for a new class."""
        after = self.after
        if self.classes:
            decided = after.point if metric.counted_by == "confusion" else None
            after = Prediction(after.distribution[:, : self.classes], decided=decided)
        return np.array([metric.score(p, outcomes, self.decision) for p in (self.before, after)])


def goes_past(limit: LimitState, value: float, change: float, reach: float) -> bool:
    """Whether a change takes a value past the limit, or further past it by more than ``reach``.

    That is as far as chance could move it. No fall in recall is put down to chance, since it rests
    on so few rows.
    """
    worse = -1 if limit.at_least else 1
    was_past = worse * above(value, limit.limit) > 0
    excused = reach if was_past and limit.metric != "recall" else 0.0
    return worse * change > excused and worse * above(value + change, limit.limit) > 0
