"""The barcode."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tabscope.core.errors import InputError, whole_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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

    def in_dimension(self, dim: int) -> np.ndarray:
        """Which bars are of dimension ``dim``. One that was never computed is refused."""
        if whole_number("dim", dim, 0) > self.max_dim:
            raise InputError(
                f"This barcode goes up to dimension {self.max_dim}. Pass a lower dim, or make it "
                f"with max_dim={dim}."
            )
        return self.dim == dim

    def diagram(self, dim: int) -> np.ndarray:
        """The bars of dimension ``dim`` as floats (bars, 2), which GUDHI and persim take.

        A row is a bar's first position and the one after its last. So a bar of one position has a
        length of 1, and none lies on the diagonal, where those libraries would ignore it.
        """
        chosen = self.in_dimension(dim)
        return np.column_stack([self.birth[chosen], self.death[chosen] + 1]).astype(float)

    def rows(self) -> np.ndarray:
        """One row (dim, birth, death) per bar."""
        return np.column_stack([self.dim, self.birth, self.death])

    def counted(self) -> np.ndarray:
        """One row (dim, birth, death, count) for all the bars that share their ends."""
        return np.column_stack(np.unique(self.rows(), axis=0, return_counts=True))

    def plot(self, dim: int | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the bars of dimension ``dim``, or of all, on ``ax`` or in a new figure."""
        from tabscope.topology import plots

        return plots.bars(self, dim, ax)

    def plot_betti(
        self, dim: int = 1, ax: "Axes | None" = None, label: str | None = None
    ) -> "Axes":
        """Draw the Betti curve of dimension ``dim``. Curves can share an ``ax``, each with a ``label``."""
        from tabscope.topology import plots

        return plots.betti(self, dim, ax, label)

    def plot_heat_map(self, dim: int = 1, ax: "Axes | None" = None) -> "Axes":
        """Draw the counts of dimension ``dim`` by birth layer and persistence, on ``ax`` if given."""
        from tabscope.topology import plots

        return plots.heat_map(self, dim, ax)

    def _repr_svg_(self) -> str:
        from tabscope.topology import plots

        return plots.notebook_picture(self)
