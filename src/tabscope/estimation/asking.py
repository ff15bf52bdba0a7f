"""Which rows of a query are most worth labelling, and how many of them should settle a doubt.

Rows are taken in proportion to how far their labels can move the metrics in doubt, which is Neyman's
allocation. Within that, they are chosen so that together they stand for the rest.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from tabscope.core.prediction import Prediction
from tabscope.core.randomness import stream
from tabscope.estimation.draws import Scorer, in_lots, outline
from tabscope.estimation.estimates import Estimator
from tabscope.estimation.tilts import slopes_of
from tabscope.metrics import Metric
from tabscope.metrics.own import standing_for

_CANDIDATES = 2000  # a random few thousand stand for a longer query well enough
_NEARNESS = 0.25  # each part of a row's description has a spread of 1, so this is a broad kernel
_OUTLINE_ROWS = 500
_FOR_WEIGHT = 0.15  # how far a heavy row goes before a light one that stands as well for the rest


def herded(points: np.ndarray, taken: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The other points, each in turn the one that brings the taken ones nearest to the whole.

    This is kernel herding (Chen, Welling and Smola, 2010). With ``weights`` the whole is weighted,
    and a heavy point comes sooner, since its own label settles more.
    """
    near = rbf_kernel(points, gamma=_NEARNESS)
    wanted, have, count, order = (
        np.average(near, 1, weights),
        near[taken].sum(0),
        int(taken.sum()),
        [],
    )
    wanted[taken] = -np.inf
    if weights is not None:
        have = have - _FOR_WEIGHT * np.log(weights / weights.mean())
    while count < len(points):
        order.append(best := int((wanted - have / (count + 1)).argmax()))
        wanted[best], have, count = -np.inf, have + near[best], count + 1
    return np.array(order, int)


def _unit_spread(values: np.ndarray) -> np.ndarray:
    values = values - values.mean(0)
    return values / (np.sqrt(np.square(values).sum(1).mean()) or 1)


class Worth(NamedTuple):
    """What further labels can do for one metric."""

    spread: float  # n asked-for labels leave this standard error times the root of 1 / n - 1 / rows
    rows: int  # how many can still be labelled
    withheld: float = 0.0  # the share of the doubt that rests on rows that cannot be


