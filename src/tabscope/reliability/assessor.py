"""One query against the reference: the steps of an audit and of a monitor's window, in order."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tabscope.core.progress import announce
from tabscope.core.results import Record
from tabscope.models import Prediction
from tabscope.reliability import signals
from tabscope.reliability.attribution import Blame, blame_columns
from tabscope.reliability.checks import row_hashes
from tabscope.reliability.combiner import calibration_record, load_combiner
from tabscope.reliability.drift import Drift
from tabscope.reliability.estimate import LEVEL, estimate, noise_signals
from tabscope.reliability.reference import Reference
from tabscope.reliability.shape import Complexes, ShapeReference
from tabscope.reliability.verdict import Limits, decide


@dataclass(frozen=True)
class Measurement:
    """What is known of a query before any judgement."""

    prediction: Prediction
    states: np.ndarray
    drift: Drift
    shape: Record
    signals: dict[str, float]
    row_errors: np.ndarray


@dataclass(frozen=True)
class Judgement:
    """The estimate, the verdict and the columns behind them."""

    estimate: Record
    baselines: Record
    verdict: str
    reasons: list[str]
    harms: list[str]  # the reasons that speak of worse performance
    columns: list[Record]  # the most to blame first


class Assessor:
    """Everything that depends on the context alone, ready for any number of queries."""

    def __init__(
        self,
        reference: Reference,
        complexes: Complexes | None = None,
        calibration: Path | None = None,
    ) -> None:
        self.reference, self._classify = reference, bool(reference.context.classes)
        self.shapes = ShapeReference(reference, complexes or Complexes())
        self.combiner = load_combiner(
            calibration, reference.identity.sha256, reference.context.task
        )
        self.calibration = calibration_record(calibration) if self.combiner else None
        self.context_hashes = row_hashes(reference.context.x)

    def measure(self, x: np.ndarray) -> Measurement:
        """Run the model on query rows, and take every signal."""
        reference = self.reference
        announce("Predicting the query")
        trace = reference.predictor.run(x, reference.capture)
        assert trace.states is not None
        shape = self.shapes.compare(x, trace.states)
        announce("Estimating the error")
        drift = reference.profile.compare(x)
        found = signals.measure(reference, drift, trace.prediction, shape)
        values = found.values | noise_signals(reference, len(x))
        return Measurement(trace.prediction, trace.states, drift, shape, values, found.row_errors)

    def judge(
        self, measured: Measurement, limits: Limits, names: list[str], dates: np.ndarray
    ) -> Judgement:
        """Estimate and decide. ``names`` are the used columns'; ``dates`` marks date features."""
        reference, estimated = self.reference, self._estimate(measured.signals)
        announce("Looking for causes")
        blames = blame_columns(reference, measured.drift, dates)
        broken = {names[b.column]: b.fault for b in blames if b.fault and b.relied_on}
        hashes = {"context": self.context_hashes, "query": row_hashes(measured.drift.x)}
        distinct = {side: len(np.unique(rows)) for side, rows in hashes.items()}
        verdict, reasons, harms = decide(reference, estimated, distinct, broken, limits)
        reasons += _on_other_columns(blames, names, broken, verdict)
        baselines = {
            "confidence": measured.signals["confidence"] * reference.unit,
            "cross_validation": reference.error,
        }
        columns = [
            {
                "name": names[b.column],
                "score": b.score,
                "drift": b.drift,
                "changed": b.changed,
                "fault": b.fault,
            }
            for b in blames
        ]
        return Judgement(estimated, baselines, verdict, reasons, harms, columns)

    def _estimate(self, values: dict[str, float]) -> Record:
        one_case = {name: np.array([value]) for name, value in values.items()}
        found, unit = estimate(one_case, self.combiner, self._classify), self.reference.unit
        moves = sorted(found.shares.items(), key=lambda item: -abs(item[1][0]))
        return {
            "metric": self.reference.metric,
            **{end: float(getattr(found, end)[0] * unit) for end in ("value", "low", "high")},
            "level": LEVEL,
            "method": "combiner" if self.combiner else "rule",
            "signals": [
                {
                    "name": name,
                    "meaning": signals.CANDIDATES[name],
                    "value": values[name] * unit,
                    "moved": float(share[0] * unit),
                }
                for name, share in moves
                if name != "cross_validation"
            ],
        }


def _on_other_columns(
    blames: list[Blame], names: list[str], broken: dict[str, str], verdict: str
) -> list[str]:
    reasons = [
        f"In the query {names[blame.column]!r} {blame.fault}, but this hardly moves the predictions."
        for blame in blames
        if blame.fault and names[blame.column] not in broken and blame.score
    ][:3]
    if verdict == "degraded" and not broken and blames[0].changed:
        reasons.append(
            f"Of the columns that have shifted, {names[blames[0].column]!r} moves the predictions most."
        )
    return reasons
