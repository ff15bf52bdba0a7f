"""Add labelled rows of a new kind to a context, marked so that a model can weigh old against new."""

from dataclasses import dataclass, replace

import numpy as np

from tabscope.core.prediction import Prediction
from tabscope.core.sample import Sample
from tabscope.models.conditioning import Conditioned, condition
from tabscope.models.cutting import Cut
from tabscope.models.protocol import Identity, Network, Predictor


@dataclass(frozen=True)
class Adapted(Predictor):
    """A predictor of rows like the new ones."""

    inner: Conditioned

    def identity(self) -> Identity:
        """The weights in use."""
        return self.inner.identity()

    def predict(self, query: Sample) -> Prediction:
        """Every row is taken to be new."""
        return self.inner.predict(query.with_feature(np.ones(len(query.x))))


def adapt(network: Network, context: Sample, x: np.ndarray, y: np.ndarray, seed: int) -> Adapted:
    """Where not all rows fit, the old ones give way, down to a quarter of what the network reads."""
    most = network.max_context or len(context.y) + len(y)
    old = Cut.of(context, max(most // 4, most - len(y)), seed)
    context, room = context.take(old.rows), most - len(old.rows)
    both = context.extended(x[-room:], y[-room:])
    both = both.with_feature(1.0 * (np.arange(len(both.y)) >= len(context.y)))
    inner = condition(network, both, seed)
    return Adapted(inner if old.weights is None else replace(inner, cut=old))