@dataclass(frozen=True)
class Asking:
    """Of one query, with the labels that it has."""

    estimator: Estimator
    _influences: dict[str, np.ndarray] = field(default_factory=dict)

    def withheld(self, prediction: Prediction) -> np.ndarray:
        """Marks those of any of the query's rows whose labels cannot be had."""
        selection = self.estimator.selection
        if selection and selection.is_withheld:
            return selection.marks(prediction)
        return np.zeros(len(prediction), bool)

    def influences(self, metric: Metric) -> np.ndarray:
        """For each row, the standard deviation of what its label adds to the metric."""
        if metric.name not in self._influences:
            self._influences[metric.name] = self._found_influences(metric)
        return self._influences[metric.name]

    def _found_influences(self, metric: Metric) -> np.ndarray:
        """Within the family of tilts, the influence function is the score along this direction."""
        posterior, comparison = self.estimator.posterior, self.estimator.whole.comparison
        tilts, centre, masses = (
            posterior.prior.tilts,
            posterior.whole.centre,
            comparison.query.row_masses,
        )
        rows, weights = outline(tilts.errors(centre[None])[0], masses, _OUTLINE_ROWS)
        metrics, few = [standing_for(metric, masses.sum())], tilts.take(rows)
        scorer = Scorer(metrics, comparison.prediction[rows], self.estimator.decision)

        def scores(tilted: np.ndarray) -> np.ndarray:
            lots = in_lots(tilted, len(rows) * (scorer.classes + 1))
            expected = (few.outcomes(lot, np.zeros(len(rows)), posterior.rng(8)) for lot in lots)
            return np.concatenate([scorer.on(own.weighted(weights))[0] for own in expected])

        slopes = slopes_of(scores, centre)
        information = few.information(centre, weights / weights.sum())
        direction = np.linalg.solve(information + 1e-6 * np.eye(tilts.size), slopes)
        spreads = np.sqrt(tilts.variances(centre, direction))
        return spreads * comparison.query.row_importance / masses.sum()

    def _as_favoured(self, metric: Metric) -> np.ndarray:
        """The influences or, in a long query's sample, their root mean square in each band.

        A sampled row that gets its label stops standing for others. Were the riskiest of a band asked
        for, the rest of it would look too safe.
        """
        comparison, influences = self.estimator.whole.comparison, self.influences(metric)
        query = comparison.query
        if query.weights is None:
            return influences
        bands = self.estimator.posterior.prior.design.bands(comparison.prediction)
        squares, units = (
            np.bincount(bands, query.weights * np.square(own))
            for own in (influences, query.row_importance)
        )
        return np.sqrt(squares / units.clip(1e-300))[bands] * query.row_importance

    def _favours(self, metrics: list[Metric]) -> np.ndarray:
        """How much likelier than the usual row each is to be asked for."""
        whole = self.estimator.whole
        query, evenly = whole.comparison.query, whole.tuning.asked_evenly
        even, *others = (
            own / (np.average(own, weights=query.row_weights) or 1.0)
            for own in (query.row_importance, *map(self._as_favoured, metrics))
        )
        return evenly * even + (1 - evenly) * np.mean(others, 0) if others else even

    def worth(self, metric: Metric, asked_for: list[Metric]) -> Worth:
        """If the rows are chosen for the metrics ``asked_for``."""
        comparison, unknown = self.estimator.whole.comparison, ~self.estimator.posterior.known
        counts, squares = comparison.query.row_weights, np.square(self.influences(metric))
        free = unknown & ~self.withheld(comparison.prediction)
        favours, rows = self._favours(asked_for)[free], counts[free]
        return Worth(
            spread=float(np.sqrt((rows @ favours) * (rows @ (squares[free] / favours)))),
            rows=round(rows.sum()),
            withheld=float(
                (counts * squares)[unknown & ~free].sum()
                / ((counts * squares)[unknown].sum() or 1.0)
            ),
        )

    def order(self, metrics: list[Metric], labelled: np.ndarray) -> np.ndarray:
        """The query's rows, the most worth labelling for the ``metrics`` first, and the ``labelled`` last.

        Rows whose labels cannot be had are left out.
        """
        comparison = self.estimator.whole.comparison
        query, rng = comparison.query, stream(comparison.fitted.seed, "rows to label")
        free = ~labelled & ~self.withheld(comparison.prediction)
        masses = None
        if free.any() and (metrics or query.importance is not None):
            masses = query.row_weights * self._favours(metrics)
            query = replace(query, weights=masses)
        free, done = (query.evenly(np.flatnonzero(marks), rng) for marks in (free, labelled))
        if not free.size:
            return done
        rows = np.sort(np.concatenate([free[:_CANDIDATES], done[:_CANDIDATES]]))
        if masses is not None:
            # Heavy rows were the likelier to be candidates, so the light ones stand for those left out.
            masses = masses[rows].clip(masses[free[_CANDIDATES:]].sum() / _CANDIDATES)
        first = rows[herded(self._described(rows), labelled[rows], masses)]
        return np.concatenate([first, free[_CANDIDATES:], done])

    def _described(self, rows: np.ndarray) -> np.ndarray:
        """By an early and the last of the judge's states, the model's answer, and the risk of that."""
        label_free = self.estimator.posterior.prior.label_free
        comparison = label_free.comparison
        states = comparison.fitted.judge.predictor.states(comparison.mended.x[rows])
        answers, classes = comparison.prediction[rows].point, comparison.query.classes
        parts = (states[1], states[-1], label_free.risks[rows, None])
        answered = np.eye(classes)[answers] if classes else _unit_spread(answers[:, None])
        return np.hstack([*map(_unit_spread, parts), answered])
