"""A predictor that works out each row once. An audit asks about the same rows in many steps."""

import threading
from collections import OrderedDict
from dataclasses import dataclass, field, fields

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.models.conditioning import Conditioned
from tabscope.models.protocol import Capture, Predictor, Trace

_MOST_AT_ONCE, _MOST_KEPT = 2000, 3000  # rows, each with 4 kB of states

_Row = tuple[np.ndarray, float | None, np.ndarray]  # its distribution, its mean and its states


@dataclass(frozen=True)
class Remembering(Conditioned):
    """It forgets first the rows that were last asked for longest ago."""

    known: OrderedDict[bytes, _Row] = field(default_factory=OrderedDict)
    turn: threading.Lock = field(default_factory=threading.Lock)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A copy starts with nothing remembered."""
        return Remembering, tuple(getattr(self, own.name) for own in fields(Conditioned))

    def run(self, x: np.ndarray, capture: Capture | None = None) -> Trace:
        if capture not in (None, Capture()) or not 0 < len(x) <= _MOST_AT_ONCE:
            return super().run(x, capture)
        keys = [row.tobytes() for row in np.asarray(x, float)]
        with self.turn:
            new = {key: at for at, key in enumerate(keys) if key not in self.known}
            if new:
                self._remember(list(new), super().run(x[list(new.values())], Capture()))
            for key in keys:
                self.known.move_to_end(key)
            rows, means, states = zip(*(self.known[key] for key in keys), strict=True)
            while len(self.known) > _MOST_KEPT:
                self.known.popitem(last=False)
        prediction = Prediction(np.array(rows), None if means[0] is None else np.array(means))
        return Trace(prediction, np.stack(states, 1) if capture else None)

    def _remember(self, keys: list[bytes], trace: Trace) -> None:
        """Keep copies, so that one row keeps no others alive."""
        assert trace.states is not None
        prediction = trace.prediction
        for at, key in enumerate(keys):
            mean = None if prediction.mean is None else prediction.mean[at]
            self.known[key] = (prediction.distribution[at].copy(), mean, trace.states[:, at].copy())


def remembering(predictor: Predictor) -> Predictor:
    """One that remembers, if its answer for a row never depends on the other rows asked about."""
    if type(predictor) is Conditioned and getattr(predictor.first, "row_by_row", False):
        return Remembering(**vars(predictor))
    return predictor
