"""A network that learns in context, as a model to audit."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from tabscope.core.sample import Sample
from tabscope.models.adapting import Adapted, adapt, takes_any_columns
from tabscope.models.conditioning import Conditioned, condition
from tabscope.models.protocol import Model, Network


@dataclass(frozen=True)
class InContext(Model):
    """A network as a ``Model``."""

    network: Network

    gives_states = True
    can_adapt = True
    takes_changed_rows = True
    in_context = True

    @property
    def name(self) -> str:
        return self.network.name

    @property
    def takes_any_columns(self) -> bool:  # type: ignore[override]
        return takes_any_columns(self.network)

    def threads(self) -> AbstractContextManager[object]:
        return getattr(self.network, "threads", super().threads)()

    def condition(self, context: Sample, seed: int) -> Conditioned:
        return condition(self.network, context, seed)

    def adapt(self, context: Sample, x: np.ndarray, y: np.ndarray, seed: int) -> Adapted:
        return adapt(self.network, context, x, y, seed)
