"""The barcode."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Barcode:
    """Bars as closed intervals of positions, sorted by dimension, birth and death.

    Layer l is at position 2l, and its intersection with the next layer at 2l + 1. ``recall`` is
    None unless the neighbours were approximate; it is then the share of true neighbours found.
    """

    dim: np.ndarray
    birth: np.ndarray
    death: np.ndarray
    layers: int
    max_dim: int
    recall: float | None = None

    def __len__(self) -> int:
        return len(self.dim)

    @property
    def birth_layer(self) -> np.ndarray:
        """The first layer at or after each bar's birth."""
        return (self.birth + 1) // 2

    @property
    def persistence(self) -> np.ndarray:
        """How many layers each bar covers: 0 if it lives in one intersection only."""
        return self.death // 2 - self.birth_layer + 1

    def rows(self) -> np.ndarray:
        """One row (dim, birth, death) per bar."""
        return np.column_stack([self.dim, self.birth, self.death])
