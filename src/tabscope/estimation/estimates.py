"""Any metric of the query or of a part of it, from the forecast and whatever labels there are.

The value is the metric's score against the belief, less what that score is off by where labels are
known. The interval comes from scoring whole sets of labels that the belief finds plausible.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.core.randomness import stream
from tabscope.core.sample import resampled
from tabscope.drift.permutation import query_clusters
from tabscope.estimation.forecast import LEVEL, Forecast, Z
from tabscope.estimation.posterior import posterior
from tabscope.estimation.tilts import tilts_of
from tabscope.metrics import Decision, Metric, Outcomes

_DRAWS, _NOISE_DRAWS = 400, 120  # these find the ends of an interval to about a tenth of its width
_DRAWN_CELLS = 8000  # rows times classes in a draw; a longer query's noise is scaled from these
_EVEN_LABELS = 70  # with this many labels, what they show of a bias counts as much as the belief
_FEWEST_HELD = 30  # a segment with fewer held-out rows borrows the correction of the whole


class Estimate(NamedTuple):
    """``chance`` is the standard error that would remain between two samples with every label."""

    value: float
    low: float
    high: float
    chance: float = 0.0


def _spread(values: np.ndarray) -> float:
    values = values[np.isfinite(values)]
    return float(values.std()) if len(values) > 1 else 0.0


def _coarse(belief: Prediction) -> Outcomes:
    """Ten quantiles are enough to resample a regression's belief."""
    if belief.mean is None:
        return Outcomes.of_belief(belief)
    return Outcomes.of_belief(Prediction(belief.distribution[:, 5::10], belief.mean))


class _Bias(NamedTuple):
    """What a belief's score is off by on labelled rows, and standard errors by resampling them."""

    value: float
    error: float
    score_error: float


@dataclass(frozen=True)
class _Labelled:
    """Rows with labels, beside the belief about them."""

    prediction: Prediction
    labels: Outcomes
    belief: Outcomes
    resampled_labels: Outcomes
    resampled_belief: Outcomes
    drawn: Outcomes  # other labels that the belief finds as likely

    @classmethod
    def of(
        cls,
        prediction: Prediction,
        y: np.ndarray,
        belief: Prediction,
        weights: np.ndarray,
        clusters: np.ndarray,
        rng: np.random.Generator,
    ) -> "_Labelled":
        classes = 0 if belief.mean is not None else belief.distribution.shape[1]
        labels, again = (
            Outcomes.of_labels(y, classes),
            resampled(clusters, _NOISE_DRAWS, rng) * weights.astype(np.float32),
        )
        drawn = Outcomes.of_labels(belief.drawn(_NOISE_DRAWS, rng), classes).weighted(weights)
        return cls(
            prediction,
            labels.weighted(weights),
            Outcomes.of_belief(belief).weighted(weights),
            labels.weighted(again),
            _coarse(belief).weighted(again),
            drawn,
        )

    def bias(self, metric: Metric, decision: Decision) -> tuple[_Bias, float]:
        """Also the standard deviation of the score under labels drawn from the belief."""
        outcomes = (
            self.labels,
            self.belief,
            self.resampled_labels,
            self.resampled_belief,
            self.drawn,
        )
        true, believed, trues, believeds, drawn = (
            metric.score(self.prediction, o, decision) for o in outcomes
        )
        return _Bias(
            float(np.nan_to_num(true - believed)), _spread(trues - believeds), _spread(trues)
        ), _spread(drawn)


