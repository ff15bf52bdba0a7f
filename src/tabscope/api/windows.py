"""One window of a monitor, from rows that may have waited in its state."""

import numpy as np

from tabscope.api.auditor import Auditor
from tabscope.assessment import Outlook, assess
from tabscope.core.errors import quoted
from tabscope.core.prediction import Prediction
from tabscope.core.progress import listening
from tabscope.core.randomness import stream
from tabscope.core.sample import Sample, Structure
from tabscope.drift.permutation import MODEL
from tabscope.monitor import alarm
from tabscope.monitor.stream import Window

_LISTED_COLUMNS = 20


def extras(auditor: Auditor, batch: Sample) -> np.ndarray:
    """Per row: its time, its group and, from a model that reads the user's frame, its prediction.

    No frame is kept, so such a model predicts each row as it arrives.
    """
    keys = [
        np.full(len(batch.x), np.nan) if k is None else k
        for k in (batch.structure.time, batch.structure.group)
    ]
    if batch.frame is None:
        return np.column_stack(keys)
    prediction = auditor.basis.audited.predictor.predict(batch)
    return np.column_stack([*keys, prediction.point, prediction.distribution])


def _unpacked(
    auditor: Auditor, x: np.ndarray, extra: np.ndarray
) -> tuple[Sample, Prediction | None]:
    structure = Structure(*(None if np.isnan(key).any() else key for key in extra.T[:2]))
    sample, like = auditor.context.query(x, structure), auditor.basis.reference.prediction
    if extra.shape[1] == 2:
        return sample, None
    if like.mean is not None:
        return sample, Prediction.of_values(extra[:, 2])
    return sample, Prediction(extra[:, 3:], None, extra[:, 2].astype(int), like.probabilistic)


def assess_window(
    auditor: Auditor, rate: float, index: int, x: np.ndarray, extra: np.ndarray
) -> tuple[Window, np.ndarray]:
    """The window, and the model's answer for each of its rows."""
    (sample, prediction), basis = _unpacked(auditor, x, extra), auditor.basis
    with listening(lambda *_: None):  # the windows' own progress says enough
        outlook = Outlook.of(basis, sample, auditor.standard.widths, prediction)
        assessed = assess(outlook, auditor.standard)
        topology = auditor.topology and auditor.topology.compare(x)
    prediction, decided = outlook.forecast.case.prediction, assessed.decided
    test = alarm.examine(basis, sample, rate, stream(basis.seed, "window test", index), prediction)
    kind = reason = None
    if alarmed := test.p_value <= rate:
        names = dict.fromkeys(
            auditor.standard.names[sample.owners[f]] for f in test.features if f != MODEL
        )
        what = quoted(names, most=4) or "the model's predictions"
        kind, reason = "input", f"The window differs from the reference in {what}."
        if decided.harms:
            kind, reason = "performance", decided.harms[0]
    drifted = sorted(assessed.columns, key=lambda column: -column.drift)[:_LISTED_COLUMNS]
    window = Window(
        index,
        index * len(x),
        len(x),
        alarmed,
        kind,
        reason,
        test.p_value,
        decided.verdict,
        decided.reasons,
        assessed.estimate.model_dump(),
        assessed.baselines.model_dump(),
        [column.model_dump() for column in drifted],
        topology.model_dump(include={"rows", "descriptors", "stress"}) if topology else None,
        metrics={name: entry.model_dump() for name, entry in assessed.metrics.items()},
    )
    return window, prediction.point
