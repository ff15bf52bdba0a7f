"""The cheap baseline for a zigzag barcode: how fast neighbours change from layer to layer."""

from itertools import pairwise

import numpy as np


def turnover(graphs: list[np.ndarray]) -> float:
    """The mean share of a layer's edges that are gone in the next."""
    keys = [edges[:, 0] * 2**32 + edges[:, 1] for edges in graphs]
    return float(np.mean([1 - np.isin(a, b).mean() for a, b in pairwise(keys)]))
