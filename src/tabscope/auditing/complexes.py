"""How a model's hidden states become complexes.

Topology's kernels are slow to load, and a model without hidden states never needs them. So they are
imported on first use.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tabscope.core.errors import whole_number

if TYPE_CHECKING:
    from tabscope.topology import Barcode
    from tabscope.topology.graphs import Graphs


@dataclass(frozen=True)
class Complexes:
    """The options of ``topology.zigzag``."""

    k: int = 4
    metric: str = "euclidean"
    graph: str = "union"
    max_dim: int = 1

    def check(self) -> None:
        """Refuse options that ``zigzag`` would refuse."""
        if self != Complexes():
            from tabscope.topology.graphs import check_options

            check_options(self.k, self.metric, self.graph)
            whole_number("max_dim", self.max_dim, 1)

    def graphs(self, states: np.ndarray) -> "Graphs":
        """The graphs of states (layers, points, width), with k lowered if the points are too few."""
        from tabscope.topology.graphs import Graphs, layer_graphs

        layers, points, _ = states.shape
        if points == 1:
            return Graphs(1, [np.empty((0, 2), np.int64)] * layers)
        return layer_graphs(states, min(self.k, points - 1), self.metric, self.graph)

    def barcode(self, graphs: "Graphs") -> "Barcode":
        """The barcode of those graphs."""
        from tabscope.topology.sweep import barcode_of

        return barcode_of(graphs.points, graphs.edges, self.max_dim)