class Estimator:
    """``labels`` has an entry for each query row: NaN where unknown, and -1 for a new class."""

    def __init__(self, forecast: Forecast, labels: np.ndarray, decision: Decision) -> None:
        case = forecast.case
        self._forecast, self._labels, self._decision = forecast, labels, decision
        self._known, self._classes = ~np.isnan(labels), case.query.classes
        self._rng = rng = stream(case.basis.seed, "outcomes")
        (held, belief), answers, reference = (
            forecast.blend.belief,
            case.prediction.point,
            case.basis.reference,
        )
        tilts = posterior(forecast.prior(bool(self._known.any())), belief, answers, labels, rng)
        centre = tilts.mean(0) if self._known.any() else np.r_[forecast.value, 0 * tilts[0, 1:]]
        floor = 1e-6 * case.basis.unit
        self.belief = tilts_of(belief, answers).belief(np.r_[max(centre[0], floor), centre[1:]])
        plain = np.r_[max(reference.error, floor), 0 * centre[1:]]
        self._held_belief = tilts_of(held, reference.prediction.point).belief(plain)
        most = max(500, _DRAWN_CELLS // max(2, self._classes))
        self._drawn_rows = rows = np.sort(rng.permutation(len(labels))[:most])
        some = tilts[rng.permutation(len(tilts))[:_DRAWS]]
        self._plausible = self._with_labels(tilts_of(belief[rows], answers[rows]).draw(some, rng))
        self._likely = self._with_labels(self.belief[rows].drawn(_NOISE_DRAWS, rng))

    def _with_labels(self, drawn: np.ndarray) -> np.ndarray:
        rows = self._drawn_rows
        return np.where(self._known[rows], self._labels[rows], drawn)

    def _expected(self, rows: np.ndarray) -> Outcomes:
        """The belief about these rows, with their labels in its place where they are known."""
        outcomes, known = Outcomes.of_belief(self.belief[rows]), self._known[rows]
        labels = Outcomes.of_labels(self._labels[rows][known], self._classes)
        if outcomes.values is None:
            outcomes.weights[known] = labels.weights
        else:
            outcomes.values[known] = labels.values
        return outcomes

    def _held(self, rows: np.ndarray) -> _Labelled:
        reference = self._forecast.case.basis.reference
        sample = reference.sample.take(rows)
        return _Labelled.of(
            reference.prediction[rows],
            sample.y,
            self._held_belief[rows],
            reference.weights[rows],
            sample.structure.clusters(len(rows)),
            self._rng,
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
        forecast, case, decision = self._forecast, self._forecast.case, self._decision
        whole, everyone = part is None, np.ones(len(case.basis.reference.rows), bool)
        part = np.ones(len(self._labels), bool) if part is None else part
        own_reference = held_part is not None and held_part.sum() >= _FEWEST_HELD
        held_rows = np.flatnonzero(
            held_part if held_part is not None and own_reference else everyone
        )
        held = self._held(
            np.sort(
                self._rng.permutation(held_rows)[
                    : max(1000, 3 * _DRAWN_CELLS // max(3, self._classes))
                ]
            )
        )
        rows, drawn = np.flatnonzero(part), part[self._drawn_rows]
        prediction, expected = case.prediction[rows], self._expected(rows)
        known = self._rng.permutation(rows[self._known[rows]])
        unknown, heard = 1 - len(known) / len(rows), len(known) / (len(known) + _EVEN_LABELS)
        clusters, labelled = query_clusters(case.query, case.basis.context), None
        if len(known) and unknown:
            known = known[: len(self._drawn_rows)]
            labelled = _Labelled.of(
                case.prediction[known],
                self._labels[known],
                self.belief[known],
                np.ones(len(known)),
                clusters[known],
                self._rng,
            )
        of_drawn = case.prediction[self._drawn_rows[drawn]]
        plausible, likely = (
            Outcomes.of_labels(y[:, drawn], self._classes) for y in (self._plausible, self._likely)
        )
        again = (
            resampled(clusters[self._drawn_rows[drawn]], _NOISE_DRAWS, self._rng)
            if len(known) and drawn.any()
            else None
        )
        trust = unknown * (1 - heard) * (1 - case.separation.beyond_chance)
        found: dict[str, Estimate | None] = {}
        for index, metric in enumerate(metrics):
            if np.isnan(value := float(metric.score(prediction, expected, decision))):
                found[metric.name] = None
                continue
            bias, drawn_error = held.bias(metric, decision)
            # Related rows, or a belief that is too timid, make labels vary more or less than drawn
            # ones. A reference with hardly any mistakes cannot show that, hence the floor.
            scale = (
                np.sqrt((bias.error**2 + 0.25 * drawn_error**2) / (1.25 * drawn_error**2))
                if drawn_error
                else 1.0
            )
            settled = (
                index == 0 and not own_reference
            )  # the forecast has already corrected the error
            shift = 0.0 if settled else trust * bias.value
            variance = (
                0.0
                if settled and len(known)
                else (unknown * (1 - heard) * max(bias.error, scale * drawn_error)) ** 2
            )
            if labelled:
                own = labelled.bias(metric, decision)[0]
                shift, variance = (
                    shift + unknown * heard * own.value,
                    variance + (unknown * heard * own.error) ** 2,
                )
            sides = np.zeros(2)
            if (
                drawn.any()
                and (scores := _finite(metric.score(of_drawn, plausible, decision))).size
                and scores.std()
            ):
                noise = min(scores.var(), _spread(metric.score(of_drawn, likely, decision)) ** 2)
                growth = (
                    1 + (min(scale, 3) ** 2 * drawn.sum() / len(rows) - 1) * noise / scores.var()
                )
                ends = np.quantile(scores, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
                sides = np.abs(ends - scores.mean()) * np.sqrt(growth)
            below, above = np.hypot(sides, Z * np.sqrt(variance))
            chance = 0.0
            if again is not None:
                one = Outcomes.of_labels(self._plausible[0, drawn], self._classes).weighted(again)
                sampling = (
                    _spread(metric.score(of_drawn, one, decision)) ** 2 * drawn.sum() / len(rows)
                )
                chance = float(
                    np.sqrt(
                        (1 - unknown) * sampling + (1 - unknown * (1 - heard)) * bias.score_error**2
                    )
                )
            ends = np.clip(
                value + shift + np.array([0, -below, above]), metric.lowest, metric.highest
            )
            found[metric.name] = Estimate(*ends.tolist())._replace(chance=chance)
        if whole and not len(known):
            found[metrics[0].name] = Estimate(forecast.value, *forecast.interval)
        return found


def _finite(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)]
