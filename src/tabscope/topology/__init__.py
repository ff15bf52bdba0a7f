"""From layer states to neighbour graphs, a zigzag barcode and its descriptors.

This package knows nothing of models: states are any array of shape (layers, points, width).
"""

from tabscope.topology.barcode import Barcode
from tabscope.topology.descriptors import betti_curve, birth_histogram, describe, heat_map
from tabscope.topology.graphs import knn_graphs
from tabscope.topology.pieces import Piece, longest_pieces
from tabscope.topology.plots import plot_side_by_side
from tabscope.topology.representatives import Loop, longest_loops
from tabscope.topology.sweep import zigzag, zigzag_from_graphs

__all__ = [
    "Barcode",
    "Loop",
    "Piece",
    "betti_curve",
    "birth_histogram",
    "describe",
    "heat_map",
    "knn_graphs",
    "longest_loops",
    "longest_pieces",
    "plot_side_by_side",
    "zigzag",
    "zigzag_from_graphs",
]
